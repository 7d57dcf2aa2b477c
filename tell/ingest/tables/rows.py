"""From a table's rows to articles."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError, suggest
from tell.common.files import letters, well_formed
from tell.common.fingerprints import file_digest
from tell.common.limits import ARTICLE_PHOTOS
from tell.data.article import SPLITS, UNUSED, Article, Paragraph, Photo, normal_split
from tell.data.hints import Hints
from tell.ingest.captions import clean_caption, plain_text
from tell.ingest.dates import order_of, parse_date
from tell.ingest.documents import PAGE_SUFFIXES
from tell.ingest.source import Found, Job, Rejection
from tell.ingest.stories import (
    STORY_SUFFIXES,
    names_a_file,
    place_photos,
    read_fetched_story,
    read_story,
    read_story_file,
)
from tell.ingest.tables.columns import ROW_ID, Columns, Row
from tell.ingest.tables.finder import AmbiguousFileError
from tell.ingest.tables.grids import MALFORMED
from tell.ingest.urls import is_url, shown, upload_names, web_address
from tell.ingest.web.fetcher import fetch_for_user, run_fetcher

PHOTO_URL = re.compile(r"(https?:)?//[^\s/]+/.*", re.I)

_NO_ARTICLE = "the article is empty. Repeat its text, or its id, URL or title, in each of its rows"
_NO_CAPTION = "it gives no caption. Add --uncaptioned to keep such photos"
# WordPress's. Revisions and attachments `inherit`.
_UNPUBLISHED = {"draft", "auto-draft", "pending", "private", "future", "trash", "inherit"}


class RowError(DataError):
    """Rejects one row. `reason` is that of its `Rejection`."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Group(NamedTuple):
    """The rows of one article."""

    story: str | Path
    rows: list[Row]


