"""JSON Lines, or a JSON list, with an object for each row."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import read_text
from tell.ingest.lines import NOT_TEXT, DamagedLine, text_lines
from tell.ingest.source import Rejection
from tell.ingest.tables.columns import plain
from tell.ingest.tables.grid import Cells

_MOST_KEYS = 500

Record = tuple[str, dict[str, Any]]


def json_rows(file: Path, limit: int | None = None) -> Iterator[Cells | Rejection]:
    """First a header of all the keys that any of the first `limit` rows has."""
    names: dict[str, str] = {}
    problem = None
    for record in islice(_records(file), limit):
        if isinstance(record, Rejection):
            problem = problem or record
        elif len(names) < _MOST_KEYS:
            for name in record[1]:
                names.setdefault(plain(name), name)
    if problem and not names:
        raise DataError(f"{problem.where}: {problem.detail}.")
    yield Cells(str(file), list(names.values()))
    for record in _records(file):
        if isinstance(record, Rejection):
            yield record
        else:
            values = {plain(name): value for name, value in record[1].items() if value is not None}
            yield Cells(record[0], [values.get(name) for name in names])


def _records(file: Path) -> Iterator[Record | Rejection]:
    first = next((line.strip() for line in text_lines(file) if line.strip()), "")
    if first.startswith("[") or first == "{":
        yield from _whole(file)
        return
    for number, line in enumerate(text_lines(file), start=1):
        where = f"{file}:{number}"
        if isinstance(line, DamagedLine):
            yield Rejection(where, "malformed row", NOT_TEXT)
        elif text := line.strip().lstrip("\ufeff").rstrip(",\x1a"):
            try:
                yield _record(where, json.loads(text, strict=False))
            except (ValueError, RecursionError) as error:
                detail = (
                    f"not valid JSON ({getattr(error, 'msg', error)}). Each line must be one whole object"
                )
                yield Rejection(where, "malformed row", detail)


def _whole(file: Path) -> Iterator[Record | Rejection]:
    """A list, or indented objects one after another. Neither can be read by lines."""
    text, decoder, values, end = read_text(file).strip(), json.JSONDecoder(strict=False), [], 0
    try:
        while end < len(text):
            value, end = decoder.raw_decode(text, end)
            values += value if isinstance(value, list) else [value]
            while text[end : end + 1].isspace():
                end += 1
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file}: not valid JSON ({error}). Mend it, or write one object a line.") from error
    for number, value in enumerate(values, start=1):
        yield _record(f"{file}, item {number}", value)


def _record(where: str, value: Any) -> Record | Rejection:
    if not isinstance(value, dict):
        return Rejection(where, "malformed row", 'expected an object, such as {"article": ..., "image": ...}')
    return where, dict(_flat(value))


def _flat(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"image": {"url": ...}}` gives `image.url`."""
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
