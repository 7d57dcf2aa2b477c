"""The feature store keeps frozen extractors' output, for any number of runs to share.

Each extractor has a shelf: a folder of shards, named by the extractor's fingerprint. Shards are
only ever added, by renaming, so readers need no lock and a killed writer spoils nothing.
"""

import contextlib
import logging
import os
import shutil
import threading
import zlib
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tell.common.files import cache_dir, read_json_object, write_json
from tell.common.formats import check_stamp, stamp
from tell.common.locks import locked
from tell.common.progress import Progress
from tell.config import Configurable
from tell.config.scalars import NonNegativeFloat
from tell.data.context import Features
from tell.data.shards import HEADER_BYTES, KEY, DamagedShardError, Shard, stored_bytes, write_shard

logger = logging.getLogger(__name__)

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

    def shelf(self, fingerprint: str, description: Mapping[str, Any]) -> "Shelf":
        if self.manifest.exists():
            check_stamp("store", read_json_object(self.manifest), self.manifest)
        return Shelf(self, self.path / fingerprint, description)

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
    return next(folder for folder in (path, *path.absolute().parents) if folder.exists())


class _Index(NamedTuple):
    """Sorted arrays take 24 bytes an example, where a dict would take 200."""

    shards: list[Shard]
    starts: np.ndarray
    """Where each shard begins, among the rows of all."""
    keys: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, shards: list[Shard]) -> "_Index":
        keys = np.concatenate([np.empty(0, KEY), *(shard.keys for shard in shards)])
        rows = keys.argsort()
        return cls(shards, np.cumsum([0, *(len(shard.keys) for shard in shards)]), keys[rows], rows)

    def find(self, key: bytes) -> tuple[Shard, int] | None:
        place = int(self.keys.searchsorted(key))
        if self.keys[place : place + 1].tobytes() != key:
            return None
        number = int(self.starts.searchsorted(self.rows[place], side="right")) - 1
        return self.shards[number], int(self.rows[place] - self.starts[number])


class Shelf:
    """One extractor's features, by key. It sees the shards that were there at the last `refresh`.

    Attributes:
        losses: How many shards have turned out damaged or gone.
    """

    def __init__(self, store: FeatureStore, folder: Path, description: Mapping[str, Any]) -> None:
        self.store, self.folder, self._description = store, folder, description
        self.losses = 0
        self._index = _Index.of([])
        self._unusable: set[tuple[Path, int]] = set()  # with its inode, since a new shard may take its name
        self._changing = threading.RLock()  # a thread may be reading ahead
        self.refresh()

    def refresh(self) -> None:
        with self._changing:
            known, shards = {shard.path: shard for shard in self._index.shards}, []
            for path in sorted(self.folder.glob("*.safetensors")):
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
                    self.folder / "extractor.json": self._description,
                }
                for path, content in manifests.items():
                    if not path.exists():
                        write_json(path, content)
                write_shard(self.folder, dict(islice(entries.items(), count)))
        return count

    def _drop(self, shard: Shard) -> None:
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
