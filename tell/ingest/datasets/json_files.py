"""JSON files that are too large for memory."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

import ijson  # type: ignore[import-untyped]

from tell.common.errors import DataError, summary_of
from tell.common.files import decode, wide_encoding
from tell.common.limits import JSON_NESTING, LINE_BYTES

_CHUNK_BYTES = 2**16
_PROBED_BYTES = 2**22
_MOST_PROBED_FILES = 20
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_INNER_FOLDERS = ("", "data", "origin")
# Python writes half an emoji where a text was cut, and the parser fails on it or garbles it.
_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>\\ud[89a-f]\w\w)", re.IGNORECASE)
_HALF_AN_EMOJI = re.compile(rb"\\u[dD][89a-fA-F]")


class JsonFile:
    """The entries of one object, or the items of one list, which are numbered from 1."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.bytes_read = self._entry_start = 0

    def entries(self, most_bytes: int | None = None) -> Iterator[tuple[str, Any]]:
        """An entry that is nested too deep has a LimitError as its value."""
        self.bytes_read = self._entry_start = 0
        try:
            with self.path.open("rb") as stream:
                text = _Utf8(self._chunks(stream, most_bytes))
                if text.opening not in (b"[", b"{"):
                    raise DataError(f"{self.path} is not a JSON object or list. Download it again.")
                events, numbers = ijson.basic_parse(text, use_float=True), map(str, count(1))
                next(events)
                for event, key in events:
                    self._entry_start = self.bytes_read
                    if event == "map_key":
                        yield key, _value(events)
                    elif not event.startswith("end_"):
                        yield next(numbers), _value(chain([(event, key)], events))
        except (ijson.JSONError, UnicodeError) as error:
            raise DataError(
                f"{self.path} is cut short, or is not valid JSON, before byte {self.bytes_read:,} "
                f"({summary_of(error)}). Download it again, or mend it."
            ) from error

    def first(self) -> Any:
        """None if the file doesn't soon show one."""
        with contextlib.suppress(DataError, OSError):
            return next(self.entries(_PROBED_BYTES), (None, None))[1]
        return None

    def estimate(self, entries_read: int) -> int:
        """How many entries it has, if the rest are like those read."""
        return round(entries_read * self.path.stat().st_size / max(self.bytes_read, 1))

    def _chunks(self, stream: BinaryIO, most_bytes: int | None) -> Iterator[bytes]:
        """In UTF-8. Each ends at a comma, so that no character or escape is cut in two."""
        encoding = wide_encoding(stream.read(4))
        wide = codecs.getincrementaldecoder(encoding)() if encoding else None
        stream.seek(0)
        rest = b""
        # The parser starts a long text again with each chunk, so the chunks grow with the entry.
        while raw := stream.read(max(_CHUNK_BYTES, self._entry_bytes() // 2)):
            self.bytes_read = stream.tell()
            start, comma, end = (wide.decode(raw).encode() if wide else raw).rpartition(b",")
            if comma:
                yield _clean(rest + start + comma)
                rest = b""
            rest += end
            if most_bytes and self.bytes_read > most_bytes:
                return
        yield _clean(rest)

    def _entry_bytes(self) -> int:
        """Those read since the present entry began. There is no finding the end of one that is too long."""
        if self.bytes_read - self._entry_start > LINE_BYTES.most:
            limit = replace(LINE_BYTES, mend="Take it out, or download the file again")
            raise limit.refusal(f"{self.path}: the entry near byte {self._entry_start:,}")
        return self.bytes_read - self._entry_start


def _value(events: Iterator[tuple[str, Any]]) -> Any:
    """The next whole one. ijson's own builders take memory by the square of the depth."""
    builder, depth, is_deep = ijson.ObjectBuilder(), 0, False
    for event, value in events:
        depth += _STEPS.get(event, 0)
        is_deep |= depth > JSON_NESTING.most
        if not is_deep:
            builder.event(event, value)
        if not depth:
            break
    return JSON_NESTING.refusal("the entry") if is_deep else builder.value


class _Utf8:
    """What ijson takes for a file."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._waiting = next(chunks, b"")
        self.opening = self._waiting.lstrip()[:1]

    def read(self, size: int) -> bytes:
        """A whole chunk, unless `size` is 0, which is how ijson asks for the type."""
        if not size:
            return b""
        given, self._waiting = self._waiting or next(self._chunks, b""), b""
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
