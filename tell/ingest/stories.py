"""The one reader of stories: from text, markup, a file or a URL to an Article, and photos into their places.

A mark is a `Photo` with no path and no URL, which a line `[photo]` leaves where a photo is to stand.
The reader of pages and the fetcher are imported only when needed, so that plain text is read quickly.
"""
# ruff: noqa: PTH111 (pathlib raises for a name that is too long, as a text would be)

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from tell.common.errors import DataError
from tell.common.files import decode
from tell.common.limits import (
    ARTICLE_BYTES,
    ARTICLE_CHARACTERS,
    DOWNLOAD_BYTES,
    PAGE_BYTES,
    LimitError,
    parse_json,
    read_bytes,
)
from tell.data.article import Article, Paragraph, Photo, article_from_json, check_article
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.captions import repaired, without_captions_in_text
from tell.ingest.documents import BUNDLE_SUFFIXES, PAGE_SUFFIXES, foreign_format, read_word, starts_as_page
from tell.ingest.shortcodes import Attachments, has_markup, shown_html
from tell.ingest.urls import is_url, picture_name, upload_names, web_address
from tell.text.words import is_like_a_title, is_photo_mark, marked_title, one_paragraph, paragraphs

if TYPE_CHECKING:
    from tell.ingest.web.fetcher import Fetched, Fetcher

ArticleLike = Article | str | os.PathLike[str]
ImageLike = Image.Image | bytes | str | os.PathLike[str]

STORY_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".docx", ".doc", ".odt", ".rtf", ".pdf", ".pages")
"""Of the files that people write stories in. `read_story_file` refuses some of them, by name."""

_OTHER_SUFFIXES = (".json", ".jsonl", ".xml", ".warc", ".jpg", ".jpeg", ".png")
_PATH_WITHOUT_SPACES = re.compile(r"\S*[/\\]\S*|\S*\w\.[a-z]\w{0,4}")
_PATH_START = re.compile(r"(?:\.{0,2}|~|[A-Za-z]:)[/\\]\S")
_MOST_WORDS_IN_A_NAME = 8
_CAPTION_LINE = re.compile(
    r"[\[(]?(?:(?:photo |image |picture )?caption|cutline|(?-i:Photo|PHOTO|Pictured))(?: \d+)? ?:", re.I
)
_ITALICS = re.compile(r"\*[^*]+\*|_[^_]+_")  # in Markdown
_DESCRIBED_MARK = re.compile(r"\[photo(?: ?\d+| ?:[^\[\]]*)\]", re.I)
_MARKDOWN_IMAGE = re.compile(r"\[?!\[[^\[\]]*\]\(([^\s()]+)[^()]*\)(?:\]\([^()]*\))?")
# The settings that open a Markdown file, in YAML or TOML. Its first key tells them from text between rules.
_FRONT_MATTER = re.compile(
    r"\A\s*+(---|\+\+\+)[ \t\r]*+\n(?=(?:[ \t\r]*+(?:#.*+)?\n)*+[\w-]++ ?[:=]\s)"
    r"(?s:.*?)\n(?:\1|\.\.\.)[ \t\r]*+(?:\n|\Z)"
)
_FRONT_TITLE = re.compile(r"^title ?[:=][ \t]*+([\"']?)(?![>|])(\S.*?)\1[ \r]?$", re.I | re.M)
_BINARY = re.compile(r"[\x00-\x08]")
_STRAY_SHARE = 0.01
_SECONDS_BETWEEN_FETCHES = 0.2  # a page's photos, which a browser would fetch at once


def article_from_text(text: str, title: str | None = None) -> Article:
    """An article with a photo at each line `[photo]`, or else with one at the top.

    Without a `title`, a first paragraph that looks like a headline becomes it. The text is never taken for
    a path or a URL. Raises DataError past a limit.
    """
    article = read_story(text, title)
    return article if article.photos() else replace(article, body=[Photo(), *article.body])


