"""Fills the feature store within its budget, having said what that will take."""

import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tell.common.progress import Progress, format_bytes, format_duration
from tell.data import Example
from tell.data.context import Features
from tell.data.dataset import Dataset
from tell.data.shards import KEY_BYTES
from tell.data.store import FeatureStore
from tell.encoders.features import FeatureSource

logger = logging.getLogger(__name__)

_SAMPLE_SIZE = 8
_SHARD_BYTES = 128 * 10**6
_SHARD_SECONDS = 30  # the most work that a kill can lose
_INDEX_BYTES_PER_EXAMPLE = 32
_HEADER_BYTES = 1024


@dataclass
class _Job:
    """The features that one context lacks, and their cost as measured on a sample."""

    name: str
    source: FeatureSource
    missing: dict[bytes, tuple[Dataset, int]] = field(default_factory=dict)
    sample: dict[bytes, Features] = field(default_factory=dict)
    seconds_each: float = 0.0
    bytes_each: float = 0.0

    def examples(self, keys: Sequence[bytes]) -> list[Example]:
        return [dataset[index].example for dataset, index in map(self.missing.__getitem__, keys)]

    def compute(self, keys: Sequence[bytes]) -> dict[bytes, Features]:
        wanted = [key for key in keys if key not in self.sample]
        rows = self.source.compute(self.examples(wanted))
        computed = {
            key: {name: each.cpu() for name, each in row.items()}
            for key, row in zip(wanted, rows, strict=True)
        }
        return {key: computed.get(key) or self.sample[key] for key in keys}

    def measure(self) -> None:
        keys = list(self.missing)
        keys = keys[:: max(1, len(keys) // _SAMPLE_SIZE)][:_SAMPLE_SIZE]
        self.compute(keys[:1])  # a network's first call is slow
        started = time.perf_counter()
        self.sample = self.compute(keys)
        self.seconds_each = (time.perf_counter() - started) / len(keys)
        self.bytes_each = sum(map(_size, self.sample.values())) / len(keys)


def fill_store(
    store: FeatureStore, sources: Mapping[str, FeatureSource], datasets: Sequence[Dataset]
) -> dict[str, int]:
    """Stores what the datasets lack. Returns, for each context, how many features did not fit."""
    jobs = [job for job in _find_missing(sources, datasets) if job.missing]
    left_out = dict.fromkeys(sources, 0) | {job.name: len(job.missing) for job in jobs}
    if jobs and store.free_bytes():
        for job in jobs:
            job.measure()
        # Where not all fit, keep those that save the most time for their size.
        jobs.sort(key=lambda job: job.seconds_each / job.bytes_each, reverse=True)
        _announce(store, jobs)
        for job in jobs:
            left_out[job.name] = _run(store, job)
    elif not jobs and not all(source.extractor.is_idle for source in sources.values()):
        logger.info("All features are in the store at %s.", store.path)

    if any(left_out.values()):
        logger.warning(
            "The store cannot take some features (%s), so they are computed at each use: the same "
            "results, more slowly. Raise store.max_gb, free some disk, or delete unused folders in %s.",
            ", ".join(f"{name}: {count:,}" for name, count in left_out.items() if count),
            store.path,
        )
    for source in sources.values():
        source.release()
    return left_out


def _find_missing(sources: Mapping[str, FeatureSource], datasets: Sequence[Dataset]) -> list[_Job]:
    jobs = [_Job(name, source) for name, source in sources.items()]
    for job in jobs:
        for dataset in datasets:
            stored = job.source.extractor.stored
            wanted = stored.lacking(dataset) if stored else range(len(dataset))
            keys = _keys(job, dataset) if wanted else []
            for index in wanted:
                if keys[index] not in job.source.shelf:
                    job.missing.setdefault(keys[index], (dataset, index))
    return jobs


def _keys(job: _Job, dataset: Dataset) -> list[bytes]:
    return dataset.measure(
        f"Looking for stored {job.name} features",
        job.source.extractor.fingerprint(),
        lambda labelled, _: job.source.key(labelled.example),
        f"V{KEY_BYTES}",
    ).tolist()


def _announce(store: FeatureStore, jobs: Sequence[_Job]) -> None:
    room = free = store.free_bytes()
    lines, seconds = [], 0.0
    for job in jobs:
        count = min(len(job.missing), int(room / job.bytes_each))
        room -= int(count * job.bytes_each)
        seconds += count * job.seconds_each
        share = f"{count:,}" if count == len(job.missing) else f"{count:,} of {len(job.missing):,}"
        cost = f"{format_bytes(count * job.bytes_each)}, {format_duration(count * job.seconds_each)}"
        lines.append(f"  {job.name}: {share} to store, {cost}")
    logger.info(
        "Filling the feature store at %s will take about %s of its free %s, and about %s:\n%s",
        store.path,
        format_bytes(free - room),
        format_bytes(free),
        format_duration(seconds),
        "\n".join(lines),
    )


def _run(store: FeatureStore, job: _Job) -> int:
    """Stores the job's features until they, or the room, run out. Returns how many are left out."""
    shelf, stored = job.source.shelf, 0
    with shelf.filling():
        keys = [key for key in job.missing if key not in shelf]
        with Progress(f"Storing {job.name} features", len(keys)) as progress:
            while stored < len(keys):
                # Asked again for each shard, since other runs may be filling other shelves.
                shard = _next_shard(job, keys, stored, store.free_bytes() - _HEADER_BYTES, progress)
                if not shard:
                    break
                shelf.add(shard)
                stored += len(shard)
    logger.info("Stored %s %s features in %s.", f"{stored:,}", job.name, format_duration(progress.elapsed))
    return len(keys) - stored


def _next_shard(
    job: _Job, keys: Sequence[bytes], start: int, room: int, progress: Progress
) -> dict[bytes, Features]:
    shard: dict[bytes, Features] = {}
    size, deadline = 0, time.monotonic() + _SHARD_SECONDS
    for first in range(start, len(keys), job.source.batch_size):
        for key, features in job.compute(keys[first : first + job.source.batch_size]).items():
            size += _size(features)
            if size > room:
                return shard
            shard[key] = features
            progress.advance(1)
        if size >= _SHARD_BYTES or time.monotonic() >= deadline:
            break
    return shard


def _size(features: Features) -> int:
    return _INDEX_BYTES_PER_EXAMPLE + sum(tensor.nbytes for tensor in features.values())
