"""Excel's workbooks, sheet by sheet and row by row."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tell.common.errors import DataError, summary_of
from tell.common.limits import WORKBOOK_BYTES, WORKBOOK_ROWS, LimitError
from tell.ingest.tables.grid import Cells

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_CHUNK, _OVERLAP = 2**20, 100


def sheets(file: Path) -> Iterator[tuple[str, Iterator[Cells]]]:
    """The name and rows of each sheet that is not hidden. A formula gives the value that was last shown."""
    import openpyxl

    with file.open("rb") as stream:  # by name, openpyxl would go by the suffix
        with _reading(file):
            archive = zipfile.ZipFile(stream)
            # zipfile unpacks no more of a part than its stated size.
            WORKBOOK_BYTES.check(sum(part.file_size for part in archive.infolist()), file)
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        with closing(book), archive:
            for sheet in book.worksheets:
                if sheet.sheet_state == "visible":
                    name = f"{file}[{sheet.title}]"
                    yield name, _rows(file, name, sheet, archive)


def _rows(file: Path, name: str, sheet: Any, archive: zipfile.ZipFile) -> Iterator[Cells]:
    """A cell that is merged downwards gives its value to each of its rows."""
    from openpyxl.utils.escape import unescape

    with _reading(file):
        merged = _merged_downwards(archive, sheet)
    sheet.reset_dimensions()  # some programs write a wrong size
    rows, held = _written_rows(name, sheet), dict[int, tuple[int, Any]]()
    while True:
        with _reading(file):
            number, row = next(rows, (0, ()))
        if not number:
            return
        values = [unescape(each) if isinstance(each, str) else each for each in row]
        held = {column: each for column, each in held.items() if each[0] >= number}
        for column, last in merged.get(number, ()):
            if column < len(values):
                held[column] = last, values[column]
        values += [None] * (max(held, default=-1) + 1 - len(values))
        for column, (_, value) in held.items():
            values[column] = value
        yield Cells(f"{name}:{number}", values)


def _written_rows(name: str, sheet: Any) -> Iterator[tuple[int, Sequence[Any]]]:
    """Numbered. openpyxl makes up an empty row for each number that the file leaves out."""
    for number, row in enumerate(sheet.iter_rows(values_only=True), start=1):
        if number > WORKBOOK_ROWS.most:
            raise WORKBOOK_ROWS.refusal(name)
        if row:
            yield number, row


def _merged_downwards(archive: zipfile.ZipFile, sheet: Any) -> dict[int, list[tuple[int, int]]]:
    """By first row, the column and last row of each. openpyxl gives these only for a sheet held whole."""
    from openpyxl.utils import range_boundaries

    ranges, tail = set(), b""
    with archive.open(sheet._worksheet_path) as stream:
        while chunk := stream.read(_CHUNK):
            ranges.update(_MERGED.findall(tail + chunk))
            tail = chunk[-_OVERLAP:]
    merged = defaultdict(list)
    for each in ranges:
        left, top, _, bottom = (bound or 0 for bound in range_boundaries(each.decode()))
        merged[top].append((left - 1, bottom))
    return merged


@contextmanager
def _reading(file: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except LimitError:
        raise
    except Exception as error:  # zip, XML and openpyxl each have their own
        raise DataError(
            f"{file} is not a whole Excel workbook ({summary_of(error)}). Save it again as .xlsx or CSV."
        ) from error
