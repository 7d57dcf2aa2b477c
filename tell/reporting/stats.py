"""`tell stats`: counts a corpus's articles, photos and faces, and finds what its captions are made of.

One pass counts what is cheap, and the rest is sampled.
"""

import contextlib
import hashlib
import logging
import os
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import tee
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from tell.common.errors import DataError, TellError
from tell.common.files import read_json_object
from tell.common.progress import Progress
from tell.config import build
from tell.config.registry import without_imports
from tell.data import Window
from tell.data.article import SPLITS, Article, Paragraph, Photo
from tell.data.corpus import Corpus, Line
from tell.data.dataset import Skips
from tell.data.images import ImageChecker, ImageFile
from tell.data.stored_features import open_array
from tell.evaluation.generations import look_up
from tell.ingest.dates import readings
from tell.resolver import OpenedData
from tell.text.names import NAME_LABELS, Entity, Grounds, TaggedWord, Tagger
from tell.text.tokenizer import PretrainedTokenizer, Tokenizer

logger = logging.getLogger(__name__)

_PARTS_OF_SPEECH = {
    "nouns": "NOUN",
    "pronouns": "PRON",
    "proper_nouns": "PROPN",
    "verbs": "VERB",
    "adjectives": "ADJ",
}
PERSON = "PERSON"
ARTICLE, OWN = "article", "config"
PAPER_TOKENS = 510
_BUILT_IN = ("lead", "location", "retrieval")

NOT_STORED = -1
ENTRY = np.dtype([(name, "i8") for name in ("offset", "position", "training", "captioned", "file", "faces")])
"""One photo: where it is, three flags, and its number of stored faces or NOT_STORED."""


def measure(
    subject: OpenedData, most_captions: int | None, most_photos: int | None, spacy_model: str
) -> dict[str, Any]:
    """A limit of None takes all. What was not measured is None, with the reason under `unavailable`."""
    coverage = Coverage(_windows_for(subject) if most_captions != 0 else {})
    census = Census(subject.corpus)
    captioned = census.photos[census.photos["captioned"] == 1]
    # The paper's plots are of the training split.
    by_split = "train" in census.splits and (captioned if len(captioned) else census.photos)["training"].any()
    unavailable: dict[str, str] = {}

    tagged = sample(captioned, most_captions)
    whole, plotted = CaptionCounts(), CaptionCounts()
    tagger = Tagger(spacy_model) if len(tagged) else None
    if tagger:
        found, ahead = tee(census.read(tagged))
        tags = tagger.words((photo.caption or "").strip() for _, photo, _ in ahead)
        with Progress("Finding names", len(tagged), "captions") as progress:
            for (article, _, entry), (words, entities) in zip(found, tags, strict=True):
                whole.add(words, entities)
                if entry["training"] or not by_split:
                    plotted.add(words, entities)
                coverage.add(article, int(entry["position"]), entities)
                progress.advance(1)
        unavailable |= coverage.unavailable
    else:
        unavailable["tags"] = "--sample is 0." if len(captioned) else "The corpus has no captions."

    photos = census.photos[census.photos["training"] == 1] if by_split else census.photos
    faces = count_faces(census, photos, most_photos, subject.config.get("store", {}))
    if not faces["photos"]:
        is_skipped = faces["of"] and most_photos == 0
        unavailable["faces"] = (
            "--faces is 0." if is_skipped else "No photo has stored faces or a readable file."
        )
    return {
        **census.whole.figures(),
        "splits": {name: tally.figures() for name, tally in census.splits.items()},
        "tagged_captions": whole.captions,
        "tagger": tagger and tagger.name,
        **whole.figures(),
        "caption_names": tagger and coverage.figures(),
        "distributions": {
            "split": "train" if by_split else "all",
            "captions": plotted.captions,
            "entity_types": dict(plotted.entity_types.most_common()),
            "people": histogram(plotted.people),
            "faces": faces if faces["photos"] else None,
        },
        "synthetic": subject.is_synthetic,
        "skipped": dict(census.skips.counts),
        "unavailable": unavailable,
    }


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

    def read(self, entries: np.ndarray) -> Iterator[tuple[Article, Photo, np.void]]:
        """Each entry's article and photo, with the entry."""
        offset, article = None, Article([])
        for entry in entries:
            if entry["offset"] != offset:
                offset = entry["offset"]
                article = self.corpus.parse(self.corpus.line_at(int(offset)))
            yield article, cast(Photo, article.body[entry["position"]]), entry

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
            has_file = bool(photo.path and os.path.isfile(photo.path))
            by_split[split].append((photo, has_file))
            flags = (split == "train", photo.caption is not None, has_file)
            self._index.extend((line.offset, position, *flags, self._stored_faces(photo, where)))
        self._has_splits |= article.has_split()

        words = sum(len(text.split()) for text in article.texts() if text)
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
            for _, photo, _ in census.read(unknown):
                try:
                    faces, origin = finder.count(images.check(cast(Path, photo.path)))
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
    """Runs MTCNN, unless the feature store has the faces that the same detector found."""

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

    def count(self, file: ImageFile) -> tuple[int, str]:
        """The number of faces, and where it came from."""
        import torch

        from tell.encoders.store import KEY_BYTES

        key = hashlib.blake2b(file.digest, digest_size=KEY_BYTES).digest()
        for folder, limit in self._folders:
            # An encoder that reached its limit may have left faces out.
            if (features := folder.get(key)) and len(features["vectors"]) < limit:
                return len(features["vectors"]), "feature_store"
        with torch.no_grad():
            return len(self._detector.detect(file.load())), "detected"


