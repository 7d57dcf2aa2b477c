"""Scores a model on the validation split, a batch at a time."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from tell.common.distributed import gather
from tell.evaluation.coco import coco_scores
from tell.models.captioner import Captioner
from tell.training.feed import Feed
from tell.training.state import mean_losses
from tell.training.stepper import Stepper


class Validation:
    """Always the losses, and with a captioner the COCO metrics too."""

    def __init__(self, stepper: Stepper, captioner: Captioner | None) -> None:
        self._stepper, self._captioner = stepper, captioner
        self._totals: list[Tensor] = []
        self._captions: list[tuple[int, str, str]] = []

    def add(self, feed: Feed, batch: Sequence[int], following: Sequence[Sequence[int]]) -> None:
        self._totals.append(self._stepper.loss(feed, batch, following))
        if self._captioner:
            for share in self._stepper.share(batch):
                examples, references = zip(*(feed.dataset[index] for index in share), strict=True)
                texts = [caption.text for caption in self._captioner.caption(examples)]
                self._captions += zip(share, references, texts, strict=True)

    def scores(self) -> dict[str, float]:
        totals = torch.stack(self._totals).cpu().double().sum(dim=0).tolist()
        scores = mean_losses(dict(zip(self._stepper.model.loss_weights, totals, strict=True)))
        if self._captioner:
            _, references, texts = zip(*sorted(chain(*gather(self._captions))), strict=True)
            scores |= coco_scores(references, texts)
        return scores
