"""What to caption: a `Request` for each photo, and how requests are made from what a person names."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from tell.common.errors import DataError, TellError
from tell.data import Article, Photo
from tell.data.corpus import Corpus
from tell.data.hints import Hints, own_hints
from tell.ingest.photos.metadata import MetadataReader
from tell.ingest.stories import ArticleLike, ImageLike, StoryReader, photo_named, with_photos

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """One photo to caption, in a form in which no string is ever taken for a path or a URL.

    Args:
        position: Of the photo in `article.body`. By default, the first photo's.
        image: The photo, as a file's content, a file or a picture. The article's own `path` and `url`
            are never read. It may be left out where the model's `needs_pixels` is false.
        style: For a model that `has_prompt`: `plain`, `ap` or the desk's own words.
        alt_text: For such a model too: also says what is visible.
        metadata: What the photo's file says. It is used where `hints` has a blank field.
        taken: The captions of the story's other photos. This one's differs if it can, and is added.
    """

    article: Article
    position: int | None = None
    image: bytes | Path | Image.Image | None = None
    hints: Hints = field(default_factory=Hints)
    attention: bool = False
    style: str | None = None
    alt_text: bool = False
    metadata: Hints = field(default_factory=Hints)
    taken: set[str] | None = field(default=None, compare=False)


def photo_of(request: Request) -> tuple[int | None, Photo]:
    """Its position and its photo, or None and an empty one."""
    body, position = request.article.body, request.position
    if position is None:
        return next(iter(request.article.photos()), (None, Photo()))
    if position in range(len(body)) and isinstance(photo := body[position], Photo):
        return position, photo
    return None, Photo()


class Pending(NamedTuple):
    """A request whose image is not yet fetched, so that a long list of them can be filtered and streamed."""

    request: Request
    get_image: Callable[[], bytes | Path | Image.Image] | None = None
    get_metadata: Callable[[object], Hints] = lambda image: Hints()
    is_given: bool = False
    """A photo that the person named is checked, even for a captioner that will not look at it."""
    problem: str | None = None
    problem_if_blind: str | None = None
    """Counts only for a captioner that reads no pixels."""

    @property
    def photo(self) -> Photo:
        return photo_of(self.request)[1]

    def ready(self, needs_pixels: bool) -> Request:
        """The request with its image fetched and its metadata read. Raises TellError."""
        if problem := self.problem or (not needs_pixels and self.problem_if_blind):
            raise DataError(problem)
        if not self.get_image:
            return self.request
        image = self.get_image() if needs_pixels or self.is_given else None
        metadata = self.get_metadata(self.photo.path if image is None else image)
        return replace(self.request, image=image, metadata=metadata)


class Question(NamedTuple):
    """What one line of output answers: a photo for `tell caption`, and a line of input for `tell predict`."""

    photos: list[Pending]
    where: str | None = None
    is_whole_article: bool = False
    id: Any = None


def failed(problem: object, article_id: str | None = None, photo: Path | None = None) -> Pending:
    return Pending(Request(Article([Photo(photo)] if photo else [], id=article_id)), problem=str(problem))


@dataclass(frozen=True)
class RequestMaker:
    """Makes the requests of one call or one command, with its options.

    A photo's hints are, field by field, those of its row or its line, else `hints`, else its metadata's.
    """

    stories: StoryReader
    hints: Hints = field(default_factory=Hints)
    attention: bool = False
    style: str | None = None
    alt_text: bool = False
    metadata: MetadataReader | None = None
    """None leaves the photos' metadata unread."""

    def for_images(
        self, story: ArticleLike | None, images: Sequence[ImageLike | None], title: str | None = None
    ) -> list[Pending]:
        """Photos that come apart from their story. None stands for its first photo. Raises TellError."""
        article = Article([], title) if story is None else self.stories.article(story, title)
        if article.photos() and all(image is None for image in images):
            positions = [article.photos()[0][0]] * len(images)
        else:
            article, positions = with_photos(article, list(map(photo_named, images)))
        taken: set[str] = set()
        made = [self._pending(article, position, taken) for position in positions]
        return [
            each
            if image is None
            else each._replace(get_image=partial(self.stories.image, image), is_given=True)
            for each, image in zip(made, images, strict=True)
        ]

    def for_story(self, story: ArticleLike, title: str | None = None) -> list[Pending]:
        """Every photo that it shows or marks. Text with no mark has one, at the top. Raises TellError."""
        article = self.stories.article(story, title)
        is_text = not isinstance(story, Article) and not article.url
        return self.for_article(article) or (self.for_images(article, [None]) if is_text else [])

    def for_article(self, article: Article, is_scored: bool = False) -> list[Pending]:
        """All its photos. With `is_scored`, one with a reference gets what `tell evaluate` gives it."""
        taken: set[str] = set()
        return [
            self._pending(article, position, None if is_scored and photo.caption else taken)
            for position, photo in article.photos()
        ]

    def for_corpus(self, corpus: Corpus) -> Iterator[Pending]:
        """A line that cannot be read gives one failure."""
        for line in corpus.lines():
            try:
                article = corpus.parse(line.raw)
            except DataError as error:
                yield failed(f"{corpus.file}:{line.number}: {error}", f"line-{line.number}")
            else:
                yield from self.for_article(replace(article, id=article.id or f"line-{line.number}"), True)

    def _pending(self, article: Article, position: int, taken: set[str] | None) -> Pending:
        request = Request(
            article, position, attention=self.attention, style=self.style, alt_text=self.alt_text, taken=taken
        )
        _, photo = photo_of(request)
        try:
            request = replace(request, hints=own_hints(photo).over(self.hints))
        except TellError as error:
            return Pending(request, problem=str(error))
        return Pending(request, partial(self.stories.own_image, photo), self._metadata_of)

    def _metadata_of(self, image: object) -> Hints:
        if isinstance(image, Image.Image):
            image = Path(os.fsdecode(name)) if (name := getattr(image, "filename", None)) else None
        try:
            if self.metadata and isinstance(image, bytes):
                return self.metadata.read(Path("The photo"), image).hints
            if self.metadata and isinstance(image, Path) and os.path.isfile(image):
                return self.metadata.read(image).hints
        except DataError as error:  # a model that needs the pixels will say what is wrong with them
            logger.debug("No hints were read: %s", error)
        return Hints()