def read_story(
    text: str,
    title: str | None = None,
    *,
    url: str | None = None,
    path: Path | None = None,
    guess_title: bool = True,
    attachments: Attachments = lambda key: (),
) -> Article:
    """From plain text, a page, or the HTML and shortcodes of a story alone. Raises DataError.

    The body has the story's pictures, captioned or not, and its marks. `url` and `path` say where the text
    came from, for its pictures' addresses. Without a `path`, no file is looked at, and nothing is fetched.
    """
    if starts_as_page(text):
        from tell.ingest.pages.reading import read_page

        return _finished(read_page(text, url, path, uncaptioned=True), title)
    if problem := foreign_format(text):
        raise DataError(problem)
    ARTICLE_CHARACTERS.check(len(text) + len(title or ""), "the article")
    if front := _FRONT_MATTER.match(text):
        stated, text = _FRONT_TITLE.search(front[0]), text[front.end() :]
        title = title or (stated and repaired(stated[2]))
    # Some exports escape their markup, so that it shows only once the entities are undone.
    marked, text = marked_title(text if has_markup(text) else repaired(text))
    if has_markup(text):
        from tell.ingest.pages.reading import read_fragment

        article = read_fragment(shown_html(text, attachments), url, path)
    else:
        lines = map(_set_apart, text.splitlines())
        article = Article([Paragraph(each) for each in paragraphs("\n".join(lines))])
    return _finished(article, title or (marked and repaired(marked)), guess_title)


def read_story_file(path: Path, title: str | None = None, *, guess_title: bool = True) -> Article:
    """From text, HTML, a saved page, a Word document, or one article of a corpus. Raises DataError."""
    if _is_bundle(path):
        return _read_bundle(path, title)[0]
    try:
        content = read_bytes(path, ARTICLE_BYTES)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise DataError(f"{path}: {reason}. Give an article's text file, or a saved page.") from error
    return parse_story(content, path, title, guess_title=guess_title)


def parse_story(content: bytes, path: Path, title: str | None = None, *, guess_title: bool = True) -> Article:
    """As `read_story_file`, for content that was read already."""
    if is_image_name(path):
        raise DataError(
            f"{path} is a photo, where an article was expected. Give both: the text, and the photo."
        )
    suffix = path.suffix.lower()
    try:
        if problem := foreign_format(content, path.name):
            raise DataError(problem)
        if content.startswith(b"PK\x03\x04"):
            return _finished(read_word(content), title, guess_title)
        text = decode(content)
        if not text.strip():
            raise DataError("the file is empty. Give a file with the article's text")
        if len(_BINARY.findall(text)) > len(text) * _STRAY_SHARE:
            raise DataError("this is not plain text. Save the article as a .txt, .docx or .html file")
        if suffix in (".json", ".jsonl"):
            return _with_title(_from_json(text, path.parent), title)
        if not starts_as_page(text) and (suffix == ".xml" or text.lstrip().startswith("<?xml")):
            raise DataError("this is XML, not one story. Give a WordPress export to `tell ingest`")
        is_page = suffix in PAGE_SUFFIXES and re.search(r"<(html|head|body|title)[\s>]", text, re.I)
        prefix = "<html>" if is_page and not starts_as_page(text) else ""
        return read_story(prefix + text, title, path=path, guess_title=guess_title)
    except DataError as error:
        raise type(error)(f"{path}: {str(error).removeprefix(f'{path}: ').rstrip('.')}.") from error


def read_fetched_story(page: "Fetched", title: str | None = None) -> Article:
    from tell.ingest.web.fetcher import read_fetched

    return _finished(read_fetched(page, uncaptioned=True), title)


def _is_bundle(path: Path) -> bool:
    return path.suffix.lower() in BUNDLE_SUFFIXES and os.path.isfile(path)


def _read_bundle(path: Path, title: str | None) -> tuple[Article, dict[str, bytes]]:
    from tell.ingest.web.saved import read_bundled_page

    article, files = read_bundled_page(path, uncaptioned=True)
    return _finished(article, title), files


def _from_json(text: str, folder: Path) -> Article:
    try:
        return article_from_json(parse_json(text), folder)
    except LimitError:
        raise
    except (ValueError, DataError) as error:
        raise DataError(f"this is not one article in a corpus's form ({error})") from error


