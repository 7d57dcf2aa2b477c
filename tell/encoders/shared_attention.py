"""An attention for transformers' models in which a search's rows share their example's keys and values.

transformers itself copies those for each beam, and again at each token. Its masks also wait for the GPU, to
see whether a batch has any padding, and these never do.
"""

from functools import cache
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor, nn


class Grouping(Protocol):
    """Between (rows, length, width) and (examples, their rows * length, width)."""

    def group(self, x: Tensor) -> Tensor: ...

    def ungroup(self, x: Tensor) -> Tensor: ...


class SharedRows(NamedTuple):
    mask: Tensor
    """(examples, 1, 1, positions). An attention that is given this very tensor is over the contexts."""
    rows: Grouping
    seen: list[Tensor] | None = None
    """If given, each layer adds its heads' mean weights: (rows, length, positions)."""


@cache
def shared_attention(long_prompts: bool = False) -> str:
    """Registers it, and returns its name. With `long_prompts`, a CPU in bf16 takes `_attend_by_products`."""
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.integrations.sdpa_attention import sdpa_attention_forward
    from transformers.masking_utils import bidirectional_mask_function, sdpa_mask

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
        is_plain = not any(options.get(key) is not None for key in ("position_bias", "softcap", "s_aux"))
        if (
            long_prompts
            and query.is_cpu
            and value.dtype == torch.bfloat16
            and is_plain
            and not options.get("dropout")
        ):
            return _attend_by_products(query, key, value, attention_mask, options.get("scaling")), None
        if shared_rows is None or attention_mask is not shared_rows.mask:
            return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
        (mask, rows, seen), heads = shared_rows, query.size(1)
        queries = rows.group(query.transpose(1, 2).flatten(2)).unflatten(2, (heads, -1)).transpose(1, 2)
        if seen is not None:
            scores = queries @ key.mT * (options.get("scaling") or query.size(-1) ** -0.5)
            seen.append(rows.ungroup(scores.masked_fill(~mask, -torch.inf).softmax(dim=-1).mean(dim=1)))
        options.pop("position_bias", None)  # T5's is zero over a context
        output, _ = sdpa_attention_forward(module, queries, key, value, mask, **options)
        return rows.ungroup(output.flatten(2)).unflatten(2, (heads, -1)), None

    def make_mask(**options: Any) -> Tensor | None:
        if options.get("mask_function") is bidirectional_mask_function:
            padding = options.get("attention_mask")
            return None if padding is None else padding[:, None, None]
        return sdpa_mask(**options | {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False})

    name = "tell_long" if long_prompts else "tell_shared"
    AttentionInterface.register(name, attend)
    AttentionMaskInterface.register(name, make_mask)
    return name


def _attend_by_products(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    """torch's fused kernel uses none of a CPU's bf16 instructions, and takes twice as long as this.

    The query heads that share a key head are read together, so that its keys are not repeated.
    """
    rows, heads, length, width = query.shape
    queries = (query * (scale or width**-0.5)).reshape(rows, key.size(1), -1, width)
    scores = (queries @ key.mT).view(rows, heads, length, -1)
    if mask is not None:
        scores += torch.zeros_like(mask, dtype=scores.dtype).masked_fill_(~mask, -1e30)
    weights = scores.softmax(dim=-1).view(rows, key.size(1), -1, key.size(2))
    return (weights @ value).view(rows, heads, length, -1).transpose(1, 2).contiguous()
