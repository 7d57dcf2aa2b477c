"""Bytes kept on disk by key. That only saves time or money, so an unusable cache is ignored."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

from tell.common.files import cache_dir


class Cache:
    """One file in the cache folder, which any thread or process may use. `name` is also its table's."""

    def __init__(self, name: str) -> None:
        self._name = name

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that it has."""
        found: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            for key in keys:
                found.update(database.execute(f"SELECT * FROM {self._name} WHERE key = ?", [key]))
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database, database:
            database.executemany(f"INSERT OR REPLACE INTO {self._name} VALUES (?, ?)", entries.items())

    def _connect(self) -> sqlite3.Connection:
        cache_dir().mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(cache_dir() / f"{self._name}-1.sqlite", timeout=30)
        database.execute(f"CREATE TABLE IF NOT EXISTS {self._name} (key BLOB PRIMARY KEY, value BLOB)")
        return database
