"""Small vectors, kept on disk one at a time. That only saves time, so an unusable cache is ignored."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

import numpy as np

from tell.common.files import cache_dir


def cached_vectors(
    label: str, keys: Sequence[bytes], compute: Callable[[list[int]], np.ndarray]
) -> np.ndarray:
    """(keys, width). `compute` is given the indices of the keys that are missing.

    Vectors are rounded to half precision, so stored and computed ones agree.
    """
    digests = [hashlib.sha256(label.encode() + b"\0" + key).digest() for key in keys]
    found: dict[bytes, bytes] = {}
    with suppress(sqlite3.Error, OSError), closing(_connect()) as database:
        for digest in digests:
            found.update(database.execute("SELECT key, vector FROM vectors WHERE key = ?", [digest]))
    if missing := [index for index, digest in enumerate(digests) if digest not in found]:
        vectors = compute(missing).astype(np.float16)
        rows = [(digests[index], vector.tobytes()) for index, vector in zip(missing, vectors, strict=True)]
        found.update(rows)
        with suppress(sqlite3.Error, OSError), closing(_connect()) as database, database:
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    return np.stack([np.frombuffer(found[digest], np.float16) for digest in digests]).astype(np.float32)


def _connect() -> sqlite3.Connection:
    cache_dir().mkdir(parents=True, exist_ok=True)
    database = sqlite3.connect(cache_dir() / "vectors-1.sqlite", timeout=30)
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")
    return database
