"""Which photo and article a line is about: to find repeats, to pair runs, and to group lines."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from tell.common.errors import DataError, suggest
from tell.common.files import well_formed
from tell.evaluation.generations import Generation

NO_VALUE = "(none)"

PhotoName = tuple[tuple[str, str], int]
"""The article and the photo, and how many earlier lines have the same."""


class PhotoKey(NamedTuple):
    """What a line does not say is empty."""

    article: str
    id: str
    image: str
    """The article's address and the image's file name, which are all that the original's lines have."""
    reference: str
    """A digest."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def photo_key(generation: Generation) -> PhotoKey:
    def first(*keys: str) -> str:
        return next(
            (str(value) for key in keys if (value := generation.details.get(key)) not in (None, "")), ""
        )

    image = PureWindowsPath(first("image_path", "image")).name  # which splits at both kinds of slash
    return PhotoKey(
        article=first("article_id", "web_url"),
        id=first("id", "image_id"),
        image=image and f"{first('web_url')} {image}".strip(),
        reference=digest(generation.reference),
    )


def describe_repeats(photos: Sequence[PhotoKey]) -> str | None:
    counts = Counter((each.article, each.id or each.image) for each in photos if each.id or each.image)
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        found = f"{len(repeated):,} of the photos occur twice or more, such as {repeated[0]}"
    elif not counts and 2 * len({each.reference for each in photos}) <= len(photos):
        found = "the references occur twice or more, on average, so the photos may too"
    else:
        return None
    return f"{found}. Every line is scored. If two runs were appended, split the file."


def rows_by_photo(runs: Sequence[Sequence[PhotoKey]]) -> tuple[str, list[dict[PhotoName, int]]]:
    """The field that names photos in all of these runs, and each run's row for each of its photos.

    Photos are matched by id, else by image, else by reference: the first that every line has.
    """
    everything = [photo for run in runs for photo in run]
    field = next(name for name in ("id", "image", "reference") if all(getattr(p, name) for p in everything))
    by_article = field == "id" and all(photo.article for photo in everything)  # ids may restart in each
    tables = []
    for run in runs:
        seen: Counter[tuple[str, str]] = Counter()
        table = {}
        for row, photo in enumerate(run):
            name = (photo.article * by_article, getattr(photo, field))
            table[name, seen[name]] = row
            seen[name] += 1
        tables.append(table)
    return field, tables


def common_rows(runs: Sequence[Sequence[PhotoKey]]) -> list[list[int]]:
    """For each run, its rows for the photos that all runs have, in one order."""
    field, tables = rows_by_photo(runs)
    shared = sorted(set(tables[0]).intersection(*tables[1:]))
    if not shared:
        raise DataError(f"they have no photo in common, by {field}")
    for key in shared:
        if len({run[table[key]].reference for run, table in zip(runs, tables, strict=True)}) > 1:
            raise DataError(f"they have different references for the photo {key[0][1]}")
    return [[table[key] for key in shared] for table in tables]


def group_rows(lines: Sequence[Mapping[str, Any]], key: str) -> dict[str, list[int]]:
    """The rows for each value of a key of the article, else of the line. A list has each of its values."""
    groups: dict[str, list[int]] = {}
    for row, line in enumerate(lines):
        value = _look_up(line.get("article"), key)
        value = _look_up(line, key) if value is None else value
        values = [each for each in (value if isinstance(value, list) else [value]) if each not in (None, "")]
        labels = {each if isinstance(each, str) else json.dumps(each) for each in values}
        for label in labels or [NO_VALUE]:
            groups.setdefault(well_formed(label), []).append(row)
    if list(groups) == [NO_VALUE]:
        holders = (line["article"] if isinstance(line.get("article"), dict) else line for line in lines)
        known = {name for holder in holders for name in holder} - {key}
        raise DataError(f"--by {key}: no article or line has this key. {suggest(key, known)}")
    return dict(sorted(groups.items()))


def _look_up(record: Any, key: str) -> Any:
    """Dots lead into nested objects."""
    if not isinstance(record, Mapping):
        return None
    outer, dot, inner = key.partition(".")
    return record.get(key) if key in record or not dot else _look_up(record.get(outer), inner)
