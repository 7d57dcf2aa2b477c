"""Linear maps, initialised as in the original, and what else the decoders' layers share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from torch.utils.checkpoint import checkpoint

from tell.encoders.onednn import linear


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def normed_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Module:
    """Weight-normalised: each row is a learned length times a learned direction."""
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return weight_norm(layer)


def xavier_linear(inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def recomputed(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Calls it without keeping its activations. The backward pass calls it again, with the same dropout."""
    if not torch.is_grad_enabled():
        return function(*arguments, **options)
    return checkpoint(partial(function, **options), *arguments, use_reentrant=False)


def autocast(tensor: Tensor) -> Tensor:
    """Casts once. Left to itself, autocast would copy at every use, and keep each for the backward pass."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor
