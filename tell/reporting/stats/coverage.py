"""How many of the captions' names a model could copy: from the whole article, and from each window."""

import contextlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tell.common.errors import TellError
from tell.config import build, resolve
from tell.config.registry import without_imports
from tell.data import Article, Paragraph, Window
from tell.data.grounding import Grounds
from tell.reporting.stats.captions import PERSON
from tell.reporting.stats.census import share
from tell.reporting.stats.subject import Subject
from tell.text.tagger import NAME_LABELS, Entity
from tell.text.tokenizer import PretrainedTokenizer, Tokenizer

logger = logging.getLogger(__name__)

ARTICLE, OWN = "article", "config"
PAPER_TOKENS = 510
_BUILT_IN = ("lead", "location", "retrieval")


class Reading(NamedTuple):
    """A window, as far as an encoder reads it. Without a tokeniser, that is all of it."""

    window: Window
    tokenizer: Tokenizer | None = None
    max_tokens: int = PAPER_TOKENS

    def text(self, article: Article, position: int) -> str:
        text = self.window.select(article, position).text
        spans = self.tokenizer.split(text).spans if self.tokenizer else []
        return text[: spans[self.max_tokens - 1][1]] if len(spans) > self.max_tokens else text


def readings_for(subject: Subject) -> dict[str, Reading]:
    """The built-in windows at the paper's size, and the config's own."""
    readings = {name: Reading(build(Window, name), PretrainedTokenizer()) for name in _BUILT_IN}
    if "window" not in subject.config:
        return readings
    from tell.encoders import Encoder  # which needs torch, and registers what compares text with photos

    model = subject.config.get("model")
    encoders = model.get("encoders") if isinstance(model, dict) else None
    section = encoders.get(ARTICLE) if isinstance(encoders, dict) else None
    with without_imports() if subject.is_saved else contextlib.nullcontext():
        own = Reading(build(Window, subject.config["window"], "window"))
        encoder = resolve(Encoder, section, f"model.encoders.{ARTICLE}") if section else {}
    if encoder.get("type") in ("roberta", "seq2seq"):  # whose limits count a start and an end marker
        own = Reading(own.window, PretrainedTokenizer(encoder["name"]), encoder["max_tokens"] - 2)
    return readings | {OWN: own}


class Coverage:
    """A name is found by the rule that `tell evaluate` uses for unsupported names."""

    def __init__(self, readings: dict[str, Reading]) -> None:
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
