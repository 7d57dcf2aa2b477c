"""What is kept so that work is not done twice: a cache of bytes by key, and the journal of a long job."""

import json
import os
import shutil
import sqlite3
import threading
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from tell.common.files import cache_dir, writing
from tell.common.fingerprints import settings_digest


class Cache:
    """One file in the cache folder, for any thread or process. An unusable one is ignored."""

    def __init__(self, name: str) -> None:
        self._name, self._thread = name, threading.local()

    def __reduce__(self) -> Any:
        return Cache, (self._name,)  # a connection cannot be copied

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """The values of those keys that it has."""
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


class Journal(Mapping[str, Any]):
    """From a piece's name to its result, as JSON, in the order in which they were added.

    Each process appends to a file of its own. A line that a kill cut short is left out.

    Args:
        key: All that decides the results. A job with another key sees none of them.
        folder: A hidden folder that belongs to one output. Without it, the journal lies in the cache, where
            it only saves time, so a failure to write it is ignored.
    """

    def __init__(self, key: Any, folder: Path | None = None) -> None:
        self._digest = settings_digest(key) or uuid.uuid4().hex
        self._is_optional = folder is None
        self._folder = folder or cache_dir() / "journals" / self._digest
        self._file = self._new_file()
        self._lock = threading.Lock()

    def has_other_job(self) -> bool:
        """Whether the folder holds the work of a job with another key."""
        return any(not file.name.startswith(self._digest) for file in self._folder.glob("*.log"))

    def add(self, name: str, result: Any) -> None:
        record = f"{json.dumps(name)}\t{json.dumps(result)}".encode()
        with self._lock, suppress(OSError) if self._is_optional else writing(self._file):
            places = self._places
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._file.open("ab") as stream:
                start = stream.tell()
                stream.write(b"%s\t%s\n" % (_checksum(record), record))
            places[name] = self._file, start

    def delete(self) -> None:
        """Once the results are safe elsewhere, or to start afresh. Other jobs' work there goes too."""
        shutil.rmtree(self._folder, ignore_errors=True)
        self._places.clear()
        self._file = self._new_file()

    def __getitem__(self, name: str) -> Any:
        file, start = self._places[name]
        with file.open("rb") as stream:
            stream.seek(start)
            return json.loads(stream.readline().split(b"\t", 2)[2])

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def _new_file(self) -> Path:
        return self._folder / f"{self._digest}.{len(self._files())}.{uuid.uuid4().hex[:8]}.log"

    def _files(self) -> list[Path]:
        """The oldest first."""
        with suppress(OSError):
            files = self._folder.glob(f"{self._digest}.*.*.log")
            return sorted(files, key=lambda file: int(file.name.split(".")[1]))
        return []

    @cached_property
    def _places(self) -> dict[str, tuple[Path, int]]:
        """Each result's file and offset, so that results are not held in memory."""
        places = {}
        for file in self._files():
            start = 0
            with suppress(OSError), file.open("rb") as stream:
                for line in stream:
                    checksum, _, record = line.removesuffix(b"\n").partition(b"\t")
                    if record and checksum == _checksum(record):
                        places[json.loads(record.partition(b"\t")[0])] = file, start
                    start += len(line)
        return places


def _checksum(record: bytes) -> bytes:
    return b"%08x" % zlib.crc32(record)
