"""Runs a captioner over a data set: for `tell evaluate`, for its baseline, and for validation."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tell.common.cache import Journal
from tell.common.distributed import gather
from tell.common.logs import one_line
from tell.common.processes import process_count, process_rank
from tell.common.progress import Progress
from tell.data.dataset import Dataset
from tell.data.example import Labelled
from tell.data.loader import chunks
from tell.evaluation.generations import Generation
from tell.models.captioner import Captioner

logger = logging.getLogger(__name__)


def caption_batch(captioner: Captioner, dataset: Dataset, indices: Sequence[int]) -> list[Generation]:
    examples, references = zip(*(dataset[index] for index in indices), strict=True)
    generations = []
    for reference, caption in zip(references, captioner.caption(examples), strict=True):
        details: dict[str, Any] = {"alternatives": list(caption.alternatives)} if caption.alternatives else {}
        details |= {"error": f"{caption.error.rstrip('.')}."} if caption.error else {}
        generations.append(Generation(reference, caption.text, details))
    return generations


def caption_dataset(
    captioner: Captioner,
    dataset: Dataset,
    batch_size: int,
    indices: Sequence[int] | None = None,
    journal: Journal | None = None,
) -> list[Generation]:
    """All of it, shared among the processes, or these `indices` in this process alone.

    Processes take whole batches in turn, so each photo has the neighbours that one process gives it.
    """
    is_shared = indices is None
    batches = chunks(range(len(dataset)) if indices is None else indices, batch_size)
    share = range(process_rank(), len(batches), process_count()) if is_shared else range(len(batches))
    kept: Mapping[str, Any] = journal or {}
    done = {n: [Generation(*each) for each in kept[str(n)]] for n in share if str(n) in kept}
    if kept:
        count = sum(len(batch) for number, batch in enumerate(batches) if str(number) in kept)
        logger.info("Going on after the %s photos captioned before.", f"{count:,}")
    total = sum(len(batches[number]) for number in share)
    with Progress("Captioning", total, done=sum(map(len, done.values()))) as progress:
        for number in share:
            if number not in done:
                done[number] = batch = caption_batch(captioner, dataset, batches[number])
                # A batch with a failure is tried again next time.
                if journal is not None and not any("error" in each.details for each in batch):
                    journal.add(str(number), [[each.reference, each.text, each.details] for each in batch])
                progress.advance(len(batch))
    for others in gather(done) if is_shared else ():
        done |= others
    return [each for number in range(len(batches)) for each in done[number]]


class ShuffledPhotos(Dataset):
    """Gives each caption another's photo. What a model then loses is what the photo was worth to it.

    Stored faces and objects go with the photo. The text, and the photo's place in it, stay.
    """

    def __init__(self, dataset: Dataset) -> None:
        vars(self).update(vars(dataset))
        order = np.random.default_rng(0).permutation(len(dataset))
        self._donors = np.roll(order, 1)[order.argsort()]  # one cycle, so that none keeps its own

    def __getitem__(self, index: int) -> Labelled:
        example, reference = super().__getitem__(index)
        donor = super().__getitem__(int(self._donors[index])).example
        body = list(example.article.body)
        body[example.position] = replace(example.photo, path=donor.photo.path, features=donor.photo.features)
        return Labelled(
            replace(example, article=replace(example.article, body=body), image=donor.image), reference
        )

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} shuffled"


def spread(size: int, count: int) -> list[int]:
    """At most `count` indices, evenly spaced."""
    return sorted({number * size // count for number in range(count)})


def format_captions(generations: Sequence[Generation]) -> str:
    return "\n\n".join(
        f"    reference: {one_line(each.reference)}\n    generated: {one_line(each.text)}"
        for each in generations
    )
