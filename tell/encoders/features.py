"""Gets extractors' output for a batch: from the photo, else from the store, else by computing it."""

import hashlib
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tell.common import cuda
from tell.common.errors import TellError
from tell.common.runtime import computing_in
from tell.data import Context, Example
from tell.data.batch import Features
from tell.encoders.extractor import DerivedExtractor, Extractor, TokenExtractor, move_networks
from tell.encoders.store import KEY, KEY_BYTES, FeatureFolder, FeatureStore

_ACCELERATOR_BATCH = 32


class FeatureSource:
    """One extractor's features. Computed ones are rounded as stored ones are, so the two agree.

    Where it has `tokens_of`, its methods also take an example's tokens in place of the example.

    Attributes:
        origin: Gives what a derived extractor starts from.
        tokens_of: The first stage of a `TokenExtractor`, be that its own or its origin's.
        keep: How many of the latest computed features are held, for other runs that read the same batch.
    """

    def __init__(self, extractor: Extractor, store: FeatureStore, device: torch.device) -> None:
        self.extractor, self.device = extractor, device
        # A CPU gains little from batches, and alone an example's bits can't depend on its neighbours.
        self.batch_size = 1 if device.type == "cpu" else _ACCELERATOR_BATCH
        move_networks(extractor, device)
        self._store = store
        self._folder = None if extractor.is_idle else self._open_folder()
        self.origin: FeatureSource | None = None
        self.tokens_of: Callable[[Example], Features] | None = None
        if isinstance(extractor, DerivedExtractor):
            self.origin = FeatureSource(extractor.origin, store, device)
            self.tokens_of = self.origin.tokens_of
        elif isinstance(extractor, TokenExtractor):
            self.tokens_of = extractor.tokens
        self.keep = 0
        self._latest: OrderedDict[bytes, Features] = OrderedDict()
        self._latest_batches: OrderedDict[Hashable, Tensor] = OrderedDict()

    @property
    def is_worth_storing(self) -> bool:
        """A GPU computes all of a text encoder's layers about ten times sooner than a disk gives them."""
        return not (self.tokens_of and self.origin is None and cuda.gpu_of(self.device))

    @property
    def folder(self) -> FeatureFolder:
        """Its name in the store depends on the weights, so an idle extractor's opens only when needed."""
        if self._folder is None:
            self._folder = self._open_folder()
        return self._folder

    def _open_folder(self) -> FeatureFolder:
        return self._store.open_folder(self.extractor.fingerprint(), self.extractor.describe())

    def refresh(self) -> None:
        """Sees what other processes have stored."""
        if self._folder is not None:
            self._folder.refresh()
        if self.origin:
            self.origin.refresh()

    def key(self, example: Any) -> bytes:
        return hashlib.blake2b(self.extractor.content(example), digest_size=KEY_BYTES).digest()

    def holds(self, keys: Iterable[bytes]) -> bool:
        """Whether all of these are to be read from the store."""
        return self.is_worth_storing and bool(self.folder.holds(np.frombuffer(b"".join(keys), KEY)).all())

    def compute(self, examples: Sequence[Any]) -> list[Features]:
        rows = []
        with torch.no_grad(), computing_in(None, self.device):
            for first in range(0, len(examples), self.batch_size):
                for features in self._extract(examples[first : first + self.batch_size]):
                    rows.append(features | {"vectors": features["vectors"].half()})
        self.check_finite([row["vectors"] for row in rows])
        return rows

    def check_finite(self, vectors: Sequence[Tensor]) -> None:
        # A sum is finite only if every term is, and is far cheaper to test.
        if not torch.as_tensor(sum(each.sum(dtype=torch.float32) for each in vectors)).isfinite():
            raise TellError(
                f"{type(self.extractor).__name__} gave values that are not finite in half precision. "
                "Check its weights, scale its output, or set its encoder's precision to fp32 if it has one."
            )

    def _extract(self, examples: Sequence[Any]) -> list[Features]:
        if self.origin and isinstance(self.extractor, DerivedExtractor):
            return self.extractor.from_origin(self.origin.rows(examples))
        return self.extractor.extract(examples)

    def rows(self, examples: Sequence[Any]) -> list[Features]:
        """Examples with the same content, such as an article's photos in a lead window, are computed once."""
        rows = [self.extractor.read_stored(each) for each in examples]
        keys = {index: self.key(examples[index]) for index, row in enumerate(rows) if row is None}
        found = {key: row for key in keys.values() if (row := self._latest.get(key) or self.folder.get(key))}
        missing = {key: examples[index] for index, key in keys.items() if key not in found}
        computed = dict(zip(missing, self.compute(list(missing.values())), strict=True))
        found |= computed
        recent = {key: self._latest.pop(key) for key in found if key in self._latest}
        self._latest |= recent | computed
        while len(self._latest) > self.keep:
            self._latest.popitem(last=False)
        return [row or found[keys[index]] for index, row in enumerate(rows)]

    def finish(self, context: Context, static: bool = False, key: Hashable = None) -> Context:
        """A batch of its rows or tokens, on the device, as its encoder takes it."""
        if self.tokens_of and not context.vectors.size(-1):
            with torch.no_grad(), computing_in(None, self.device, static):
                context = replace(context, vectors=self._embed(context, static, key))
        return replace(context, vectors=context.vectors.to(self.extractor.dtype))  # it travelled in fp16

    def _embed(self, tokens: Context, static: bool, key: Hashable) -> Tensor:
        place = (key, tokens.mask.shape)
        if (vectors := self._latest_batches.get(place)) is not None:
            return vectors
        extractor: Any = self.extractor
        if self.origin:
            vectors = extractor.derive(self.origin._embed(tokens, static, key))
        else:
            vectors = (extractor.graphed_embed() if static else extractor.embed)(
                tokens.token_ids, tokens.mask
            )
        vectors = vectors.half()  # as stored ones are
        if key and self.keep:
            self._latest_batches[place] = vectors
            while sum(map(len, self._latest_batches.values())) > 2 * self.keep:  # a GPU works a batch ahead
                self._latest_batches.popitem(last=False)
        return vectors

    def release(self) -> None:
        """Frees the frozen networks. They load again if a feature has to be computed."""
        if gpu := cuda.gpu_of(self.device):
            gpu.join()  # the second stream may still be reading their weights
        for network in self.extractor.networks():
            network.release()


def share_sources(models: Sequence[dict[str, FeatureSource]], batch_size: int) -> None:
    """For models that train side by side: equal extractors get one source, which holds its last batch.

    All must use one store and device.
    """
    first: dict[str, FeatureSource] = {}

    def shared(source: FeatureSource) -> FeatureSource:
        if source.extractor.stored:  # its fingerprint leaves out what photos bring, and may need weights
            return source
        known = first.setdefault(source.extractor.fingerprint(), source)
        if known is not source:
            known.keep = batch_size
        elif source.origin:
            source.origin = shared(source.origin)
        return known

    for sources in models:
        sources.update({name: shared(source) for name, source in sources.items()})


def worth_storing(models: Sequence[Mapping[str, FeatureSource]]) -> dict[str, FeatureSource]:
    """Each source once, but for those that follow at no cost from one that is read anyway."""
    read = [source for sources in models for source in sources.values()]
    chosen: dict[str, FeatureSource] = {}
    for number, sources in enumerate(models, start=1):
        for name, source in sources.items():
            if source not in chosen.values() and source.origin not in read:
                chosen[f"{name} ({number})" if name in chosen else name] = source
    return chosen
