"""Every article of the corpus, old and new, on disk so that memory stays level. Each run builds it anew."""

import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.files import well_formed
from tell.data.article import UNUSED, Article, Photo, article_from_json, article_to_json, normal_split
from tell.data.corpus import Corpus, Line
from tell.ingest.dates import readings
from tell.ingest.files import digest_in_name
from tell.ingest.merging import Digests, id_of, text_digest, words_digest
from tell.ingest.pages.pictures import web_address

_SCHEMA = """
CREATE TABLE articles (
    n INTEGER PRIMARY KEY,  -- an old article's line number. New ones follow
    offset,                 -- of an old article's line
    id, url, text, words,   -- the last two are digests
    date, split,
    is_open                 -- whether this run chooses its split
);
CREATE TABLE records (n INTEGER PRIMARY KEY, record);  -- of new and changed articles
CREATE TABLE photos (
    n INTEGER,              -- without the type, a join would not use the key
    position, path, digest, split, is_captioned, is_pending, PRIMARY KEY (n, position)
) WITHOUT ROWID;
CREATE TABLE files (path PRIMARY KEY) WITHOUT ROWID;
CREATE INDEX by_id ON articles (id, text);
CREATE INDEX by_url ON articles (url) WHERE url IS NOT NULL;
CREATE INDEX by_digest ON photos (digest);
CREATE VIEW placed AS SELECT photos.*, id, words, coalesce(photos.split, articles.split, 'train') AS part
    FROM photos JOIN articles USING (n);
"""


def scratch_database(file: Path | str, schema: str) -> sqlite3.Connection:
    """One that nothing reads after this process. The name "" has SQLite choose a temporary file."""
    if isinstance(file, Path):
        file.unlink(missing_ok=True)
    database = sqlite3.connect(file)
    database.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {schema}")
    return database


class Entry(NamedTuple):
    n: int
    article: Article
    """Its paths start from the corpus folder."""
    digests: Digests
    is_old: bool


def is_pending(photo: Photo, digests: Digests) -> bool:
    """Whether it awaits a download. A path that a user wrote is never replaced by one."""
    is_lacking = photo.path is None or (photo.path not in digests and bool(digest_in_name(photo.path)))
    return is_lacking and bool(web_address(photo.url)) and photo.split != UNUSED


class Index:
    def __init__(self, file: Path | str, old: Corpus | None, date_order: str | None) -> None:
        self.database = scratch_database(file, _SCHEMA)
        self._old, self._date_order = old, date_order
        self._last = 0

    def close(self) -> None:
        self.database.close()

    def value(self, query: str, *given: Any) -> Any:
        """The first value of the first row, if there is one."""
        row = self.database.execute(query, given).fetchone()
        return row[0] if row else None

    def add(self, article: Article, digests: Digests, line: Line | None = None) -> None:
        """`line` is an old article's. All of those come first."""
        self._last = line.number if line else self._last + 1
        photos = [photo for _, photo in article.photos()]
        is_open = not (line or article.split or (photos and all(photo.split for photo in photos)))
        dates = set(readings(article.date, self._date_order).values()) if article.date else set()
        keys = (id_of(article, digests), article.url, text_digest(article), words_digest(article))
        date = dates.pop() if len(dates) == 1 else None
        row = (self._last, line and line.offset, *keys, date, _split(article.split), is_open)
        self.database.execute("INSERT INTO articles VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self._put(self._last, article, digests, is_changed=line is None)

    def update(self, entry: Entry, article: Article, digests: Digests) -> None:
        """For an article that has gained photos or files."""
        self.database.execute("DELETE FROM photos WHERE n = ?", (entry.n,))
        self._put(entry.n, article, digests, is_changed=article != entry.article)

    def get(self, n: int) -> Entry:
        offset = self.value("SELECT offset FROM articles WHERE n = ?", n)
        if record := self.record(n):
            article = article_from_json(record, Path())
        else:
            assert self._old is not None
            article = self._old.parse(self._old.line_at(offset), Path())
        files = self.database.execute("SELECT path, digest FROM photos WHERE n = ? AND digest NOTNULL", (n,))
        return Entry(n, article, {Path(path): digest for path, digest in files}, offset is not None)

    def find(self, **columns: str) -> Entry | None:
        where = " AND ".join(f"{name} = ?" for name in columns)
        n = self.value(f"SELECT n FROM articles WHERE {where}", *columns.values())
        return None if n is None else self.get(n)

    def has(self, key: str) -> bool:
        return bool(self.value("SELECT 1 FROM articles WHERE id = ?1 OR url = ?1", well_formed(key)))

    def path_of(self, digest: str) -> Path | None:
        path = self.value("SELECT path FROM photos WHERE digest = ?", digest)
        return Path(path) if path else None

    def uses(self, path: Path) -> bool:
        return bool(self.value("SELECT 1 FROM files WHERE path = ?", path.as_posix()))

    def pending(self) -> Iterator[Entry]:
        """Articles with a photo to download. They may be updated on the way."""
        n = 0
        while n := self.value("SELECT n FROM photos WHERE n > ? AND is_pending ORDER BY n LIMIT 1", n):
            yield self.get(n)

    def record(self, n: int) -> dict[str, Any] | None:
        """None for an old article that has not changed."""
        record = self.value("SELECT record FROM records WHERE n = ?", n)
        return json.loads(record) if record else None

    def changed_record(self, line: Line) -> dict[str, Any] | None:
        # A blank or malformed line has no row, and so a new article may have its number.
        is_old = self.value("SELECT offset NOTNULL FROM articles WHERE n = ?", line.number)
        return self.record(line.number) if is_old else None

    def new_records(self) -> Iterator[dict[str, Any]]:
        query = "SELECT record, split FROM articles JOIN records USING (n) WHERE offset ISNULL ORDER BY n"
        for text, split in self.database.execute(query):
            record = json.loads(text)
            body = record.pop("body")
            yield record | ({"split": split} if split else {}) | {"body": body}

    def _put(self, n: int, article: Article, digests: Digests, is_changed: bool) -> None:
        if is_changed:
            record = json.dumps(article_to_json(article), default=str)
            self.database.execute("REPLACE INTO records VALUES (?, ?)", (n, record))
        for position, photo in article.photos():
            file = (photo.path.as_posix(), digests.get(photo.path)) if photo.path else (None, None)
            state = (_split(photo.split), photo.caption is not None, is_pending(photo, digests))
            self.database.execute(
                "INSERT INTO photos VALUES (?, ?, ?, ?, ?, ?, ?)", (n, position, *file, *state)
            )
            for path in (photo.path, *(each.path for each in photo.features.values() if each)):
                if path and digest_in_name(path):
                    self.database.execute("INSERT OR IGNORE INTO files VALUES (?)", (path.as_posix(),))


def _split(name: str | None) -> str | None:
    return normal_split(name or "") or None
