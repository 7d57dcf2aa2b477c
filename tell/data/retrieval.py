"""Ranks an article's sentences for a photo, by their cues and its pixels, and makes a window of the best.

A cue is a sign that a photo's caption draws on a sentence, such as its nearness. The `retrieval` window and
the `extractive` captioner weigh the same cues, each to its own end.
"""

import hashlib
import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from statistics import fmean
from typing import NamedTuple, TypeVar, cast

import numpy as np

from tell.common.cache import Cache
from tell.config import Configurable, Registrable
from tell.config.schema import NonNegativeFloat, NonNegativeInt, PositiveInt
from tell.data.article import TITLE, Article, Photo
from tell.data.example import Excerpt, Passage, Window
from tell.text import Tokenizer
from tell.text.tokenizer import first_tokens
from tell.text.words import WORD, capitalised_runs, fold, sentence_spans, small_words

Cues = dict[str, float]
T = TypeVar("T")

_USUAL_WORDS = 16
_NEAR_WORDS, _FAR_WORDS = 40, 200  # over which closeness falls to 1/e
_LONGEST_HEADING = 12
_MOST_NAMES = 4
# So that photos times sentences cannot grow without bound. Only a book with many photos meets these.
_WEIGHED_PER_ARTICLE, _LEAST_REACH = 50_000, 100
_POINTING = re.compile(r"\b(?:photo(?:graph)?s?|pictured?|image|figure|shown|depict\w+|portrait)\b")
_YEAR = re.compile(r"\b(?:1[5-9]|20)\d\d\b")
_LEANING = re.compile(r"(?:He|She|It|They|We|I|You|This|These|That|But|And|However|So)\b")

_CACHE = Cache("vectors")
_GAP, _BEFORE_NAMES, _BETWEEN_NAMES = " ... ", " | ", ", "
_FULL_NAME_FACTOR = 2
_SHORT = 16  # words. Shorter is no better, or headings would fill the window.
_HEADING_MARGIN = 2.0  # nats below the best sentence. An unlikelier heading would only fill leftover room.
_MOST_TRIED = 40  # sentences or names. Later ones would be taken only for being short.

# Each cue's weight for a window and for a caption, as benchmarks/fit_cues.py fits and prints them.
_WEIGHTS = {
    "beside a gallery": (-0.59, -0.72),
    "early": (0.31, 0.17),
    "echoed": (-0.15, -0.04),
    "echoed nearby": (4.91, 5.0),
    "far after": (0.61, 0.29),
    "far before": (1.52, 1.12),
    "far under a lead photo": (0.33, -0.4),
    "heading": (-0.06, 0.23),
    "in the title": (0.37, 0.99),
    "leans on the one before": (-0.11, -0.09),
    "long": (-0.04, 0.12),
    "names": (0.61, 0.64),
    "near after": (0.32, 0.85),
    "near before": (-0.67, -0.6),
    "near under a lead photo": (0.39, 0.33),
    "new full names": (0.74, 0.34),
    "opens a paragraph": (0.13, 0.06),
    "paragraph after": (0.42, 0.32),
    "paragraph before": (1.06, 1.21),
    "paragraph under a lead photo": (0.02, 0.33),
    "past another photo": (-0.26, -0.28),
    "points at a picture": (0.43, 0.65),
    "points, and is close": (0.62, 0.47),
    "question": (-0.24, -0.25),
    "quotation": (-0.11, -0.38),
    "share of names": (1.1, 1.29),
    "short": (-0.27, -0.56),
    "title": (-0.18, -0.07),
    "title of a lead photo": (0.12, 0.91),
    "year": (0.23, 0.4),
}
FOR_A_WINDOW = {cue: weight for cue, (weight, _) in _WEIGHTS.items()}
FOR_A_CAPTION = {cue: weight for cue, (_, weight) in _WEIGHTS.items()}


@dataclass(frozen=True)
class Sentence:
    position: int
    """Its paragraph's, in the body, or TITLE."""
    offset: int
    text: str
    length: int
    """In words."""
    words: frozenset[str]
    """Folded, and without the small ones."""
    names: tuple[tuple[int, int], ...]
    """Spans in `text`."""
    cues: Mapping[str, float]
    """Those that are the same for every photo."""


def weigh(cues: Mapping[str, float], weights: Mapping[str, float]) -> float:
    return sum(weight * cues.get(name, 0.0) for name, weight in weights.items())


