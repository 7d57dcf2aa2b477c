"""Scores a model on the validation split, a batch at a time."""

from collections.abc import Sequence
from itertools import chain

from tell.captioner import Captioner
from tell.evaluation.coco import coco_scores
from tell.training.distributed import gather
from tell.training.feed import Feed
from tell.training.stepper import Stepper


class Validation:
    """Always the loss, and with a captioner the COCO metrics too."""

    def __init__(self, stepper: Stepper, captioner: Captioner | None) -> None:
        self._stepper, self._captioner = stepper, captioner
        self._bits, self._tokens = 0.0, 0
        self._captions: list[tuple[int, str, str]] = []

    def add(self, feed: Feed, batch: Sequence[int]) -> None:
        self._bits += self._stepper.loss(feed, batch)
        self._tokens += int(feed.lengths[batch, 1].sum())
        if self._captioner:
            for share in self._stepper.share(batch):
                examples, references = zip(*(feed.dataset[index] for index in share), strict=True)
                texts = [caption.text for caption in self._captioner.caption(examples)]
                self._captions += zip(share, references, texts, strict=True)

    def scores(self) -> dict[str, float]:
        scores = {"loss": self._bits / self._tokens}
        if self._captioner:
            _, references, texts = zip(*sorted(chain(*gather(self._captions))), strict=True)
            scores |= coco_scores(references, texts)
        return scores
