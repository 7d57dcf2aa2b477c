"""Multi-head attention over one context (paper, section 3.2)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.data import Context
from tell.decoders.layers import xavier_linear


class Memory(NamedTuple):
    """A context as attention reads it, computed once however many tokens follow."""

    keys: Tensor  # (batch, heads, positions + 2, width / heads)
    values: Tensor  # likewise
    mask: Tensor  # (batch, 1, 1, positions + 2)


class ContextAttention(nn.Module):
    """Two slots follow every context, one learned and one zero, so an empty context needs no special case."""

    def __init__(self, width: int, context_width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        # Where the widths agree, the original initialises these three as one tall matrix.
        gain = 0.5**0.5 if context_width == width else 1.0
        self.query = xavier_linear(width, width, gain=gain)
        self.key = xavier_linear(context_width, width, gain=gain)
        self.value = xavier_linear(context_width, width, gain=gain)
        self.output = xavier_linear(width, width)
        self.slot_key = nn.Parameter(torch.randn(width) * width**-0.5)
        self.slot_value = nn.Parameter(torch.randn(width) * width**-0.5)

    def remember(self, context: Context) -> Memory:
        return Memory(
            keys=self._by_head(_with_slots(self.key(context.vectors), self.slot_key)),
            values=self._by_head(_with_slots(self.value(context.vectors), self.slot_value)),
            mask=functional.pad(context.mask, (0, 2), value=True)[:, None, None],
        )

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        """(batch, length, width) to the same."""
        attended = functional.scaled_dot_product_attention(
            self._by_head(self.query(x)), *memory, dropout_p=self.dropout if self.training else 0.0
        )
        return self.output(attended.transpose(1, 2).flatten(2))

    def weights(self, x: Tensor, memory: Memory) -> Tensor:
        """What `forward` averages by, as the heads' mean: (batch, length, positions), without the slots."""
        scores = self._by_head(self.query(x)) @ memory.keys.mT / memory.keys.size(-1) ** 0.5
        return scores.masked_fill(~memory.mask, -torch.inf).softmax(dim=-1).mean(dim=1)[..., :-2]

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _with_slots(projected: Tensor, learned: Tensor) -> Tensor:
    slots = torch.stack([learned, torch.zeros_like(learned)]).to(projected.dtype)
    return torch.cat([projected, slots.expand(len(projected), -1, -1)], dim=1)
