"""Brings the rows of each article together, wherever they stand. They wait on disk, so memory stays level."""

import json
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from tell.ingest.index import scratch_database
from tell.ingest.merging import digest
from tell.ingest.tables.columns import ROW_ID
from tell.ingest.tables.grid import Row

_SCHEMA = """
CREATE TABLE keys (n INTEGER PRIMARY KEY, id, is_row_id, url, title, text, others, first);
CREATE TABLE rows (n INTEGER PRIMARY KEY, row, text);
CREATE TABLE texts (key PRIMARY KEY, text);  -- once, however many rows repeat it
"""
_TEXTS_REMEMBERED = 4


class Groups:
    """Rows are of one article if they agree in id and text, or without an id, in text and title.

    A row without a text belongs to the nearest one above it, else below it, with its id, URL or title.
    """

    def __init__(self, file: Path) -> None:
        self._database = scratch_database(file, _SCHEMA)
        self._keep = lru_cache(maxsize=_TEXTS_REMEMBERED)(self._keep_text)
        self.ids_are_of_rows = False

    def close(self) -> None:
        self._database.close()

    def add(self, row: Row) -> None:
        get = row.fields.get
        key, text = self._keep(row.fields.pop("article", ""))
        keys = (get("id") or get(ROW_ID), ROW_ID in row.fields, get("url"), get("title"), text)
        others = digest(get("date"), get("split"))
        self._database.execute("INSERT INTO keys VALUES (NULL, ?, ?, ?, ?, ?, ?, NULL)", (*keys, others))
        self._database.execute("INSERT INTO rows VALUES (NULL, ?, ?)", (json.dumps(row, default=str), key))

    def finish(self) -> int:
        """Returns the number of articles."""
        run = self._database.execute
        (ids, distinct) = run("SELECT count(id), count(DISTINCT id) FROM keys WHERE is_row_id").fetchone()
        self.ids_are_of_rows = 0 < ids == distinct
        # Ids that never repeat can't group. They may still be articles', so all else must then agree.
        run("UPDATE keys SET id = NULL WHERE is_row_id AND ?", (self.ids_are_of_rows,))
        run("UPDATE keys SET others = NULL WHERE NOT (is_row_id AND ?)", (self.ids_are_of_rows,))
        run("CREATE INDEX by_text ON keys (text, id, others, title)")
        same = "k.text = keys.text AND k.id IS keys.id AND k.others IS keys.others"
        run(
            f"UPDATE keys SET title = (SELECT min(title) FROM keys k WHERE {same}) "
            "WHERE id ISNULL AND title ISNULL AND text NOTNULL"
        )
        self._group_by("text, id, others, CASE WHEN id ISNULL THEN title END", where="text NOTNULL")
        if run("SELECT 1 FROM keys WHERE text ISNULL").fetchone():
            self._join_rows_without_text()
        run("CREATE INDEX by_first ON keys (first)")
        return run("SELECT count(DISTINCT first) FROM keys").fetchone()[0]

    def shared_ids(self) -> list[str]:
        """The first few ids that stand beside more than one text."""
        query = "SELECT id FROM keys WHERE id NOTNULL GROUP BY id HAVING count(DISTINCT text) > 1 LIMIT 3"
        return [each for (each,) in self._database.execute(query)]

    def __iter__(self) -> Iterator[tuple[str, list[Row]]]:
        """Each article's text and rows, in the order of their first rows."""
        run = self._database.execute
        rows = run("SELECT first, row, rows.text FROM keys JOIN rows USING (n) ORDER BY first, n")
        for _, group in groupby(rows, key=lambda each: each[0]):
            found = list(group)
            key = next((key for *_, key in found if key), None)
            text = run("SELECT text FROM texts WHERE key = ?", (key,)).fetchone()[0] if key else ""
            yield text, [Row(*json.loads(row)) for _, row, _ in found]

    def _keep_text(self, text: str) -> tuple[str | None, str | None]:
        """Its key, and a digest that is the same whatever its spacing."""
        if not text:
            return None, None
        self._database.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (key := digest(text), text))
        return key, digest(" ".join(text.split()))

    def _group_by(self, columns: str, where: str) -> None:
        firsts = f"SELECT n, min(n) OVER (PARTITION BY {columns}) AS first FROM keys WHERE {where}"
        self._database.execute(f"UPDATE keys SET first = k.first FROM ({firsts}) k WHERE k.n = keys.n")

    def _join_rows_without_text(self) -> None:
        run = self._database.execute
        for key in ("id", "url", "title"):
            run(f"CREATE INDEX by_{key} ON keys ({key}, n) WHERE text NOTNULL")
            for side, order in (("<", "DESC"), (">", "ASC")):
                nearest = (
                    f"SELECT first FROM keys k WHERE k.text NOTNULL AND k.{key} = keys.{key} "
                    f"AND k.n {side} keys.n ORDER BY k.n {order} LIMIT 1"
                )
                run(
                    f"UPDATE keys SET first = ({nearest}) WHERE first ISNULL AND (id ISNULL OR ?)",
                    (key == "id",),
                )
        self._group_by("first", where="first NOTNULL")
        run("UPDATE keys SET first = n WHERE first ISNULL")
