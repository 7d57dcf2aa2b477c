"""Gets extractors' output for a batch: from the photo, else from the store, else by computing it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch

from tell.common.errors import TellError
from tell.data import Context, Example
from tell.data.context import Features
from tell.data.shards import KEY_BYTES
from tell.data.store import FeatureStore, Shelf
from tell.encoders.extractor import Extractor

_ACCELERATOR_BATCH = 32


class FeatureSource:
    """One extractor's features. Computed ones are rounded as stored ones are, so the two agree."""

    def __init__(self, extractor: Extractor, store: FeatureStore, device: torch.device) -> None:
        self.extractor, self.device = extractor, device
        # A CPU gains little from batches, and alone an example's bits can't depend on its neighbours.
        self.batch_size = 1 if device.type == "cpu" else _ACCELERATOR_BATCH
        for network in extractor.networks():
            network.move_to(device)
        self._store = store
        self._shelf = None if extractor.is_idle else self._open_shelf()

    @property
    def shelf(self) -> Shelf:
        """It is named by the weights, so an idle extractor's is opened only when a photo needs it."""
        if self._shelf is None:
            self._shelf = self._open_shelf()
        return self._shelf

    def _open_shelf(self) -> Shelf:
        return self._store.shelf(self.extractor.fingerprint(), self.extractor.describe())

    def refresh(self) -> None:
        """Sees what other processes have stored."""
        if self._shelf is not None:
            self._shelf.refresh()

    def key(self, example: Example) -> bytes:
        return hashlib.blake2b(self.extractor.content(example), digest_size=KEY_BYTES).digest()

    def compute(self, examples: Sequence[Example]) -> list[Features]:
        rows = []
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            for first in range(0, len(examples), self.batch_size):
                for features in self.extractor.extract(examples[first : first + self.batch_size]):
                    rows.append(features | {"vectors": features["vectors"].half()})
        # A sum is finite only if every term is, and is far cheaper to test.
        if not all(row["vectors"].sum(dtype=torch.float32).isfinite() for row in rows):
            raise TellError(
                f"{type(self.extractor).__name__} gave values that are not finite in half precision. "
                "Check its weights, or scale its output."
            )
        return rows

    def context(self, examples: Sequence[Example]) -> Context:
        stored = [self.extractor.read_stored(each) or self.shelf.get(self.key(each)) for each in examples]
        computed = iter(
            self.compute([each for each, row in zip(examples, stored, strict=True) if row is None])
        )
        rows = [row or next(computed) for row in stored]
        if self.extractor.stored:  # what photos bring is in fp32, and a batch has one type
            rows = [row | {"vectors": row["vectors"].float()} for row in rows]
        context = Context.collate(rows, self.device)
        return replace(context, vectors=context.vectors.float())

    def release(self) -> None:
        """Frees the frozen networks. They load again if a feature has to be computed."""
        for network in self.extractor.networks():
            network.release()


def extract_all(sources: Mapping[str, FeatureSource], examples: Sequence[Example]) -> dict[str, Context]:
    return {name: source.context(examples) for name, source in sources.items()}
