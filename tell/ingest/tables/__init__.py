"""Tables with a story and a photo in each row: spreadsheets, JSON Lines, and the hub's data sets."""

from tell.ingest.tables.table import TableSource, is_sheet, read_sheet

__all__ = ["TableSource", "is_sheet", "read_sheet"]
