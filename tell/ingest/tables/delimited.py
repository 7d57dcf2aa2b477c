"""CSV and its relatives, record by record."""

import contextlib
import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from tell.ingest.lines import NOT_TEXT, DamagedLine, text_lines
from tell.ingest.source import Rejection
from tell.ingest.tables.grid import HEADER_ROWS, Cells

_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**26  # bounds what a quotation mark that is never closed can swallow
_LONGEST_HEADER = 5000


def delimited_rows(file: Path, score: Callable[[Sequence[str]], int]) -> Iterator[Cells | Rejection]:
    """`score` says how much like the header a row is, which shows the delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    delimiter, width = _find_delimiter(file, score)
    lines, again = enumerate(text_lines(file), start=1), deque[tuple[int, str]]()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1].replace("\0", "").rstrip("\x1a")

    def reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=delimiter, skipinitialspace=True, strict=True)

    records = reader()
    while True:
        taken.clear()
        try:
            cells: list[str] | None = next(records)
        except StopIteration:
            return
        except csv.Error:
            # Only this line is given up, so that one stray mark doesn't take the rows after it.
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            cells, records = _loosely(taken[0][1], delimiter, width), reader()
        where = f"{file}:{taken[0][0]}"
        if any(isinstance(line, DamagedLine) for _, line in taken):
            yield Rejection(where, "malformed row", NOT_TEXT)
        elif cells is None:
            detail = (
                'its quotation marks don\'t pair. Put the cell in quotes, and write "" for each one inside'
            )
            yield Rejection(where, "malformed row", detail)
        else:
            yield Cells(where, cells)


def _find_delimiter(file: Path, score: Callable[[Sequence[str]], int]) -> tuple[str, int]:
    """With the number of cells in the header."""
    start = [line[:_LONGEST_HEADER] for line in islice(text_lines(file), HEADER_ROWS)]
    best, found = (0, 0), (_DELIMITERS[0], 0)
    for delimiter in _DELIMITERS:
        for number in range(len(start)):
            row = next(csv.reader(start[number : number + 3], delimiter=delimiter, skipinitialspace=True))
            # Where no name is known, the first row's width decides, so that the message can list its names.
            rank = (score(row) if len(row) > 1 else 0, len(row) if number == 0 else 0)
            if rank > best:
                best, found = rank, (delimiter, len(row))
    return found


def _loosely(line: str, delimiter: str, width: int) -> list[str] | None:
    """Reads a line whose writer padded its cells, escaped with backslashes, or never quoted at all."""
    line = line.rstrip("\n")
    unpadded = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line)
    for attempt in (unpadded, line.replace('\\"', '""')):
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([attempt], delimiter=delimiter, skipinitialspace=True, strict=True))
            if len(cells) == width:
                return cells
    cells = line.split(delimiter)
    return cells if len(cells) == width else None
