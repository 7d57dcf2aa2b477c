"""Confidence intervals and paired tests. Articles are resampled whole, since their captions are alike.

A system is one run, or several seeds of it. Its score is then their mean, and seeds are resampled too.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tell.common.errors import DataError
from tell.evaluation.photos import common_rows
from tell.evaluation.statistics import ALL_KEYS, Statistics, number_or_none, values_of

logger = logging.getLogger(__name__)

RESAMPLES = 1000
SEED = 0

_AT_ONCE = 100  # resamples, which bounds the memory for their weights

Interval = tuple[float, float]
System = Sequence[Statistics]


class Difference(NamedTuple):
    difference: float | None
    interval: Interval | None
    p: float | None
    """Two-sided."""


def intervals(system: System) -> dict[str, Interval | None]:
    """95%, by percentiles. None with a single article, or for a share of no items."""
    (samples,) = _resample([system])
    return {key: _interval(each) for key, each in samples.items()}


def paired_test(system: System, other: System, names: tuple[str, str]) -> dict[str, Difference]:
    """How far `system` is above `other`, on the photos that both have."""
    runs = [*system, *other]
    try:
        rows = common_rows([run.photos for run in runs])
    except DataError as error:
        raise DataError(
            f"{names[0]} and {names[1]} cannot be paired: {error}. Evaluate both on one split."
        ) from None
    if any(len(run.photos) > len(rows[0]) for run in runs):
        logger.warning("%s and %s are compared on only the %d photos that both have.", *names, len(rows[0]))
    runs = [run.select(each) for run, each in zip(runs, rows, strict=True)]
    photos = max((run.photos for run in runs), key=lambda each: sum(bool(photo.article) for photo in each))
    runs = [replace(run, photos=photos) for run in runs]
    sides = runs[: len(system)], runs[len(system) :]
    (values, other_values), (samples, other_samples) = map(mean_values, sides), _resample(sides)
    return {
        key: _difference(values[key] - other_values[key], samples[key] - other_samples[key])
        for key in samples
        if key in other_samples
    }


def mean_values(system: System) -> dict[str, float]:
    """For the keys that every seed has."""
    seeds = [run.values() for run in system]
    keys = [key for key in ALL_KEYS if all(key in each for each in seeds)]
    return {key: float(np.mean([each[key] for each in seeds])) for key in keys}


def _resample(systems: Sequence[System]) -> list[dict[str, np.ndarray]]:
    """Each system's scores [resamples], all on the same draws of articles."""
    articles = sorted({name for system in systems for run in system for name in _articles(run)})
    numbers = {name: number for number, name in enumerate(articles)}
    random = np.random.default_rng(SEED)
    results = []
    for system in systems:
        seeds = [_resampled_values(run, numbers) for run in system]
        drawn = random.integers(len(seeds), size=(len(seeds), RESAMPLES))
        keys = [key for key in ALL_KEYS if all(key in each for each in seeds)]
        stacks = {key: np.stack([each[key] for each in seeds]) for key in keys}
        results.append({key: np.take_along_axis(each, drawn, 0).mean(0) for key, each in stacks.items()})
    return results


def _articles(run: Statistics) -> list[str]:
    """A line that names no article is one by itself."""
    return [photo.article or photo.id or photo.image or f"\n{row}" for row, photo in enumerate(run.photos)]


def _resampled_values(run: Statistics, numbers: dict[str, int]) -> dict[str, np.ndarray]:
    size = len(numbers)
    terms = np.hstack(list(run.terms.values()))
    by_article = np.zeros((size, terms.shape[1]))
    np.add.at(by_article, [numbers[name] for name in _articles(run)], terms)
    random = np.random.default_rng([SEED, size])  # afresh, so that every run gets the same draws
    blocks = []
    for _ in range(RESAMPLES // _AT_ONCE):
        times_drawn = [
            np.bincount(row, minlength=size) for row in random.integers(size, size=(_AT_ONCE, size))
        ]
        blocks.append(np.array(times_drawn, float) @ by_article)
    ends = np.cumsum([each.shape[1] for each in run.terms.values()])
    values = values_of(dict(zip(run.terms, np.hsplit(np.vstack(blocks), ends[:-1]), strict=True)))
    return values if size > 1 else {key: np.full(RESAMPLES, np.nan) for key in values}


def _interval(samples: np.ndarray) -> Interval | None:
    samples = samples[~np.isnan(samples)]
    if not len(samples):
        return None
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def _difference(observed: float, samples: np.ndarray) -> Difference:
    samples = samples[~np.isnan(samples)].round(12)  # rounding error must not break a tie
    tail = min((samples <= 0).sum(), (samples >= 0).sum())
    p = min(1.0, 2 * (int(tail) + 1) / (len(samples) + 1)) if len(samples) else None
    return Difference(number_or_none(round(observed, 12)), _interval(samples), p)
