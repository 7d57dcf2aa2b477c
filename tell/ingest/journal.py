"""What was costly to get, kept until the run is finished.

Nothing else outlasts a kill. The next run reads its sources from the start, and is handed these in their
turn, so that it ends as an unbroken run would have.
"""

import json
import sqlite3
from dataclasses import asdict, replace
from pathlib import Path

from tell.common.files import well_formed
from tell.data.article import Photo, article_from_json, article_to_json
from tell.ingest.source import Found, Rejection

_SCHEMA = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS items (key PRIMARY KEY, url, source, item, is_read);
CREATE INDEX IF NOT EXISTS by_url ON items (url);
CREATE TABLE IF NOT EXISTS downloads (url PRIMARY KEY, path);
UPDATE items SET is_read = 0;
"""


class Journal:
    def __init__(self, file: Path) -> None:
        self._database = sqlite3.connect(file, isolation_level=None)
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def add(self, source: str, item: Found | Rejection) -> None:
        if isinstance(item, Rejection):
            key, url, value = item.key, None, asdict(item)
        else:
            body = [x.with_absolute_paths() if isinstance(x, Photo) else x for x in item.article.body]
            record = article_to_json(replace(item.article, body=body))
            key, url = item.article.id or item.article.url, item.article.url
            value = {"article": record, "where": item.where, "places": list(item.photo_places.items())}
        if key:
            row = (
                *(each and well_formed(each) for each in (key, url, source)),
                json.dumps(value, default=str),
            )
            self._database.execute("REPLACE INTO items VALUES (?, ?, ?, ?, 1)", row)

    def recall(self, key: str) -> list[Found | Rejection] | None:
        """None if the key is unknown. An item is given once, and never one that this run added."""
        query = "SELECT key, item, is_read FROM items WHERE key = ?1 OR url = ?1 ORDER BY rowid"
        rows = self._database.execute(query, (well_formed(key),)).fetchall()
        unread = [(own, item) for own, item, is_read in rows if not is_read]
        for own, _ in unread:
            self._database.execute("UPDATE items SET is_read = 1 WHERE key = ?", (own,))
        return [_item(item) for _, item in unread] if rows else None

    def unfinished(self) -> set[str]:
        """The sources of items that this run has not come to."""
        return {
            row[0] for row in self._database.execute("SELECT DISTINCT source FROM items WHERE NOT is_read")
        }

    def add_download(self, url: str, path: Path) -> None:
        self._database.execute("REPLACE INTO downloads VALUES (?, ?)", (url, path.as_posix()))

    def download(self, url: str) -> Path | None:
        row = self._database.execute("SELECT path FROM downloads WHERE url = ?", (url,)).fetchone()
        return Path(row[0]) if row else None


def _item(text: str) -> Found | Rejection:
    value = json.loads(text)
    if "article" not in value:
        return Rejection(**value)
    return Found(article_from_json(value["article"], Path()), value["where"], dict(value["places"]))