class CaptionCounts:
    def __init__(self) -> None:
        self.captions = self._with_entities = 0
        self.people: Counter[int] = Counter()
        """How many captions name so many people. A name that is repeated counts once."""
        self.entity_types: Counter[str] = Counter()
        self._parts: Counter[str] = Counter()
        self._labels: Counter[str] = Counter()

    def add(self, words: Sequence[TaggedWord], entities: Sequence[Entity]) -> None:
        self.captions += 1
        self._with_entities += bool(entities)
        self.people[len({entity.text for entity in entities if entity.label == PERSON})] += 1
        self.entity_types.update(entity.label for entity in entities)
        self._parts.update(word.part_of_speech for word in words)
        self._labels.update(word.label for word in words if word.label)

    def figures(self) -> dict[str, Any]:
        """The lower half of the paper's Table 1, as fractions."""
        words = {name: self._parts[tag] for name, tag in _PARTS_OF_SPEECH.items()}
        words |= {"entities": self._labels.total(), "people": self._labels[PERSON]}
        captions = {"entities": self._with_entities, "people": self.captions - self.people[0]}
        return {
            "caption_words": {name: share(count, self._parts.total()) for name, count in words.items()},
            "captions_with": {name: share(count, self.captions) for name, count in captions.items()},
        }


class ReadWindow(NamedTuple):
    """A window, as far as an encoder reads it. Without a tokeniser, that is all of it."""

    window: Window
    tokenizer: Tokenizer | None = None
    max_tokens: int = PAPER_TOKENS

    def text(self, article: Article, position: int) -> str:
        text = self.window.select(article, position).text
        spans = self.tokenizer.split(text).spans if self.tokenizer else []
        return text[: spans[self.max_tokens - 1][1]] if len(spans) > self.max_tokens else text


def _windows_for(subject: OpenedData) -> dict[str, ReadWindow]:
    """The built-in windows at the paper's size, and the config's own."""
    windows = {name: ReadWindow(build(Window, name), PretrainedTokenizer()) for name in _BUILT_IN}
    if "window" not in subject.config:
        return windows
    from tell.encoders import Encoder  # which needs torch, and registers what compares text with photos

    section = look_up(subject.config, "model.encoders.article")
    with contextlib.nullcontext() if subject.is_users_own else without_imports():
        own = ReadWindow(build(Window, subject.config["window"], "window"))
        encoder = build(Encoder, section, "model.encoders.article") if section else None
    tokenizer, limit = getattr(encoder, "tokenizer", None), getattr(encoder, "max_tokens", None)
    if tokenizer and limit:  # which counts a start and an end marker
        own = ReadWindow(own.window, tokenizer, limit - 2)
    return windows | {OWN: own}


class Coverage:
    """A name is found by the rule that `tell evaluate` uses for unsupported names."""

    def __init__(self, windows: dict[str, ReadWindow]) -> None:
        self._windows = windows
        self._captions = 0
        self._sought: Counter[str] = Counter()
        self._found: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.unavailable: dict[str, str] = {}

    def add(self, article: Article, position: int, entities: Sequence[Entity]) -> None:
        names = [entity for entity in entities if entity.label in NAME_LABELS]
        if not names:
            return
        self._captions += 1
        self._sought.update(_kinds(names))
        article = article.without_captions()
        self._count(ARTICLE, "\n".join(filter(None, [article.title, *article.texts()])), names)
        for place, window in self._windows.items():
            if place not in self.unavailable:
                try:
                    self._count(place, window.text(article, position), names)
                except TellError as error:
                    self.unavailable[place] = str(error)
                    logger.warning("The window '%s' is left out. %s", place, error)

    def figures(self) -> dict[str, Any]:
        """For each place that is available, the shares of names and of people's, and its mean length."""
        places: dict[str, Any] = dict.fromkeys([ARTICLE, *self._windows])
        for place in places.keys() - self.unavailable.keys():
            found = self._found[place]
            places[place] = {kind: share(found[kind], self._sought[kind]) for kind in ("names", "people")}
            places[place]["words"] = share(found["words"], self._captions)
        return {"names": self._sought["names"], "people": self._sought["people"], "found_in": places}

    def _count(self, place: str, text: str, names: Sequence[Entity]) -> None:
        grounds = _grounds(text)
        self._found[place].update(_kinds([name for name in names if grounds.find(name.text)]))
        self._found[place]["words"] += len(text.split())


def _kinds(names: Sequence[Entity]) -> dict[str, int]:
    return {"names": len(names), "people": sum(name.label == PERSON for name in names)}


@lru_cache(maxsize=16)  # the photos of one article share its text and its lead
def _grounds(text: str) -> Grounds:
    return Grounds(Article([Paragraph(line) for line in text.split("\n")]))
