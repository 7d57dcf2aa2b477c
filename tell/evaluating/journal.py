"""Keeps an unfinished evaluation's captions in the cache, so that running it again goes on from there.

That only saves time, so an unusable cache is ignored.
"""

import json
import shutil
import uuid
import zlib
from contextlib import suppress
from typing import Any

from tell.common.files import cache_dir
from tell.data.memo import key_digest
from tell.evaluation.generations import Generation


class Journal:
    """A line for each batch, in a file for each process. `key` is all that the captions depend on."""

    def __init__(self, key: Any) -> None:
        self._folder = cache_dir() / "captions" / (key_digest(key) or uuid.uuid4().hex)
        self._file = self._folder / f"{uuid.uuid4().hex}.log"

    def read(self) -> dict[int, list[Generation]]:
        """By the batch's number. A line that is cut short or damaged is left out."""
        batches = {}
        with suppress(OSError):
            for line in (
                line for file in self._folder.glob("*.log") for line in file.read_bytes().splitlines()
            ):
                checksum, _, record = line.partition(b" ")
                if record and checksum == _checksum(record):
                    number, generations = json.loads(record)
                    batches[number] = [Generation(**each) for each in generations]
        return batches

    def add(self, number: int, generations: list[Generation]) -> None:
        record = json.dumps([number, [vars(each) for each in generations]]).encode()
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with self._file.open("ab") as stream:
                stream.write(b"%s %s\n" % (_checksum(record), record))

    def delete(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def _checksum(record: bytes) -> bytes:
    return b"%08x" % zlib.crc32(record)