def _finished(article: Article, title: str | None, guess_title: bool = False) -> Article:
    """With its marks and its title, and with no caption in its text."""
    body: list[Paragraph | Photo] = []
    for item in article.body:
        if isinstance(item, Photo):
            body.append(item)
        elif mark := _mark(item.text):
            body.append(mark)
        else:
            is_under_photo = bool(body) and isinstance(body[-1], Photo)
            if not (_CAPTION_LINE.match(item.text) or (is_under_photo and _ITALICS.fullmatch(item.text))):
                body.append(item)
    body = without_captions_in_text(replace(article, body=body)).body
    title = one_paragraph(title or "") or article.title
    if len(body) > 1 and isinstance(first := body[0], Paragraph):
        is_title = first.text == title if title else guess_title and is_like_a_title(first.text)
        title, body = (first.text, body[1:]) if is_title else (title, body)
    return check_article(replace(article, body=body, title=title))


def _with_title(article: Article, title: str | None) -> Article:
    return check_article(replace(article, title=one_paragraph(title)) if title else article)


def _set_apart(line: str) -> str:
    """So that a mark or a caption is never taken for a part of the wrapped paragraph above it."""
    if _mark(line.strip()):
        return f"\n{line}\n"
    return f"\n{line}" if _CAPTION_LINE.match(line.strip()) else line


def _mark(line: str) -> Photo | None:
    if image := _MARKDOWN_IMAGE.fullmatch(line):
        return Photo(url=image[1])
    return Photo() if is_photo_mark(line) or _DESCRIBED_MARK.fullmatch(line) else None


def place_photos(article: Article, photos: Sequence[Photo]) -> tuple[Article, list[int]]:
    """Puts in photos that come apart from the story, and gives the position of each in the new body.

    A photo that the story shows already, by its file, its URL or its name, stands there. The others take the
    marks in order. Any left over follow the last mark, or stand at the top. Unused marks are dropped.
    """
    own = [(position, photo) for position, photo in article.photos() if photo.path or photo.url]
    marks = [position for position, photo in article.photos() if not (photo.path or photo.url)]
    twins = _twins(own, photos)
    others = [number for number in range(len(photos)) if number not in twins]
    places = twins | {
        number: marks[min(turn, len(marks) - 1)] if marks else -1 for turn, number in enumerate(others)
    }
    arriving: dict[int, list[int]] = {}
    for number, place in places.items():
        arriving.setdefault(place, []).append(number)
    body: list[Paragraph | Photo] = []
    positions = [0] * len(photos)
    for place, item in enumerate([None, *article.body], start=-1):
        for number in arriving.get(place, ()):
            # Among several marks, the order is too weak a reason to give a photo a mark's caption.
            is_same = number in twins or len(marks) == len(others) == 1
            positions[number] = len(body)
            body.append(
                _merged(item, photos[number]) if is_same and isinstance(item, Photo) else photos[number]
            )
        if item and place not in arriving and not (isinstance(item, Photo) and not (item.path or item.url)):
            body.append(item)
    return without_captions_in_text(replace(article, body=body)), positions


def with_photos(article: Article, photos: Sequence[Photo]) -> tuple[Article, list[int]]:
    """As `place_photos`, for photos to be captioned, which may be other files of a page's own pictures.

    So where the article has no mark and shows none of them, they take the place of its only photo, or of its
    photos in order if they are as many.
    """
    shown = article.photos()
    own = [(position, photo) for position, photo in shown if photo.path or photo.url]
    stand_in = len(own) == len(shown) and len(own) in (1, len(photos)) and not _twins(own, photos)
    # Another picture's caption, id and stored features are not this one's.
    body = [
        Photo() if isinstance(item, Photo) and (stand_in or not (item.path or item.url)) else item
        for item in article.body
    ]
    return place_photos(replace(article, body=body), photos)


def photo_named(image: ImageLike | None) -> Photo:
    """What is known of an image before it is read."""
    if not isinstance(image, str | os.PathLike):
        return Photo()
    return Photo(url=str(image)) if is_url(image) else Photo(locate(image))


def _twins(own: list[tuple[int, Photo]], photos: Sequence[Photo]) -> dict[int, int]:
    """For each of `photos` that is one of the article's `own`, by its number, that one's position."""
    known: dict[object, list[int]] = {}
    for position, photo in own:
        for key in _identities(photo):
            known.setdefault(key, []).append(position)
        if photo.url and not (photo.path and os.path.exists(photo.path)):
            known.setdefault(("name", picture_name(photo.url)), []).append(position)
    twins: dict[int, int] = {}
    taken: set[int] = set()
    for number, photo in enumerate(photos):
        found = [position for key in _identities(photo) for position in known.get(key, ())]
        name = None if web_address(photo.url) else photo.url or (photo.path and photo.path.name)
        if not found and name and len(namesakes := known.get(("name", picture_name(name)), [])) == 1:
            found = namesakes
        if (free := next((each for each in found if each not in taken), None)) is not None:
            twins[number] = free
            taken.add(free)
    return twins


