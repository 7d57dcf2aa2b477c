"""From rows of cells, with a header somewhere near the top, to rows of named values."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, time
from typing import Any, NamedTuple

from tell.common.files import composed
from tell.common.limits import FIELD_CHARACTERS, TABLE_COLUMNS, LimitError
from tell.ingest.source import OVER_A_LIMIT, Rejection
from tell.ingest.tables.columns import ROLES, ROW_ID, Columns, HeaderError
from tell.ingest.texts import letters

HEADER_ROWS = 50
"""How far down the header is looked for."""
MALFORMED = "malformed row"

# Keys that mean something else in a corpus.
_RESERVED = {"type", "body", "path", "features", "caption", "credit", "title", "id", "url", "date", "split"}
_NUMBERED = {"id", ROW_ID, "image_id", "position"}
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0$")  # as pandas writes a column that has a gap
_NOTHING = {"#n/a", "#ref!", "#value!", "#name?", "n/a", "null", "nan", "nat", "\\n", "-"}
_NOTHING_AS_SPELLED = {"None", "NA"}


class Cells(NamedTuple):
    where: str
    values: Sequence[Any]


class Row(NamedTuple):
    where: str
    fields: dict[str, str]
    """By role. Empty cells are left out, here and in `extra`."""
    extra: dict[str, Any]


def cell_text(value: Any) -> str:
    """What a person sees in the cell. A list is of paragraphs."""
    if isinstance(value, list):
        return "\n\n".join(filter(None, map(cell_text, value)))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    elif isinstance(value, datetime) and value.time() == time():
        value = value.date()
    text = (
        "" if value is None else composed(str(value)).replace("\0", "").strip().strip("\ufeff\u200b").strip()
    )
    return "" if len(text) < 8 and (text.lower() in _NOTHING or text in _NOTHING_AS_SPELLED) else text


def narrowed(cells: Cells | Rejection) -> Cells | Rejection:
    """Without the empty cells at its end, of which a spreadsheet may write thousands."""
    if isinstance(cells, Rejection) or len(cells.values) <= TABLE_COLUMNS.most:
        return cells
    rest = cells.values[TABLE_COLUMNS.most :]
    if rest.count(None) + rest.count("") < len(rest):
        return Rejection.of(TABLE_COLUMNS.refusal("the row"), cells.where)
    return Cells(cells.where, cells.values[: TABLE_COLUMNS.most])


class Header:
    def __init__(self, where: str, names: Sequence[str], columns: Columns) -> None:
        """Raises HeaderError."""
        try:
            self._roles = columns.match(names)
            FIELD_CHARACTERS.check(max(map(len, names)), "a column's name")
        except HeaderError as error:
            raise HeaderError(f"{where}: {error}", error.found) from None
        except LimitError as error:
            raise HeaderError(f"{where}: {error}", len(self._roles)) from None
        self._names = list(names)
        keys = {place: "_".join(re.findall(r"\w+", name.casefold())) for place, name in enumerate(names)}
        self._extra = {
            place: f"{key}_column" if key in _RESERVED else key
            for place, key in keys.items()
            if key and place not in self._roles.values()
        }

    def row(self, cells: Cells) -> Row | Rejection | None:
        """None for an empty row, or the header again, as where files were joined."""
        texts = [cell_text(value) for value in cells.values]
        if not any(texts):
            return None
        if any(texts[len(self._names) :]):
            detail = f"it has more cells than the header's {len(self._names)}. Put each text in quotes"
            return Rejection(cells.where, MALFORMED, detail)
        texts += [""] * (len(self._names) - len(texts))
        if all(
            len(texts[i]) < 200 and letters(texts[i]) == letters(self._names[i]) for i in self._roles.values()
        ):
            return None
        fields = {role: texts[place] for role, place in self._roles.items() if texts[place]}
        for role, text in fields.items():
            if role != "article" and len(text) > FIELD_CHARACTERS.most:
                subject = f"its '{self._names[self._roles[role]]}' cell"
                return Rejection.of(FIELD_CHARACTERS.refusal(subject, len(text)), cells.where)
        for role in fields.keys() & _NUMBERED:
            fields[role] = _WHOLE_NUMBER.sub(r"\1", fields[role])
        extra = {
            key: cells.values[place] if isinstance(cells.values[place], list) else texts[place]
            for place, key in self._extra.items()
            if texts[place]
        }
        return Row(cells.where, fields, extra)


def find_header(name: str, rows: Iterator[Cells | Rejection], columns: Columns) -> Header:
    """Reads up to it, past any title and notes. Raises the HeaderError of the row that came nearest."""
    nearest = HeaderError(
        f"{name} is empty. A table needs a row of column names, and a row for each photo.", -2
    )
    for _, cells in zip(range(HEADER_ROWS), rows, strict=False):
        if isinstance(cells, Rejection):
            # If no header is found, one that was too large is the likeliest cause.
            rank = len(ROLES) if cells.reason == OVER_A_LIMIT else -1
            error = HeaderError(f"{cells.where}: {cells.detail}.", rank)
            nearest = max(nearest, error, key=lambda each: each.found)
        elif any(names := [cell_text(value) for value in cells.values]):
            try:
                return Header(cells.where, names, columns)
            except HeaderError as failure:
                if sum(map(bool, names)) == 1:  # a title, most likely
                    failure.found = -1
                nearest = max(nearest, failure, key=lambda each: each.found)
    raise nearest
