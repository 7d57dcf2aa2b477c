"""Counts a corpus's articles, photos and faces. One pass counts what is cheap, and the rest is sampled."""

import contextlib
import hashlib
import logging
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tell.common.errors import DataError, TellError
from tell.common.files import read_json_object
from tell.common.progress import Progress
from tell.config import build
from tell.data.article import SPLITS, Article, Paragraph, Photo
from tell.data.corpus import Corpus, Line
from tell.data.dataset import Skips
from tell.data.images import ImageChecker, ImageFile
from tell.data.stored_features import open_array
from tell.ingest.dates import readings

logger = logging.getLogger(__name__)

NOT_STORED = -1
ENTRY = np.dtype([(name, "i8") for name in ("offset", "position", "training", "captioned", "file", "faces")])
"""One photo: where it is, three flags, and its number of stored faces or NOT_STORED."""


@dataclass
class Tally:
    articles: int = 0
    captioned_articles: int = 0
    images: int = 0
    captions: int = 0
    usable_images: int = 0
    article_words: int = 0
    caption_words: int = 0
    undated_articles: int = 0
    start_month: str | None = None
    end_month: str | None = None

    def add(self, words: int, month: str | None, photos: list[tuple[Photo, bool]]) -> None:
        """An article, with its photos and whether each has its file."""
        captions = [(photo.caption, has_file) for photo, has_file in photos if photo.caption is not None]
        self.articles += 1
        self.captioned_articles += bool(captions)
        self.images += len(photos)
        self.captions += len(captions)
        self.usable_images += sum(has_file for _, has_file in captions)
        self.article_words += words
        self.caption_words += sum(len(caption.split()) for caption, _ in captions)
        self.undated_articles += month is None
        if month:
            self.start_month = min(month, self.start_month or month)
            self.end_month = max(month, self.end_month or month)

    def figures(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.endswith("_words")} | {
            "article_length": share(self.article_words, self.articles),
            "caption_length": share(self.caption_words, self.captions),
        }


class Census:
    """A photo's split is its own, else its article's, else `train`. An article is in all its photos'."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.whole, self.skips = corpus, Tally(), Skips()
        self._splits: defaultdict[str, Tally] = defaultdict(Tally)
        self._has_splits, self._index = False, array("q")
        self._odd_date: str | None = None
        with Progress("Counting", sum(1 for _ in corpus.lines()), "articles") as progress:
            for line in corpus.lines():
                self._add(line)
                progress.advance(1)
        if not self.whole.articles:
            remedy = (
                f"{self.skips.summary()} Correct the lines named above." if self.skips.counts else "Add some."
            )
            raise DataError(f"{corpus.file} has no article. {remedy}")
        if self.skips.counts:
            logger.warning("%s: %s", corpus.file, self.skips.summary())
        if self._odd_date:
            logger.warning(
                "%s gives no sure month, so such articles count as undated. Write 2019-06-01.", self._odd_date
            )
        self.photos = np.frombuffer(self._index, ENTRY)

    @property
    def splits(self) -> dict[str, Tally]:
        """The usual three first. Empty if the corpus names none."""
        names = [*SPLITS, *sorted(self._splits)] if self._has_splits else []
        return {name: self._splits[name] for name in names if name in self._splits}

    def read(self, entries: np.ndarray) -> Iterator[tuple[Article, int, np.void]]:
        """Each entry's article and position, with the entry."""
        offset, article = None, Article([])
        for entry in entries:
            if entry["offset"] != offset:
                offset = entry["offset"]
                article = self.corpus.parse(self.corpus.line_at(int(offset)))
            yield article, int(entry["position"]), entry

    def _add(self, line: Line) -> None:
        where = f"{self.corpus.file}:{line.number}"
        try:
            article = self.corpus.parse(line.raw)
        except DataError as error:
            self.skips.add("malformed line", where, str(error))
            return
        by_split: defaultdict[str, list[tuple[Photo, bool]]] = defaultdict(list)
        for position, photo in article.photos():
            if not (photo.path or photo.url or photo.caption is not None):
                continue  # it only holds a place in a converted dump
            split = article.split_of(photo)
            has_file = bool(photo.path and os.path.isfile(photo.path))  # noqa: PTH113 (which never raises)
            by_split[split].append((photo, has_file))
            flags = (split == "train", photo.caption is not None, has_file)
            self._index.extend((line.offset, position, *flags, self._stored_faces(photo, where)))
        self._has_splits |= article.has_split()

        words = sum(len(item.text.split()) for item in article.body if isinstance(item, Paragraph))
        if (month := month_of(article.date or "")) is None and article.date:
            self._odd_date = self._odd_date or f"{where}: the date '{article.date}'"
        self.whole.add(words, month, [each for photos in by_split.values() for each in photos])
        for split, photos in (by_split or {article.split_of(): []}).items():
            self._splits[split].add(words, month, photos)

    def _stored_faces(self, photo: Photo, where: str) -> int:
        if "faces" not in photo.features:
            return NOT_STORED
        if (faces := photo.features["faces"]) is None:
            return 0
        try:
            return faces.rows[1] - faces.rows[0] if faces.rows else len(open_array(faces.path))
        except DataError as error:
            self.skips.add("unreadable faces", where, str(error).rstrip("."))
            return NOT_STORED


def month_of(date: str) -> str | None:
    """As 2019-06. None for a year alone, and where the month can be read in two ways."""
    months = {each[:7] for each in readings(date).values() if "-" in each}
    return months.pop() if len(months) == 1 else None


def sample(entries: np.ndarray, most: int | None) -> np.ndarray:
    """At random, the same each time, and in the corpus's order."""
    if most is None or len(entries) <= most:
        return entries
    return entries[np.sort(np.random.default_rng(0).choice(len(entries), most, replace=False))]


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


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
        from tell.encoders import Detector, Extractor
        from tell.encoders.store import FeatureStore

        self._detector = build(Detector, "mtcnn")
        self._detector.move_to(pick_device())
        holder: Any = Extractor()
        holder.detector = self._detector
        ours, features = holder.describe()["detector"], build(FeatureStore, store, "store")
        self._folders = []
        for file in sorted(features.path.glob("*/extractor.json")):
            with contextlib.suppress(TellError):
                settings = read_json_object(file)
                if settings.get("detector") == ours and "limit" in settings:
                    self._folders.append(
                        (features.open_folder(file.parent.name, settings), settings["limit"])
                    )

    def count(self, path: Path, images: ImageChecker) -> tuple[int, str]:
        """The number of faces, and where it came from."""
        import torch

        file = images.check(path)
        if (known := self._look_up(file)) is not None:
            return known, "feature_store"
        with torch.no_grad():
            return len(self._detector.detect(file.load())), "detected"

    def _look_up(self, file: ImageFile) -> int | None:
        from tell.encoders.store import KEY_BYTES

        key = hashlib.blake2b(file.digest, digest_size=KEY_BYTES).digest()
        for folder, limit in self._folders:
            # An encoder that reached its limit may have left faces out.
            if (features := folder.get(key)) and len(features["vectors"]) < limit:
                return len(features["vectors"])
        return None
