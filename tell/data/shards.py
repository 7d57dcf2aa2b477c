"""A shard is one immutable safetensors file with the features of several examples.

It holds an index, which is `keys` (examples, 16), `offsets` (examples + 1) and `checksums` (examples),
and each field of the features, with all the examples' positions joined along the first axis.

Every byte is checked: the file's name is a digest of its header and one of its index, and the index has a
checksum of each example.
"""

import hashlib
import io
import json
import math
import os
import string
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import torch
from safetensors.torch import save

from tell.common.files import atomic
from tell.data.context import Features

KEY_BYTES = 16
KEY = np.dtype(f"S{KEY_BYTES}")
"""For sorting and searching. Take keys out through `tobytes`, since numpy drops an item's trailing zeros."""
HEADER_BYTES = 1024
"""More than a shard takes besides its examples."""

_INDEX = ("keys", "offsets", "checksums")
_LENGTH_BYTES = 8  # safetensors begins with its header's length
_KINDS = {"F": "float", "I": "int", "U": "uint", "BOOL": "bool"}  # its types are such as F16


class DamagedShardError(Exception):
    pass


class _Field(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    start: int
    stop: int

    def read(self, stream: IO[bytes], first: int, count: int) -> np.ndarray:
        """Rows along the first axis. Not mapped, since a file cut short would then kill the process."""
        rows = np.empty((count, *self.shape[1:]), self.dtype)
        stream.seek(self.start + first * self.dtype.itemsize * math.prod(self.shape[1:]))
        if rows.size and stream.readinto(rows) != rows.nbytes:  # type: ignore[attr-defined]
            raise DamagedShardError
        return rows


def stored_bytes(features: Features) -> int:
    """What one example adds to a shard."""
    return KEY_BYTES + 8 + 8 + sum(tensor.nbytes for tensor in features.values())


def write_shard(folder: Path, entries: Mapping[bytes, Features]) -> None:
    rows = list(entries.values())
    checksums = [
        _checksum(key, (row[name].contiguous().numpy() for name in sorted(row)))
        for key, row in entries.items()
    ]
    index: dict[str, np.ndarray] = {
        "keys": np.frombuffer(bytearray().join(entries), np.uint8).reshape(-1, KEY_BYTES),
        "offsets": np.cumsum([0, *(row["vectors"].shape[0] for row in rows)], dtype=np.int64),
        "checksums": np.array(checksums, np.int64),
    }
    fields = {name: torch.cat([row[name] for row in rows]) for name in rows[0]}
    content = save(fields | {name: torch.from_numpy(each) for name, each in index.items()})
    name = f"{_digest([_read_header(io.BytesIO(content), len(content))])}-{_digest(index.values())}"
    with atomic(folder / f"{name}.safetensors") as temporary:
        temporary.write_bytes(content)


class Shard:
    """Holds only the index, and no open file. Its methods raise DamagedShardError and OSError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        header_digest, _, index_digest = path.stem.partition("-")
        with path.open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            header = _read_header(stream, size)
            if _digest([header]) != header_digest:
                raise DamagedShardError
            self._fields = _fields(header)
            if max(field.stop for field in self._fields.values()) != size:
                raise DamagedShardError
            index = [field.read(stream, 0, field.shape[0]) for field in map(self._fields.pop, _INDEX)]
        if _digest(index) != index_digest:
            raise DamagedShardError
        keys, self._offsets, self._checksums = index
        self.keys: np.ndarray = keys.view(KEY).ravel()

    def read(self, row: int) -> Features:
        with self.path.open("rb") as stream:
            return {name: torch.from_numpy(each) for name, each in self._read(stream, row).items()}

    def verify(self) -> None:
        with self.path.open("rb") as stream:
            for row in range(len(self.keys)):
                self._read(stream, row)

    def _read(self, stream: IO[bytes], row: int) -> dict[str, np.ndarray]:
        first, stop = self._offsets[row : row + 2].tolist()
        arrays = {name: field.read(stream, first, stop - first) for name, field in self._fields.items()}
        if _checksum(self.keys[row : row + 1].tobytes(), arrays.values()) != self._checksums[row]:
            raise DamagedShardError
        return arrays


def _read_header(stream: IO[bytes], size: int) -> bytes:
    length = stream.read(_LENGTH_BYTES)
    return length + stream.read(min(size, int.from_bytes(length, "little")))


def _fields(header: bytes) -> dict[str, _Field]:
    """By name, in alphabetical order."""
    fields = {}
    for name, about in sorted(json.loads(header[_LENGTH_BYTES:]).items()):
        kind = about["dtype"].rstrip(string.digits)
        dtype = np.dtype(about["dtype"].replace(kind, _KINDS[kind]))
        start, stop = (len(header) + offset for offset in about["data_offsets"])
        fields[name] = _Field(dtype, tuple(about["shape"]), start, stop)
    return fields


def _digest(parts: Iterable[bytes | np.ndarray]) -> str:
    return hashlib.blake2b(b"".join(parts), digest_size=10).hexdigest()  # type: ignore[arg-type]


def _checksum(key: bytes, arrays: Iterable[np.ndarray]) -> int:
    checksum = zlib.crc32(key)
    for array in arrays:
        checksum = zlib.crc32(array, checksum)  # type: ignore[arg-type]
    return checksum
