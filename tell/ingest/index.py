"""Every article of the corpus, old and new. Memory has a few facts about each, and the texts stay on disk."""

import contextlib
import json
import os
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from tell.common.errors import DataError
from tell.common.files import well_formed
from tell.common.progress import Progress
from tell.data.article import UNUSED, Article, Photo, article_from_json, article_to_json
from tell.data.corpus import Corpus
from tell.data.images import ImageChecker
from tell.ingest.copies import CorpusFiles, digest_in_name
from tell.ingest.dates import readings
from tell.ingest.merging import AUTO_SPLIT, id_of, text_digest, words_digest
from tell.ingest.urls import web_address


class IndexedPhoto(NamedTuple):
    path: str | None
    """From the corpus folder."""
    url: str | None
    split: str
    has_own_split: bool
    caption_length: int | None


@dataclass(slots=True, eq=False)
class Entry:
    line: int | None
    """Where an old article's line starts in the corpus."""
    draft: int | None = None
    """Where a new or changed article starts among the drafts."""
    id: str = ""
    text: str = ""
    """Its `text_digest`."""
    words: str | None = None
    """Its `words_digest`."""
    date: str | None = None
    split: str | None = None
    """None for a new article that awaits one."""
    is_movable: bool = False
    """Whether this run may choose its split."""
    photos: list[IndexedPhoto] = field(default_factory=list)


def json_line(record: dict[str, Any]) -> bytes:
    return well_formed(json.dumps(record, ensure_ascii=False, default=str)).encode() + b"\n"


class Index:
    """`drafts` is an empty file, open for reading and writing, in which new and changed articles wait."""

    def __init__(
        self, drafts: IO[bytes], old: Corpus | None, files: CorpusFiles, date_order: str | None
    ) -> None:
        self._drafts, self._old, self.files, self._date_order = drafts, old, files, date_order
        self.entries: list[Entry] = []
        self.used_paths: set[str] = set()
        self._by_id, self._by_url = defaultdict[str, list[Entry]](list), dict[str, Entry]()

    def load(self, checker: ImageChecker) -> None:
        """Reads the old corpus. Malformed lines and bad images are passed over, and training names them."""
        if self._old is None:
            return
        with Progress("Reading the corpus", sum(1 for _ in self._old.lines()), "articles") as progress:
            for line in self._old.lines():
                with contextlib.suppress(DataError):
                    article = self._old.parse(line.raw, Path())
                    for path in {photo.path for _, photo in article.photos() if photo.path}:
                        with contextlib.suppress(DataError):
                            self.files.add_stored(path, checker)
                    self.entries.append(entry := Entry(line.offset))
                    self._describe(entry, article)
                progress.advance(1)

    def with_id(self, key: str) -> list[Entry]:
        """A corpus that someone wrote by hand may have several."""
        return [entry for entry in self._by_id.get(key, ()) if entry.id == key]

    def with_url(self, url: str | None) -> list[Entry]:
        return [self._by_url[url]] if url in self._by_url else []

    def add(self, article: Article) -> Entry:
        self.entries.append(entry := Entry(line=None))
        self.put(entry, article)
        return entry

    def put(self, entry: Entry, article: Article) -> None:
        self._write(entry, article)
        self._describe(entry, article)

    def set_split(self, entry: Entry, split: str) -> None:
        """For one that ingest chose."""
        article = self.read(entry)
        extra = {key: value for key, value in article.extra.items() if key != AUTO_SPLIT}
        extra |= {} if split == "train" else {AUTO_SPLIT: split}
        self._write(entry, replace(article, split=split, extra=extra))
        entry.split = split
        entry.photos = [each if each.has_own_split else each._replace(split=split) for each in entry.photos]

    def read(self, entry: Entry) -> Article:
        """Its paths start from the corpus folder."""
        if entry.draft is not None:
            return article_from_json(json.loads(self.draft_line(entry.draft)), Path())
        assert self._old is not None and entry.line is not None
        return self._old.parse(self._old.line_at(entry.line), Path())

    def draft_line(self, offset: int) -> bytes:
        self._drafts.seek(offset)
        return self._drafts.readline()

    def is_pending(self, photo: IndexedPhoto) -> bool:
        """Whether it awaits a download. A path that a user wrote is never replaced by one."""
        is_lacking = photo.path is None or (
            photo.path not in self.files.digests and digest_in_name(photo.path)
        )
        return bool(is_lacking and web_address(photo.url)) and photo.split != UNUSED

    def _write(self, entry: Entry, article: Article) -> None:
        entry.draft = self._drafts.seek(0, os.SEEK_END)
        self._drafts.write(json_line(article_to_json(article)))

    def _describe(self, entry: Entry, article: Article) -> None:
        photos = [photo for _, photo in article.photos()]
        if (key := id_of(article, self.files.digest_of)) != entry.id:
            entry.id = key
            self._by_id[key].append(entry)
        if article.url:
            self._by_url.setdefault(article.url, entry)
        entry.text, entry.words = text_digest(article, self.files.digest_of), words_digest(article)
        dates = set(readings(article.date, self._date_order).values()) if article.date else set()
        entry.date = dates.pop() if len(dates) == 1 else None
        is_open = entry.line is None and not (
            article.split or (photos and all(each.split for each in photos))
        )
        entry.split = None if is_open else article.split_of()
        entry.is_movable = is_open or article.extra.get(AUTO_SPLIT) == entry.split
        entry.photos = [_indexed(photo, article) for photo in photos]
        paths = (each.path for photo in photos for each in (photo, *photo.features.values()) if each)
        self.used_paths.update(path.as_posix() for path in paths if path)


def _indexed(photo: Photo, article: Article) -> IndexedPhoto:
    length = None if photo.caption is None else len(photo.caption.strip())
    path = photo.path.as_posix() if photo.path else None
    return IndexedPhoto(path, photo.url, article.split_of(photo), bool(photo.split), length)
