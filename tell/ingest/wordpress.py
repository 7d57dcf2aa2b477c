"""A WordPress site as a source: its export (WXR, an XML file), or the JSON that its REST API gives.

A post's text goes through the story reader. The media library adds what the text only names by id: the
featured image, the pictures of galleries, and captions that the post does not show.
"""

import io
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

from tell.common.errors import DataError, summary_of
from tell.common.files import letters, read_text, well_formed
from tell.common.limits import TABLE_BYTES
from tell.data.article import Article, Photo
from tell.ingest.captions import clean_article, plain_text
from tell.ingest.dates import parse_date
from tell.ingest.documents import ascii_start, start_of
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.stories import read_story
from tell.ingest.tables.finder import AmbiguousFileError, Finder, PhotoFolder
from tell.ingest.urls import picture_name, upload_names, web_address

logger = logging.getLogger(__name__)

_SUFFIXES = (".xml", ".wxr", ".json", ".jsonl", ".ndjson")
_WXR = re.compile(r"<rss\b[^>]*wordpress\.org/export")
_REST = re.compile(r'\s*[\[{].*"(guid|title|content|caption)":\s*\{\s*"(rendered|raw)":', re.S)
_NOT_STORIES = re.compile(r"attachment|revision|nav_menu_item|wp_\w+")
_PICTURE = re.compile(r"""\bsrc=["']([^"'<>]+)""")
_IMAGE_FILE = re.compile(r"\.(jpe?g|png|gif|webp|avif|tiff?|heic)(\?|$)", re.I)
# WordPress exports whatever its database holds, including what XML forbids.
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_BARE_AMPERSAND = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z))|&(?!(?:amp|lt|gt|quot|apos);)", re.S)
_JSON_START = re.compile(r"\S|\Z")


@dataclass(frozen=True)
class Post:
    """In WordPress, a file in the media library is a post too, of the type `attachment`."""

    site: str
    id: str
    type: str
    status: str
    has_password: bool = False
    title: str = ""
    content: str = ""
    link: str = ""
    date: str = ""
    parent: str = ""
    featured: str = ""
    """The id of its featured image."""
    photo: Photo = field(default_factory=Photo)
    """An attachment's address and caption."""


class _Site:
    """All the exports of a run, since a large site's posts and its media come in separate files."""

    def __init__(self, options: Options) -> None:
        self.posts: dict[Path, list[Post]] = {}
        self.folders: list[Path] = []
        self.missing: set[str] = set()
        self._images = options.images

    def attachments(self, post: Post, key: str | None) -> list[Photo]:
        """The photo with this id, or without one, those that were uploaded to the post."""
        found = self._media.get((post.site, "id", key) if key else (post.site, "parent", post.id), [])
        if key and not found:
            self.missing.add(key)
        return [_best(found)] if key and found else found

    def completed(self, photo: Photo, post: Post, beside: Path) -> Photo:
        """With the library's caption if it shows none, and with its file if that is here."""
        url = photo.url or ""
        known = _best(self._media.get((post.site, "file", _original(url)), [Photo()]))
        files = (self._file(name, beside) for name in (*upload_names(url), *upload_names(known.url or "")))
        return replace(photo, caption=photo.caption or known.caption, path=next(filter(None, files), None))

    def _file(self, name: str, beside: Path) -> Path | None:
        try:
            file = self._finder.find(name, beside)
        except AmbiguousFileError:
            return None  # it is downloaded instead
        # A folder without years and months cannot say which of two uploads called IMG_1.jpg it has.
        is_shared = self._name_counts[picture_name(name)] > 1
        return None if file and is_shared and not file.as_posix().lower().endswith(name.lower()) else file

    @cached_property
    def _finder(self) -> Finder:
        return Finder(self._images, self.folders)

    @cached_property
    def _media(self) -> dict[tuple[str, str, str], list[Photo]]:
        media: dict[tuple[str, str, str], list[Photo]] = {}
        for post in (post for posts in self.posts.values() for post in posts):
            if post.photo.url and _IMAGE_FILE.search(post.photo.url) and post.status != "trash":
                for key in (("id", post.id), ("parent", post.parent), ("file", _original(post.photo.url))):
                    media.setdefault((post.site, *key), []).append(post.photo)
        return media

    @cached_property
    def _name_counts(self) -> Counter[str]:
        originals = {_original(url) for posts in self.posts.values() for url in _picture_urls(posts)}
        return Counter(map(picture_name, originals))


