"""A batch of tensors, and how examples' rows are padded into one buffer that moves in one copy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tell.data.context import Context, Features
from tell.data.example import Example

_ALIGNMENT = 256  # bytes, as a GPU's allocator gives, and its fastest kernels need


@dataclass(frozen=True)
class Batch:
    """What a model reads, padded and on its device.

    Attributes:
        inputs: By name, what the model's extractors and its `prepare_inputs` gave for the examples.
        caption_ids: (batch, length), from the start marker on. None when captions are to be written.
        caption_mask: (batch, length), true within each caption's length.
        examples: For parts that read more of them. A model that is captured in a CUDA graph gets none.
    """

    inputs: Mapping[str, Context]
    caption_ids: Tensor | None = None
    caption_mask: Tensor | None = None
    examples: Sequence[Example] = ()


def padded_size(longest: int, most: int | None = None, least: int = 64) -> int:
    """The first of `least`, twice that and so on that holds `longest`. So there are few sizes in all."""
    size = least * 2 ** math.ceil(math.log2(max(1, longest / least)))
    return max(longest, min(size, most or size))


class _Slot(NamedTuple):
    start: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize

    def view(self, buffer: Tensor) -> Tensor:
        return buffer[self.start : self.stop].view(self.dtype).view(self.shape)


class Packed:
    """Groups of rows, each padded with zeros to its length, with its mask, and all in one buffer on the host.

    A group's rows have the same fields of a Context. Without `vectors`, its vectors are 0 wide.
    """

    def __init__(
        self, groups: Mapping[str, Sequence[Features]], lengths: Mapping[str, int], pin: bool = False
    ) -> None:
        arrays = {name: _by_field(rows) for name, rows in groups.items()}
        self._slots: dict[str, dict[str, _Slot]] = {name: {} for name in groups}
        size = 0
        for name, fields in arrays.items():
            for field, rows in fields.items():
                dtype = torch.from_numpy(np.empty(0, np.result_type(*{each.dtype for each in rows}))).dtype
                slot = _Slot(size, (len(rows), lengths[name], *rows[0].shape[1:]), dtype)
                self._slots[name][field], size = slot, math.ceil(slot.stop / _ALIGNMENT) * _ALIGNMENT
        self._buffer = torch.empty(size, dtype=torch.uint8, pin_memory=pin)
        for name, fields in arrays.items():
            for field, rows in fields.items():
                # Through NumPy, since torch would start a pool of threads in each worker.
                for padded, row in zip(
                    self._slots[name][field].view(self._buffer).numpy(), rows, strict=True
                ):
                    padded[: len(row)], padded[len(row) :] = row, 0

    def to(self, device: torch.device) -> dict[str, Context]:
        buffer, contexts = self._buffer.to(device, non_blocking=device.type == "cuda"), {}
        for name, slots in self._slots.items():
            fields = {field: slot.view(buffer) for field, slot in slots.items()}
            contexts[name] = Context(
                **{"vectors": torch.empty(*slots["mask"].shape, 0, device=device)} | fields
            )
        return contexts


def row_length(row: Features) -> int:
    return len(next(iter(row.values())))


def _by_field(rows: Sequence[Features]) -> dict[str, list[np.ndarray]]:
    fields = {field: [row[field].numpy(force=True) for row in rows] for field in rows[0]}
    return fields | {"mask": [np.ones(row_length(row), bool) for row in rows]}
