"""Sources that are saved web pages: one file, or a folder of them."""

import email
import hashlib
import itertools
import logging
import os
import plistlib
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tell.common.errors import DataError
from tell.common.files import atomic
from tell.common.limits import BUNDLE_BYTES, PAGE_BYTES, read_bytes
from tell.data.article import Article, Photo
from tell.data.corpus import is_corpus_folder
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.documents import (
    BUNDLE_SUFFIXES,
    PAGE_SUFFIXES,
    WARC_SUFFIXES,
    foreign_format,
    start_of,
    starts_as_page,
)
from tell.ingest.pages.pictures import PARTS_FOLDER
from tell.ingest.pages.reading import read_page
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.urls import is_url
from tell.ingest.web.links import NOT_UNDERSTOOD

logger = logging.getLogger(__name__)

SAVED_SUFFIXES = (*PAGE_SUFFIXES, *BUNDLE_SUFFIXES)

_PARTS = re.compile(rf"(.+){PARTS_FOLDER}")
_FILES_LOOKED_AT = 2000
_PAGES_TRIED = 3

T = TypeVar("T")


class Bundle(NamedTuple):
    url: str | None
    content: bytes
    charset: str | None
    files: dict[str, bytes]
    """By their URLs."""


def read_bundled_page(path: Path, uncaptioned: bool) -> tuple[Article, dict[str, bytes]]:
    """From MHTML or Safari's web archive: the article, and the content of its photos by their URLs."""
    raw = read_bytes(path, BUNDLE_BYTES)
    try:
        url, content, charset, files = (
            _web_archive(raw) if path.suffix.lower() == ".webarchive" else _mhtml(raw)
        )
    except Exception as error:  # both parsers raise many kinds of error
        raise DataError(
            f"{path}: there is no web page in this file. Save the page again, as HTML."
        ) from error
    article = read_page(content, url if is_url(url) else None, path, uncaptioned, charset=charset)
    urls = {photo.url for _, photo in article.photos()}
    return article, {url: each for url, each in files.items() if url in urls}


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


@Source.register("pages")
class SavedPagesSource(Source):
    precedence = 40
    description = "a saved web page, or a folder of them"
    replaces_photos = True

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._path = Path(location)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path = Path(location)
        if not os.path.exists(location):
            return False
        if not path.is_dir():
            return _is_page(path)
        pages, photos = _sorted_out(itertools.islice(walk(path), _FILES_LOOKED_AT))
        # A photo archive can have a stray index.html, and a mirrored site has more photos than pages.
        return bool(pages) and (len(pages) >= len(photos) or any(map(_has_photos, pages[:_PAGES_TRIED])))

    def takes(self, other: str) -> bool:
        """`tell ingest saved/*` names each page's folder of parts too."""
        folder, page = Path(other).absolute(), self._path.absolute()
        return folder.parent == page.parent and _is_parts(folder.name, {page.stem}) and folder.is_dir()

    def read(self) -> Iterator[Item]:
        pages, photos = _sorted_out(walk(self._path)) if self._path.is_dir() else ([self._path], [])
        self.total, unused = len(pages), {photo.resolve() for photo in photos}
        for page in pages:
            try:
                article = self._read(page)
            except DataError as error:
                yield Rejection.of(error, str(page), NOT_UNDERSTOOD)
            except OSError as error:
                yield Rejection(str(page), "unreadable page", f"{error.strerror}. Check the file.")
            else:
                unused -= {photo.path.resolve() for _, photo in article.photos() if photo.path}
                yield Found(article, str(page))
        if unused:
            logger.warning(
                "%s was read as saved pages, which leaves out %d of its images, such as %s. If those have "
                "captions of their own, give them in a folder without pages.",
                *(self._path, len(unused), min(unused).name),
            )

    def _read(self, page: Path) -> Article:
        uncaptioned = self.job.options.uncaptioned
        if problem := foreign_format(start_of(page), page.name):
            raise DataError(problem)
        if page.suffix.lower() not in BUNDLE_SUFFIXES:
            return read_page(read_bytes(page, PAGE_BYTES), path=page, uncaptioned=uncaptioned)
        article, files = read_bundled_page(page, uncaptioned)
        body = [self._unpack(item, files) if isinstance(item, Photo) else item for item in article.body]
        return replace(article, body=body)

    def _unpack(self, photo: Photo, files: dict[str, bytes]) -> Photo:
        if not (content := photo.url and files.get(photo.url)):
            return photo
        path = self.job.scratch / f"unpacked-{hashlib.sha256(content).hexdigest()[:24]}"
        if not path.exists():
            with atomic(path) as temporary:
                temporary.write_bytes(content)
        return replace(photo, path=path)


def walk(folder: Path) -> Iterator[Path]:
    """In a fixed order, without hidden files, pages' folders of parts, and corpora."""
    for root, folders, files in os.walk(folder):
        stems = {Path(name).stem for name in files if name.lower().endswith(SAVED_SUFFIXES)}
        shown = (name for name in folders if not _is_hidden(name) and not _is_parts(name, stems))
        folders[:] = sorted(name for name in shown if _may_enter(Path(root, name)))
        yield from (Path(root, name) for name in sorted(files) if not _is_hidden(name))


def _sorted_out(files: Iterator[Path]) -> tuple[list[Path], list[Path]]:
    """The pages, and the photos."""
    pages, photos = [], []
    for file in files:
        if file.suffix.lower() in PHOTO_SUFFIXES:
            photos.append(file)
        elif _is_page(file):
            pages.append(file)
    return pages, photos


def _may_enter(folder: Path) -> bool:
    return os.access(folder, os.X_OK) and not is_corpus_folder(folder)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _is_parts(folder_name: str, page_stems: set[str]) -> bool:
    match = _PARTS.fullmatch(folder_name)
    return match is not None and match[1] in page_stems


def _is_page(file: Path) -> bool:
    if file.suffix.lower() in SAVED_SUFFIXES:
        return file.is_file() or not file.exists()  # a broken link is reported, but a pipe would block
    # Downloaders keep a URL's own ending, or none. A crawl is taken too, so that it is refused by name.
    return starts_as_page(start_of(file)) or file.name.lower().endswith(WARC_SUFFIXES)


def _has_photos(page: Path) -> bool:
    try:
        with Job() as job:
            return bool(SavedPagesSource(str(page), job)._read(page).photos())
    except (DataError, OSError):
        return False
