"""Bytes kept on disk by key. That only saves time or money, so an unusable cache is ignored."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tell.common.files import cache_dir


class Cache:
    """One file in the cache folder, which any thread or process may use. `name` is also its table's."""

    def __init__(self, name: str) -> None:
        self._name, self._thread = name, threading.local()

    def __reduce__(self) -> Any:
        return Cache, (self._name,)  # a connection cannot be copied

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Those that it has."""
        found: dict[bytes, bytes] = {}
        with suppress(sqlite3.Error, OSError):
            database = self._connection()
            for key in keys:
                found.update(database.execute(f"SELECT * FROM {self._name} WHERE key = ?", [key]))
        return found

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        with suppress(sqlite3.Error, OSError), self._connection() as database:
            database.executemany(f"INSERT OR REPLACE INTO {self._name} VALUES (?, ?)", entries.items())

    def _connection(self) -> sqlite3.Connection:
        """SQLite lets no thread, and no forked process, use another's."""
        owner = os.getpid(), os.environ.get("TELL_CACHE")
        if getattr(self._thread, "owner", None) != owner:
            cache_dir().mkdir(parents=True, exist_ok=True)
            database = sqlite3.connect(cache_dir() / f"{self._name}-1.sqlite", timeout=30)
            database.execute(f"CREATE TABLE IF NOT EXISTS {self._name} (key BLOB PRIMARY KEY, value BLOB)")
            self._thread.owner, self._thread.database = owner, database
        return self._thread.database
