"""Chooses the photos to score, and captions them: for `tell evaluate`, its baseline, and validation."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import torch

from tell.common.cache import Journal
from tell.common.distributed import gather
from tell.common.errors import TellError
from tell.common.logs import one_line
from tell.common.processes import process_count, process_rank
from tell.common.progress import Progress
from tell.data.article import SPLITS
from tell.data.corpus import Corpus, Line
from tell.data.dataset import Dataset, Scan
from tell.data.example import Labelled
from tell.data.loader import chunks
from tell.evaluation.generations import Generation
from tell.models.archive import photo_keys
from tell.models.captioner import Captioner
from tell.models.loading import TrainedModel

logger = logging.getLogger(__name__)

_FAILURES_SHOWN = 20
_SPLIT_VALUE = re.compile(rb'("split": *")(\w+)')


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


def recover_trained_photos(model: TrainedModel, corpus: Corpus) -> bytes | None:
    """`SavedModel.photos` for a run of release 0.1, if `corpus` still has the data that it was trained on.

    Such a run lists no photos, but its checkpoint has one digest of its two splits and its frozen networks.
    """
    checkpoints = sorted(model.run.path.glob("checkpoints/*.pt")) if model.run else []
    with suppress(IndexError, KeyError, RuntimeError, OSError, TellError):  # no checkpoint, or a damaged one
        recorded = torch.load(checkpoints[-1], "cpu", weights_only=True, mmap=True)["state"]["inputs"]
        networks = [each.fingerprint() for each in model.model.extractors.values() if not each.is_idle]
        for names in permutations(SPLITS):  # the first is the corpus as it is
            scan = Scan(_RenamedSplits(corpus, names), model.recipe.window, ("train", "valid"))
            training, validation = scan.dataset("train"), scan.dataset("valid")
            inputs = [training.fingerprint(), validation.fingerprint(), *networks]
            inputs += model.saved.pretrained.values()
            if hashlib.sha256(" ".join(inputs).encode()).hexdigest() == recorded:
                return photo_keys(training.image_digests())
    return None


class _RenamedSplits(Corpus):
    """A corpus as it was before its splits changed places."""

    def __init__(self, corpus: Corpus, names: Sequence[str]) -> None:
        super().__init__(corpus.file)
        self._names = {now.encode(): then.encode() for now, then in zip(SPLITS, names, strict=True)}
        self.is_large = False  # so that no scan of it is cached as the real one's

    def lines(self, with_blank: bool = False) -> Iterator[Line]:
        for line in super().lines(with_blank):
            raw = _SPLIT_VALUE.sub(lambda found: found[1] + self._names.get(found[2], found[2]), line.raw)
            yield line._replace(raw=raw)


def report_failures(generations: Sequence[Generation]) -> int:
    """Returns how many photos got no caption."""
    failed = [each.details for each in generations if "error" in each.details]
    for number, line in enumerate(failed):
        level = logging.WARNING if number < _FAILURES_SHOWN else logging.DEBUG
        logger.log(level, "%s: %s", line["id"], line["error"])
    if len(failed) == len(generations):
        raise TellError("No photo got a caption, for the reasons above.")
    if failed:
        counts = f"{len(failed):,} of {len(generations):,}"
        logger.warning("%s photos got no caption, and are scored as empty ones.", counts)
    return len(failed)


def spread(size: int, count: int) -> list[int]:
    """At most `count` indices, evenly spaced."""
    return sorted({number * size // count for number in range(count)})


def format_captions(generations: Sequence[Generation]) -> str:
    return "\n\n".join(
        f"    reference: {one_line(each.reference)}\n    generated: {one_line(each.text)}"
        for each in generations
    )
