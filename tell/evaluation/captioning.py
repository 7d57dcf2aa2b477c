"""Runs a captioner over a dataset."""

import json
from collections.abc import Sequence
from typing import Any

from tell.common.logs import one_line
from tell.common.progress import Progress
from tell.data import Example
from tell.data.dataset import Dataset
from tell.data.loader import chunks
from tell.evaluation.generations import Generation
from tell.models.captioner import Captioner

_LONGEST_KEY = 2000  # characters. What is longer is a text or its tags, which nobody groups by.


def caption_dataset(
    captioner: Captioner, dataset: Dataset, batch_size: int, indices: Sequence[int] | None = None
) -> list[Generation]:
    indices = range(len(dataset)) if indices is None else indices
    generations = []
    with Progress("Captioning", len(indices)) as progress:
        for batch in chunks(indices, batch_size):
            generations += caption_batch(captioner, dataset, batch)
            progress.advance(len(batch))
    return generations


def caption_batch(captioner: Captioner, dataset: Dataset, indices: Sequence[int]) -> list[Generation]:
    examples, references = zip(*(dataset[index] for index in indices), strict=True)
    generations = []
    for example, reference, caption in zip(examples, references, captioner.caption(examples), strict=True):
        others = {"alternatives": list(caption.alternatives)} if caption.alternatives else {}
        error = {"error": f"{caption.error.rstrip('.')}."} if caption.error else {}
        generations.append(Generation(reference, caption.text, describe_photo(example) | others | error))
    return generations


def describe_photo(example: Example) -> dict[str, Any]:
    """The keys of a generations line that say which photo it is."""
    article = example.article
    keys = article.extra | {
        key: value for key, value in vars(article).items() if key not in ("body", "extra")
    }
    return {
        "id": example.photo.id or f"{article.id}_{example.position}",
        "article_id": article.id,
        "web_url": article.url,
        "image_path": str(example.image.path),
        "article": {
            key: value
            for key, value in keys.items()
            if value is not None and len(json.dumps(value, ensure_ascii=False)) <= _LONGEST_KEY
        },
    }


def spread(size: int, count: int) -> list[int]:
    """At most `count` indices, evenly spaced."""
    return sorted({number * size // count for number in range(count)})


def format_captions(generations: Sequence[Generation]) -> str:
    return "\n\n".join(
        f"    reference: {one_line(each.reference)}\n    generated: {one_line(each.text)}"
        for each in generations
    )
