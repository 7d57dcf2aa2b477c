"""Ranks an article's sentences for a photo, by their cues and its pixels, and makes a window of the best."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar, cast

import numpy as np

from tell.common.cache import Cache
from tell.config import Configurable, Registrable
from tell.config.schema import NonNegativeFloat, NonNegativeInt, PositiveInt
from tell.data.article import TITLE, Article, Photo
from tell.data.cues import FOR_A_WINDOW, Sentence, sentences_with_cues, weigh
from tell.data.windows import Excerpt, Passage, Window
from tell.text import Tokenizer
from tell.text.tokenizer import first_tokens

T = TypeVar("T")

_CACHE = Cache("vectors")
_GAP, _BEFORE_NAMES, _BETWEEN_NAMES = " ... ", " | ", ", "
_FULL_NAME_FACTOR = 2
_SHORT = 16  # words. Shorter is no better, or headings would fill the window.
_HEADING_MARGIN = 2.0  # nats below the best sentence. An unlikelier heading would only fill leftover room.
_MOST_TRIED = 40  # sentences or names. Later ones would be taken only for being short.


class Similarity(Registrable):
    """Says how well texts describe a photo."""

    default_implementation = "image_text"

    def scores(self, photo: Photo, texts: Sequence[str]) -> list[float]:
        """Higher is closer. Only the differences between a call's scores count."""
        raise NotImplementedError


def cached_vectors(
    label: str, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
) -> np.ndarray:
    """(keys, width). `compute` is given the indices of the keys that are missing.

    Vectors are rounded to half precision, so stored and computed ones agree.
    """
    digests = [hashlib.sha256(label.encode() + b"\0" + key).digest() for key in keys]
    found = _CACHE.get(digests)
    if missing := [index for index, digest in enumerate(digests) if digest not in found]:
        vectors = compute(missing).astype(np.float16)
        rows = {digests[index]: vector.tobytes() for index, vector in zip(missing, vectors, strict=True)}
        found.update(rows)
        _CACHE.put(rows)
    return np.stack([np.frombuffer(found[digest], np.float16) for digest in digests]).astype(np.float32)


class PhotoMatch(Configurable):
    """Compares the best few texts with the photo itself, and adds that to their rank.

    Args:
        similarity: Says how well a text describes the photo.
        shortlist: How many texts, the best so far, are compared with the photo.
        weight: What one unit of similarity adds to a text's merit, which is a logarithm.
    """

    def __init__(
        self, similarity: Similarity, shortlist: PositiveInt = 8, weight: NonNegativeFloat = 0.2
    ) -> None:
        self.similarity, self.shortlist, self.weight = similarity, shortlist, weight

    def rerank(
        self, ranked: list[tuple[float, T]], photo: Photo, text_of: Callable[[T], str]
    ) -> list[tuple[float, T]]:
        """Takes and gives items with their merits, the best first."""
        shortlist, rest = ranked[: self.shortlist], ranked[self.shortlist :]
        if len(shortlist) < 2:
            return ranked
        scores = self.similarity.scores(photo, [text_of(item) for _, item in shortlist])
        mean = fmean(scores)
        moved = [
            (merit + self.weight * (score - mean), item)
            for (merit, item), score in zip(shortlist, scores, strict=True)
        ]
        return sorted(moved + rest, key=lambda each: -each[0])


def rank_sentences(
    article: Article, position: int, weights: Mapping[str, float], match: PhotoMatch | None
) -> list[tuple[float, Sentence]]:
    """The best first, each with the logarithm of its unnormalised chance."""
    ranked = [(weigh(cues, weights), sentence) for sentence, cues in sentences_with_cues(article, position)]
    ranked.sort(key=lambda each: -each[0])
    return (
        match.rerank(ranked, cast(Photo, article.body[position]), lambda each: each.text) if match else ranked
    )


class _Piece(NamedTuple):
    position: int
    offset: int
    text: str


