"""Bytes kept on disk by key. That only saves time or money, so an unusable cache is ignored."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress

from tell.common.files import cache_dir


class Cache:
    """One file in the cache folder, which any thread or process may use."""

    def __init__(self, name: str) -> None:
        self._name = name

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that it has."""
        found: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database:
            for key in keys:
                found.update(database.execute("SELECT key, value FROM entries WHERE key = ?", [key]))
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        with suppress(sqlite3.Error, OSError), closing(self._connect()) as database, database:
            database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?)", entries.items())

    def _connect(self) -> sqlite3.Connection:
        cache_dir().mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(cache_dir() / f"{self._name}.sqlite", timeout=30)
        database.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")
        return database
