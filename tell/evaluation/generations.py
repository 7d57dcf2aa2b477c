"""A generations file: a line for each photo, with the reference and what a system wrote."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import composed, read_text
from tell.common.limits import check_line, check_nesting, read_lines

SIDES = ("caption", "generated")
"""How the keys of a line's tags begin: those of the reference, and those of the text."""

_SPACE = re.compile(r"[\s\ufeff]*")
_NAME_LISTS = ("caption_names", "generated_names", "rare_names", "new_names")
# The article's text and tags are most of an original file, and no score reads them.
_DROPPED = ("caption", "raw_caption", "generation", "context", "context_names", "context_entities")
_REQUIRED = ("caption", "generation")


@dataclass
class Generation:
    reference: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)
    """The further keys of the line, such as `id` and the tags."""


def generation_lines(generations: Sequence[Generation]) -> Iterator[bytes]:
    for generation in generations:
        record = {"caption": generation.reference, "generation": generation.text} | generation.details
        yield json.dumps(record).encode() + b"\n"


def read_generations(path: Path, use_processed: bool = False) -> list[Generation]:
    """Takes JSON Lines, pretty-printed objects or JSON lists, and any of them one after another.

    A bad record is an error, since skipping it would change the scores.
    """
    generations = [_generation(record, where, use_processed) for record, where in read_records(path)]
    if not generations:
        raise DataError(f'{path}: it is empty. Give a line with "caption" and "generation" for each photo.')
    return generations


def read_records(path: Path) -> Iterator[tuple[Any, str]]:
    """Each record, unchecked and whole, with its place in the file."""
    _check_lines(path)
    text, decoder = read_text(path), json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            opening = text[start : start + 40].partition("\n")[0]
            mend = "Mend it." if opening[0] in "{[" else f"Give only JSON Lines, without '{opening}'."
            raise DataError(
                f"{path}:{line}: the record that starts here is not valid JSON ({error}). {mend}"
            ) from error
        check_nesting(value, f"{path}:{line}: the JSON")
        if isinstance(value, list):
            yield from (
                (record, f"{path}:{line}: item {number}") for number, record in enumerate(value, start=1)
            )
        else:
            yield value, f"{path}:{line}"


def _check_lines(path: Path) -> None:
    if path.is_file():  # a pipe can be read only once
        with suppress(OSError), path.open("rb") as stream:  # which read_text explains
            for number, line in enumerate(read_lines(stream), start=1):
                check_line(line, f"{path}:{number}: the line")


def _generation(record: Any, where: str, use_processed: bool) -> Generation:
    if not isinstance(record, dict):
        raise DataError(f'{where}: expected an object with "caption" and "generation".')
    for key in list(record):
        if (usual := key.strip().lower()) in _REQUIRED and usual not in record:
            record[usual] = record.pop(key)
    # The original scores raw_caption, which differs from caption in converted outputs of earlier systems.
    keys = ("caption" if use_processed or record.get("raw_caption") is None else "raw_caption", "generation")
    for key in keys:
        if not isinstance(record.get(key), str):
            raise DataError(f'{where}: "{key}" is missing or is not text. An empty one is "".')
    details = {key: value for key, value in record.items() if key not in _DROPPED and value is not None}
    if use_processed:
        if "processed_caption_names" not in details:
            raise DataError(f'{where}: there is no "processed_caption_names". Leave out --use_processed.')
        details["caption_names"] = details["processed_caption_names"]
    _check_tags(details, where)
    return Generation(composed(record[keys[0]]), composed(record[keys[1]]), details)


def _check_tags(details: dict[str, Any], where: str) -> None:
    for key in _NAME_LISTS:
        names = details.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise DataError(f'{where}: "{key}" must be a list of texts. Mend it, or remove the key.')
        if names:
            details[key] = list(map(composed, names))
    for key in (f"{side}_sources" for side in SIDES):
        sources = details.get(key, [])
        if not isinstance(sources, list) or not all(isinstance(each, dict) for each in sources):
            raise DataError(
                f'{where}: each of "{key}" needs a "name" and a "place". Mend it, or remove the key.'
            )
    for key in (f"{side}_entities" for side in SIDES if f"{side}_entities" in details):
        if not isinstance(details[key], list) or not all(map(_is_entity, details[key])):
            raise DataError(
                f'{where}: each of "{key}" needs a "text" and a "label". Mend it, or remove the key.'
            )
        details[key] = [{"text": composed(each["text"]), "label": each["label"]} for each in details[key]]


def _is_entity(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(value.get(key), str) for key in ("text", "label"))
