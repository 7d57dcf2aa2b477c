"""Gets extractors' output from the photo, the store or the network, and fills the store within its budget.

Processes share the filling through locks in the store, whether they are of one run or of several. Keys fall
into groups, called stripes, and whoever holds a stripe's lock stores what is missing of it.
"""

import hashlib
import logging
import math
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tell.common import cuda
from tell.common.errors import TellError
from tell.common.locks import share_work
from tell.common.processes import process_count
from tell.common.progress import Progress, format_bytes, format_duration
from tell.common.runtime import computing_in
from tell.data import Context, Example
from tell.data.batch import Features
from tell.data.dataset import Dataset
from tell.data.passes import Measure
from tell.encoders.extractor import DerivedExtractor, Extractor, TokenExtractor, move_networks
from tell.encoders.store import HEADER_BYTES, KEY, KEY_BYTES, FeatureFolder, FeatureStore, stored_bytes

logger = logging.getLogger(__name__)

_ACCELERATOR_BATCH = 32

_SAMPLE_SIZE = 8
_SHARD_BYTES = 128 * 10**6
_SHARD_SECONDS = 30  # the most work that a kill can lose
_STRIPES = 64  # the most processes that can fill one folder at once

_WANTED = np.dtype([("key", KEY), ("dataset", "i4"), ("index", "i8")])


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


def key_measure(source: FeatureSource) -> Measure:
    """Gives each example's key in the source's folder of the store."""
    while source.origin:  # which has the same keys
        source = source.origin
    settings = ["key", type(source.extractor), source.extractor.fingerprint()]
    return Measure(settings, lambda labelled, _: source.key(labelled.example))


def fill_store(
    store: FeatureStore, sources: Mapping[str, FeatureSource], datasets: Sequence[Dataset]
) -> dict[str, int]:
    """Stores what the datasets lack. Returns, for each context, how many features did not fit."""
    wanted = _wanted({name: each for name, each in sources.items() if each.is_worth_storing}, datasets)
    every_job = [_Filling(name, sources[name], datasets, each) for name, each in wanted.items()]
    jobs = [job for job in every_job if len(job.missing)]
    if jobs and store.free_bytes():
        for job in jobs:
            job.measure()
        # Where not all fit, keep those that save the most time for their size.
        jobs.sort(key=lambda job: job.seconds_each / job.bytes_each, reverse=True)
        _announce(store, jobs)
        for job in jobs:
            job.run(store)
    elif not jobs and every_job:
        logger.info("All features are in the store at %s.", store.path)

    left_out = dict.fromkeys(sources, 0) | {job.name: len(job.missing) for job in jobs}
    if any(left_out.values()):
        logger.warning(
            "The store cannot take some features (%s), so they are computed at each use: the same "
            "results, more slowly. Raise store.max_gb, free some disk, delete unused folders in %s, or "
            "set store.path or TELL_CACHE to another place.",
            ", ".join(f"{name}: {count:,}" for name, count in left_out.items() if count),
            store.path,
        )
    for source in sources.values():
        source.release()
    return left_out


class Repair:
    """Stores again what a dataset loses, to damage or deletion, after this is made."""

    def __init__(self, sources: Mapping[str, FeatureSource], dataset: Dataset) -> None:
        self._sources, self._dataset = sources, dataset
        self._seen = self._losses()

    def run(self) -> None:
        """Costs nothing when no shard was found to be lost."""
        for name, losses in self._losses().items():
            if losses > self._seen.get(name, 0):
                source = self._sources[name]
                logger.warning("The store has lost some %s features, which are now stored again.", name)
                fill_store(source.folder.store, {name: source}, [self._dataset])
                self._seen[name] = source.folder.losses

    def _losses(self) -> dict[str, int]:
        return {
            name: each.folder.losses for name, each in self._sources.items() if not each.extractor.is_idle
        }


def _wanted(sources: Mapping[str, FeatureSource], datasets: Sequence[Dataset]) -> dict[str, np.ndarray]:
    """For each context that needs the store, its examples' keys and places."""
    parts: dict[str, list[np.ndarray]] = {}
    for number, dataset in enumerate(datasets):
        needs = {name: _needing(source, dataset) for name, source in sources.items()}
        names = [name for name, indices in needs.items() if len(indices)]
        columns = dataset.columns("Looking for stored features", [key_measure(sources[n]) for n in names])
        for name, column in zip(names, columns, strict=True):
            part = np.empty(len(needs[name]), _WANTED)
            part["key"], part["dataset"], part["index"] = (
                column.data.view(KEY)[needs[name]],
                number,
                needs[name],
            )
            parts.setdefault(name, []).append(part)
    return {name: np.concatenate(each) for name, each in parts.items()}


def _needing(source: FeatureSource, dataset: Dataset) -> np.ndarray:
    """The indices of the photos that do not bring their own vectors."""
    stored = source.extractor.stored
    return np.array(stored.lacking(dataset), int) if stored else np.arange(len(dataset))


