"""Gets extractors' output for a batch: from the photo, else from the store, else by computing it."""

import hashlib
from collections import OrderedDict
from collections.abc import Mapping, Sequence

import torch

from tell.common.errors import TellError
from tell.data import Context, Example
from tell.data.context import Features
from tell.data.shards import KEY_BYTES
from tell.data.store import FeatureStore, Shelf
from tell.encoders.extractor import DerivedExtractor, Extractor, move_networks

_ACCELERATOR_BATCH = 32


class FeatureSource:
    """One extractor's features. Computed ones are rounded as stored ones are, so the two agree.

    Attributes:
        origin: Gives what a derived extractor starts from.
        keep: How many of the latest computed features are held, for other runs that read the same batch.
    """

    def __init__(self, extractor: Extractor, store: FeatureStore, device: torch.device) -> None:
        self.extractor, self.device = extractor, device
        # A CPU gains little from batches, and alone an example's bits can't depend on its neighbours.
        self.batch_size = 1 if device.type == "cpu" else _ACCELERATOR_BATCH
        move_networks(extractor, device)
        self._store = store
        self._shelf = None if extractor.is_idle else self._open_shelf()
        self.origin: FeatureSource | None = None
        if isinstance(extractor, DerivedExtractor):
            self.origin = FeatureSource(extractor.origin, store, device)
        self.keep = 0
        self._latest: OrderedDict[bytes, Features] = OrderedDict()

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
        if self.origin:
            self.origin.refresh()

    def key(self, example: Example) -> bytes:
        return hashlib.blake2b(self.extractor.content(example), digest_size=KEY_BYTES).digest()

    def compute(self, examples: Sequence[Example]) -> list[Features]:
        rows = []
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            for first in range(0, len(examples), self.batch_size):
                for features in self._extract(examples[first : first + self.batch_size]):
                    rows.append(features | {"vectors": features["vectors"].half()})
        # A sum is finite only if every term is, and is far cheaper to test.
        if not all(row["vectors"].sum(dtype=torch.float32).isfinite() for row in rows):
            raise TellError(
                f"{type(self.extractor).__name__} gave values that are not finite in half precision. "
                "Check its weights, or scale its output."
            )
        return rows

    def _extract(self, examples: Sequence[Example]) -> list[Features]:
        if self.origin and isinstance(self.extractor, DerivedExtractor):
            return self.extractor.from_origin(self.origin.rows(examples))
        return self.extractor.extract(examples)

    def rows(self, examples: Sequence[Example]) -> list[Features]:
        """Examples with the same content, such as an article's photos in a lead window, are computed once."""
        rows = [self.extractor.read_stored(each) for each in examples]
        keys = {index: self.key(examples[index]) for index, row in enumerate(rows) if row is None}
        found = {key: row for key in keys.values() if (row := self._latest.get(key) or self.shelf.get(key))}
        missing = {key: examples[index] for index, key in keys.items() if key not in found}
        computed = dict(zip(missing, self.compute(list(missing.values())), strict=True))
        found |= computed
        held = {key: self._latest.pop(key) for key in found if key in self._latest}
        self._latest |= held | computed
        while len(self._latest) > self.keep:
            self._latest.popitem(last=False)
        return [row or found[keys[index]] for index, row in enumerate(rows)]

    def context(self, examples: Sequence[Example]) -> Context:
        return self.collate(self.rows(examples))

    def collate(self, rows: Sequence[Features]) -> Context:
        # Each goes to the device in fp16, and is widened there. What photos bring is in fp32 already.
        rows = [{name: each.to(self.device) for name, each in row.items()} for row in rows]
        widened = [row | {"vectors": row["vectors"].to(self.extractor.dtype)} for row in rows]
        return Context.collate(widened, self.device)

    def release(self) -> None:
        """Frees the frozen networks. They load again if a feature has to be computed."""
        for network in self.extractor.networks():
            network.release()


def extract_all(sources: Mapping[str, FeatureSource], examples: Sequence[Example]) -> dict[str, Context]:
    return {name: source.context(examples) for name, source in sources.items()}