class RowReader:
    """Takes all of one table's rows through `add`, and then gives their `groups`, and each one's `article`.

    `find` gives the file that a cell names, if there is one.
    """

    def __init__(self, find: Callable[[str], Path | None], columns: Columns, job: Job) -> None:
        self._find, self._columns, self._job = find, columns, job
        self._date_order = job.options.date_order
        self._rows: list[tuple[bytes | None, Row]] = []
        self._stories: dict[bytes | None, str | Path] = {None: ""}
        self._ids_are_of_rows = False

    def add(self, row: Row) -> Rejection | None:
        try:
            if not self._columns.is_sheet:
                _check_published(row)
            self._rows.append((self._keep_story(row.fields.pop("article", "")), row))
        except RowError as error:
            return Rejection.of(error, row.where, error.reason)
        return None

    def groups(self) -> list[Group]:
        """Rows are of one article if they agree in id and story, or without an id, in story and title.

        Raises AmbiguousDateError.
        """
        dates: dict[str, str] = {}
        for _, row in self._rows:
            dates.setdefault(row.fields.get("date", ""), row.where)
        self._date_order = self._date_order or order_of(dates)
        ids = {row.where: row.fields[ROW_ID] for _, row in self._rows if ROW_ID in row.fields}
        self._ids_are_of_rows = len(set(ids.values())) == len(ids)
        # A row may leave out the title, which another row with its story gives.
        kinds = [(self._kind(story, row), row) for story, row in self._rows]
        titles = {kind: row.fields["title"] for kind, row in kinds if "title" in row.fields}
        keys: list[Any] = [
            kind and (kind, None if self._id(row) else row.fields.get("title", titles.get(kind)))
            for kind, row in kinds
        ]
        self._join_rows_without_story(keys)
        groups = defaultdict(list)
        for key, (_, row) in zip(keys, self._rows, strict=True):
            groups[key or (None, row.where)].append(row)
        return [Group(self._stories[kind and kind[0]], rows) for (kind, _), rows in groups.items()]

    def article(self, group: Group) -> Iterator[Found | Rejection]:
        def first(role: str) -> str | None:
            return next((row.fields[role] for row in group.rows if role in row.fields), None)

        where = group.rows[0].where
        try:
            ARTICLE_PHOTOS.check(len(group.rows), "the article of this row")
            story = self._story(group.story, plain_text(first("title") or "") or None, first("url"))
        except TellError as error:
            yield Rejection.of(error, where, "unreadable article")
            return
        kept: list[tuple[Row, Photo]] = []
        seen: dict[tuple[object, ...], Row] = {}
        is_rejected = False
        for row in group.rows:
            try:
                if photo := self._photo(row, story):
                    if (other := seen.setdefault((photo.path, photo.url, photo.caption), row)) is not row:
                        raise RowError("repeated row", f"{other.where} has this article, image and caption")
                    kept.append((row, photo))
            except RowError as error:
                is_rejected = True
                yield Rejection.of(error, row.where, error.reason)
        if not kept and is_rejected:
            return
        article, positions = place_photos(_with_places(story, kept), [photo for _, photo in kept])
        places = {position: row.where for position, (row, _) in zip(positions, kept, strict=True)}
        date = article.date
        if dated := next((row for row in group.rows if "date" in row.fields), None):
            try:
                date = parse_date(dated.fields["date"], self._date_order)
            except DataError as error:
                if not self._columns.is_sheet:
                    yield Rejection(dated.where, "unreadable date", f"{error}. The article is kept undated")
        key = first("id") or first(ROW_ID)
        article = replace(article, id=key, url=first("url") or article.url, date=date)
        article = _with_shared(article, [row for row, _ in kept] or group.rows, positions)
        yield from self._usable(Found(article, where, places))

    def _usable(self, found: Found) -> Iterator[Found | Rejection]:
        """Only now is it known which photos have a caption, since a row's may be in the story's markup."""
        left_out = set()
        for position, photo in found.article.photos():
            where = found.photo_places.get(position)
            lacks_caption = self._columns.needs_captions and not photo.caption
            if where and lacks_caption:
                yield Rejection(where, "no caption", _NO_CAPTION)
            if lacks_caption or (self._columns.is_sheet and not where):
                left_out.add(position)
        if len(left_out) < len(found.article.photos()):
            yield found.without(left_out)
        elif not found.photo_places:
            yield Rejection(found.where, "no caption", _NO_CAPTION)

    def _id(self, row: Row) -> str | None:
        return row.fields.get("id") or (None if self._ids_are_of_rows else row.fields.get(ROW_ID))

    def _kind(self, story: bytes | None, row: Row) -> tuple[object, ...] | None:
        """All that an article's rows share but the title. None for a row without a story."""
        # Ids that never repeat cannot group rows, but may be articles'. So all else must then agree.
        particulars = ("date", "split") if self._ids_are_of_rows and ROW_ID in row.fields else ()
        return (story, self._id(row), *map(row.fields.get, particulars)) if story else None

    def _join_rows_without_story(self, keys: list[Any]) -> None:
        """Each belongs to the nearest row above it, else below it, that has its id, URL or title."""
        numbered = list(enumerate(self._rows))
        for role in ("id", "url", "title"):
            for in_turn in (numbered, numbered[::-1]):
                nearest: dict[str | None, Any] = {}
                for number, (story, row) in in_turn:
                    value = self._id(row) if role == "id" else row.fields.get(role)
                    if story and value:
                        nearest[value] = keys[number]
                    elif not keys[number] and (role == "id" or not self._id(row)):
                        keys[number] = nearest.get(value)

    def _keep_story(self, cell: str) -> bytes | None:
        """Returns a key that is the same for copies of a story, whatever their spacing."""
        story: str | Path = cell
        if names_a_file(name := cell.strip('"')):
            # A table from outside must not draw just any file into the corpus.
            if not name.lower().endswith((*STORY_SUFFIXES, *PAGE_SUFFIXES)):
                raise RowError("unreadable article", f"'{name}' is no story. Give a .txt, .docx or .html")
            try:
                story = self._find(name) or ""
                key = file_digest(story) if isinstance(story, Path) else None
            except (AmbiguousFileError, OSError) as error:
                raise RowError("unreadable article", str(error)) from error
            if not key:
                raise RowError("missing article", f"the file '{name}' was not found. Correct its path")
        else:
            key = hashlib.sha256(well_formed(" ".join(cell.split())).encode()).digest() if cell else None
        self._stories.setdefault(key, story)
        return key

    def _story(self, given: str | Path, title: str | None, url: str | None) -> Article:
        """With its marks, and those of its own pictures that can be had."""
        if isinstance(given, Path):
            story = read_story_file(given, title, guess_title=False)
        elif is_url(given):
            if not self._job.options.download:
                raise DataError(f"{shown(given)} must be fetched. Give the text, or drop --no-download")
            story = read_fetched_story(fetch_for_user(given, self._job.shared(run_fetcher)), title)
        else:
            story = read_story(given, title, url=web_address(url), guess_title=False)
        return story.map_photos(self._located)

    def _located(self, picture: Photo) -> Photo:
        if picture.path or not picture.url:
            return picture
        names = upload_names(picture.url) if web_address(picture.url) else [picture.url]
        try:
            return replace(picture, path=next(filter(None, map(self._find, names)), None))
        except AmbiguousFileError:
            return picture

    def _photo(self, row: Row, story: Article) -> Photo | None:
        """None for a row that leaves its photos to the story's markup. Raises RowError."""
        get = row.fields.get
        if self._columns.needs_story and not any(story.texts()):
            raise RowError("no article", _NO_ARTICLE)
        split = normal_split(get("split", "")) or None
        if split not in (None, UNUSED, *SPLITS):
            raise RowError("unknown split", f"the split is '{get('split')}'. {suggest(str(split), SPLITS)}")
        if not re.fullmatch(r"\d{1,9}", get("position", "0")):
            raise RowError(MALFORMED, f"'{get('position')}' is not a number of paragraphs")
        cells = [cell for cell in (get("image"), get("image_url")) if cell]
        if not cells:
            if any(each.path or each.url for _, each in story.photos()) and not self._columns.is_sheet:
                return None
            raise RowError("no image", "its image cell is empty")
        url = next((re.sub("^//", "https://", cell) for cell in cells if PHOTO_URL.fullmatch(cell)), None)
        names = [cell for cell in cells if not PHOTO_URL.fullmatch(cell)][:1] + upload_names(url or "")
        try:
            path = row.file or next(filter(None, map(self._find, names)), None)
        except AmbiguousFileError as error:
            raise RowError("ambiguous image", str(error)) from error
        if not (path or url):
            detail = f"'{names[0]}' was not found. Correct it, or give the folder of photos with --images"
            raise RowError("missing image", detail)
        key = get("image_id") or (get(ROW_ID) if self._ids_are_of_rows and row.is_only else None)
        extra = dict(row.extra)
        if row.file:
            extra["original_file"] = re.split(r"[/\\]", cells[0])[-1]
        if self._columns.is_sheet:
            extra["file"] = cells[0]
        if self._columns.is_sheet or (not get("caption") and row.fields.keys() & {"names", "place"}):
            extra["hints"] = self._hints(row)
        return Photo(path, get("caption"), key, url, get("credit"), split, extra)

    def _hints(self, row: Row) -> dict[str, Any]:
        date = row.fields.get("date")
        with suppress(DataError):  # a hint may be in the desk's own words, such as "last Friday"
            date = date and parse_date(date, self._date_order)
        names = Hints.split(row.fields.get("names", ""))
        hints = {"names": names, "place": row.fields.get("place"), "date": date}
        return {name: value for name, value in hints.items() if value}


