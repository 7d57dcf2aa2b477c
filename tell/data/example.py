"""Everything that a captioner may see of one photo."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

from tell.data.article import Article, Paragraph, Photo
from tell.data.hints import HINTS, Hints
from tell.data.images import ImageFile
from tell.data.windows import Excerpt, Passage, Window
from tell.text.names import Grounds


@dataclass
class Example:
    """The article's captions are removed on the way in, so no window, encoder or plugin can leak them."""

    article: Article
    position: int
    """Of the photo in `article.body`."""
    image: ImageFile
    window: Window
    hints: Hints = field(default_factory=Hints)
    """From an editor. Training and evaluation have none."""
    style: str | None = None
    """For a model with a prompt, in place of the prompt's own."""
    alt_text: bool = False
    """For such a model too: it is asked what is visible, and not for a caption."""
    avoid: frozenset[str] = frozenset()
    """For a captioner that quotes: the other photos' captions, if its first try gave only those."""

    def __post_init__(self) -> None:
        self.article = self.article.without_captions()

    @property
    def photo(self) -> Photo:
        return cast(Photo, self.article.body[self.position])

    @cached_property
    def passage(self) -> Passage:
        return self.window.select(self.article, self.position)

    def strangers(self) -> list[str]:
        """The hinted people whom the article does not mention."""
        return [name for name in self.hints.names if not Grounds(self.article).find(name)]

    def without_story(self) -> "Example":
        """For a caption from the pixels and the hints alone."""
        article = replace(self.article, body=[self.photo], title=None, date=None)
        return replace(self, article=article, position=0)


class Labelled(NamedTuple):
    example: Example
    reference: str


def with_hints_in_text(example: Example) -> Example:
    """For a model with no prompt: the hints begin its passage, and become the paragraph before the photo.

    There they also count as grounds for names. The passage's excerpts still point into the given article.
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
