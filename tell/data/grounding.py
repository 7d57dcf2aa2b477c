"""Traces a name to its place in an article."""

import io
import re
from array import array
from bisect import bisect_left
from functools import lru_cache
from typing import NamedTuple, Protocol

from tell.text.words import WORD, fold

_TERM = re.compile(rf"{WORD.pattern}|[,;:()]")  # other marks vary too much between spellings of a name
_CONNECTORS = ("of", "the", "and", "for")  # which only headlines capitalise
_AROUND_A_NAME = re.compile(r"^\W*(?:(?:[Tt]he|[Aa]n?)\s+(?=\S))?|(?:['’]s)?[^\w\u0300-\u036f]*$")


class _Article(Protocol):
    """What is read of a `tell.data.Article`, which lies a layer above."""

    @property
    def title(self) -> str | None: ...

    @property
    def date(self) -> str | None: ...

    def texts(self) -> tuple[str | None, ...]: ...


class Place(NamedTuple):
    position: int
    """The paragraph's in the body, or -1 for the title."""
    start: int
    end: int


class Grounds:
    """An article's title and paragraphs, ready to be searched for whole words in a row.

    Capitals count only at a word's start, so "OBAMA" supports "Obama", and "may" does not support "May".
    An editor's `hints` count as a last paragraph.
    """

    def __init__(self, article: _Article, hints: str = "") -> None:
        self.year = (article.date or "")[:4]
        self._text, self._starts, self._places = _index(article.title or "", (*article.texts(), hints))

    def find(self, name: str) -> Place | None:
        """Where the name first stands. A "the" before it and a possessive after it are left aside."""
        keys = [_key(term) for term in _TERM.findall(_AROUND_A_NAME.sub("", name))]
        if not keys or (found := self._text.find(f" {' '.join(keys)} ")) < 0:
            return None
        first = bisect_left(self._starts, found)
        position, start = self._places[3 * first : 3 * first + 2]
        return Place(position, start, self._places[3 * (first + len(keys)) - 1])

    def has(self, words: str, is_whole: bool) -> bool:
        """Whether the article has these words or, if the last is not whole, words that begin so."""
        terms = _TERM.findall(words)
        keys = [*map(_key, terms[:-1]), _key(terms[-1], is_whole)]
        return f" {' '.join(keys)}{' ' * is_whole}" in self._text


@lru_cache(maxsize=16)  # an article is asked for once for each of its photos and captions
def _index(title: str, texts: tuple[str | None, ...]) -> tuple[str, "array[int]", "array[int]"]:
    """The terms' keys as one text, where each begins in it, and the three numbers of each one's Place."""
    keys, starts, places = io.StringIO(), array("i"), array("i")
    for position, text in enumerate((title, *texts), start=-1):
        for term in _TERM.finditer(text or ""):
            starts.append(keys.tell())
            places.extend((position, *term.span()))
            keys.write(f" {_key(term[0])}")
        keys.write(" |")
    return keys.getvalue(), starts, places


def _key(term: str, is_whole: bool = True) -> str:
    folded = fold(term)
    return folded.capitalize() if term[0].isupper() and not (is_whole and folded in _CONNECTORS) else folded
