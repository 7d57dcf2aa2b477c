"""An experiment's model with random weights, and synthetic inputs for it. Nothing is downloaded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from benchmarks.baseline import Features, PlainModel
from benchmarks.measuring import DEVICE, Work
from tell.config import build, load_config
from tell.data import Context
from tell.generation import Hypothesis
from tell.models import Batch
from tell.text.tokenizer import Tokenizer, Vocabulary
from tell.training.experiment import Experiment, Runtime
from tell.training.step import Stepper

POSITIONS = {"article": 512, "image": 49, "faces": 4, "objects": 16}
BANDS = [0] * 18 + [1] * 4 + [2] * 3
"""The vocabulary band of each token that is predicted."""
_DECISIVE_LOGIT = 30.0


class Markers(Tokenizer):
    """RoBERTa's, without its files. There is no text to split."""

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(size=50265, start_id=0, pad_id=1, end_id=2)


class Workload:
    """
    Args:
        frozen_mix: Whether the article comes already mixed, as it does once the layer mix is frozen.
    """

    def __init__(
        self,
        config: Path,
        overrides: str = "",
        positions: Mapping[str, int] = POSITIONS,
        frozen_mix: bool = False,
    ) -> None:
        self.experiment = build(Experiment, load_config(config, overrides))
        self.model = self.experiment.build_model().to(DEVICE)
        self.decoder: Any = self.model.decoder
        self.decoder.tokenizer = Markers()
        self.plain = PlainModel(self.model)
        self._shapes = {}
        for name, encoder in self.model.encoders.items():
            mix = None if frozen_mix else getattr(encoder, "mix", None)
            self._shapes[name] = (positions[name], *(mix.weights.shape if mix else ()), encoder.width)

    def extracted(self, batch: int, mixed: bool = False) -> dict[str, Context]:
        """As the extractors give it: layers in fp16, and the rest in fp32."""
        generator, contexts = torch.Generator(DEVICE).manual_seed(0), {}
        for name, shape in self._shapes.items():
            vectors = torch.randn(batch, shape[0], shape[-1], generator=generator, device=DEVICE)
            if len(shape) == 3 and not mixed:  # shifted copies, which are much quicker to make
                vectors = torch.stack([vectors.half().roll(layer, -1) for layer in range(shape[1])], dim=2)
            contexts[name] = Context(vectors, torch.ones(batch, shape[0], dtype=torch.bool, device=DEVICE))
        return contexts

    def features(self, batch: int) -> dict[str, Features]:
        """The same, as the baseline takes it."""
        return {name: Features.of(each) for name, each in self.extracted(batch).items()}

    def captions(self, batch: int) -> Tensor:
        """(batch, 26) ids, with both markers. The end marker is one of the first band's 18."""
        random, bands = Random(0), self.decoder.vocabulary.bands
        rows = [
            [
                random.randrange(max(3, bands[band][0]), bands[band][1])
                for band in _shuffled(BANDS[1:], random)
            ]
            for _ in range(batch)
        ]
        return torch.tensor([[0, *row, 2] for row in rows], device=DEVICE)

    def batch(self, size: int) -> Batch:
        ids = self.captions(size)
        return Batch(self.extracted(size), ids, torch.ones_like(ids, dtype=torch.bool))

    def steps(self, batch: int) -> tuple[Work, Work]:
        """A training step and a validation pass, both by the trainer's own code."""
        fed = self.batch(batch)
        feed: Any = SimpleNamespace(lengths=np.full((batch, 2), len(BANDS)), batch=lambda *_: fed)
        self.experiment.data_loader.micro_batch_size = batch
        stepper = Stepper(self.experiment, self.model, Runtime(DEVICE, "fp32", static_shapes=False))
        indices, numbers = list(range(batch)), count()
        return (
            lambda: stepper.train(feed, indices, next(numbers), progress=0.5),
            lambda: stepper.loss(feed, indices),
        )

    def generate(self, contexts: Mapping[str, Context]) -> list[Hypothesis]:
        """By the experiment's own search. Call it inside `steered`, or after `never_end`."""
        self.experiment.search.max_tokens = len(BANDS)
        found, _ = self.model.eval().find_captions(Batch(contexts), self.experiment.search)
        if any(len(best.ids) != len(BANDS) for best, *_ in found):
            raise RuntimeError("A caption ended early, which would flatter its cost.")
        return [best for best, *_ in found]

    @torch.no_grad()
    def never_end(self) -> None:
        """With a logit of zero, the end marker is never the likeliest."""
        self.decoder.vocabulary.tables[0].weight[self.decoder.tokenizer.vocabulary.end_id] = 0

    @contextmanager
    def steered(self, batch: int, every_band: bool = False) -> Iterator[None]:
        """Makes each caption's tokens come from the bands in `BANDS`, in an order of its own.

        Random weights would hardly ever choose a rare token, so a search would skip every softmax tail.
        With `every_band`, it can skip none. The steering is Python, so the search uses no CUDA graph.
        """
        vocabulary, random, steps = self.decoder.vocabulary, Random(0), count()
        bands = torch.tensor([_shuffled(BANDS, random) for _ in range(batch)], device=DEVICE).T
        tails = torch.arange(1, len(vocabulary.bands), device=DEVICE)
        favoured = (bands[..., None] == tails) | every_band  # (tokens, batch, tails)
        shifts = torch.where(favoured, _DECISIVE_LOGIT, -_DECISIVE_LOGIT)
        self.never_end()
        with (
            patch.object(self.decoder, "captured_steps", None),
            vocabulary.tail_selector.register_forward_hook(
                lambda *call: call[-1] + shifts[next(steps) % len(BANDS)]
            ),
        ):
            yield


def _shuffled(items: Sequence[int], random: Random) -> list[int]:
    return random.sample(items, len(items))
