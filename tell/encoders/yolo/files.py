"""Reads YOLOv3-SPP's weights from Darknet's or Ultralytics' file, told apart by their content."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tell.common.errors import TellError
from tell.encoders.catalogue import YOLO
from tell.encoders.frozen import is_table_of_weights, load_weights, read_tensors

_TORCH_STARTS = (b"PK\x03\x04", b"\x80\x02")  # a zip, or the pickle of torch before 1.6
_DARKNET_VERSION = struct.Struct("<3I")
_DARKNET_ORDER = (
    *(f"BatchNorm2d.{each}" for each in ("bias", "weight", "running_mean", "running_var")),
    "Conv2d.bias",
    "Conv2d.weight",
)
_NUMPY_NAMES = (
    *(f"numpy.{core}.multiarray.{each}" for core in ("core", "_core") for each in ("_reconstruct", "scalar")),
    "numpy.ndarray",
    "numpy.dtype",
)
_MEND = f"The paper's file is {YOLO.source}"


class _Unread:
    """Takes the place of NumPy's values in a checkpoint, such as its best score, so that none is built."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def fill(network: nn.Module, source: Path | Mapping[str, Tensor]) -> nn.Module:
    if not isinstance(source, Path):
        return load_weights(network, source)
    with source.open("rb") as file:
        start = file.read(_DARKNET_VERSION.size)
    try:
        if start.startswith(_TORCH_STARTS) or source.suffix == ".safetensors":
            weights = _read_ultralytics(source)
        else:
            weights = _read_darknet(source, start, network.state_dict())
        load_weights(network, weights, str(source))
        _check_values(source, network.state_dict())
    except TellError as error:
        raise TellError(f"{error} {_MEND}") from error
    return network


def _read_ultralytics(path: Path) -> Mapping[str, Tensor]:
    """A checkpoint with the weights under `model`, or the weights alone."""
    with torch.serialization.safe_globals([(_Unread, name) for name in _NUMPY_NAMES]):
        content = read_tensors(path)
    weights = content.get("model", content) if isinstance(content, dict) else content
    if not is_table_of_weights(weights):
        raise TellError(f"{path}: this has no table of weights under 'model'.")
    return weights


def _read_darknet(path: Path, start: bytes, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """After a version and a count of images, the file is only floats, so only its size shows its network."""
    if len(start) < _DARKNET_VERSION.size or max(_DARKNET_VERSION.unpack(start)) >= 1000:
        raise TellError(f"{path}: this is neither Darknet's .weights nor Ultralytics' .pt.")
    major, minor, _ = _DARKNET_VERSION.unpack(start)
    header = _DARKNET_VERSION.size + (8 if (major, minor) >= (0, 2) else 4)  # the count was once 32 bits
    layers = dict.fromkeys(name.rsplit(".", 2)[0] for name in state)
    names = [name for layer in layers for part in _DARKNET_ORDER if (name := f"{layer}.{part}") in state]
    counts = [state[name].numel() for name in names]
    found, expected = path.stat().st_size, header + 4 * sum(counts)
    if found != expected:
        fault = "was cut short, or is of a smaller network" if found < expected else "is of a larger network"
        raise TellError(
            f"{path}: this has {found:,} bytes, and YOLOv3-SPP for 80 classes has {expected:,}, "
            f"so it {fault}."
        )
    values = torch.from_numpy(np.fromfile(path, "<f4", offset=header).astype(np.float32, copy=False))
    return {
        name: part.view(state[name].shape) for name, part in zip(names, values.split(counts), strict=True)
    }


def _check_values(path: Path, state: Mapping[str, Tensor]) -> None:
    """With such values the network would find nothing in any photo, and nobody would be told."""
    for name, tensor in state.items():
        if not tensor.sum().isfinite() or (name.endswith("running_var") and tensor.min() < 0):
            raise TellError(f"{path}: this is damaged, since {name} has impossible values.")
