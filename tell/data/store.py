"""The feature store keeps frozen extractors' output, for any number of runs to share.

Each extractor has a shelf: a folder of shards, named by the extractor's fingerprint. Shards are
only ever added, by renaming, so readers need no lock and a killed writer spoils nothing.
"""

import contextlib
import logging
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from tell.common.files import cache_dir, read_json_object, write_json
from tell.common.formats import check_stamp, stamp
from tell.config import Configurable
from tell.config.scalars import NonNegativeFloat
from tell.data.context import Features
from tell.data.shards import KEY_BYTES, DamagedShardError, Shard, write_shard

logger = logging.getLogger(__name__)

_DISK_RESERVE_BYTES = 10**9


class FeatureStore(Configurable):
    """
    Args:
        path: By default, `features` in the cache folder.
        max_gb: The budget for the whole store, with other runs' features. At 0, nothing is added.
    """

    def __init__(self, path: Path | None = None, max_gb: NonNegativeFloat = 20.0) -> None:
        self.path = path or cache_dir() / "features"
        self.max_bytes = int(max_gb * 1e9)
        self._manifest = self.path / "store.json"

    def shelf(self, fingerprint: str, description: Mapping[str, Any]) -> "Shelf":
        if self._manifest.exists():
            check_stamp("store", read_json_object(self._manifest), self._manifest)
        return Shelf(self.path / fingerprint, {self._manifest: stamp("store")}, description)

    def used_bytes(self) -> int:
        used = 0
        for shard in self.path.glob("*/*.safetensors"):
            with contextlib.suppress(FileNotFoundError):
                used += shard.stat().st_size
        return used

    def free_bytes(self) -> int:
        """What may still be added, within the budget and short of filling the disk."""
        existing = next(folder for folder in (self.path, *self.path.parents) if folder.exists())
        on_disk = (
            shutil.disk_usage(existing).free - _DISK_RESERVE_BYTES if os.access(existing, os.W_OK) else 0
        )
        return max(0, min(self.max_bytes - self.used_bytes(), on_disk))


class Shelf:
    """One extractor's features, by key. It sees the shards that were there at the last `refresh`."""

    def __init__(self, folder: Path, manifests: Mapping[Path, Any], description: Mapping[str, Any]) -> None:
        self.folder = folder
        self._manifests = {**manifests, folder / "extractor.json": description}
        self.refresh()

    def refresh(self) -> None:
        self._shards: list[Shard] = []
        for path in sorted(self.folder.glob("*.safetensors")):
            try:
                self._shards.append(Shard(path))
            except DamagedShardError:
                _discard(path)
            except FileNotFoundError:
                continue
        # Sorted arrays take 32 bytes an example, where a dict would take 200.
        keys = np.concatenate([np.empty(0, f"S{KEY_BYTES}"), *(shard.keys for shard in self._shards)])
        self._starts = np.cumsum([0, *(len(shard.keys) for shard in self._shards)])
        self._order = keys.argsort()
        self._keys = keys[self._order]

    def __contains__(self, key: bytes) -> bool:
        return self._find(key) is not None

    def get(self, key: bytes) -> Features | None:
        place = self._find(key)
        if place is None:
            return None
        shard, row = place
        try:
            return shard.read(row, key)
        except DamagedShardError:
            if _discard(shard.path):
                self.refresh()
            return None

    @contextlib.contextmanager
    def filling(self) -> Iterator[None]:
        """One process fills a shelf at a time, so that no feature is computed and stored twice."""
        for path, content in self._manifests.items():
            if not path.exists():
                write_json(path, content)
        lock = FileLock(self.folder / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            logger.info("Waiting for another process, which is storing features in %s.", self.folder)
            held = lock.acquire()
        with held:
            for leftover in self.folder.glob(".*.safetensors.*.tmp"):
                leftover.unlink()
            self.refresh()
            yield
        self.refresh()

    def add(self, entries: Mapping[bytes, Features]) -> None:
        write_shard(self.folder / f"{uuid.uuid4().hex}.safetensors", entries)

    def _find(self, key: bytes) -> tuple[Shard, int] | None:
        index = int(self._keys.searchsorted(key))
        if self._keys[index : index + 1].tobytes() != key:
            return None
        number = int(self._starts.searchsorted(self._order[index], side="right")) - 1
        return self._shards[number], int(self._order[index] - self._starts[number])


def _discard(path: Path) -> bool:
    logger.warning("%s is damaged. Its features will be computed again.", path)
    try:
        path.unlink(missing_ok=True)
    except OSError:  # a read-only store
        return False
    return True
