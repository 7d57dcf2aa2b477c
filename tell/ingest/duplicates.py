"""Photos and texts that stand in more than one split, where they make scores look better than they are."""

import contextlib
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.data.article import UNUSED
from tell.data.images import load_image
from tell.ingest.files import Files
from tell.ingest.index import Index
from tell.ingest.looks import LookCache, are_alike, bands, look_of

_NAMED_PER_SPLIT = 20
_COMPARED_PER_BAND = 8  # keeps the search linear where many images share a layout, as charts do
_USED = f"FROM placed WHERE part != '{UNUSED}'"


def find_duplicates(index: Index, files: Files, looks: LookCache) -> Iterator[dict[str, Any]]:
    """One record for each group."""
    database = index.database
    for kind, key, path in (("same photo", "digest", "path"), ("same text", "words", "NULL")):
        shared = f"SELECT {key} {_USED} AND {key} NOTNULL GROUP BY {key} HAVING min(part) != max(part)"
        query = f"SELECT DISTINCT {key}, part, n, id, {path} {_USED} AND {key} IN ({shared}) ORDER BY 1, 2, 3"
        for _, rows in groupby(database.execute(query), key=lambda row: row[0]):
            yield _group(kind, (row[1:] for row in rows))
    for pair in _similar_photos(database, files, looks):
        query = f"SELECT DISTINCT part, n, id, path {_USED} AND digest IN (?, ?) ORDER BY 1, 2, 4"
        yield _group("similar photo", database.execute(query, pair))


def _group(kind: str, rows: Iterable[tuple[str, int, str, str | None]]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    articles = []
    for split, _, article, path in rows:
        counts[split] += 1
        if counts[split] <= _NAMED_PER_SPLIT:
            articles.append({"id": article, "split": split} | ({"path": path} if path else {}))
    return {"kind": kind, "splits": dict(counts), "articles": articles}


def _similar_photos(
    database: sqlite3.Connection, files: Files, looks: LookCache
) -> Iterator[tuple[str, str]]:
    """Pairs of digests. Only held-out photos are indexed, and each photo is paired with at most one."""

    def photos(splits: str) -> Iterator[tuple[str, str, bytes]]:
        query = f"SELECT digest, part, min(path) {_USED} AND digest NOTNULL AND part {splits} GROUP BY 1, 2"
        for digest, split, path in database.execute(f"{query} ORDER BY 2, 1"):
            if look := _look(digest, Path(path), files, looks):
                yield digest, split, look

    database.execute("CREATE TABLE held (digest, split, look)")
    database.execute("CREATE TABLE bands (band, held, PRIMARY KEY (band, held)) WITHOUT ROWID")
    nearby = f"SELECT * FROM (SELECT held FROM bands WHERE band = ? LIMIT {_COMPARED_PER_BAND})"
    for splits, is_held_out in (("!= 'train'", True), ("= 'train'", False)):
        for digest, split, look in photos(splits):
            keys = bands(look)
            query = f"SELECT * FROM held WHERE rowid IN ({' UNION ALL '.join([nearby] * len(keys))})"
            for other, other_split, other_look in database.execute(query, keys).fetchall():
                if other != digest and other_split != split and are_alike(look, other_look):
                    yield digest, other
                    break
            if is_held_out:
                row = database.execute("INSERT INTO held VALUES (?, ?, ?)", (digest, split, look)).lastrowid
                database.executemany("REPLACE INTO bands VALUES (?, ?)", [(key, row) for key in keys])


def _look(digest: str, path: Path, files: Files, looks: LookCache) -> bytes | None:
    look = looks.get(digest)
    if look is None and (file := files.find(path)):
        with contextlib.suppress(DataError):
            look = look_of(load_image(file))
            looks.put(digest, look)
    return look
