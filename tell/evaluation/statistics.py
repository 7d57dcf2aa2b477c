"""Each photo's terms for one run, the scores that they sum to, and the bootstrap over them.

The bootstrap resamples whole articles, since their captions are alike. A *system* is one run, or several
seeds of it. Its score is then their mean, and the seeds are resampled too.
"""

import io
import json
import logging
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import DataError, suggest
from tell.common.files import well_formed
from tell.common.fingerprints import BUILT_FROM, code_digest, file_digest
from tell.evaluation.generations import Generation, digest, look_up
from tell.evaluation.metrics import Metric

logger = logging.getLogger(__name__)

RESAMPLES = 1000

_SEED = 0
_AT_ONCE = 100  # resamples, which bounds the memory for their weights
_STAMP = {"format": "tell-statistics", "version": 1}
_DAMAGE = (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile, zlib.error)
_NO_VALUE = "(none)"

Interval = tuple[float, float]
PhotoName = tuple[tuple[str, str], int]
"""The article and the photo, and how many earlier lines have the same."""


class PhotoKey(NamedTuple):
    """Which photo a line is about. What the line does not say is empty."""

    article: str
    id: str
    image: str
    """The article's address and the image's file name, which are all that the original's lines have."""
    reference: str
    """A digest."""


def photo_key(generation: Generation) -> PhotoKey:
    def first(*keys: str) -> str:
        return next(
            (str(value) for key in keys if (value := generation.details.get(key)) not in (None, "")), ""
        )

    image = PureWindowsPath(first("image_path", "image")).name  # which splits at both kinds of slash
    return PhotoKey(
        article=first("article_id", "web_url"),
        id=first("id", "image_id"),
        image=image and f"{first('web_url')} {image}".strip(),
        reference=digest(
            sorted(generation.references) if generation.other_references else generation.reference
        ),
    )


def rows_by_photo(runs: Sequence[Sequence[PhotoKey]]) -> tuple[str, list[dict[PhotoName, int]]]:
    """The field that names photos in all of these runs, and each run's row for each of its photos.

    Photos are matched by id, else by image, else by reference: the first that every line has.
    """
    everything = [photo for run in runs for photo in run]
    field = next(name for name in ("id", "image", "reference") if all(getattr(p, name) for p in everything))
    by_article = field == "id" and all(photo.article for photo in everything)  # ids may restart in each
    tables = []
    for run in runs:
        seen: Counter[tuple[str, str]] = Counter()
        table = {}
        for row, photo in enumerate(run):
            name = (photo.article * by_article, getattr(photo, field))
            table[name, seen[name]] = row
            seen[name] += 1
        tables.append(table)
    return field, tables


