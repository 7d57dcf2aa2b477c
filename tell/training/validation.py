"""Scores a model on the validation split, a batch at a time."""

from collections.abc import Sequence

from accelerate.utils import gather_object

from tell.captioner import Captioner
from tell.evaluation.coco import coco_scores
from tell.training.feed import Feed
from tell.training.stepper import Stepper


class Validation:
    """Always the loss, and with a captioner the COCO metrics too."""

    def __init__(self, feed: Feed, stepper: Stepper, captioner: Captioner | None) -> None:
        self._feed, self._stepper, self._captioner = feed, stepper, captioner
        self._bits = 0.0
        self._captions: list[tuple[int, str, str]] = []

    def add(self, batch: Sequence[int]) -> None:
        self._bits += self._stepper.loss(self._feed, batch)
        if self._captioner:
            for share in self._stepper.share(batch):
                examples, references = zip(*(self._feed.dataset[index] for index in share), strict=True)
                texts = [caption.text for caption in self._captioner.caption(examples)]
                self._captions += zip(share, references, texts, strict=True)

    def scores(self) -> dict[str, float]:
        scores = {"loss": self._bits / int(self._feed.lengths[:, 1].sum())}
        if self._captioner:
            _, references, texts = zip(*sorted(gather_object(self._captions)), strict=True)
            scores |= coco_scores(references, texts)
        return scores
