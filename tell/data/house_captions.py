"""A few published captions, which show a prompted model the house's style."""

import hashlib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError
from tell.data.article import Article
from tell.data.corpus import Corpus
from tell.text.plain import one_paragraph

_SHOWN = 5
_KEPT = 20  # for each house, so that some are left when an article's own are taken out
_LONGEST = 400  # characters
_ANY_HOUSE = ""


class _Entry(NamedTuple):
    order: bytes
    """A hash of the caption, so that the choice does not depend on the corpus's order."""
    caption: str
    marks: frozenset[str]


class HouseCaptions:
    """Reads the corpus once, and keeps at most one caption of an article, from the training split only."""

    def __init__(self, path: Path) -> None:
        corpus = Corpus(path)
        self._houses: dict[str, list[_Entry]] = defaultdict(list)
        for line in corpus.lines():
            with suppress(DataError):  # training skips a malformed line too
                self._add(corpus.parse(line.raw))
        if not self._houses:
            raise DataError(
                f"{corpus.file} has no caption of up to {_LONGEST} characters in its training split, so it "
                "gives no examples. Name a corpus that has some."
            )

    def for_article(self, article: Article) -> list[str]:
        """Of other articles: its own house's if the corpus has some, and otherwise any."""
        own = _marks(article)
        for house in _houses(article):
            if others := [each.caption for each in self._houses.get(house, ()) if own.isdisjoint(each.marks)]:
                return others[:_SHOWN]
        return []

    def by_house(self) -> dict[str, list[str]]:
        return {house: [each.caption for each in entries] for house, entries in self._houses.items()}

    def _add(self, article: Article) -> None:
        captions = [
            one_paragraph(photo.caption or "")
            for _, photo in article.photos()
            if article.split_of(photo) == "train"
        ]
        if caption := min((each for each in captions if 0 < len(each) <= _LONGEST), key=_hash, default=None):
            entry = _Entry(_hash(caption), caption, _marks(article))
            for house in _houses(article):
                entries = self._houses[house]
                same = [each for each in entries if each.caption == caption]
                # A caption that several articles share is shown to none of them.
                merged = entry._replace(marks=entry.marks.union(*(each.marks for each in same)))
                entries[:] = sorted([merged, *(each for each in entries if each not in same)])[:_KEPT]


def _hash(caption: str) -> bytes:
    return hashlib.sha256(caption.encode()).digest()


def _houses(article: Article) -> list[str]:
    """The most particular first. A fetched page has no `source`, but has its site."""
    site = (article.url or "").partition("://")[2].partition("/")[0].removeprefix("www.")
    return [*filter(None, (str(article.extra.get("source") or ""), site)), _ANY_HOUSE]


def _marks(article: Article) -> frozenset[str]:
    """Articles that share any of these count as one, since a pasted story has no id."""
    longest = max(filter(None, article.texts()), key=len, default=None)
    photos = [str(Path(photo.path).absolute()) for _, photo in article.photos() if photo.path]
    return frozenset(
        map(one_paragraph, filter(None, (article.id, article.url, article.title, longest, *photos)))
    )
