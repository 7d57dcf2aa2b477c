"""A shard is one immutable safetensors file with the features of several examples.

It holds `keys` (examples, 16), `offsets` (examples + 1), `checksums` (examples), and each field
of the features, with all the examples' positions joined along the first axis.
"""

import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from tell.common.files import atomic
from tell.data.context import Features

KEY_BYTES = 16
_INDEX = ("keys", "offsets", "checksums")


class DamagedShardError(Exception):
    pass


def write_shard(path: Path, entries: Mapping[bytes, Features]) -> None:
    rows = list(entries.values())
    tensors = {name: torch.cat([row[name] for row in rows]) for name in rows[0]} | {
        "keys": torch.tensor([list(key) for key in entries], dtype=torch.uint8),
        "offsets": torch.tensor([0, *(len(row["vectors"]) for row in rows)]).cumsum(0),
        "checksums": torch.tensor([_checksum(key, row) for key, row in entries.items()]),
    }
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors))


class Shard:
    """Memory-mapped: reading an example touches only its own pages."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safe_open(path, framework="pt")
            keys, self._offsets, self._checksums = (self._file.get_tensor(name).numpy() for name in _INDEX)
        except SafetensorError as error:
            raise DamagedShardError from error
        self.keys: np.ndarray = keys.view(f"S{KEY_BYTES}").ravel()
        self._fields = sorted(set(self._file.keys()) - set(_INDEX))

    def read(self, row: int, key: bytes) -> Features:
        start, stop = self._offsets[row : row + 2].tolist()
        features = {name: self._file.get_tensor(name)[start:stop] for name in self._fields}
        if _checksum(key, features) != self._checksums[row]:
            raise DamagedShardError
        return features


def _checksum(key: bytes, features: Features) -> int:
    checksum = zlib.crc32(key)
    for name in sorted(features):
        checksum = zlib.crc32(features[name].contiguous().numpy().ravel().data, checksum)
    return checksum
