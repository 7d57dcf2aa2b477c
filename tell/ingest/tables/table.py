"""A table's rows, whichever kind of file holds them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tell.common.errors import DataError
from tell.ingest.lines import first_text
from tell.ingest.source import Rejection
from tell.ingest.tables.columns import Columns, HeaderError
from tell.ingest.tables.delimited import delimited_rows
from tell.ingest.tables.grid import HEADER_ROWS, Cells, Row, find_header, narrowed
from tell.ingest.tables.records import json_rows
from tell.ingest.tables.workbooks import sheets

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".xls", ".ods", ".numbers")
LOOSE_SUFFIXES = (".txt", ".json", "")
"""Of files that are tables only if they have a table's header. Excel's Unicode Text is a .txt."""

_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def has_header(file: Path, columns: Columns) -> bool:
    with contextlib.suppress(DataError, OSError):
        check_header(file, columns, HEADER_ROWS)
        return True
    return False


def check_header(file: Path, columns: Columns, limit: int | None = None) -> None:
    """Raises DataError unless some sheet has one. `limit` is how many lines of JSON to look at."""
    errors = []
    for name, rows in _grids(file, columns, limit):
        try:
            find_header(name, rows, columns)
            return
        except HeaderError as error:
            errors.append(error)
    raise max(errors, key=lambda each: each.found, default=DataError(f"{file} has no visible sheet."))


def read_rows(file: Path, columns: Columns) -> Iterator[Row | Rejection]:
    for name, rows in _grids(file, columns):
        try:
            header = find_header(name, rows, columns)
        except HeaderError as error:
            if error.found >= 0:
                yield Rejection(name, "sheet not understood", str(error).removeprefix(name).partition(" ")[2])
            continue
        for cells in rows:
            if row := header.row(cells) if isinstance(cells, Cells) else cells:
                yield row


def _grids(
    file: Path, columns: Columns, limit: int | None = None
) -> Iterator[tuple[str, Iterator[Cells | Rejection]]]:
    """By what the file holds, since its suffix is often wrong."""
    with file.open("rb") as stream:
        start = stream.read(4)
    if start == _OLD_EXCEL or file.suffix.lower() in (".ods", ".numbers"):
        raise DataError(
            f"{file} is a kind of workbook that cannot be read, or has a password. Save it as .xlsx or CSV."
        )
    if start == _ZIP:
        yield from ((name, map(narrowed, rows)) for name, rows in sheets(file))
        return
    if first_text(file).startswith("{") or file.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        yield str(file), json_rows(file, limit)
    else:
        yield str(file), map(narrowed, delimited_rows(file, columns.score))
