"""Spreadsheets and JSON Lines with an article, an image and a caption in each row."""

from tell.ingest.tables.source import TableSource as TableSource
