"""The feature store keeps frozen extractors' output, for any number of runs to share.

Each extractor has a folder of shards, named by the extractor's fingerprint. Shards are only ever added, by
renaming, so readers need no lock and a killed writer spoils nothing.

A shard is a safetensors file with the features of several examples. It holds an index, which is `keys`
(examples, 16), `offsets` (examples + 1) and `checksums` (examples), and each field of the features, with all
the examples' positions joined along the first axis. Every byte is checked: the file's name is a digest of its
header and one of its index, and the index has a checksum of each example.
"""

import contextlib
import hashlib
import io
import json
import logging
import math
import os
import shutil
import string
import threading
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import save

from tell.common.files import atomic, cache_dir, read_json_object, write_json
from tell.common.formats import check_stamp, stamp
from tell.common.locks import locked
from tell.common.progress import Progress
from tell.config import Configurable
from tell.config.schema import NonNegativeFloat
from tell.data.batch import Features

logger = logging.getLogger(__name__)

KEY_BYTES = 16
KEY = np.dtype(f"S{KEY_BYTES}")
"""For sorting and searching. Take keys out through `tobytes`, since numpy drops an item's trailing zeros."""
HEADER_BYTES = 1024
"""More than a shard takes besides its examples."""

_INDEX = ("keys", "offsets", "checksums")
_LENGTH_BYTES = 8  # safetensors begins with its header's length
_KINDS = {"F": "float", "I": "int", "U": "uint", "BOOL": "bool"}  # its types are such as F16

_DISK_RESERVE_BYTES = 10**9


class FeatureStore(Configurable):
    """Keeps the frozen encoders' output on disk. Any number of runs may share it.

    Args:
        path: By default, `features` in the cache folder.
        max_gb: The budget for the whole store, with other runs' features. At 0, nothing is added.
    """

    def __init__(self, path: Path | None = None, max_gb: NonNegativeFloat = 20.0) -> None:
        self.path = path or cache_dir() / "features"
        self.max_bytes = int(max_gb * 1e9)
        self.manifest = self.path / "store.json"
        self._reserve = _DISK_RESERVE_BYTES

    def leave_room(self, folder: Path, size: int) -> None:
        """For so many bytes that will be written to `folder`, if it is on the store's disk."""
        if _existing(folder).stat().st_dev == _existing(self.path).stat().st_dev:
            self._reserve += size

    def open_folder(self, fingerprint: str, description: Mapping[str, Any]) -> "FeatureFolder":
        if os.path.exists(self.manifest):
            check_stamp("store", read_json_object(self.manifest), self.manifest)
        return FeatureFolder(self, self.path / fingerprint, description)

    def used_bytes(self) -> int:
        used = 0
        for shard in self.path.glob("*/*.safetensors"):
            with contextlib.suppress(FileNotFoundError):
                used += shard.stat().st_size
        return used

    def free_bytes(self) -> int:
        """What may still be added, within the budget and short of filling the disk."""
        existing = _existing(self.path)
        on_disk = shutil.disk_usage(existing).free - self._reserve if os.access(existing, os.W_OK) else 0
        return max(0, min(self.max_bytes - self.used_bytes(), on_disk))


def _existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.absolute().parents) if os.path.exists(folder))