def _identities(photo: Photo) -> list[object]:
    keys: list[object] = [photo.url, *upload_names(photo.url)[-1:]] if photo.url else []
    if photo.path and os.path.exists(photo.path):
        status = photo.path.stat()
        keys.append((status.st_dev, status.st_ino))
    return keys


def _merged(own: Photo, given: Photo) -> Photo:
    fields = {name: getattr(given, name) for name in ("path", "url", "caption", "credit", "id", "split")}
    stated = {name: value for name, value in fields.items() if value is not None}
    return replace(own, **stated, extra=own.extra | given.extra, features=own.features | given.features)


def is_image_name(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def locate(name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """In `folder`, or else in the current one."""
    path = Path(name if "\0" in os.fspath(name) else os.path.expanduser(name))
    return path if os.path.exists(path) and not os.path.exists(folder / path) else folder / path


def names_a_file(text: str, folder: Path = Path()) -> bool:
    """Whether it is spelt like a path. That a file has this name never makes a path of a word."""
    if not 0 < len(text) < 1000 or re.search(r"\n|://|[<>。，]|[\w”\"][.!?]$", text):
        return False
    if _PATH_WITHOUT_SPACES.fullmatch(text) or _PATH_START.match(text):
        return True
    if text.lower().endswith((*STORY_SUFFIXES, *PAGE_SUFFIXES, *BUNDLE_SUFFIXES, *_OTHER_SUFFIXES)):
        return len(text.split()) <= _MOST_WORDS_IN_A_NAME or os.path.isfile(locate(text, folder))
    # "my stories/bridge" is a path, and "Leeds won 2/3 of the votes" is not.
    return "/" in text and os.path.isdir(locate(text.partition("/")[0], folder))


class StoryReader(ExitStack):
    """Reads whatever a person names on their own machine: a text, a file or a URL.

    What a page or a corpus points at is fetched only from a public host, one in `allow_hosts`, or one whose
    address the person gave. With `download` false, nothing is fetched.
    """

    def __init__(self, download: bool = True, allow_hosts: Sequence[str] = ()) -> None:
        super().__init__()
        self._download = download
        self._allowed = [allow_hosts] if isinstance(allow_hosts, str) else allow_hosts
        self._bundled: dict[str, bytes] = {}

    def article(self, given: ArticleLike, title: str | None = None) -> Article:
        """A string is the story itself, unless it is a URL or is spelt like a path. Raises TellError."""
        if isinstance(given, Article):
            return _with_title(given, title)
        if not isinstance(given, str | os.PathLike):
            raise DataError(f"the article must be text, a path, a URL or an Article, not {given!r:.40}.")
        if is_url(given):
            return read_fetched_story(self._fetch(str(given), PAGE_BYTES.most, is_typed=True), title)
        if not isinstance(given, str) or names_a_file(given):
            return self._read_file(locate(given), title)
        if not (given.strip() or title):
            raise DataError("the article has no text to make a caption from.")
        return read_story(given, title)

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

    def _read_file(self, path: Path, title: str | None) -> Article:
        article, files = _read_bundle(path, title) if _is_bundle(path) else (read_story_file(path, title), {})
        self._bundled |= files
        return article

    @cached_property
    def _fetcher(self) -> "Fetcher":
        from tell.ingest.web.fetcher import Fetcher

        return self.enter_context(Fetcher(allow=self._allowed, proxies=True, delay=_SECONDS_BETWEEN_FETCHES))

    def _fetch(self, url: str, max_bytes: int, is_typed: bool) -> "Fetched":
        from tell.ingest.web.fetcher import fetch_for_user

        if not self._download:
            raise DataError(f"{url} would have to be fetched, and downloading is off. Give the file.")
        if is_typed:
            self._fetcher.trust(url.strip())
        return fetch_for_user(url.strip(), self._fetcher, max_bytes)
