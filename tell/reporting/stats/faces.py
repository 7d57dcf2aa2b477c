"""Counts the faces in photos: from the corpus's stored features, the feature store, or else by detection."""

import contextlib
import hashlib
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from tell.common.errors import DataError, TellError
from tell.common.files import read_json_object
from tell.common.progress import Progress
from tell.config import build
from tell.data.image_checks import ImageChecker
from tell.data.images import ImageFile
from tell.reporting.stats.census import NOT_STORED, Census, sample


def count_faces(census: Census, photos: np.ndarray, most: int | None, store: Any) -> dict[str, Any]:
    """`counts` has the number of photos for each number of faces. `store` is that section of a config."""
    photos = photos[(photos["faces"] != NOT_STORED) | (photos["file"] == 1)]
    # Taking all that are stored, with a sample of the rest, would give the stored ones too much weight.
    chosen = sample(photos, most) if (photos["faces"] == NOT_STORED).any() else photos
    counts = Counter(chosen["faces"].tolist())
    origins = Counter(stored=len(chosen) - counts.pop(NOT_STORED, 0), feature_store=0, detected=0)
    if len(unknown := chosen[chosen["faces"] == NOT_STORED]):
        finder = _FaceFinder(store)
        with ImageChecker() as images, Progress("Finding faces", len(unknown), "photos") as progress:
            for article, position, _ in census.read(unknown):
                path = dict(article.photos())[position].path
                assert path is not None
                try:
                    faces, origin = finder.count(path, images)
                    counts[faces] += 1
                    origins[origin] += 1
                except DataError as error:
                    census.skips.add("unreadable image", str(census.corpus.file), str(error))
                progress.advance(1)
    return {
        "photos": counts.total(),
        "of": len(photos),
        "origins": dict(origins),
        "counts": histogram(counts),
    }


def histogram(counts: Counter[int]) -> list[int]:
    return [counts[number] for number in range(max(counts, default=-1) + 1)]


class _FaceFinder:
    def __init__(self, store: Any) -> None:
        # Here, because stored faces need no torch.
        from tell.common.runtime import pick_device
        from tell.data.store import FeatureStore
        from tell.encoders import Detector, Extractor

        self._detector = build(Detector, "mtcnn")
        self._detector.move_to(pick_device())
        holder: Any = Extractor()
        holder.detector = self._detector
        ours, features = holder.describe()["detector"], build(FeatureStore, store, "store")
        self._shelves = []
        for file in sorted(features.path.glob("*/extractor.json")):
            with contextlib.suppress(TellError):
                settings = read_json_object(file)
                if settings.get("detector") == ours and "limit" in settings:
                    self._shelves.append((features.shelf(file.parent.name, settings), settings["limit"]))

    def count(self, path: Path, images: ImageChecker) -> tuple[int, str]:
        """The number of faces, and where it came from."""
        import torch

        file = images.check(path)
        if (known := self._look_up(file)) is not None:
            return known, "feature_store"
        with torch.no_grad():
            return len(self._detector.detect(file.load())), "detected"

    def _look_up(self, file: ImageFile) -> int | None:
        from tell.data.shards import KEY_BYTES

        key = hashlib.blake2b(file.digest, digest_size=KEY_BYTES).digest()
        for shelf, limit in self._shelves:
            # An encoder that reached its limit may have left faces out.
            if (features := shelf.get(key)) and len(features["vectors"]) < limit:
                return len(features["vectors"])
        return None
