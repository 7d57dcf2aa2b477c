"""The window that chooses sentences from the whole article."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tell.config.schema import NonNegativeInt, PositiveInt
from tell.data.article import TITLE, Article
from tell.data.cue_weights import FOR_A_WINDOW
from tell.data.cues import Sentence
from tell.data.relevance import PhotoMatch, rank_sentences
from tell.data.windows import Excerpt, Passage, Window
from tell.text import Tokenizer
from tell.text.tokenizer import first_tokens

_GAP, _BEFORE_NAMES, _BETWEEN_NAMES = " ... ", " | ", ", "
_FULL_NAME_FACTOR = 2
_SHORT = 16  # words. Shorter is no better, or headings would fill the window.
_HEADING_MARGIN = 2.0  # nats below the best sentence. An unlikelier heading would only fill leftover room.
_MOST_TRIED = 40  # sentences or names. Later ones would be taken only for being short.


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
