"""Metrics."""

import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tell.common.progress import Progress
from tell.data import Article
from tell.evaluation.generations import SIDES, Generation
from tell.text.names import NAME_LABELS, Grounds, Tagger

TAG_KEYS = tuple(f"{side}_{kind}" for side in SIDES for kind in ("names", "entities"))

# Letters and marks that Unicode does not take apart into ASCII and accents.
_PLAIN_FORMS = str.maketrans(
    dict(zip("øłđðħı‘’“”‐–", "olddhi''\"\"--", strict=True))
    | {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th", "—": "--"}
)


def _fold(text: str) -> str:
    parts = unicodedata.normalize("NFKD", text).lower().translate(_PLAIN_FORMS)
    return "".join(part for part in parts if not unicodedata.combining(part))


class Protocol(NamedTuple):
    """When two entities match."""

    spelling: Callable[[str], str]
    same_label: bool


PROTOCOLS = {"tell": Protocol(str, same_label=True), "loose": Protocol(_fold, same_label=False)}

_NAME_CLASSES = {"All names": None, "Caption rare names": "rare_names", "Article rare names": "new_names"}
_ENTITY_CLASSES = {
    "Entity all": None,
    "Entity person": "PERSON",
    "Entity GPE": "GPE",
    "Entity ORG": "ORG",
    "Entity DATE": "DATE",
}
NAME_KEYS, ENTITY_KEYS = (
    tuple(f"{name} - {way}" for name in classes for way in ("recall", "precision"))
    for classes in (_NAME_CLASSES, _ENTITY_CLASSES)
)
RARE_KEYS = NAME_KEYS[2:]


def add_tags(generations: Sequence[Generation], tagger: Tagger) -> None:
    """Gives each line the tags that it lacks."""
    needs: dict[str, list[tuple[dict[str, Any], str]]] = {}
    for generation in generations:
        details = generation.details
        for side, text in zip(SIDES, (generation.reference, generation.text), strict=True):
            if f"{side}_names" not in details or f"{side}_entities" not in details:
                needs.setdefault(text, []).append((details, side))
        held = sum(key in details for key in TAG_KEYS)
        if held < len(TAG_KEYS):
            details["tagger"] = f"{tagger.name}+stored" if held else tagger.name
            details.pop("name_counters", None)  # its rare names were those of other tags
    with Progress("Finding names", len(needs), "captions") as progress:
        for places, tags in zip(needs.values(), tagger.tag(needs), strict=True):
            for details, side in places:
                details.setdefault(f"{side}_names", tags.names)
                details.setdefault(f"{side}_entities", [entity._asdict() for entity in tags.entities])
            progress.advance(1)


def entity_terms(generations: Sequence[Generation], protocol: Protocol) -> dict[str, np.ndarray]:
    """For each key, [photos, 2]: the items that were found on the other side, and all items."""
    classes: dict[str, Callable[[Mapping[str, Any], str], Sequence[Hashable]]]
    classes = {name: partial(_names, only) for name, only in _NAME_CLASSES.items()}
    classes |= {name: partial(_entities, protocol, label) for name, label in _ENTITY_CLASSES.items()}
    terms = {}
    for name, items in classes.items():
        pairs = [[items(each.details, side) for side in SIDES] for each in generations]
        terms[f"{name} - recall"] = np.array([_found(truth, guess) for truth, guess in pairs], float)
        terms[f"{name} - precision"] = np.array([_found(guess, truth) for truth, guess in pairs], float)
    return terms


def _names(only: str | None, line: Mapping[str, Any], side: str) -> list[str]:
    return [name for name in line[f"{side}_names"] if only is None or name in line.get(only, ())]


def _entities(protocol: Protocol, label: str | None, line: Mapping[str, Any], side: str) -> list[Hashable]:
    return [
        (protocol.spelling(entity["text"]), protocol.same_label and entity["label"])
        for entity in line[f"{side}_entities"]
        if label in (None, entity["label"])
    ]


def _found(sought: Sequence[Hashable], among: Sequence[Hashable]) -> tuple[int, int]:
    return sum(item in among for item in sought), len(sought)


UNSUPPORTED_KEYS = ("Unsupported names - reference", "Unsupported names - generation")
"""In the order of SIDES."""


def add_sources(generations: Sequence[Generation], articles: Iterable[Article]) -> None:
    """Notes on each tagged line where its names come from, so that it can be scored without its article."""
    for generation, article in zip(generations, articles, strict=True):
        grounds = Grounds(article)
        for side in SIDES:
            entities = generation.details[f"{side}_entities"]
            names = [entity["text"] for entity in entities if entity["label"] in NAME_LABELS]
            generation.details[f"{side}_sources"] = [
                {"name": name, "place": (place := grounds.find(name)) and place._asdict()} for name in names
            ]


def unsupported_terms(lines: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """For each key, [photos, 2]: names without a place, and all names. Empty unless every line has them."""
    terms = {}
    for side, key in zip(SIDES, UNSUPPORTED_KEYS, strict=True):
        if all(f"{side}_sources" in line for line in lines):
            sources = [line[f"{side}_sources"] for line in lines]
            counts = [(sum(not name.get("place") for name in each), len(each)) for each in sources]
            terms[key] = np.array(counts, float)
    return terms
