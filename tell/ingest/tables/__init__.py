"""Tables with a story and a photo in each row: spreadsheets, JSON Lines, and the hub's data sets."""

from tell.ingest.tables.table import is_sheet, read_sheet  # noqa: F401
