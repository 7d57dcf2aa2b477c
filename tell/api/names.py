"""Finds a caption's names, and where the article or the hints have each."""

import logging
import re
from collections.abc import Iterator, Sequence

from tell.api.results import Name, Span
from tell.common.errors import TellError
from tell.data import Article, Example, Paragraph
from tell.data.grounding import Grounds
from tell.data.hints import HINTS
from tell.data.windows import text_at
from tell.text.sentences import sentence_spans
from tell.text.tagger import NAME_LABELS, Tagger
from tell.text.words import capitalised_runs

logger = logging.getLogger(__name__)


def span_of(example: Example, position: int, start: int, end: int) -> Span:
    text = example.hints.line if position == HINTS else text_at(example.article, position)
    return Span(position, start, end, text[start:end])


class NameFinder:
    """The names that `tell evaluate` counts, and any that the editor gave."""

    def __init__(self) -> None:
        self._tagger: Tagger | None = None
        try:
            self._tagger = Tagger()
        except TellError as error:
            logger.warning("%s Until then, names are found by their capitals.", error)

    def names(self, caption: str, example: Example) -> tuple[Name, ...]:
        spans: list[tuple[int, int]] = []
        given = [match.span() for name in example.hints.names for match in _whole(name).finditer(caption)]
        for start, end in [*given, *self._spans(caption)]:
            if all(end <= first or last <= start for first, last in spans):
                spans.append((start, end))
        texts = [caption[start:end] for start, end in sorted(spans)]
        return tuple(
            Name(text, *span, source is not None, source)
            for text, span, source in zip(texts, sorted(spans), _sources(texts, example), strict=True)
        )

    def _spans(self, caption: str) -> Iterator[tuple[int, int]]:
        if self._tagger is None:
            for first, last in sentence_spans(caption):
                yield from ((first + a, first + b) for a, b in capitalised_runs(caption[first:last]))
            return
        end = 0
        for entity in next(self._tagger.tag([caption])).entities:
            found = _whole(entity.text).search(caption, end)
            start = found.start() if found else caption.find(entity.text, end)
            end = start + len(entity.text)
            if start >= 0 and entity.label in NAME_LABELS:
                yield start, end


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")


def _sources(names: Sequence[str], example: Example) -> Iterator[Span | None]:
    article, hints = Grounds(example.article), Grounds(Article([Paragraph(example.hints.line)]))
    for name in names:
        if place := article.find(name):
            yield span_of(example, *place)
        else:
            yield (place := hints.find(name)) and span_of(example, HINTS, place.start, place.end)
