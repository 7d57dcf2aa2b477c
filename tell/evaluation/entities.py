"""Precision and recall of names and entities. Matches are exact and unclipped, as in the original."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from tell.text.tagger import Tags


def _labelled(label: str) -> Callable[[Tags], Sequence[Hashable]]:
    return lambda tags: [entity for entity in tags.entities if entity.label == label]


ITEMS: dict[str, Callable[[Tags], Sequence[Hashable]]] = {
    "All names": lambda tags: tags.names,
    "Entity all": lambda tags: tags.entities,
    "Entity person": _labelled("PERSON"),
    "Entity GPE": _labelled("GPE"),
    "Entity ORG": _labelled("ORG"),
    "Entity DATE": _labelled("DATE"),
}


def entity_scores(pairs: Sequence[tuple[Tags, Tags]]) -> dict[str, dict[str, Any]]:
    """`pairs` holds the tags of each reference and of its generated caption."""
    scores = {}
    for name, items in ITEMS.items():
        references, generated = ([items(pair[side]) for pair in pairs] for side in (0, 1))
        scores[f"{name} - recall"] = _share_found(references, generated)
        scores[f"{name} - precision"] = _share_found(generated, references)
    return scores


def _share_found(sought: Sequence[Sequence[Hashable]], among: Sequence[Sequence[Hashable]]) -> dict[str, Any]:
    count = sum(item in others for items, others in zip(sought, among, strict=True) for item in items)
    total = sum(map(len, sought))
    return {"count": count, "total": total, "percentage": count / total if total else None}
