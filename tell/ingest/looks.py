"""A tiny thumbnail by which a photo is known again after it was resized or saved anew."""

import contextlib
import sqlite3
import zlib
from typing import Self

import numpy as np
from PIL import Image

from tell.common.files import cache_dir

_SIDE = 12
_BANDS = 6
_EDGE = 4  # of 255, as are the next three. Above 0, so that noise in a flat sky doesn't count
_LEAST_CONTRAST = 16
_MEAN_DIFFERENCE = 2.5
_LARGEST_DIFFERENCE = 14
_ROWS_PER_WRITE = 1000


def look_of(image: Image.Image) -> bytes:
    """Empty for an image that is too plain to be told from others."""
    look = image.resize((_SIDE, _SIDE), Image.Resampling.BOX).tobytes()
    return look if _grey(look).std() >= _LEAST_CONTRAST else b""


def bands(look: bytes) -> list[int]:
    """Keys for an index. Two looks that are alike nearly always share one."""
    edges = (np.diff(_grey(look), axis=1) > _EDGE).tobytes()
    return [zlib.crc32(edges[band::_BANDS], band) for band in range(_BANDS)]


def are_alike(one: bytes, other: bytes) -> bool:
    difference = np.abs(np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8))
    return bool(difference.max() <= _LARGEST_DIFFERENCE and difference.mean() <= _MEAN_DIFFERENCE)


def _grey(look: bytes) -> np.ndarray:
    return np.frombuffer(look, np.uint8).reshape(_SIDE, _SIDE, 3).mean(axis=2)


class LookCache:
    """By the image's digest. It only saves decoding, so an unusable cache is ignored."""

    def __init__(self) -> None:
        try:
            cache_dir().mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(cache_dir() / "photo-looks.sqlite")
        except (OSError, sqlite3.Error):
            self._database = sqlite3.connect("")
        self._unsaved: dict[str, bytes] = {}
        with contextlib.suppress(sqlite3.Error):
            self._database.execute("CREATE TABLE IF NOT EXISTS looks (digest PRIMARY KEY, look)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._save()
        self._database.close()

    def get(self, digest: str) -> bytes | None:
        with contextlib.suppress(sqlite3.Error):
            if row := self._database.execute("SELECT look FROM looks WHERE digest = ?", (digest,)).fetchone():
                return row[0]
        return self._unsaved.get(digest)

    def put(self, digest: str, look: bytes) -> None:
        self._unsaved[digest] = look
        if len(self._unsaved) >= _ROWS_PER_WRITE:
            self._save()

    def _save(self) -> None:
        with contextlib.suppress(sqlite3.Error), self._database:
            self._database.executemany("REPLACE INTO looks VALUES (?, ?)", self._unsaved.items())
        self._unsaved.clear()
