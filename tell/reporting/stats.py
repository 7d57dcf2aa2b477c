"""The statistics of a corpus: what its captions are made of, and how many of their names could be copied."""

import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import tee
from typing import Any, NamedTuple

import numpy as np

from tell.common.errors import TellError
from tell.common.progress import Progress
from tell.config import build, resolve
from tell.config.registry import without_imports
from tell.data import Article, Paragraph, Window
from tell.reporting.census import Census, count_faces, histogram, sample, share
from tell.resolver import OpenedData
from tell.text.names import NAME_LABELS, Entity, Grounds, TaggedWord, Tagger
from tell.text.tokenizer import PretrainedTokenizer, Tokenizer

_PARTS_OF_SPEECH = {
    "nouns": "NOUN",
    "pronouns": "PRON",
    "proper_nouns": "PROPN",
    "verbs": "VERB",
    "adjectives": "ADJ",
}
PERSON = "PERSON"

logger = logging.getLogger(__name__)
ARTICLE, OWN = "article", "config"
PAPER_TOKENS = 510
_BUILT_IN = ("lead", "location", "retrieval")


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


def readings_for(subject: OpenedData) -> dict[str, ReadWindow]:
    """The built-in windows at the paper's size, and the config's own."""
    readings = {name: ReadWindow(build(Window, name), PretrainedTokenizer()) for name in _BUILT_IN}
    if "window" not in subject.config:
        return readings
    from tell.encoders import Encoder  # which needs torch, and registers what compares text with photos

    model = subject.config.get("model")
    encoders = model.get("encoders") if isinstance(model, dict) else None
    section = encoders.get(ARTICLE) if isinstance(encoders, dict) else None
    with contextlib.nullcontext() if subject.is_users_own else without_imports():
        own = ReadWindow(build(Window, subject.config["window"], "window"))
        encoder = resolve(Encoder, section, f"model.encoders.{ARTICLE}") if section else {}
    if encoder.get("type") in ("roberta", "seq2seq"):  # whose limits count a start and an end marker
        own = ReadWindow(own.window, PretrainedTokenizer(encoder["name"]), encoder["max_tokens"] - 2)
    return readings | {OWN: own}


class Coverage:
    """A name is found by the rule that `tell evaluate` uses for unsupported names."""

    def __init__(self, readings: dict[str, ReadWindow]) -> None:
        self._readings = readings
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
        paragraphs = (item.text for item in article.body if isinstance(item, Paragraph))
        self._count(ARTICLE, "\n".join([article.title or "", *paragraphs]), names)
        for place, reading in self._readings.items():
            if place not in self.unavailable:
                try:
                    self._count(place, reading.text(article, position), names)
                except TellError as error:
                    self.unavailable[place] = str(error)
                    logger.warning("The window '%s' is left out. %s", place, error)

    def figures(self) -> dict[str, Any]:
        """For each place that is available, the shares of names and of people's, and its mean length."""
        places: dict[str, Any] = dict.fromkeys([ARTICLE, *self._readings])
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


def measure(
    subject: OpenedData, most_captions: int | None, most_photos: int | None, spacy_model: str
) -> dict[str, Any]:
    """A limit of None takes all. What was not measured is None, with the reason under `unavailable`."""
    coverage = Coverage(readings_for(subject) if most_captions != 0 else {})
    census = Census(subject.corpus)
    captioned = census.photos[census.photos["captioned"] == 1]
    # The paper's plots are of the training split.
    by_split = "train" in census.splits and (captioned if len(captioned) else census.photos)["training"].any()
    unavailable: dict[str, str] = {}

    tagged = sample(captioned, most_captions)
    whole, plotted = CaptionCounts(), CaptionCounts()
    tagger = Tagger(spacy_model) if len(tagged) else None
    if tagger:
        _tag(census, tagged, tagger, whole, plotted if by_split else None, coverage)
        unavailable |= coverage.unavailable
    else:
        unavailable["tags"] = "--sample is 0." if len(captioned) else "The corpus has no captions."
    plotted = plotted if by_split else whole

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


def _tag(
    census: Census,
    entries: np.ndarray,
    tagger: Tagger,
    whole: CaptionCounts,
    training: CaptionCounts | None,
    coverage: Coverage,
) -> None:
    photos, ahead = tee(census.read(entries))
    captions = ((dict(article.photos())[position].caption or "").strip() for article, position, _ in ahead)
    with Progress("Finding names", len(entries), "captions") as progress:
        for (article, position, entry), (words, entities) in zip(photos, tagger.words(captions), strict=True):
            whole.add(words, entities)
            if training and entry["training"]:
                training.add(words, entities)
            coverage.add(article, position, entities)
            progress.advance(1)