def sentences_with_cues(article: Article, position: int) -> list[tuple[Sentence, Cues]]:
    """The title and every sentence within reach, in page order, for the photo at `position`."""
    texts = article.texts()
    sentences = _read(article.title or "", texts)
    photos = [place for place, text in enumerate(texts) if text is None]
    if len(texts) - len(photos) == 1:  # text in one piece, as in GoodNews, says nothing of places
        position = TITLE
    first, middle = (bisect_right(sentences, each, key=attrgetter("position")) for each in (TITLE, position))
    reach = max(_LEAST_REACH, _WEIGHED_PER_ARTICLE // max(1, len(photos)))
    before, after = sentences[max(first, middle - reach) : middle][::-1], sentences[middle : middle + reach]
    found = [(each, {"title of a lead photo": float(not before)}) for each in sentences[:first]]
    found += reversed(list(_place_cues(before, "before", position, photos)))
    found += _place_cues(after, "after" if before else "under a lead photo", position, photos)

    # A sentence that stands twice, as a pull quote does, counts at its nearer place and is no echo of itself.
    nearest = {
        each.text: each for each, _ in sorted(found, key=lambda pair: pair[1].get("closeness", math.inf))
    }
    found = [(sentence, cues) for sentence, cues in found if nearest[sentence.text] is sentence]

    nearby: Counter[str] = Counter()
    for sentence, cues in found:
        nearby.update(dict.fromkeys(sentence.words, cues.get("closeness", 0.0)))
    for sentence, cues in found:
        own = cues.get("closeness", 0.0)
        echoes = sum(math.log1p(max(0.0, nearby[word] - own)) for word in sorted(sentence.words))
        cues |= sentence.cues
        cues["echoed nearby"] = echoes / (len(sentence.words) + 3)
        cues["points, and is close"] = own * cues["points at a picture"]
    return found


def _place_cues(
    outwards: list[Sentence], side: str, position: int, photos: list[int]
) -> Iterator[tuple[Sentence, Cues]]:
    words = 0
    for sentence in outwards:
        low, high = sorted((position, sentence.position))
        first, last = sorted((outwards[0].position, sentence.position))
        yield (
            sentence,
            {
                f"near {side}": math.exp(-words / _NEAR_WORDS),
                f"far {side}": math.exp(-words / _FAR_WORDS),
                f"paragraph {side}": float(first == last),
                "closeness": math.exp(-words / (2 * _NEAR_WORDS)),
                "past another photo": float(_any_between(photos, first, last)),
                "beside a gallery": float(first == last and _any_between(photos, low, high)),
            },
        )
        words += sentence.length


def _any_between(ordered: list[int], low: int, high: int) -> bool:
    return bisect_right(ordered, low) < bisect_left(ordered, high)


@lru_cache(maxsize=8)  # an article is asked for once for each of its photos
def _read(title: str, texts: tuple[str | None, ...]) -> list[Sentence]:
    places = [(TITLE, len(title) - len(title.lstrip()), title.strip())]
    for position, text in enumerate(texts):
        places += [(position, start, text[start:end]) for start, end in sentence_spans(text)] if text else []
    places = [place for place in places if WORD.search(place[2])]
    words = [frozenset(map(fold, WORD.findall(text))) - small_words() for _, _, text in places]
    counts = Counter(word for each in words for word in each)
    title_words = set(map(fold, WORD.findall(title)))
    sentences: list[Sentence] = []
    seen: set[str] = set()
    for (position, offset, text), own in zip(places, words, strict=True):
        names, length = capitalised_runs(text), len(text.split())
        is_first = not sentences or sentences[-1].position != position
        is_heading = is_first and length <= _LONGEST_HEADING and text[-1] not in '.!?:"”’)'
        fresh = [] if is_heading else [text[a:b] for a, b in names if text[a:b] not in seen]
        seen.update(fresh)
        cues = {
            "title": float(position == TITLE),
            "heading": float(is_heading and position != TITLE),
            "opens a paragraph": float(is_first),
            "early": 1 / (1 + len(sentences)),
            "names": 0.0 if is_heading else min(len(names), _MOST_NAMES) / _MOST_NAMES,
            "new full names": min(sum(" " in name for name in fresh), _MOST_NAMES) / _MOST_NAMES,
            "share of names": min(1.0, sum(end - start for start, end in names) / len(text)),
            "year": float(bool(_YEAR.search(text))),
            "quotation": float(text[0] in '"“' or text[-1] in '"”'),
            "question": float(text[-1] == "?"),
            "leans on the one before": float(bool(_LEANING.match(text))),
            "points at a picture": float(bool(_POINTING.search(text))),
            "in the title": len(own & title_words) / (len(own) + 3),
            "echoed": sum(math.log(counts[word]) for word in sorted(own)) / (len(own) + 3),
            "short": max(0.0, math.log(_USUAL_WORDS / length)),
            "long": max(0.0, math.log(length / _USUAL_WORDS)),
        }
        sentences.append(Sentence(position, offset, text, length, own, tuple(names), cues))
    return sentences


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
