"""What each photo adds to each score. Any subset or resample is scored by summing, with no text read."""

import hashlib
import json
import logging
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tell.common.files import atomic
from tell.evaluation.coco import BLEU_KEYS, bleu
from tell.evaluation.entities import ENTITY_KEYS, NAME_KEYS
from tell.evaluation.meteor import meteor
from tell.evaluation.photos import PhotoKey, digest
from tell.evaluation.unsupported import UNSUPPORTED_KEYS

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