@dataclass
class Statistics:
    """What each photo of a run adds to each score. No text is read to score any subset of them."""

    terms: dict[str, np.ndarray]
    """Each [photos, terms]."""
    photos: list[PhotoKey]
    settings: dict[str, str]
    """For the signature."""
    metrics: dict[str, Metric] = field(default_factory=dict)
    """Those that were tried, by name."""
    unavailable: dict[str, str] = field(default_factory=dict)
    """The reason for each key that could not be scored."""
    metric_settings: dict[str, dict[str, str]] = field(default_factory=dict)
    """What each measured metric adds to the signature."""

    def select(self, rows: Sequence[int]) -> "Statistics":
        terms = {name: each[list(rows)] for name, each in self.terms.items()}
        return replace(self, terms=terms, photos=[self.photos[row] for row in rows])

    def completed_by(self, other: "Statistics") -> "Statistics":
        """With the metrics that `other` measured for the same photos."""
        unavailable = {key: why for key, why in self.unavailable.items() if key not in other.terms}
        return replace(
            self,
            terms=self.terms | other.terms,
            metrics=self.metrics | other.metrics,
            unavailable=unavailable | other.unavailable,
            metric_settings=self.metric_settings | other.metric_settings,
        )

    def combine(self, sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Summed terms [..., terms] to scores [...]. Given `terms` itself, these are each photo's scores."""
        values: dict[str, np.ndarray] = {}
        for metric in self.metrics.values():
            if own := {key: sums[key] for key in metric.term_keys() if key in sums}:
                with np.errstate(invalid="ignore", divide="ignore"):
                    values |= metric.combine(own)
        return values

    def values(self) -> dict[str, float]:
        """A share of no items is NaN."""
        sums = {name: each.sum(axis=0) for name, each in self.terms.items()}
        return {key: float(value) for key, value in self.combine(sums).items()}

    def signature_fields(self) -> dict[str, str]:
        own = {key: value for each in self.metric_settings.values() for key, value in each.items()}
        references = digest(sorted(photo.reference for photo in self.photos))
        return self.settings | own | {"examples": str(len(self.photos)), "references": references}

    def signature(self) -> str:
        return "|".join(f"{name}:{value}" for name, value in self.signature_fields().items())

    def scores(self) -> dict[str, Any]:
        """As JSON, with the keys and scales of the original's script."""
        values = self.values()
        scores: dict[str, Any] = {}
        for score in (score for metric in self.metrics.values() for score in metric.scores if score.in_json):
            if score.key in values or score.key in self.unavailable:
                scores[score.key] = number_or_none(values.get(score.key))
            if score.is_share and score.key in self.terms:
                count, total = map(int, self.terms[score.key].sum(axis=0)[:2])
                scores[score.key] = {"count": count, "total": total, "percentage": scores[score.key]}
        scores["signature"] = self.signature()
        return scores | ({"unavailable": self.unavailable} if self.unavailable else {})


def number_or_none(value: float | None) -> float | None:
    """JSON has no NaN."""
    return float(value) if value is not None and np.isfinite(value) else None


def warn_of_mismatches(runs: Mapping[str, Statistics]) -> list[str]:
    """A warning for each field in which the signatures of these named runs differ."""
    signatures = {name: run.signature_fields() for name, run in runs.items()}
    warnings = []
    for part in dict.fromkeys(part for signature in signatures.values() for part in signature):
        holders: dict[str, list[str]] = {}
        for name, signature in signatures.items():
            holders.setdefault(signature.get(part, "none"), []).append(name)
        if part == "decoding":
            holders.pop("none", None)  # a baseline that decodes nothing is there to be compared with
        if len(holders) > 1 and part not in ("model", "prompt"):  # which are what is being compared
            found = "; ".join(
                f"{_own_settings(value, holders)} in {first}{f' and {len(rest)} more' if rest else ''}"
                for value, (first, *rest) in holders.items()
            )
            warnings.append(f"The signatures differ in {part}, so scores may not be comparable: {found}.")
            logger.warning("%s", warnings[-1])
    return warnings


def _own_settings(value: str, values: Collection[str]) -> str:
    """Of a list such as `beam,beam_size=3,max_tokens=80`, those that the other values do not all share."""
    own = [each for each in value.split(",") if not all(each in other.split(",") for other in values)]
    return ",".join(own) or value


def statistics_file(generations: Path) -> Path:
    return generations.with_name(f"{generations.stem}.statistics.npz")


def pack_statistics(statistics: Statistics, generations: Path, reader: str) -> bytes:
    """For `statistics_file`, tied to that file's content. `reader` is the type that read the data."""
    header = _STAMP | {"generations": file_digest(generations).hex(), "reader": reader}
    header |= {key: value for key, value in vars(statistics).items() if key not in ("terms", "metrics")}
    header["metrics"] = {name: _identity(metric) for name, metric in statistics.metrics.items()}
    arrays: dict[str, Any] = statistics.terms | {"header": np.frombuffer(json.dumps(header).encode(), "u1")}
    np.savez_compressed(packed := io.BytesIO(), **arrays)
    return packed.getvalue()


def load_statistics(
    generations: Path, metrics: Mapping[str, Metric], exact: Collection[str]
) -> tuple[Statistics, str] | None:
    """What was stored of these metrics, and the reader's type. None if it is damaged or of other lines.

    A plugin's terms count only until its code is edited. Those in `exact` must have had the same settings.
    """
    try:
        with statistics_file(generations).open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            terms = dict(stored)
        header = json.loads(terms.pop("header").tobytes())
        if not header.items() >= (_STAMP | {"generations": file_digest(generations).hex()}).items():
            return None
        statistics = Statistics({}, [PhotoKey(*photo) for photo in header["photos"]], header["settings"])
        for name, metric in metrics.items():
            then, now = header.get("metrics", {}).get(name, {"code": ""}), _identity(metric)
            own = {key: terms[key] for key in metric.term_keys() if key in terms}
            reasons = {s.key: why for s in metric.scores if (why := header["unavailable"].get(s.key))}
            if (own or reasons) and (then == now if name in exact else then["code"] == now["code"]):
                statistics.metrics[name] = metric
                statistics.terms |= own
                statistics.unavailable |= reasons
                statistics.metric_settings[name] = header.get("metric_settings", {}).get(name, {})
        return statistics, header["reader"]
    except _DAMAGE:
        return None


def _identity(metric: Metric) -> dict[str, str]:
    """The terms of our own metrics change only with the file's version."""
    module = type(metric).__module__
    code = "" if module.startswith("tell.") else code_digest(module) or module
    return {"code": code, "settings": json.dumps(vars(metric).get(BUILT_FROM), sort_keys=True, default=str)}


class Difference(NamedTuple):
    difference: float | None
    interval: Interval | None
    p: float | None
    """Two-sided."""


def intervals(system: Sequence[Statistics]) -> dict[str, Interval | None]:
    """95%, by percentiles. None with a single article, or for a share of no items."""
    (samples,) = _resample([system])
    return {key: _interval(each) for key, each in samples.items()}


def paired_test(
    system: Sequence[Statistics], other: Sequence[Statistics], names: tuple[str, str]
) -> dict[str, Difference]:
    """How far `system` is above `other`, on the photos that both have."""
    runs = [*system, *other]
    rows = _common_rows([run.photos for run in runs], names)
    if any(len(run.photos) > len(rows[0]) for run in runs):
        logger.warning("%s and %s are compared on only the %d photos that both have.", *names, len(rows[0]))
    runs = [run.select(each) for run, each in zip(runs, rows, strict=True)]
    photos = max((run.photos for run in runs), key=lambda each: sum(bool(photo.article) for photo in each))
    runs = [replace(run, photos=photos) for run in runs]
    sides = runs[: len(system)], runs[len(system) :]
    values, other_values = (_stacked([run.values() for run in side]) for side in sides)
    samples, other_samples = _resample(sides)
    return {
        key: _difference(values[key].mean() - other_values[key].mean(), samples[key] - other_samples[key])
        for key in samples
        if key in other_samples
    }


def _common_rows(runs: Sequence[Sequence[PhotoKey]], names: tuple[str, str]) -> list[list[int]]:
    """For each run, its rows for the photos that all runs have, in one order."""

    def refusal(reason: str) -> DataError:
        return DataError(f"{names[0]} and {names[1]} cannot be paired: {reason}. Evaluate both on one split.")

    field, tables = rows_by_photo(runs)
    shared = sorted(set(tables[0]).intersection(*tables[1:]))
    if not shared:
        raise refusal(f"they have no photo in common, by {field}")
    for key in shared:
        if len({run[table[key]].reference for run, table in zip(runs, tables, strict=True)}) > 1:
            raise refusal(f"they have different references for the photo {key[0][1]}")
    return [[table[key] for key in shared] for table in tables]


def _stacked(seeds: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    """[seeds, ...], for the keys that every seed has."""
    return {key: np.array([each[key] for each in seeds]) for key in seeds[0] if all(key in s for s in seeds)}


def _resample(systems: Sequence[Sequence[Statistics]]) -> list[dict[str, np.ndarray]]:
    """Each system's scores [resamples], all on the same draws of articles."""
    articles = sorted({name for system in systems for run in system for name in _articles(run)})
    numbers = {name: number for number, name in enumerate(articles)}
    random = np.random.default_rng(_SEED)
    results = []
    for system in systems:
        stacks = _stacked([_resampled_values(run, numbers) for run in system])
        drawn = random.integers(len(system), size=(len(system), RESAMPLES))
        results.append({key: np.take_along_axis(each, drawn, 0).mean(0) for key, each in stacks.items()})
    return results


def _articles(run: Statistics) -> list[str]:
    """A line that names no article is one by itself."""
    return [photo.article or photo.id or photo.image or f"\n{row}" for row, photo in enumerate(run.photos)]


def _resampled_values(run: Statistics, numbers: dict[str, int]) -> dict[str, np.ndarray]:
    if not run.terms:
        return {}
    size = len(numbers)
    terms = np.hstack(list(run.terms.values()))
    by_article = np.zeros((size, terms.shape[1]))
    np.add.at(by_article, [numbers[name] for name in _articles(run)], terms)
    random = np.random.default_rng([_SEED, size])  # afresh, so that every run gets the same draws
    blocks = []
    for _ in range(RESAMPLES // _AT_ONCE):
        draws = random.integers(size, size=(_AT_ONCE, size))
        times_drawn = [np.bincount(row, minlength=size) for row in draws]
        blocks.append(np.array(times_drawn, float) @ by_article)
    ends = np.cumsum([each.shape[1] for each in run.terms.values()])
    values = run.combine(dict(zip(run.terms, np.hsplit(np.vstack(blocks), ends[:-1]), strict=True)))
    return values if size > 1 else {key: np.full(RESAMPLES, np.nan) for key in values}


def _interval(samples: np.ndarray) -> Interval | None:
    samples = samples[np.isfinite(samples)]
    if not len(samples):
        return None
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def _difference(observed: float, samples: np.ndarray) -> Difference:
    samples = samples[np.isfinite(samples)].round(12)  # rounding error must not break a tie
    tail = min((samples <= 0).sum(), (samples >= 0).sum())
    p = min(1.0, 2 * (int(tail) + 1) / (len(samples) + 1)) if len(samples) else None
    return Difference(number_or_none(round(float(observed), 12)), _interval(samples), p)


def group_rows(lines: Iterable[Mapping[str, Any]], key: str) -> dict[str, list[int]]:
    """The rows for each value of a key of the article, else of the line. A list has each of its values."""
    groups: dict[str, list[int]] = {}
    known: set[str] = set()
    for row, line in enumerate(lines):
        value = look_up(line.get("article"), key)
        value = look_up(line, key) if value is None else value
        values = [each for each in (value if isinstance(value, list) else [value]) if each not in (None, "")]
        labels = {each if isinstance(each, str) else json.dumps(each, default=str) for each in values}
        for label in labels or [_NO_VALUE]:
            groups.setdefault(well_formed(label), []).append(row)
        known.update(map(str, line["article"] if isinstance(line.get("article"), dict) else line))
    if list(groups) == [_NO_VALUE]:
        raise DataError(
            f"--by {key}: no article or line has this key. {suggest(key, known - {key})} Generations hold "
            "an article's other keys only if `tell evaluate` was given them with --by."
        )
    return dict(sorted(groups.items()))


def summarise(
    statistics: Statistics, generations: Sequence[Generation], by: Sequence[str], with_intervals: bool
) -> dict[str, Any]:
    """The scores as JSON, and those for each value of each key in `by`."""
    scores = statistics.scores()
    if with_intervals:
        scores["intervals"] = {key: each and list(each) for key, each in intervals([statistics]).items()}
    for key in by:
        groups = group_rows([each.details for each in generations], key)
        scores.setdefault("by", {})[key] = {
            value: summarise(statistics.select(rows), (), (), with_intervals) | {"examples": len(rows)}
            for value, rows in groups.items()
        }
    return scores


def per_example_lines(statistics: Statistics, generations: Sequence[Generation]) -> Iterator[bytes]:
    """JSON Lines with each photo's id, texts and scores."""
    values = statistics.combine(statistics.terms)
    for row, (generation, photo) in enumerate(zip(generations, statistics.photos, strict=True)):
        names = {"id": photo.id or None, "article_id": photo.article or None}
        scores = {key: number_or_none(each[row]) for key, each in values.items()}
        yield json.dumps(names | replace(generation, details=scores).to_json()).encode() + b"\n"
