"""JSON Lines, or a JSON list, with an object for each row."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import read_text
from tell.common.limits import (
    FIELD_CHARACTERS,
    JSON_NESTING,
    TABLE_COLUMNS,
    TABLE_JSON_BYTES,
    LimitError,
    check_nesting,
    parse_json,
)
from tell.ingest.lines import first_text, text_lines
from tell.ingest.source import Rejection
from tell.ingest.tables.grid import MALFORMED, Cells
from tell.ingest.texts import letters

Record = tuple[str, dict[str, Any]]


def json_rows(file: Path, limit: int | None = None) -> Iterator[Cells | Rejection]:
    """First a header of all the keys that any of the first `limit` rows has."""
    names: dict[str, str] = {}
    problem = None
    for record in islice(_records(file), limit):
        if isinstance(record, Rejection):
            problem = problem or record
            continue
        new = {key: name for name in record[1] if (key := letters(name)) not in names}
        if len(names) + len(new) <= TABLE_COLUMNS.most:
            names |= new
    if problem and not names:
        raise DataError(f"{problem.where}: {problem.detail}.")
    yield Cells(str(file), list(names.values()))
    for record in _records(file):
        if isinstance(record, Rejection):
            yield record
            continue
        values = {letters(name): value for name, value in record[1].items() if value is not None}
        if values.keys() <= names.keys():
            yield Cells(record[0], list(map(values.get, names)))
        else:
            yield Rejection.of(TABLE_COLUMNS.refusal("with the keys of this row, the table"), record[0])


def _records(file: Path) -> Iterator[Record | Rejection]:
    first = first_text(file)
    if first.startswith("[") or first == "{":
        for number, value in enumerate(_whole(file), start=1):
            yield _record(f"{file}, item {number}", value)
        return
    for line in text_lines(file):
        where = f"{file}:{line.number}"
        if line.problem:
            yield Rejection.of(line.problem, where, MALFORMED)
        elif text := line.text.strip().lstrip("\ufeff").rstrip(",\x1a"):
            try:
                yield _record(where, parse_json(text, "the row"))
            except LimitError as error:
                yield Rejection.of(error, where)
            except ValueError as error:
                cause = getattr(error, "msg", error)
                yield Rejection(
                    where, MALFORMED, f"not valid JSON ({cause}). Each line must be one whole object"
                )


def _whole(file: Path) -> list[Any]:
    """A list, or indented objects one after another. Neither can be read by lines."""
    text, decoder, values, end = (
        read_text(file, TABLE_JSON_BYTES).strip(),
        json.JSONDecoder(strict=False),
        [],
        0,
    )
    try:
        while end < len(text):
            value, end = decoder.raw_decode(text, end)
            values += value if isinstance(value, list) else [value]
            while text[end : end + 1].isspace():
                end += 1
    except RecursionError:
        raise JSON_NESTING.refusal(f"{file}: a row") from None
    except ValueError as error:
        raise DataError(f"{file}: not valid JSON ({error}). Mend it, or write one object a line.") from error
    return values


def _record(where: str, value: Any) -> Record | Rejection:
    if not isinstance(value, dict):
        return Rejection(where, MALFORMED, 'expected an object, such as {"article": ..., "image": ...}')
    try:
        check_nesting(value, "the row")
        cells = list(islice(_flat(value), TABLE_COLUMNS.most + 1))
        if len(cells) > TABLE_COLUMNS.most:
            raise TABLE_COLUMNS.refusal("the row")
    except LimitError as error:
        return Rejection.of(error, where)
    return where, dict(cells)


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"image": {"url": ...}}` gives `image.url`."""
    for name, value in record.items():
        FIELD_CHARACTERS.check(len(prefix) + len(name), "a key")
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
