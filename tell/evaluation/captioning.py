"""Runs a captioner over a dataset."""

from collections.abc import Sequence

from tell.captioner import Captioner
from tell.common.logs import one_line
from tell.common.progress import Progress
from tell.data.batching import chunks
from tell.data.dataset import Dataset
from tell.evaluation.generations import Generation


def caption_dataset(
    captioner: Captioner, dataset: Dataset, batch_size: int, indices: Sequence[int] | None = None
) -> list[Generation]:
    indices = range(len(dataset)) if indices is None else indices
    generations = []
    with Progress("Captioning", len(indices)) as progress:
        for batch in chunks(indices, batch_size):
            examples, references = zip(*(dataset[index] for index in batch), strict=True)
            for example, reference, caption in zip(
                examples, references, captioner.caption(examples), strict=True
            ):
                article = example.article
                details = {
                    "id": example.photo.id or f"{article.id}_{example.position}",
                    "article_id": article.id,
                    "web_url": article.url,
                    "image_path": str(example.image.path),
                }
                generations.append(Generation(reference, caption.text, details))
            progress.advance(len(batch))
    return generations


def spread(size: int, count: int) -> list[int]:
    """At most `count` indices, evenly spaced."""
    return sorted({number * size // count for number in range(count)})


def format_captions(generations: Sequence[Generation]) -> str:
    return "\n\n".join(
        f"    reference: {one_line(each.reference)}\n    generated: {one_line(each.text)}"
        for each in generations
    )
