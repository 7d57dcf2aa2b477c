"""A file of BSON documents, gzipped or not, read once from its start."""

import gzip
import hashlib
import zlib
from pathlib import Path
from typing import Self

from tell.common.limits import DUMP_DOCUMENT_BYTES
from tell.data.mongo.source import damaged, truncated

TERMINATOR = b"\xff\xff\xff\xff"
GZIP_MAGIC = b"\x1f\x8b\x08"

_SAMPLED_BYTES = 2**20


class DumpFile:
    def __init__(self, path: Path, gzipped: bool) -> None:
        self.path = path
        self._file = path.open("rb")
        self._stream = gzip.GzipFile(fileobj=self._file) if gzipped else self._file
        # gzip would take no bytes for an empty stream, and one for another format.
        if gzipped and path.stat().st_size < len(GZIP_MAGIC):
            self._file.close()
            raise truncated(path, "it ends before its content begins")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stream.close()
        self._file.close()

    @property
    def bytes_read(self) -> int:
        """Of the file as it lies on disk."""
        return self._file.tell()

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end."""
        try:
            return self._stream.read(size)
        except EOFError as error:
            raise truncated(self.path, f"its gzip stream breaks off at byte {self.bytes_read:,}") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise damaged(self.path, f"gzip fails near byte {self.bytes_read:,} ({error})") from error

    def next(self) -> bytes:
        """A whole document, or TERMINATOR, or nothing at the end."""
        start = self.read(4)
        if start in (b"", TERMINATOR):
            return start
        if len(start) == 4:
            size = int.from_bytes(start, "little")
            if size < 5:
                raise damaged(
                    self.path, f"there is no document where one is due, near byte {self.bytes_read:,}"
                )
            if size > DUMP_DOCUMENT_BYTES.most:
                subject = f"{self.path} is damaged: the document near byte {self.bytes_read:,}"
                raise DUMP_DOCUMENT_BYTES.refusal(subject, size)
            if len(document := start + self.read(size - 4)) == size:
                return document
        raise truncated(self.path, f"it ends inside a document, at byte {self.bytes_read:,}")


def file_identity(path: Path) -> str:
    """Size, time and both ends. The end of a gzipped file has a checksum of all of it."""
    status = path.stat()
    with path.open("rb") as stream:
        digest = hashlib.sha256(stream.read(_SAMPLED_BYTES))
        stream.seek(max(0, status.st_size - _SAMPLED_BYTES))
        digest.update(stream.read(_SAMPLED_BYTES))
    return f"{status.st_size} {status.st_mtime_ns} {digest.hexdigest()[:24]}"
