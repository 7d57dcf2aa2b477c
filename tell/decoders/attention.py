"""Multi-head attention over one context (paper, equations 11 to 16).

Captions are short and articles long. So where it is cheaper, the key and value matrices are folded into
the few queries and readings, and the context is never projected. That only regroups the products:

    q · (K x) = (Kᵀ q) · x        Σ λ (V x) = V (Σ λ x)
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.data import Context
from tell.decoders.decoder import Rows, autocast, xavier_linear

_FOLDED_SLOWNESS = 1.5  # folded matrices are thin, so each multiplication takes longer
_EXTRA_COLUMNS = 16  # two are used, and the rest keep rows aligned for matrix kernels


@dataclass(frozen=True)
class ContextSource:
    """A context, as every block's attention reads it. Two slots follow its positions: one whose key and
    value are learned, and one where both are zero. So an empty context needs no special case."""

    vectors: Tensor  # (examples, positions, context width)
    mask: Tensor  # (examples, 1, 1, positions + 2)

    @classmethod
    def of(cls, context: Context) -> Self:
        return cls(autocast(context.vectors), functional.pad(context.mask, (0, 2), value=True)[:, None, None])

    @cached_property
    def extended(self) -> Tensor:
        """With rows for the slots, a column that marks positions, and one that marks the learned slot.

        Its product with `_extend`'s matrix is all the keys, or all the values, with biases and slots.
        """
        _, positions, width = self.vectors.shape
        extended = functional.pad(self.vectors, (0, _EXTRA_COLUMNS, 0, 2))
        marks = extended.detach()  # they are constants, and autograd would copy the gradient for each
        marks[:, :positions, width] = marks[:, positions, width + 1] = 1
        return extended[:, None]

    def select(self, examples: Tensor) -> Self:
        return type(self)(self.vectors[examples], self.mask[examples])


class Memory(NamedTuple):
    """What one attention computes once, however many tokens follow."""

    key: Tensor
    """(examples, heads, positions + 2, head width). If folded, the matrix: (heads, head width, extended)."""
    value: Tensor
    folded: bool

    def select(self, examples: Tensor) -> "Memory":
        return self if self.folded else Memory(self.key[examples], self.value[examples], folded=False)


class ContextAttention(nn.Module):
    def __init__(self, width: int, context_width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        # Where the widths agree, the original initialises these three as one tall matrix.
        gain = 0.5**0.5 if context_width == width else 1.0
        self.query = xavier_linear(width, width, gain=gain)
        self.key = xavier_linear(context_width, width, gain=gain)
        self.value = xavier_linear(context_width, width, gain=gain)
        self.output = xavier_linear(width, width)
        self.slot_key = nn.Parameter(torch.randn(width) * width**-0.5)
        self.slot_value = nn.Parameter(torch.randn(width) * width**-0.5)
        self.dropout = nn.Dropout(dropout)

    def folding_pays(self, source: ContextSource, queries: int) -> bool:
        """By the multiplications that each way takes, for so many queries to each example.

        A GPU multiplies the wide, unfolded matrices so much more efficiently that it never pays there.
        """
        if not source.vectors.is_cpu:
            return False
        _, positions, context_width = source.vectors.shape
        folded = queries * context_width * (self.width + self.heads * positions)
        return _FOLDED_SLOWNESS * folded < positions * self.width * (context_width + queries)

    def remember(self, source: ContextSource, queries: int, earlier: Memory | None = None) -> Memory:
        """Equations 12 and 13. A folded memory is replaced once a search has widened too far for it."""
        folded = self.folding_pays(source, queries)
        if earlier is not None and (folded or not earlier.folded):
            return earlier
        key, value = (
            autocast(_extend(linear, slot)).unflatten(0, (self.heads, -1))
            if folded
            else _with_slots(self._by_head(linear(source.vectors)), slot)
            for linear, slot in ((self.key, self.slot_key), (self.value, self.slot_value))
        )
        return Memory(key, value, folded)

    def forward(self, x: Tensor, source: ContextSource, memory: Memory, rows: Rows) -> Tensor:
        """(rows, length, width) to the same."""
        queries, keys, values = self._operands(x, source, memory, rows)
        if self.training and x.is_cpu:  # no fused kernel has dropout there, and torch's stand-in copies keys
            read = self.dropout(_weigh(queries, keys, source.mask)) @ values  # equation 15
        else:
            read = functional.scaled_dot_product_attention(
                queries, keys, values, source.mask, self.dropout.p * self.dropout.training, scale=1.0
            )
        if memory.folded:
            read = torch.einsum("ehqc,hdc->ehqd", read[:, 0].unflatten(1, (self.heads, -1)), memory.value)
        return self.output(rows.ungroup(read.transpose(1, 2).flatten(2)))  # equation 16

    def weights(self, x: Tensor, source: ContextSource, memory: Memory, rows: Rows) -> Tensor:
        """What `forward` averages by, as the heads' mean: (rows, length, positions), without the slots."""
        queries, keys, _ = self._operands(x, source, memory, rows)
        by_head = _weigh(queries, keys, source.mask).flatten(1, 2).unflatten(1, (self.heads, -1))
        return rows.ungroup(by_head.mean(dim=1)[..., :-2])

    def _operands(self, x: Tensor, source: ContextSource, memory: Memory, rows: Rows) -> tuple[Tensor, ...]:
        """Scaled queries (equation 11), keys and values. Folded, all heads read the context as one head."""
        queries = self._by_head(rows.group(self.query(x)) * (self.width // self.heads) ** -0.5)
        if not memory.folded:
            return queries, memory.key, memory.value
        queries = torch.einsum("ehqd,hdc->ehqc", queries, memory.key).flatten(1, 2)[:, None]
        return queries, source.extended, source.extended

    def _by_head(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)


def _weigh(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Equation 14."""
    scores = _Scores.apply(autocast(queries), autocast(keys))
    return (scores + torch.where(mask, 0.0, -torch.inf)).softmax(dim=-1)


class _Scores(torch.autograd.Function):
    """`queries @ keys.mT`. Autograd lays the keys' gradient out transposed, which is slow to make and add."""

    @staticmethod
    def forward(context: Any, queries: Tensor, keys: Tensor) -> Tensor:
        context.save_for_backward(queries, keys)
        return queries @ keys.mT

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        queries, keys = context.saved_tensors
        return gradient @ keys, gradient.mT @ queries if context.needs_input_grad[1] else None


def _with_slots(projected: Tensor, learned: Tensor) -> Tensor:
    """Joining by head also lays each head's vectors side by side, as every token will read them."""
    examples, heads, _, _ = projected.shape
    learned = learned.to(projected.dtype).view(heads, 1, -1)
    return torch.cat([projected, functional.pad(learned, (0, 0, 0, 1)).expand(examples, -1, -1, -1)], dim=2)


def _extend(linear: nn.Linear, slot: Tensor) -> Tensor:
    """The matrix, with its bias and the learned slot as further columns."""
    columns = functional.pad(torch.stack([linear.bias, slot], dim=1), (0, _EXTRA_COLUMNS - 2))
    return torch.cat([linear.weight, columns], dim=1)