@Window.register("retrieval")
class RetrievalWindow(Window):
    """The title and the likeliest sentences in page order, a marker for the photo, and then other names.

    Args:
        tokenizer: Measures the text.
        max_tokens: The most in all, without start and end markers.
        name_tokens: How many of those are kept for the article's names that the sentences lack.
        marker: Stands where the photo does.
        match: Compares sentences with the photo. Without it, only their place and words count.
    """

    def __init__(
        self,
        tokenizer: Tokenizer,
        max_tokens: PositiveInt = 510,
        name_tokens: NonNegativeInt = 32,
        marker: str = "[Photo]",
        match: PhotoMatch | None = None,
    ) -> None:
        self.tokenizer, self.marker, self.match = tokenizer, marker, match
        self.max_tokens, self.name_tokens = max_tokens, min(name_tokens, max_tokens // 2)

    @property
    def needs_pixels(self) -> bool:
        return self.match is not None

    def select(self, article: Article, position: int) -> Passage:
        ranked = rank_sentences(article, position, FOR_A_WINDOW, self.match)
        marker = _Piece(position, 0, self.marker)
        text, excerpts, last = "", [], None
        for piece in sorted([marker, *self._sentences(ranked)]):
            if last:
                follows = piece.position == last.position and piece.offset <= last.offset + len(last.text) + 2
                text += " " if follows or marker in (piece, last) else _GAP
            excerpts.append(Excerpt(len(text), piece.position, piece.offset))
            text, last = text + piece.text, piece

        room, separator = self.max_tokens - self._count(text), _BEFORE_NAMES
        for name in _names(ranked)[:_MOST_TRIED] if self.name_tokens else []:
            if name.text not in text and (cost := self._count(separator + name.text)) <= room:
                excerpts.append(Excerpt(len(text + separator), name.position, name.offset))
                text, room, separator = text + separator + name.text, room - cost, _BETWEEN_NAMES
        return Passage(text, tuple(excerpts))

    def _sentences(self, ranked: Sequence[tuple[float, Sentence]]) -> Iterator[_Piece]:
        def worth(each: tuple[float, Sentence]) -> float:
            merit, sentence = each
            return (
                math.inf if sentence.position == TITLE else merit - math.log(max(sentence.length, _SHORT)) / 2
            )

        room = self.max_tokens - self.name_tokens - self._count(f" {self.marker}")
        largest = max(0, room // 2)  # so that a text without full stops is cut, and not left out
        for merit, sentence in sorted(ranked, key=worth, reverse=True)[: _MOST_TRIED + room // 8]:
            spans = first_tokens(self.tokenizer, _GAP + sentence.text, largest + 1).spans
            text = sentence.text
            if len(spans) > largest:
                text = text[: max(0, spans[largest][0] - len(_GAP))].rstrip()
            if sentence.cues["heading"] and merit < ranked[0][0] - _HEADING_MARGIN:
                continue
            if text and (cost := min(len(spans), largest)) <= room:
                room -= cost
                yield _Piece(sentence.position, sentence.offset, text)

    def _count(self, text: str) -> int:
        return len(self.tokenizer.split(text).ids)


def _names(ranked: Sequence[tuple[float, Sentence]]) -> list[_Piece]:
    """The likeliest first: a name has the summed chances of its sentences, and the place of the best."""
    chances: dict[str, float] = {}
    places: dict[str, _Piece] = {}
    for merit, sentence in ranked:
        if sentence.cues["heading"] or sentence.cues["title"]:  # whose capitals mark no names
            continue
        for start, end in sentence.names:
            name = sentence.text[start:end]
            factor = _FULL_NAME_FACTOR if " " in name else 1
            chances[name] = chances.get(name, 0.0) + factor * math.exp(merit - ranked[0][0])
            places.setdefault(name, _Piece(sentence.position, sentence.offset + start, name))
    return [places[name] for name in sorted(chances, key=lambda name: -chances[name])]
