"""Each photo's terms, and the bootstrap."""

import hashlib
import json
import logging
import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import DataError, suggest
from tell.common.files import atomic, well_formed
from tell.evaluation.coco import BLEU_KEYS, bleu
from tell.evaluation.generations import Generation
from tell.evaluation.meteor import meteor
from tell.evaluation.metrics import ENTITY_KEYS, NAME_KEYS, UNSUPPORTED_KEYS

NO_VALUE = "(none)"

PhotoName = tuple[tuple[str, str], int]
"""The article and the photo, and how many earlier lines have the same."""


class PhotoKey(NamedTuple):
    """What a line does not say is empty."""

    article: str
    id: str
    image: str
    """The article's address and the image's file name, which are all that the original's lines have."""
    reference: str
    """A digest."""


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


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
        reference=digest(generation.reference),
    )


def describe_repeats(photos: Sequence[PhotoKey]) -> str | None:
    counts = Counter((each.article, each.id or each.image) for each in photos if each.id or each.image)
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        found = f"{len(repeated):,} of the photos occur twice or more, such as {repeated[0]}"
    elif not counts and 2 * len({each.reference for each in photos}) <= len(photos):
        found = "the references occur twice or more, on average, so the photos may too"
    else:
        return None
    return f"{found}. Every line is scored. If two runs were appended, split the file."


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


def common_rows(runs: Sequence[Sequence[PhotoKey]]) -> list[list[int]]:
    """For each run, its rows for the photos that all runs have, in one order."""
    field, tables = rows_by_photo(runs)
    shared = sorted(set(tables[0]).intersection(*tables[1:]))
    if not shared:
        raise DataError(f"they have no photo in common, by {field}")
    for key in shared:
        if len({run[table[key]].reference for run, table in zip(runs, tables, strict=True)}) > 1:
            raise DataError(f"they have different references for the photo {key[0][1]}")
    return [[table[key] for key in shared] for table in tables]


def group_rows(lines: Sequence[Mapping[str, Any]], key: str) -> dict[str, list[int]]:
    """The rows for each value of a key of the article, else of the line. A list has each of its values."""
    groups: dict[str, list[int]] = {}
    for row, line in enumerate(lines):
        value = _look_up(line.get("article"), key)
        value = _look_up(line, key) if value is None else value
        values = [each for each in (value if isinstance(value, list) else [value]) if each not in (None, "")]
        labels = {each if isinstance(each, str) else json.dumps(each) for each in values}
        for label in labels or [NO_VALUE]:
            groups.setdefault(well_formed(label), []).append(row)
    if list(groups) == [NO_VALUE]:
        holders = (line["article"] if isinstance(line.get("article"), dict) else line for line in lines)
        known = {name for holder in holders for name in holder} - {key}
        raise DataError(f"--by {key}: no article or line has this key. {suggest(key, known)}")
    return dict(sorted(groups.items()))


def _look_up(record: Any, key: str) -> Any:
    """Dots lead into nested objects."""
    if not isinstance(record, Mapping):
        return None
    outer, dot, inner = key.partition(".")
    return record.get(key) if key in record or not dot else _look_up(record.get(outer), inner)


logger = logging.getLogger(__name__)

LENGTH_KEYS = tuple(
    f"{name} - {side}" for name in ("Length", "Unique words") for side in ("generation", "reference")
)
STYLE_KEYS = tuple(
    f"{side} {name}" for name in ("TTR", "Flesch Reading Ease") for side in ("Caption", "Generation")
)
KEYS = (*BLEU_KEYS, "ROUGE", "METEOR", "CIDEr", *NAME_KEYS, *LENGTH_KEYS, *STYLE_KEYS, *ENTITY_KEYS)
"""The original script's, in its order."""
ENTITY_F1 = "Entity all - F1"
ALL_KEYS = (*KEYS, ENTITY_F1, *UNSUPPORTED_KEYS)

_STAMP = {"format": "tell-statistics", "version": 1}


