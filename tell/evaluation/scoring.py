"""All of a system's scores, with a signature that says how they were made."""

from collections.abc import Sequence
from typing import Any

from tell.evaluation.coco import coco_scores
from tell.evaluation.entities import entity_scores
from tell.evaluation.generations import Generation, add_tags
from tell.text.tagger import DEFAULT_SPACY_MODEL, Tagger


def score(generations: Sequence[Generation], spacy_model: str | None = None) -> dict[str, Any]:
    """Keys and scales are the original script's.

    Stored tags are used if every generation has them and no `spacy_model` is named. Otherwise all
    are tagged here, so that two taggers are never mixed.
    """
    if spacy_model or any(each.tags is None for each in generations):
        add_tags(generations, Tagger(spacy_model or DEFAULT_SPACY_MODEL))
    return {
        **coco_scores([each.reference for each in generations], [each.text for each in generations]),
        **entity_scores([each.tags for each in generations if each.tags]),
        "signature": _signature(generations),
    }


def _signature(generations: Sequence[Generation]) -> str:
    def values(key: str, default: str) -> str:
        return "+".join(sorted({str(each.details.get(key, default)) for each in generations}))

    parts = [
        "protocol:tell",
        f"tagger:{values('tagger', 'stored')}",
        f"decoding:{values('decoding', 'unknown')}",
        f"examples:{len(generations)}",
    ]
    if any(each.details.get("synthetic") for each in generations):
        parts.append("data:synthetic")
    return "|".join(parts)
