"""Photos that are asked for and not yet fetched, so that a long list of them can be filtered and streamed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from tell.api.inputs import ArticleLike, ImageLike, Inputs, with_photo
from tell.api.requests import Request, photo_of
from tell.common.errors import DataError, TellError
from tell.data import Article, Photo
from tell.data.corpus import Corpus
from tell.data.hints import Hints, hints_from_json


class Wish(NamedTuple):
    request: Request
    """Without its image."""
    get_image: Callable[[], bytes | Path | Image.Image] | None = None
    is_given: bool = False
    """A photo that was given in person is checked, even for a captioner that will not look at it."""
    problem: str | None = None

    @property
    def photo(self) -> Photo:
        return photo_of(self.request)[1]

    def fulfil(self, needs_pixels: bool) -> Request:
        """Raises TellError."""
        if self.problem:
            raise DataError(self.problem)
        if self.get_image and (needs_pixels or self.is_given):
            return replace(self.request, image=self.get_image())
        return self.request


def failed_wish(problem: object, article_id: str | None = None) -> Wish:
    return Wish(Request(Article([], id=article_id)), problem=str(problem))


def wish_for_photo(
    inputs: Inputs,
    article: ArticleLike,
    image: ImageLike | None,
    title: str | None,
    hints: Hints,
    attention: bool,
) -> Wish:
    """Without an `image`, the article's first photo."""
    try:
        read, position = with_photo(inputs.article(article, title), image)
    except TellError as error:
        return failed_wish(error)
    wish = _wish(inputs, read, position, hints, attention)
    return wish if image is None else wish._replace(get_image=partial(inputs.image, image), is_given=True)


def wishes_for_article(inputs: Inputs, article: Article, hints: Hints, attention: bool) -> list[Wish]:
    return [_wish(inputs, article, position, hints, attention) for position, _ in article.photos()]


def wishes_by_line(inputs: Inputs, corpus: Corpus, hints: Hints, attention: bool) -> Iterator[list[Wish]]:
    """For each of the corpus's lines, its photos, or one failure."""
    for line in corpus.lines():
        try:
            article = corpus.parse(line.raw)
        except DataError as error:
            yield [failed_wish(f"{corpus.file}:{line.number}: {error}", f"line-{line.number}")]
        else:
            article = replace(article, id=article.id or f"line-{line.number}")
            yield wishes_for_article(inputs, article, hints, attention)


def _wish(inputs: Inputs, article: Article, position: int, hints: Hints, attention: bool) -> Wish:
    request = Request(article, position, attention=attention)
    _, photo = photo_of(request)
    try:
        request = replace(request, hints=hints_from_json(photo.extra.get("hints") or {}, hints))
    except DataError as error:
        return Wish(request, problem=str(error))
    return Wish(request, partial(inputs.own_image, photo))
