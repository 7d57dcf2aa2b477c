"""Traces each name in a caption to its place in the article, and counts those that have none."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tell.data import Article
from tell.data.grounding import Grounds
from tell.evaluation.generations import SIDES, Generation
from tell.text.tagger import NAME_LABELS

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