@Source.register("wordpress")
class WordPressSource(Source):
    precedence = 25  # before tables, which JSON may be too
    description = "a WordPress export, or JSON from its REST API"
    replaces_photos = True
    has_global_ids = True

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        path, self._site = Path(location), job.shared(_Site)
        self._files = _exports_in(path) if path.is_dir() else [path]
        self._damage: list[Rejection] = []
        for file in self._files:
            posts = self._site.posts[file] = []
            try:
                for post in _read_posts(file):
                    posts.append(post)
            except DataError as error:
                if not posts and len(self._files) == 1:
                    raise
                self._damage.append(Rejection.of(error, str(file), "damaged export"))
        self._site.folders += [path] if path.is_dir() else []

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        is_folder = os.path.isdir(location)
        return bool(_exports_in(Path(location))) if is_folder else _is_export(Path(location))

    def takes(self, other: str) -> bool:
        """A copy of the uploads folder."""
        if not Path(other).is_dir() or _exports_in(Path(other)):
            return False
        folder = PhotoFolder(Path(other))
        urls = (url for file in self._files for url in _picture_urls(self._site.posts[file]))
        is_ours = any(folder.search(name) for url in urls for name in upload_names(url))
        self._site.folders += [folder.path] if is_ours else []
        return is_ours

    def read(self) -> Iterator[Item]:
        yield from self._damage
        posts = [(file, post) for file in self._files for post in self._site.posts[file]]
        stories = [(file, post) for file, post in posts if not _NOT_STORIES.fullmatch(post.type)]
        self.total = len(stories)
        for file, post in stories:
            where = f"{file}: {post.type} {post.id}"
            if letters(post.status) != "publish" or post.has_password:
                reason = "it has a password" if post.has_password else f"its status is '{post.status}'"
                yield Rejection(where, "not published", f"{reason}. Only public posts are read")
                continue
            try:
                yield from self._items(self._article(post, file.parent), post, where)
            except DataError as error:
                yield Rejection.of(error, where, "unreadable article")
        if missing := len(self._site.missing):
            logger.warning(
                "%s names %d pictures by id, but lacks their entries in the media library. To read them, "
                "export 'All content', or give the media's export too.",
                *(self.name, missing),
            )
            self._site.missing.clear()

    def _article(self, post: Post, beside: Path) -> Article:
        story = read_story(
            post.content,
            plain_text(post.title),
            url=post.link or None,
            guess_title=False,
            attachments=lambda key: self._site.attachments(post, key),
        )
        shown = {_original(photo.url) for _, photo in story.photos() if photo.url}
        featured = self._site.attachments(post, post.featured) if post.featured.strip("0") else []
        body = [
            self._site.completed(item, post, beside) if isinstance(item, Photo) else item
            for item in (*(each for each in featured if _original(each.url or "") not in shown), *story.body)
            if item != Photo()  # a mark, with no photo to take it
        ]
        # WordPress writes a missing date as zeros.
        date = parse_date(post.date, self.job.options.date_order) if post.date.strip("0-: ") else None
        key = "-".join(filter(None, ["wp", post.site, post.id])) if post.id else None
        return clean_article(Article(body, story.title, key, web_address(post.link), date))

    def _items(self, article: Article, post: Post, where: str) -> Iterator[Item]:
        bare = (
            [] if self.job.options.uncaptioned else [each for each in article.photos() if not each[1].caption]
        )
        # Plugins keep forms and settings as posts of their own types, so those count only with a photo.
        if post.type == "post" or len(article.photos()) > len(bare):
            for _, photo in bare:
                yield Rejection(where, "no caption", f"{photo.url} has none. Add --uncaptioned to keep it")
            yield Found(article, where).without({position for position, _ in bare})


def _best(entries: list[Photo]) -> Photo:
    """Several files may describe one picture, and not all with its caption."""
    return next((each for each in entries if each.caption), entries[0])


def _original(url: str) -> str:
    """The same for each size of one upload."""
    return (upload_names(url) or [url])[-1]


def _picture_urls(posts: Iterable[Post]) -> Iterator[str]:
    for post in posts:
        yield from filter(None, [post.photo.url, *_PICTURE.findall(post.content)])


def _is_export(file: Path) -> bool:
    start = ascii_start(start_of(file)) if file.suffix.lower() in _SUFFIXES else ""
    return bool(_WXR.search(start) or _REST.match(start))


