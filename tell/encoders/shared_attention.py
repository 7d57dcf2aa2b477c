"""An attention for transformers' models in which a search's rows share their example's keys and values.

transformers itself copies those for each beam, and again at each token.
"""

from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn


class SharedRows(NamedTuple):
    mask: Tensor
    """(examples, 1, 1, positions). An attention that is given this very tensor is over the contexts."""
    examples: Tensor
    """(rows,), which example each row is of."""
    slots: Tensor
    """(rows,), each row's number among its example's."""
    most: int
    """Rows of any one example."""
    is_grid: bool
    """Whether every example has that many rows, in order, so that none needs moving."""
    seen: list[Tensor] | None = None
    """If given, each layer adds its heads' mean weights: (rows, length, positions)."""

    @classmethod
    def of(cls, mask: Tensor, examples: Tensor) -> "SharedRows":
        counts = nn.functional.one_hot(examples, len(mask)).cumsum(dim=0)
        slots, most = counts.gather(1, examples[:, None])[:, 0] - 1, int(counts.max())
        grid = torch.arange(len(mask) * most, device=examples.device) // most
        return cls(mask, examples, slots, most, torch.equal(examples, grid))

    def group(self, rows: Tensor) -> Tensor:
        """(rows, ...) to (examples, most, ...)."""
        if self.is_grid:
            return rows.unflatten(0, (-1, self.most))
        grouped = rows.new_zeros(len(self.mask), self.most, *rows.shape[1:])
        grouped[self.examples, self.slots] = rows
        return grouped

    def ungroup(self, grouped: Tensor) -> Tensor:
        return grouped.flatten(0, 1) if self.is_grid else grouped[self.examples, self.slots]


@cache
def shared_attention() -> str:
    """Registers it, and returns its name."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import sdpa_mask

    def attend(
        module: nn.Module,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attention_mask: Tensor | None,
        shared_rows: SharedRows | None = None,
        **options: Any,
    ) -> tuple[Tensor, None]:
        """`query` is (rows, heads, length, head width), and the result (rows, length, heads, head width)."""
        if shared_rows is None or attention_mask is not shared_rows.mask:
            return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
        mask, examples, seen = shared_rows.mask, shared_rows.examples, shared_rows.seen
        if seen is not None:
            scores = query @ key[examples].mT * (options.get("scaling") or query.size(-1) ** -0.5)
            seen.append(scores.masked_fill(~mask[examples], -torch.inf).softmax(dim=-1).mean(dim=1))
        options.pop("position_bias", None)  # T5's is zero over a context
        queries = shared_rows.group(query).transpose(1, 2).flatten(2, 3)
        output, _ = sdpa_attention_forward(module, queries, key, value, attention_mask, **options)
        return shared_rows.ungroup(output.unflatten(1, (shared_rows.most, -1))), None

    AttentionInterface.register("tell_shared", attend)
    AttentionMaskInterface.register("tell_shared", sdpa_mask)
    return "tell_shared"