class FeatureFolder:
    """One extractor's features, by key. It sees the shards that were there at the last `refresh`.

    Attributes:
        losses: How many shards have turned out damaged or gone.
    """

    def __init__(self, store: FeatureStore, path: Path, description: Mapping[str, Any]) -> None:
        self.store, self.path, self._description = store, path, description
        self.losses = 0
        self._index = _Index.of([])
        self._unusable: set[tuple[Path, int]] = set()  # with its inode, since a new shard may take its name
        self._changing = threading.RLock()  # a thread may be reading ahead
        self.refresh()

    def refresh(self) -> None:
        with self._changing:
            known, shards = {shard.path: shard for shard in self._index.shards}, []
            for path in sorted(self.path.glob("*.safetensors")):
                with self._noticing_damage(path):
                    if (path, path.stat().st_ino) not in self._unusable:
                        shards.append(known.get(path) or Shard(path))
            self.losses += len(known.keys() - {shard.path for shard in shards})
            if shards != self._index.shards:
                self._index = _Index.of(shards)

    def holds(self, keys: np.ndarray) -> np.ndarray:
        """For each of an array of keys, whether it is here."""
        known = self._index.keys
        if not len(known):
            return np.zeros(len(keys), bool)
        return known.take(known.searchsorted(keys), mode="clip") == keys

    def get(self, key: bytes) -> Features | None:
        if (place := self._index.find(key)) is None:
            return None
        shard, row = place
        with self._noticing_damage(shard.path):
            return shard.read(row)
        self._drop(shard)
        return None

    def verify(self, rank: int = 0, processes: int = 1) -> None:
        """Reads this process's share of the shards whole, and discards those that are damaged."""
        shards = [each for each in self._index.shards if zlib.crc32(each.keys[0]) % processes == rank]
        with Progress("Checking the store", len(shards), "shards") as progress:
            for shard in shards:
                with self._noticing_damage(shard.path):
                    shard.verify()
                progress.advance(1)
        self.refresh()

    def add(self, entries: Mapping[bytes, Features]) -> int:
        """Writes as many of the first entries as the budget has room for, and returns how many."""
        with locked(self.store.path / ".lock"):  # so that no two writers count on the same room
            for leftover in self.store.path.glob("*/.*.safetensors.*.tmp"):
                leftover.unlink(missing_ok=True)
            sizes = np.cumsum([stored_bytes(each) for each in entries.values()])
            count = int(sizes.searchsorted(self.store.free_bytes() - HEADER_BYTES, side="right"))
            if count:
                manifests = {
                    self.store.manifest: stamp("store"),
                    self.path / "extractor.json": self._description,
                }
                for path, content in manifests.items():
                    if not path.exists():
                        write_json(path, content)
                write_shard(self.path, dict(islice(entries.items(), count)))
        return count

    def _drop(self, shard: "Shard") -> None:
        with self._changing:
            if shard in self._index.shards:
                self._index = _Index.of([each for each in self._index.shards if each is not shard])
                self.losses += 1

    @contextlib.contextmanager
    def _noticing_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            logger.debug("%s is gone.", path)
        except (DamagedShardError, OSError) as error:
            is_damaged = isinstance(error, DamagedShardError)
            problem = "is damaged" if is_damaged else f"cannot be read ({getattr(error, 'strerror', '')})"
            logger.warning("%s %s. Its features will be computed again.", path, problem)
            with contextlib.suppress(OSError):  # a read-only store keeps it
                if is_damaged:
                    path.unlink()
            with contextlib.suppress(OSError):
                self._unusable.add((path, path.stat().st_ino))


class _Index(NamedTuple):
    """Sorted arrays take 24 bytes an example, where a dict would take 200."""

    shards: list["Shard"]
    starts: np.ndarray
    """Where each shard begins, among the rows of all."""
    keys: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, shards: list["Shard"]) -> "_Index":
        keys = np.concatenate([np.empty(0, KEY), *(shard.keys for shard in shards)])
        rows = keys.argsort()
        return cls(shards, np.cumsum([0, *(len(shard.keys) for shard in shards)]), keys[rows], rows)

    def find(self, key: bytes) -> tuple["Shard", int] | None:
        place = int(self.keys.searchsorted(key))
        if self.keys[place : place + 1].tobytes() != key:
            return None
        number = int(self.starts.searchsorted(self.rows[place], side="right")) - 1
        return self.shards[number], int(self.rows[place] - self.starts[number])


class DamagedShardError(Exception):
    pass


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


class _Field(NamedTuple):
    dtype: np.dtype
    shape: tuple[int, ...]
    start: int
    stop: int

    def read(self, stream: IO[bytes], first: int, count: int) -> np.ndarray:
        """Rows along the first axis.

        safetensors' own slices would read the whole tensor, or else map the file, so that one which is cut
        short meanwhile kills the process.
        """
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
