"""Traces a name to its place in an article."""

import re
from bisect import bisect_left
from typing import NamedTuple

from tell.data.article import TITLE, Article, Paragraph
from tell.text.words import WORD, fold

_TERM = re.compile(rf"{WORD.pattern}|[,;:()]")  # other marks vary too much between spellings of a name
_CONNECTORS = ("of", "the", "and", "for")  # which only headlines capitalise
_AROUND_A_NAME = re.compile(r"^\W*(?:(?:[Tt]he|[Aa]n?)\s+(?=\S))?|(?:['’]s)?[^\w\u0300-\u036f]*$")


class Place(NamedTuple):
    position: int
    """The paragraph's in the body, or TITLE."""
    start: int
    end: int


class Grounds:
    """An article's title and paragraphs, ready to be searched for whole words in a row.

    Capitals count only at a word's start, so "OBAMA" supports "Obama", and "may" does not support "May".
    """

    def __init__(self, article: Article) -> None:
        texts = [(TITLE, article.title or "")]
        texts += [
            (place, item.text) for place, item in enumerate(article.body) if isinstance(item, Paragraph)
        ]
        self.year = (article.date or "")[:4]
        self._places: list[Place] = []
        self._starts: list[int] = []
        pieces, length = [], 0
        for position, text in texts:
            for term in _TERM.finditer(text):
                self._places.append(Place(position, *term.span()))
                self._starts.append(length)
                pieces.append(f" {_key(term[0])}")
                length += len(pieces[-1])
            pieces.append(" |")
            length += len(pieces[-1])
        self._text = "".join(pieces)

    def find(self, name: str) -> Place | None:
        """Where the name first stands. A "the" before it and a possessive after it are left aside."""
        keys = [_key(term) for term in _TERM.findall(_AROUND_A_NAME.sub("", name))]
        if not keys or (found := self._text.find(f" {' '.join(keys)} ")) < 0:
            return None
        first = bisect_left(self._starts, found)
        return self._places[first]._replace(end=self._places[first + len(keys) - 1].end)

    def has(self, words: str, is_whole: bool) -> bool:
        """Whether the article has these words or, if the last is not whole, words that begin so."""
        terms = _TERM.findall(words)
        keys = [*map(_key, terms[:-1]), _key(terms[-1], is_whole)]
        return f" {' '.join(keys)}{' ' * is_whole}" in self._text


def _key(term: str, is_whole: bool = True) -> str:
    folded = fold(term)
    return folded.capitalize() if term[0].isupper() and not (is_whole and folded in _CONNECTORS) else folded