@dataclass
class Statistics:
    terms: dict[str, np.ndarray]
    """Each [photos, terms]. Apart from BLEU and METEOR, a score is one sum over another."""
    photos: list[PhotoKey]
    settings: dict[str, str]
    unavailable: dict[str, str] = field(default_factory=dict)
    """The reason for each key that could not be scored."""

    def select(self, rows: Sequence[int]) -> "Statistics":
        terms = {name: each[list(rows)] for name, each in self.terms.items()}
        return replace(self, terms=terms, photos=[self.photos[row] for row in rows])

    def values(self) -> dict[str, float]:
        """A share of no items is NaN."""
        sums = {name: each.sum(axis=0) for name, each in self.terms.items()}
        return {key: float(value) for key, value in values_of(sums).items()}

    def signature_fields(self) -> dict[str, str]:
        references = digest(sorted(photo.reference for photo in self.photos))
        return self.settings | {"examples": str(len(self.photos)), "references": references}

    def signature(self) -> str:
        return "|".join(f"{name}:{value}" for name, value in self.signature_fields().items())

    def scores(self) -> dict[str, Any]:
        """Keys and scales are the original script's. Unsupported names are added where lines have them."""
        values = self.values()
        scores: dict[str, Any] = {key: number_or_none(values.get(key)) for key in KEYS}
        scores |= {key: number_or_none(values[key]) for key in UNSUPPORTED_KEYS if key in values}
        for key in self.terms.keys() & {*NAME_KEYS, *ENTITY_KEYS, *UNSUPPORTED_KEYS}:
            count, total = map(int, self.terms[key].sum(axis=0))
            scores[key] = {"count": count, "total": total, "percentage": scores[key]}
        scores["signature"] = self.signature()
        return scores | ({"unavailable": self.unavailable} if self.unavailable else {})


def values_of(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Summed terms [..., terms] to scores [...]."""
    values: dict[str, np.ndarray] = {}
    for name, each in sums.items():
        if name == "BLEU":
            values |= dict(zip(BLEU_KEYS, np.moveaxis(bleu(each), -1, 0), strict=True))
        elif name == "METEOR":
            values[name] = meteor(each)
        else:
            with np.errstate(invalid="ignore"):
                values[name] = each[..., 0] / each[..., 1]
    if "Entity all - recall" in values:
        recall, precision = values["Entity all - recall"], values["Entity all - precision"]
        with np.errstate(invalid="ignore"):
            values[ENTITY_F1] = np.where(recall == 0, 0.0, 2 * recall * precision / (recall + precision))
    return values


def number_or_none(value: float | None) -> float | None:
    """JSON has no NaN."""
    return None if value is None or np.isnan(value) else float(value)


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
                f"{value} in {first}{f' and {len(rest)} more' if rest else ''}"
                for value, (first, *rest) in holders.items()
            )
            warnings.append(f"The signatures differ in {part}, so scores may not be comparable: {found}.")
            logger.warning("%s", warnings[-1])
    return warnings


def statistics_file(generations: Path) -> Path:
    return generations.with_name(f"{generations.stem}.statistics.npz")


def save_statistics(generations: Path, statistics: Statistics, reader: str) -> None:
    """Beside the generations file, and tied to its content. `reader` is the type that read the data."""
    header = _STAMP | {"generations": _file_digest(generations), "reader": reader}
    header |= {name: value for name, value in vars(statistics).items() if name != "terms"}
    arrays: dict[str, Any] = statistics.terms | {"header": np.frombuffer(json.dumps(header).encode(), "u1")}
    with atomic(statistics_file(generations)) as temporary, temporary.open("wb") as stream:
        np.savez_compressed(stream, **arrays)


def load_statistics(generations: Path) -> tuple[Statistics, str] | None:
    """What was saved, unless it is absent, damaged, of another version or of other generations."""
    try:
        with statistics_file(generations).open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            terms = dict(stored)
        header = json.loads(terms.pop("header").tobytes())
        if any(header[key] != _STAMP[key] for key in _STAMP):
            return None
        if header["generations"] != _file_digest(generations):
            return None
        photos = [PhotoKey(*photo) for photo in header["photos"]]
        return Statistics(terms, photos, header["settings"], header["unavailable"]), header["reader"]
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error):
        return None


def _file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


# MERGED: Confidence intervals and paired tests. Articles are resampled whole, since their captions are alike.
#
# A system is one run, or several seeds of it. Its score is then their mean, and seeds are resampled too.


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