def _exports_in(folder: Path) -> list[Path]:
    files = (each for suffix in _SUFFIXES for each in folder.glob(f"[!.]*{suffix}"))
    return sorted(filter(_is_export, files))


def _read_posts(file: Path) -> Iterator[Post]:
    """Raises DataError where the file is damaged, after the posts that come before that."""
    text = read_text(file, TABLE_BYTES).lstrip()
    try:
        yield from _wxr_posts(text) if text.startswith("<") else _rest_posts(text)
    except (ElementTree.ParseError, ValueError, RecursionError) as error:
        raise DataError(
            f"{file}: this export is cut short or damaged ({summary_of(error)}). Export it again."
        ) from error


def _wxr_posts(text: str) -> Iterator[Post]:
    # Entities stay as they are written, for the story reader to undo.
    text = _BARE_AMPERSAND.sub(lambda found: found[1] or "&amp;", _CONTROL_CHARACTER.sub("", text))
    site, parser = None, ElementTree.XMLParser(encoding="utf-8")
    for _, element in ElementTree.iterparse(io.BytesIO(text.encode()), ["end"], parser):
        if element.tag == "link" and site is None:  # the channel's own comes first
            site = _host(element.text or "")
        elif element.tag == "item":
            yield _wxr_post(element, site or "")
            element.clear()


def _wxr_post(item: ElementTree.Element, site: str) -> Post:
    def get(name: str) -> str:
        return item.findtext(name, "").strip()

    texts = {"excerpt" in each.tag: each.text or "" for each in item.iterfind("{*}encoded")}
    meta = {
        each.findtext("{*}meta_key"): each.findtext("{*}meta_value") for each in item.iterfind("{*}postmeta")
    }
    kind = get("{*}post_type") or "post"
    url = web_address(get("{*}attachment_url") or get("guid")) if kind == "attachment" else None
    return Post(
        site,
        get("{*}post_id"),
        kind,
        get("{*}status"),
        has_password=bool(get("{*}post_password")),
        title=get("title"),
        content=texts.get(False, ""),
        link=get("link"),
        date=get("{*}post_date"),
        parent=get("{*}post_parent"),
        featured=(meta.get("_thumbnail_id") or "").strip(),
        photo=Photo(url=url, caption=texts.get(True) or None)
        if url
        else Photo(),  # its excerpt is its caption
    )


def _rest_posts(text: str) -> Iterator[Post]:
    """From one record, a list of them, or several such one after another, as when pages are appended."""
    decoder, place = json.JSONDecoder(strict=False), 0
    while place < len(text):
        value, place = decoder.raw_decode(text, place)
        place = next(_JSON_START.finditer(text, place)).start()
        for record in _records(value):
            post = _rest_post(record)
            embedded = record.get("_embedded")
            media = list(_records(embedded.get("wp:featuredmedia") if isinstance(embedded, dict) else None))
            # With Jetpack, the address of the featured image comes even without `_embed`.
            media.append({"id": post.featured, "source_url": record.get("jetpack_featured_media_url")})
            yield from (replace(_rest_post(each), site=post.site) for each in media if each.get("source_url"))
            yield post


def _records(value: Any) -> Iterator[dict[str, Any]]:
    """They may lie in lists of pages, or under a key such as "posts"."""
    if isinstance(value, dict) and "id" in value:
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _records(each)


def _rest_post(record: dict[str, Any]) -> Post:
    def get(name: str) -> str:
        value = record.get(name)
        value = value.get("rendered") or value.get("raw") if isinstance(value, dict) else value
        if isinstance(value, int | float):
            return str(value).removesuffix(".0")
        return well_formed(value) if isinstance(value, str) else ""

    content, url = record.get("content"), web_address(get("source_url"))
    return Post(
        _host(get("link")),
        get("id"),
        "attachment" if url else get("type") or "post",
        get("status") or "publish",  # without a sign-in, the API gives nothing else
        has_password=bool(get("password") or (isinstance(content, dict) and content.get("protected"))),
        title=get("title"),
        content=get("content"),
        link=get("link"),
        date=get("date"),
        parent=get("post"),
        featured=get("featured_media"),
        photo=Photo(url=url, caption=get("caption") or None) if url else Photo(),
    )


def _host(url: str) -> str:
    return (urlsplit(web_address(url) or "").hostname or "").removeprefix("www.")
