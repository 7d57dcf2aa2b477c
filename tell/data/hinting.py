"""Puts an editor's hints where a trained model reads them, whatever its window."""

from dataclasses import replace

from tell.data.article import Article, Paragraph
from tell.data.example import Example
from tell.data.hints import HINTS
from tell.data.windows import Excerpt, Passage, Window


def with_hints_in_text(example: Example) -> Example:
    """The hints become the paragraph before the photo, so that they also count as grounds for names.

    The passage's excerpts still point into the article as it was given.
    """
    if not example.hints:
        return example
    body = list(example.article.body)
    body.insert(example.position, Paragraph(example.hints.line))
    window = _HintsFirst(example.window, example.hints.line)
    return replace(
        example, article=replace(example.article, body=body), position=example.position + 1, window=window
    )


class _HintsFirst(Window):
    """A window may not reach the photo, and an encoder cuts a passage's end. The start is always read."""

    def __init__(self, window: Window, line: str) -> None:
        self.window, self.line = window, line

    def select(self, article: Article, position: int) -> Passage:
        passage, added = self.window.select(article, position), position - 1
        lead = "" if passage.text.startswith(self.line) else f"{self.line} "
        excerpts = [
            Excerpt(start + len(lead), HINTS if place == added else place - (place > added), offset)
            for start, place, offset in passage.excerpts
        ]
        return Passage(lead + passage.text, (Excerpt(0, HINTS, 0), *excerpts))
