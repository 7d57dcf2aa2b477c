"""The tensors that a model reads: a Context for each input, padded together into a Batch.

`tell.models.collator` makes batches.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tell.data.example import Example
from tell.text import Tokenizer

Features = dict[str, Tensor]
"""One example's part of a Context, by field name, without the batch axis or the mask."""

_ALIGNMENT = 256  # bytes, as a GPU's allocator gives, and its fastest kernels need


@lru_cache(maxsize=4)  # indexing asks twice in a row: for the store's key, and for the tokens
def token_features(tokenizer: Tokenizer, text: str, max_tokens: int) -> Features:
    ids, spans = tokenizer.encode(text, max_tokens)
    return {
        "token_ids": torch.from_numpy(np.array(ids, np.int64)),
        "spans": torch.from_numpy(np.array(spans, np.int32)),
    }


@dataclass(frozen=True)
class Context:
    """Vectors and a mask, and what each position stands for. A row may have no positions at all.

    Attributes:
        vectors: (batch, positions, width). An extractor's may have more axes before the last.
        mask: (batch, positions), true at real positions.
        token_ids: (batch, positions), for text.
        spans: (batch, positions, 2), each token's characters in the example's passage.
        boxes: (batch, positions, 4), left, top, right and bottom as shares of the upright photo.
    """

    vectors: Tensor
    mask: Tensor
    token_ids: Tensor | None = None
    spans: Tensor | None = None
    boxes: Tensor | None = None

    @classmethod
    def collate(cls, rows: Sequence[Features], device: torch.device | str = "cpu") -> "Context":
        fields = {
            name: pad_sequence([row[name] for row in rows], batch_first=True).to(device) for name in rows[0]
        }
        lengths = torch.tensor([len(row["vectors"]) for row in rows], device=device)
        return cls(mask=torch.arange(fields["vectors"].size(1), device=device) < lengths[:, None], **fields)

    def row(self, index: int) -> "Context":
        """A batch of that one example, still padded."""
        return Context(
            **{name: each[index : index + 1] for name, each in vars(self).items() if each is not None}
        )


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
