"""Everything that a captioner may see of one photo."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, cast

from tell.data.article import Article, Photo
from tell.data.hints import Hints
from tell.data.images import ImageFile
from tell.data.windows import Passage, Window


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

    def __post_init__(self) -> None:
        self.article = self.article.without_captions()

    @property
    def photo(self) -> Photo:
        return cast(Photo, self.article.body[self.position])

    @cached_property
    def passage(self) -> Passage:
        return self.window.select(self.article, self.position)


class Labelled(NamedTuple):
    example: Example
    reference: str
