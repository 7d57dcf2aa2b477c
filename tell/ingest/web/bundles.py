"""Pages that a browser saved as one file with their photos: MHTML, and Safari's web archives."""

import email
import plistlib
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tell.common.errors import DataError
from tell.common.limits import BUNDLE_BYTES, read_bytes
from tell.data.article import Article
from tell.ingest.pages.reading import read_page
from tell.ingest.urls import is_url

T = TypeVar("T")

BUNDLE_SUFFIXES = (".mhtml", ".mht", ".webarchive")


class Bundle(NamedTuple):
    url: str | None
    content: bytes
    charset: str | None
    files: dict[str, bytes]
    """By their URLs."""


def read_bundled_page(path: Path, uncaptioned: bool) -> tuple[Article, dict[str, bytes]]:
    """The article, and the content of its photos by their URLs."""
    url, content, charset, files = read_bundle(path)
    article = read_page(content, url if is_url(url) else None, path, uncaptioned, charset=charset)
    urls = {photo.url for _, photo in article.photos()}
    return article, {url: each for url, each in files.items() if url in urls}


def read_bundle(path: Path) -> Bundle:
    raw = read_bytes(path, BUNDLE_BYTES)
    try:
        return _web_archive(raw) if path.suffix.lower() == ".webarchive" else _mhtml(raw)
    except Exception as error:  # both parsers raise many kinds of error
        raise DataError(
            f"{path}: there is no web page in this file. Save the page again, as HTML."
        ) from error


def _mhtml(raw: bytes) -> Bundle:
    parts = [
        (part, "".join(str(part.get("Content-Location", "")).split()), content)
        for part in email.message_from_bytes(raw).walk()
        if isinstance(content := part.get_payload(decode=True), bytes)
    ]
    page, url, content = next(each for each in parts if each[0].get_content_type() == "text/html")
    return Bundle(url or None, content, page.get_content_charset(), {url: each for _, url, each in parts})


def _web_archive(raw: bytes) -> Bundle:
    archive = plistlib.loads(raw)
    page = archive["WebMainResource"]
    files = {
        _checked(each["WebResourceURL"], str): _checked(each["WebResourceData"], bytes)
        for each in [page, *archive.get("WebSubresources", [])]
    }
    url = page["WebResourceURL"]
    return Bundle(url, files[url], _checked(page.get("WebResourceTextEncodingName", ""), str).lower(), files)


def _checked(value: Any, kind: type[T]) -> T:
    """A list can hold another many times over, so turning just any value into text might never end."""
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}")
    return value
