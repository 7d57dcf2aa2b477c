"""A generations file: a line for each photo, with the reference and what a system wrote."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import atomic, read_text, well_formed
from tell.text.tagger import Entity, Tagger, Tags

_SPACE = re.compile(r"[\s\ufeff]*")
_SIDES = ("caption", "generated")


@dataclass
class Generation:
    reference: str
    text: str
    details: dict[str, Any] = field(default_factory=dict)
    """Further keys of the line, such as `id` and `image_path`."""
    tags: tuple[Tags, Tags] | None = None
    """Of the reference, and of the text."""


def add_tags(generations: Sequence[Generation], tagger: Tagger) -> None:
    references = tagger.tag(each.reference for each in generations)
    texts = tagger.tag(each.text for each in generations)
    for generation, reference, text in zip(generations, references, texts, strict=True):
        generation.tags = reference, text
        generation.details["tagger"] = tagger.name


def write_generations(path: Path, generations: Sequence[Generation]) -> None:
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        for generation in generations:
            record: dict[str, Any] = {"caption": generation.reference, "generation": generation.text}
            record |= generation.details
            for side, tags in zip(_SIDES, generation.tags or (), strict=False):
                record[f"{side}_names"] = tags.names
                record[f"{side}_entities"] = [entity._asdict() for entity in tags.entities]
            stream.write(json.dumps(record) + "\n")


def read_generations(path: Path) -> list[Generation]:
    """Takes JSON Lines, pretty-printed objects or JSON lists.

    A bad record is an error, since skipping it would change the scores.
    """
    generations = [_generation(record, where) for record, where in _records(path)]
    if not generations:
        raise DataError(f'{path}: it is empty. Give a line with "caption" and "generation" for each photo.')
    return generations


def _records(path: Path) -> Iterator[tuple[Any, str]]:
    text, decoder = read_text(path), json.JSONDecoder(strict=False)
    line, counted, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise DataError(
                f"{path}:{line}: the record that starts here is not valid JSON ({error}). Mend it."
            ) from error
        if isinstance(value, list):
            yield from (
                (record, f"{path}:{line}: item {number}") for number, record in enumerate(value, start=1)
            )
        else:
            yield value, f"{path}:{line}"


def _generation(record: Any, where: str) -> Generation:
    if not isinstance(record, dict):
        raise DataError(f'{where}: expected an object with "caption" and "generation".')
    # The original scores raw_caption, which differs from caption in converted outputs of earlier systems.
    keys = ("raw_caption" if "raw_caption" in record else "caption", "generation")
    for key in keys:
        if not isinstance(record.get(key), str):
            raise DataError(f'{where}: "{key}" is missing or is not text. An empty one is "".')
    generation = Generation(well_formed(record[keys[0]]), well_formed(record[keys[1]]))
    generation.details = {key: record[key] for key in ("tagger", "decoding", "synthetic") if key in record}
    if all(f"{side}_{kind}" in record for side in _SIDES for kind in ("names", "entities")):
        generation.tags = _tags(record, "caption", where), _tags(record, "generated", where)
    return generation


def _tags(record: dict[str, Any], side: str, where: str) -> Tags:
    names, entities = record[f"{side}_names"], record[f"{side}_entities"]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise DataError(f'{where}: "{side}_names" must be a list of texts. Mend it, or remove the key.')
    try:
        return Tags(names, [Entity(str(entity["text"]), str(entity["label"])) for entity in entities])
    except (TypeError, KeyError) as error:
        raise DataError(
            f'{where}: each of "{side}_entities" needs a "text" and a "label". Mend it, or remove the key.'
        ) from error
