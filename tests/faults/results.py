"""All that commands have made in a folder, in a form that two runs can be compared by."""

import json
import tarfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tell.encoders.store import Shard

_TIMINGS = ("seconds", "training_seconds", "peak_memory_bytes")


def results(folder: Path) -> dict[str, Any]:
    """Left out are timings, out.log, locks, temporary files, and of the cache all but the feature store."""
    found: dict[str, Any] = {}
    for file in sorted(folder.rglob("*")):
        name = file.relative_to(folder)
        if file.is_file() and _counts(name):
            if name.parts[0] == "cache" and file.suffix == ".safetensors":
                for key, features in _stored(file):
                    found.setdefault(f"{name.parent}: {key}", []).append(features)  # twice would be a fault
            elif "tfevents" in file.name:
                found |= _flat(_curves(file.parent), str(name.parent))
            elif file.suffix != ".pt" or file == max(file.parent.glob("*.pt")):
                found |= _flat(_content(file), str(name))
    return found


def differences(expected: dict[str, Any], found: dict[str, Any]) -> list[str]:
    return [
        f"{name} {'is missing' if name not in found else 'differs' if name in expected else 'is extra'}"
        for name in sorted(expected.keys() | found.keys())
        if expected.get(name, ...) != found.get(name, ...)
    ]


def _counts(name: Path) -> bool:
    is_cached = name.parts[0] == "cache" and name.parts[1] != "features"
    is_passing = name.suffix == ".tmp" or any(part.startswith(".lock") for part in name.parts)
    return not (is_cached or is_passing or name.name == "out.log" or "best_by_step" in name.parts)


def _content(file: Path) -> Any:
    if file.suffix == ".pt":
        return torch.load(file, weights_only=True)
    if file.name.startswith("metrics"):
        return json.loads(file.read_text())
    if file.suffix == ".npz":
        with np.load(file) as arrays:
            return {name: arrays[name].tobytes() for name in arrays}
    if file.name.endswith(".tar.gz"):
        with tarfile.open(file) as archive:
            return {member.name: archive.extractfile(member).read() for member in archive}
    return file.read_bytes()


def _stored(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    shard = Shard(file)
    for row in range(len(shard.keys)):
        yield shard.keys[row : row + 1].tobytes().hex(), _flat(shard.read(row), "")


def _curves(folder: Path) -> dict[str, Any]:
    """As TensorBoard shows them. A step's loss is that of its batch, and so stands for the data's order."""
    board = EventAccumulator(str(folder)).Reload()
    points = {
        tag: [(each.step, each.value) for each in board.Scalars(tag)] for tag in board.Tags()["scalars"]
    }
    return {tag: [point for point, _ in groupby(each)] for tag, each in points.items()}


def _flat(value: Any, name: str) -> dict[str, Any]:
    if isinstance(value, dict):
        parts = (_flat(each, f"{name}: {key}") for key, each in value.items() if key not in _TIMINGS)
        return {key: each for part in parts for key, each in part.items()}
    return {name: value.numpy().tobytes() if isinstance(value, torch.Tensor) else value}
