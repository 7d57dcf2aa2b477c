"""Checks that an image can be read, and digests it, once for each version of the file."""

import contextlib
import hashlib
import sqlite3
import stat
import time
from pathlib import Path
from typing import NamedTuple, Self

from tell.common.errors import DataError
from tell.common.files import cache_dir
from tell.data import memo
from tell.data.images import ImageFile, load_image

_ROWS_PER_WRITE = 1000


class MissingImageError(DataError):
    pass


class Version(NamedTuple):
    """A file as it is now."""

    name: bytes
    state: str
    size: int
    is_settled: bool
    """Whether another change would show in its timestamps."""


class ImageChecker:
    """Remembers good files in the cache. That only saves time, so an unusable cache is ignored."""

    def __init__(self) -> None:
        try:
            cache_dir().mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(cache_dir() / "checked-images.sqlite")
        except (OSError, sqlite3.Error):
            self._database = sqlite3.connect(":memory:")
        self._unsaved: list[tuple[bytes, str, bytes]] = []
        with contextlib.suppress(sqlite3.Error):
            self._database.execute("CREATE TABLE IF NOT EXISTS images (path PRIMARY KEY, state, digest)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._save()
        self._database.close()

    def check(self, path: Path) -> ImageFile:
        """Raises DataError for a file that is missing or cannot be decoded."""
        version = self.version(path)
        if (digest := self.recall(version)) is None:
            load_image(path)
            with path.open("rb") as stream:
                digest = hashlib.file_digest(stream, "sha256").digest()
            self.remember(version, digest)
        return ImageFile(path, digest)

    @staticmethod
    def version(path: Path) -> Version:
        """Raises DataError unless it is a file."""
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError, ValueError) as error:
            raise MissingImageError(
                f"{path} does not exist. Restore the file, or correct its path"
            ) from error
        except OSError as error:
            raise DataError(f"{path} cannot be read ({error.strerror}). Check the file") from error
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{path} is not a file. Correct its path")
        state = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        is_settled = time.time_ns() - status.st_ctime_ns > memo.SETTLING_NANOSECONDS
        return Version(bytes(path.absolute()), state, status.st_size, is_settled)

    def recall(self, version: Version) -> bytes | None:
        """Its digest, if it was found good before."""
        with contextlib.suppress(sqlite3.Error):
            query = "SELECT digest FROM images WHERE path = ? AND state = ?"
            if known := self._database.execute(query, (version.name, version.state)).fetchone():
                return known[0]
        return None

    def remember(self, version: Version, digest: bytes) -> None:
        if version.is_settled:
            self._unsaved.append((version.name, version.state, digest))
        if len(self._unsaved) >= _ROWS_PER_WRITE:
            self._save()

    def _save(self) -> None:
        with contextlib.suppress(sqlite3.Error), self._database:
            self._database.executemany("REPLACE INTO images VALUES (?, ?, ?)", self._unsaved)
        self._unsaved.clear()