def _check_published(row: Row) -> None:
    status = str(row.extra.get("status") or row.extra.get("post_status")).lower()
    if status in _UNPUBLISHED:
        raise RowError("not published", f"its status is '{status}'. Drafts and private posts are left out")
    if row.extra.keys() & {"password", "post_password"}:
        raise RowError("not published", "it has a password. Drafts and private posts are left out")


def _with_places(story: Article, kept: list[tuple[Row, Photo]]) -> Article:
    """Shows each row's photo where its `position` says, or where a picture has its caption."""
    body = list(story.body)
    captioned = {letters(each.caption): position for position, each in story.photos() if each.caption}
    for _, photo in kept if captioned else ():
        position = captioned.pop(letters(clean_caption(photo.caption).caption or ""), None)
        if position is not None and isinstance(picture := body[position], Photo):
            body[position] = replace(picture, path=photo.path, url=photo.url or picture.url)
    if all(each.path or each.url for _, each in story.photos()):
        # With no mark, a photo that the story does not show follows those that open it.
        start = next((n for n, item in enumerate(body) if isinstance(item, Paragraph)), len(body))
        body.insert(start, Photo())
    after = [0, *(position + 1 for position, item in enumerate(body) if isinstance(item, Paragraph))]
    placed = [
        (after[min(int(row.fields["position"]), len(after) - 1)], photo)
        for row, photo in kept
        if "position" in row.fields
    ]
    for position, photo in sorted(placed, key=lambda each: each[0])[::-1]:
        body.insert(position, Photo(photo.path, url=photo.url))
    return replace(story, body=body)


def _with_shared(article: Article, rows: list[Row], positions: list[int]) -> Article:
    """What all its rows agree on, or only one of them says, is taken to be about the article."""
    values = defaultdict(list)
    for row in rows:
        for key, value in row.extra.items():
            values[key].append(value)
    extra = {key: each[0] for key, each in values.items() if each.count(each[0]) == len(each)}
    splits = {normal_split(row.fields["split"]) for row in rows if "split" in row.fields}
    split = splits.pop() if len(splits) == 1 else None
    body = list(article.body)
    for position in positions:
        if isinstance(photo := body[position], Photo):
            own = {key: value for key, value in photo.extra.items() if key not in extra}
            body[position] = replace(photo, split=None if split else photo.split, extra=own)
    return replace(article, body=body, split=split, extra=article.extra | extra)
