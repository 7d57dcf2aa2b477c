"""Finds a caption's names, and where the article or the hints have each."""

from collections.abc import Iterator, Sequence

from tell.api.results import Name, Span
from tell.data import Article, Example, Paragraph
from tell.data.grounding import Grounds
from tell.data.hints import HINTS
from tell.data.review import Reviewer
from tell.data.windows import text_at


def span_of(example: Example, position: int, start: int, end: int) -> Span:
    text = example.hints.line if position == HINTS else text_at(example.article, position)
    return Span(position, start, end, text[start:end])


class NameFinder(Reviewer):
    def names(self, caption: str, example: Example) -> tuple[Name, ...]:
        spans = self.name_spans(caption, example.hints)
        texts = [caption[start:end] for start, end in spans]
        return tuple(
            Name(text, *span, source is not None, source)
            for text, span, source in zip(texts, spans, _sources(texts, example), strict=True)
        )


def _sources(names: Sequence[str], example: Example) -> Iterator[Span | None]:
    article, hints = Grounds(example.article), Grounds(Article([Paragraph(example.hints.line)]))
    for name in names:
        if place := article.find(name):
            yield span_of(example, *place)
        else:
            yield (place := hints.find(name)) and span_of(example, HINTS, place.start, place.end)