class _Filling:
    """The features that one context lacks, and their cost as measured on a sample."""

    def __init__(
        self, name: str, source: FeatureSource, datasets: Sequence[Dataset], wanted: np.ndarray
    ) -> None:
        self.name, self._source, self._datasets = name, source, datasets
        missing = self._still_missing(wanted)
        self.missing = missing[np.sort(np.unique(missing["key"], return_index=True)[1])]
        self.seconds_each = self.bytes_each = 0.0
        self._sample: dict[bytes, Features] = {}
        self._is_full = False

    def measure(self) -> None:
        sample = self.missing[:: max(1, len(self.missing) // _SAMPLE_SIZE)][:_SAMPLE_SIZE]
        self._compute(sample[:1])  # a network's first call is slow
        started = time.perf_counter()
        self._sample = self._compute(sample)
        self.seconds_each = (time.perf_counter() - started) / len(sample)
        self.bytes_each = sum(map(stored_bytes, self._sample.values())) / len(sample)

    def run(self, store: FeatureStore) -> None:
        """Stores the features until they, or the room, run out. Those that are left stay in `missing`."""
        folder, before = self._source.folder.path, len(self.missing)
        stripes = np.frombuffer(self.missing["key"].tobytes(), np.uint8)[::KEY_BYTES] % _STRIPES
        locks = {stripe: folder / ".locks" / str(stripe) for stripe in np.unique(stripes).tolist()}

        def fill(taken: list[int]) -> None:
            if not self._is_full:
                self._store(store, self._still_missing(self.missing[np.isin(stripes, taken)]), progress)

        with Progress(f"Storing {self.name} features", math.ceil(before / process_count())) as progress:
            share_work(locks, fill, f"storing features in {folder}", math.ceil(len(locks) / process_count()))
        self.missing, self._sample = self._still_missing(self.missing), {}
        stored = f"{before - len(self.missing):,}"
        logger.info("Stored %s %s features in %s.", stored, self.name, format_duration(progress.elapsed))

    def _still_missing(self, wanted: np.ndarray) -> np.ndarray:
        self._source.folder.refresh()
        return wanted[~self._source.folder.holds(wanted["key"])]

    def _store(self, store: FeatureStore, wanted: np.ndarray, progress: Progress) -> None:
        while len(wanted) and not self._is_full:
            # Asked again for each shard, since other processes may be filling too.
            shard = self._next_shard(wanted, store.free_bytes() - HEADER_BYTES, progress)
            try:
                self._is_full = not shard or self._source.folder.add(shard) < len(shard)
            except OSError as error:
                logger.warning("%s cannot be written to (%s).", store.path, error.strerror or error)
                self._is_full = True
            wanted = wanted[len(shard) :]

    def _next_shard(self, wanted: np.ndarray, room: int, progress: Progress) -> dict[bytes, Features]:
        """It stops just past `room`, and the folder then takes what fits."""
        shard: dict[bytes, Features] = {}
        size, deadline = 0, time.monotonic() + _SHARD_SECONDS
        for first in range(0, len(wanted) if room > 0 else 0, self._source.batch_size):
            batch = self._compute(wanted[first : first + self._source.batch_size])
            shard |= batch
            size += sum(map(stored_bytes, batch.values()))
            progress.advance(len(batch))
            if size >= min(room, _SHARD_BYTES) or time.monotonic() >= deadline:
                break
        return shard

    def _compute(self, wanted: np.ndarray) -> dict[bytes, Features]:
        places = {key.ljust(KEY_BYTES, b"\0"): (number, index) for key, number, index in wanted.tolist()}
        examples = {
            key: self._datasets[number][index].example
            for key, (number, index) in places.items()
            if key not in self._sample
        }
        rows = dict(zip(examples, self._source.compute(list(examples.values())), strict=True))
        return {
            key: self._sample.get(key) or {name: each.cpu() for name, each in rows[key].items()}
            for key in places
        }


def _announce(store: FeatureStore, jobs: Sequence[_Filling]) -> None:
    room = free = store.free_bytes()
    lines, total = [], 0.0
    for job in jobs:
        count = min(len(job.missing), int(room / job.bytes_each))
        room -= int(count * job.bytes_each)
        seconds = count * job.seconds_each / min(process_count(), _STRIPES)
        total += seconds
        share = f"{count:,}" if count == len(job.missing) else f"{count:,} of {len(job.missing):,}"
        cost = f"{format_bytes(count * job.bytes_each)}, {format_duration(seconds)}"
        lines.append(f"  {job.name}: {share} to store, {cost}")
    logger.info(
        "Filling the feature store at %s will take about %s of its free %s, and about %s:\n%s",
        store.path,
        format_bytes(free - room),
        format_bytes(free),
        format_duration(total),
        "\n".join(lines),
    )
