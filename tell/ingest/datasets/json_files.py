"""JSON files that are too large for memory."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import ijson  # type: ignore[import-untyped]

from tell.common.errors import DataError, summary_of
from tell.common.files import decode, wide_encoding

_CHUNK_BYTES = 2**16
_PROBED_BYTES = 2**22
_MOST_PROBED_FILES = 20
_INNER_FOLDERS = ("", "data", "origin")
# Python writes half an emoji where a text was cut, and the parser fails on it or garbles it.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>\\ud[89a-f]\w\w)", re.IGNORECASE)
_HALF_AN_EMOJI = re.compile(rb"\\u[dD][89a-fA-F]")


class JsonFile:
    """The entries of one object, or the items of one list, which are numbered from 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes_read = 0

    def entries(self, most_bytes: int | None = None) -> Iterator[tuple[str, Any]]:
        try:
            with self.path.open("rb") as stream:
                text = _Utf8(self._chunks(stream, most_bytes))
                if text.opening == b"[":
                    items = ijson.items(text, "item", use_float=True)
                    yield from ((str(number), item) for number, item in enumerate(items, start=1))
                elif text.opening == b"{":
                    yield from ijson.kvitems(text, "", use_float=True)
                else:
                    raise DataError(f"{self.path} is not a JSON object or list. Download it again.")
        except (ijson.JSONError, UnicodeError) as error:
            raise DataError(
                f"{self.path} is cut short, or is not valid JSON, before byte {self._bytes_read:,} "
                f"({summary_of(error)}). Download it again, or mend it."
            ) from error

    def first(self) -> Any:
        """None if the file doesn't soon show one."""
        with contextlib.suppress(DataError, OSError):
            return next(self.entries(_PROBED_BYTES), (None, None))[1]
        return None

    def estimate(self, entries_read: int) -> int:
        """How many entries it has, if the rest are like those read."""
        return round(entries_read * self.path.stat().st_size / max(self._bytes_read, 1))

    def _chunks(self, stream: BinaryIO, most_bytes: int | None) -> Iterator[bytes]:
        """In UTF-8. Each ends at a comma, so that no character or escape is cut in two."""
        encoding = wide_encoding(stream.read(4))
        wide = codecs.getincrementaldecoder(encoding)() if encoding else None
        stream.seek(0)
        rest = b""
        while raw := stream.read(_CHUNK_BYTES):
            self._bytes_read = stream.tell()
            start, comma, end = (wide.decode(raw).encode() if wide else raw).rpartition(b",")
            if comma:
                yield _clean(rest + start + comma)
                rest = b""
            rest += end
            if most_bytes and self._bytes_read > most_bytes:
                return
        yield _clean(rest)


class _Utf8:
    """What ijson takes for a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._waiting = next(chunks, b"")
        self.opening = self._waiting.lstrip()[:1]

    def read(self, size: int) -> bytes:
        self._waiting = self._waiting or next(self._chunks, b"")
        given, self._waiting = self._waiting[:size], self._waiting[size:]
        return given


def _clean(chunk: bytes) -> bytes:
    if _HALF_AN_EMOJI.search(chunk):
        chunk = _ESCAPE.sub(lambda match: rb"\ufffd" if match["half"] else match[0], chunk)
    return chunk if chunk.isascii() else decode(chunk).encode()


def find_json(location: Path, names: Sequence[str], fits: Callable[[Any], bool]) -> Path | None:
    """The file at `location`, or in that folder, whose first entry `fits`. Those with `names` come first."""
    if not os.path.exists(location):  # noqa: PTH110 (Path's raises for a long URL)
        return None
    if location.is_file():
        files = [location]
    else:
        folders = [location / name for name in _INNER_FOLDERS if (location / name).is_dir()]
        files = [file for folder in folders for file in sorted(folder.glob("*.[jJ][sS][oO][nN]"))]
    files.sort(key=lambda file: file.name.lower() not in names)
    probed = (file for file in files[:_MOST_PROBED_FILES] if file.suffix.lower() == ".json")
    return next((file for file in probed if fits(JsonFile(file).first())), None)
