"""What a decoder attends over."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from tell.text import Tokenizer

Features = dict[str, Tensor]
"""One example's part of a Context, by field name, without the batch axis or the mask."""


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
