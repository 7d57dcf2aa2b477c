"""From a request's fields to an article and the photos to caption in it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tell.api import Hints, Request, article_from_text
from tell.api.inputs import with_photo
from tell.common.errors import DataError
from tell.common.limits import PAGE_BYTES
from tell.data import Article, Paragraph
from tell.data.article import check_article
from tell.ingest.pages import read_page, starts_as_page
from tell.ingest.web.fetcher import Fetcher, FetchError, RefusedAddressError, RobotsError, read_fetched
from tell.serving.admission import Limits
from tell.serving.bodies import Upload
from tell.serving.pictures import check_size
from tell.serving.refusals import Refusal, refusal_of
from tell.serving.schemas import CaptionRequest
from tell.text.plain import one_paragraph

_PASTE = "You can paste the article and add its photo instead."


class Subject(NamedTuple):
    """One photo. Its request has the content of an upload, and none for a photo that is still at `url`."""

    request: Request
    name: str | None = None
    url: str | None = None

    @property
    def label(self) -> str:
        """For messages."""
        return self.name or "The photo"


@dataclass(frozen=True)
class Story:
    subjects: list[Subject]
    """At least one. They share their article and hints."""
    wants_previews: bool
    left_out: int = 0

    def to_json(self) -> dict[str, Any]:
        first = self.subjects[0].request
        body = [
            {"type": "paragraph", "text": item.text}
            if isinstance(item, Paragraph)
            else {"type": "image", "caption": item.caption}
            for item in first.article.body
        ]
        about = {"title": first.article.title, "url": first.article.url, "hints": first.hints.line}
        return about | {"body": body, "photos_left_out": self.left_out}


def make_fetcher(allow: Sequence[str], **options: Any) -> Fetcher:
    """Less patient than a crawler's, since a person is waiting. `options` are Fetcher's."""
    return Fetcher(
        public_only=True, allow=allow, delay=0.25, retries=1, total_timeout=30, max_wait=10, **options
    )


def read_story(fields: CaptionRequest, uploads: list[Upload], fetcher: Fetcher, limits: Limits) -> Story:
    """Blocks while it fetches a page."""
    try:
        hints = Hints(fields.names, fields.place, fields.date)
    except DataError as error:
        raise refusal_of(error) from None
    for number, (name, content) in enumerate(uploads, 1):
        check_size(content, name or f"Photo {number}", limits.pixels)
    article = _article(fields, fetcher, limits)
    request = Request(article, hints=hints, attention=fields.attention)
    if uploads:
        article, position = with_photo(article, uploads[0].content)
        request = replace(request, article=article, position=position)
        subjects = [Subject(replace(request, image=content), name) for name, content in uploads]
    else:
        subjects = [Subject(replace(request, position=at), url=photo.url) for at, photo in article.photos()]
    if not subjects:
        raise Refusal(422, "No photo was found in that article. Add the one to caption.")
    return Story(subjects[: limits.photos], fields.preview, len(subjects[limits.photos :]))


def download(url: str, fetcher: Fetcher, limits: Limits) -> bytes:
    try:
        content = fetcher.get(url, max_bytes=limits.bytes).content
    except FetchError as error:
        raise _refusal(error) from None
    check_size(content, "The photo", limits.pixels)
    return content


def _article(fields: CaptionRequest, fetcher: Fetcher, limits: Limits) -> Article:
    text, url, title = ((each or "").strip() for each in (fields.article, fields.url, fields.title))
    if bool(text) == bool(url):
        raise Refusal(422, "Give either the article's text, as `article`, or its address, as `url`.")
    is_page = len(text) <= PAGE_BYTES.most and starts_as_page(text)
    _check_length(len(title) + (0 if is_page else len(text)), limits)
    try:
        if text and not is_page:
            return article_from_text(text, title)
        article = (
            read_page(text, uncaptioned=True) if is_page else read_fetched(fetcher.get(url), uncaptioned=True)
        )
        check_article(article)
    except FetchError as error:
        raise _refusal(error, _PASTE) from None
    except DataError as error:
        raise refusal_of(error, _PASTE if is_page or url else "") from None
    _check_length(sum(map(len, filter(None, article.texts()))), limits)
    return replace(article, title=one_paragraph(title) or article.title)


def _check_length(characters: int, limits: Limits) -> None:
    if characters > limits.characters:
        raise Refusal(
            413,
            f"The article has {characters:,} characters, and the limit is {limits.characters:,}. "
            "Paste the part around the photo.",
        )


def _refusal(error: FetchError, mend: str = "") -> Refusal:
    if isinstance(error, RefusedAddressError):
        return Refusal(403, f"{error} Whoever runs this server can allow it with --allow-host.")
    status = 403 if isinstance(error, RobotsError) else 502 if error.temporary else 422
    return Refusal(status, f"{error} {mend}".strip())
