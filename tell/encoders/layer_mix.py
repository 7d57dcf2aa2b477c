"""The learned mix of RoBERTa's layers (paper, equation 1)."""

from typing import Any

import torch
from torch import Tensor, nn

# Values widened at a time. On a CPU they stay in its cache, and a GPU wants few, large kernels.
_CPU_CHUNK, _ACCELERATOR_CHUNK = 2**18, 2**26


class LayerMix(nn.Module):
    """A weighted mean of the layers: the sum over l of softmax(weights)[l] * layer[l]."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.rand(layers))

    @property
    def shares(self) -> Tensor:
        return self.weights.softmax(dim=0)

    def forward(self, layers: Tensor) -> Tensor:
        return weighted_sum(self.shares, layers)


def weighted_sum(shares: Tensor, layers: Tensor) -> Tensor:
    """(layers,) and frozen (..., layers, width) to (..., width), in the type of `shares`."""
    if torch.compiler.is_compiling():  # which makes one kernel of this, and never holds the products
        return (shares[:, None] * layers).sum(dim=-2)
    mixed = _WeightedSum.apply(shares, layers.flatten(end_dim=-3))
    return mixed.unflatten(0, layers.shape[:-2])


class _WeightedSum(torch.autograd.Function):
    """Widens fp16 layers a chunk at a time. Autograd would keep them all in fp32: 52 MB an article."""

    @staticmethod
    def forward(context: Any, shares: Tensor, layers: Tensor) -> Tensor:
        context.save_for_backward(layers)
        mixed, size = shares.new_empty(len(layers), 1, layers.size(2)), _chunk_size(layers)
        for chunk, into in zip(layers.split(size), mixed.split(size), strict=True):
            torch.bmm(shares.expand(len(chunk), 1, -1), chunk.to(shares.dtype), out=into)
        return mixed.squeeze(1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (layers,) = context.saved_tensors
        by_position, size = gradient.new_empty(len(layers), 1, layers.size(1)), _chunk_size(layers)
        chunks = (each.split(size) for each in (layers, gradient, by_position))
        for chunk, part, into in zip(*chunks, strict=True):
            torch.bmm(part[:, None], chunk.to(gradient.dtype).mT, out=into)
        return by_position.sum(dim=(0, 1)), None


def _chunk_size(layers: Tensor) -> int:
    return max(1, (_CPU_CHUNK if layers.is_cpu else _ACCELERATOR_CHUNK) // layers.shape[1:].numel())
