"""CSV and its relatives, record by record."""

import contextlib
import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.limits import LINE_BYTES, LimitError
from tell.ingest.lines import TextLine, text_lines
from tell.ingest.source import Rejection
from tell.ingest.tables.grid import HEADER_ROWS, MALFORMED, Cells

_DELIMITERS = ",;\t|"
_LONGEST_HEADER = 5000
_ROW_BYTES = replace(LINE_BYTES, mend="Look for a quotation mark that is never closed")
_UNPAIRED = 'its quotation marks don\'t pair. Put the cell in quotes, and write "" for each one inside'


def delimited_rows(file: Path, score: Callable[[Sequence[str]], int]) -> Iterator[Cells | Rejection]:
    """`score` says how much like the header a row is, which shows the delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES.most))
    delimiter, width = _find_delimiter(file, score)
    lines = _Lines(file)
    while True:
        cells: list[str] | None = None
        problem: TellError = DataError(_UNPAIRED)
        try:
            cells = next(_reader(lines.record(), delimiter))
        except StopIteration:
            return
        except (csv.Error, LimitError) as error:
            lines.give_back()
            cells = _loosely(lines.taken[0].text, delimiter, width)
            problem = error if isinstance(error, LimitError) else problem
        where = f"{file}:{lines.taken[0].number}"
        damage = next((line.problem for line in lines.taken if line.problem), None)
        if damage or cells is None:
            yield Rejection.of(damage or problem, where, MALFORMED)
        else:
            yield Cells(where, cells)


class _Lines:
    """Hands a record's lines to the csv module, and takes them back if they turn out to be no record."""

    def __init__(self, file: Path) -> None:
        self._new, self._again = text_lines(file), deque[TextLine]()
        self.taken: list[TextLine] = []
        self._failed_at = 0

    def record(self) -> Iterator[str]:
        self.taken, size = [], 0
        while line := self._again.popleft() if self._again else next(self._new, None):
            self.taken.append(line)
            size += len(line.text)
            if size > LINE_BYTES.most or isinstance(line.problem, LimitError):
                raise _ROW_BYTES.refusal("the row")
            yield line.text.replace("\0", "").rstrip("\x1a")
            # It is inside quotes, as the record was that failed further on, and would fail there too.
            if line.number < self._failed_at:
                raise csv.Error

    def give_back(self) -> None:
        """Only the first line is given up, so that one stray mark doesn't take the rows after it."""
        self._failed_at = max(self._failed_at, self.taken[-1].number)
        self._again.extendleft(reversed(self.taken[1:]))
        del self.taken[1:]


def _reader(lines: Iterator[str], delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _find_delimiter(file: Path, score: Callable[[Sequence[str]], int]) -> tuple[str, int]:
    """With the number of cells in the header."""
    start = [line.text[:_LONGEST_HEADER] for line in islice(text_lines(file), HEADER_ROWS)]
    best, found = (0, 0), (_DELIMITERS[0], 0)
    for delimiter in _DELIMITERS:
        for number in range(len(start)):
            row = next(_reader(iter(start[number : number + 3]), delimiter, strict=False))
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
            cells = next(_reader(iter([attempt]), delimiter))
            if len(cells) == width:
                return cells
    cells = line.split(delimiter)
    return cells if len(cells) == width else None
