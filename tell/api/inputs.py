"""Reads an article, or finds a photo, from what a person names: a file, a URL, or the text itself."""
# ruff: noqa: PTH110, PTH111, PTH113 (pathlib raises for a name that is too long, as a text would be)

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from PIL import Image

from tell.api.requests import article_from_text
from tell.common.errors import DataError
from tell.common.files import decode
from tell.common.limits import ARTICLE_BYTES, DOWNLOAD_BYTES, PAGE_BYTES, LimitError, parse_json, read_bytes
from tell.data import Article, Photo
from tell.data.article import article_from_json, check_article
from tell.ingest.pages import PAGE_SUFFIXES, read_page, starts_as_page
from tell.ingest.pages.pictures import web_address
from tell.ingest.web.connections import FetchError, RefusedAddressError, is_url
from tell.ingest.web.fetcher import Fetched, Fetcher, read_fetched
from tell.ingest.web.saved import BUNDLE_SUFFIXES, read_bundled_page
from tell.text.plain import one_paragraph

ArticleLike = Article | str | os.PathLike[str]
ImageLike = Image.Image | bytes | str | os.PathLike[str]

_FILE_NAME = re.compile(
    r".{0,255}\.(?:txt|md|markdown|x?html?|jsonl?|docx?|pdf|rtf|jpe?g|png)", re.IGNORECASE
)
_BINARY = re.compile(r"[\x00-\x08]")
_STRAY_SHARE = 0.01
_DOCUMENTS = (b"%PDF", b"PK\x03\x04", b"{\\rtf", b"\xd0\xcf\x11\xe0")
_SECONDS_BETWEEN_FETCHES = 0.2  # a page's photos, which a browser would fetch at once


def is_image_name(path: Path) -> bool:
    return Image.registered_extensions().get(path.suffix.lower()) not in (None, "PDF")


class Inputs:
    """What a page or a corpus points at is fetched only from a public host, one in `allow_hosts`, or one
    whose address was given in person. With `download` false, nothing is fetched."""

    def __init__(self, download: bool = True, allow_hosts: Sequence[str] = ()) -> None:
        self._download = download
        self._allowed = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        self._bundled: dict[str, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if "_fetcher" in vars(self):
            self._fetcher.close()

    def article(self, given: ArticleLike, title: str | None = None) -> Article:
        """A string is the text or the HTML itself, unless it is a URL or a file's name."""
        if isinstance(given, Article):
            article = given
        elif not isinstance(given, str | os.PathLike):
            raise DataError(f"the article must be text, a path, a URL or an Article, not {given!r:.40}.")
        elif is_url(given):
            article = read_fetched(self._fetch(str(given), PAGE_BYTES.most, is_typed=True), uncaptioned=True)
        elif isinstance(given, str) and starts_as_page(given):
            article = read_page(given, uncaptioned=True)
        elif not isinstance(given, str) or names_a_file(given):
            article = self._read(locate(given), title)
        elif given.strip() or title:
            article = article_from_text(given, title)
        else:
            raise DataError("the article has no text to make a caption from.")
        return check_article(replace(article, title=one_paragraph(title)) if title else article)

    def image(self, given: ImageLike) -> bytes | Path | Image.Image:
        if is_url(given):
            return self._fetch(str(given), DOWNLOAD_BYTES.most, is_typed=True).content
        return locate(given) if isinstance(given, str | os.PathLike) else given

    def own_image(self, photo: Photo) -> bytes | Path:
        """The photo's file, else what its URL gives."""
        if photo.path and (not photo.url or os.path.exists(photo.path)):
            return Path(photo.path)
        if photo.url in self._bundled:
            return self._bundled[photo.url]
        if not (address := web_address(photo.url)):
            raise DataError("the photo has no file here, and no address to fetch it from. Give its file")
        return self._fetch(address, DOWNLOAD_BYTES.most, is_typed=False).content

    def _read(self, path: Path, title: str | None) -> Article:
        if path.suffix.lower() not in BUNDLE_SUFFIXES or not path.is_file():
            return _read_article(path, title)
        article, files = read_bundled_page(path, uncaptioned=True)
        self._bundled |= files
        return article

    @cached_property
    def _fetcher(self) -> Fetcher:
        return Fetcher(public_only=True, allow=self._allowed, proxies=True, delay=_SECONDS_BETWEEN_FETCHES)

    def _fetch(self, url: str, max_bytes: int, is_typed: bool) -> Fetched:
        if not self._download:
            raise DataError(f"{url} would have to be fetched, and downloading is off. Give the file.")
        if is_typed:
            self._fetcher.trust(url.strip())
        try:
            return self._fetcher.get(url.strip(), max_bytes)
        except RefusedAddressError as error:
            raise FetchError(f"{error} If you trust it, add --allow-host with its name.") from None


def locate(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """In `folder`, or else in the current one."""
    path = Path(name if "\0" in os.fspath(name) else os.path.expanduser(name))
    return path if os.path.exists(path) and not os.path.exists(folder / path) else folder / path


def with_photo(article: Article, image: ImageLike | None) -> tuple[Article, int]:
    """The article, and the position in it of a photo that comes apart from it.

    That is the place of the photo with the same file or URL, else of the only photo, else the top.
    """
    photos = article.photos()
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else None
    for position, photo in photos:
        is_same_file = name and photo.path and _is_same_file(locate(name), photo.path)
        if image is None or is_same_file or (name and name == photo.url):
            return article, position
    position, body = photos[0][0] if len(photos) == 1 else 0, list(article.body)
    # Another picture's id and stored features are not this one's.
    body[position : position + (len(photos) == 1)] = [
        Photo(url=name) if is_url(name) else Photo(locate(name) if name else None)
    ]
    return replace(article, body=body), position


def names_a_file(text: str, folder: Path = Path()) -> bool:
    if not text.strip() or "\n" in text:
        return False
    return bool(_FILE_NAME.fullmatch(text) and "://" not in text) or os.path.isfile(locate(text, folder))


def _is_same_file(one: Path, other: Path) -> bool:
    return os.path.exists(one) and os.path.exists(other) and one.samefile(other)


def _read_article(path: Path, title: str | None) -> Article:
    try:
        content = read_bytes(path, ARTICLE_BYTES)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"{path}: {reason}. Give an article's text file, or a saved page.") from error
    return parse_article(content, path, title)


def parse_article(content: bytes, path: Path, title: str | None) -> Article:
    """`path` tells the format by its ending, and where the article's photos are."""
    if is_image_name(path):
        raise DataError(
            f"{path} is a photo, where an article was expected. Give both: the text, and the photo."
        )
    if content.startswith(_DOCUMENTS):
        raise DataError(f"{path} is not plain text. Save the article as a .txt or .html file.")
    if path.suffix.lower() in PAGE_SUFFIXES or starts_as_page(content):
        return read_page(content, path=path, uncaptioned=True)
    try:
        text = decode(content)
    except UnicodeDecodeError as error:
        raise DataError(f"{path}: this is not valid text. Save the article as UTF-8.") from error
    if not text.strip():
        raise DataError(f"{path} is empty. Give a file with the article's text.")
    if len(_BINARY.findall(text)) > len(text) * _STRAY_SHARE:
        raise DataError(f"{path} is not plain text. Save the article as a .txt or .html file.")
    try:
        if path.suffix.lower() not in (".json", ".jsonl"):
            return article_from_text(text, title)
        return article_from_json(parse_json(text), path.parent)
    except LimitError as error:
        raise LimitError(f"{path}: {error}") from None
    except (ValueError, DataError) as error:
        raise DataError(f"{path}: this is not one article in a corpus's form ({error}).") from error
