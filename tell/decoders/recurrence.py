"""A linear map that a recurrent network applies at every token."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from tell.decoders.layers import autocast, linear

Map = Callable[[Tensor], Tensor]


def recurrent_map(weight: Tensor, bias: Tensor | None, length: int, rows: int) -> Map:
    """To be called once for each of `length` tokens, on (rows, inputs).

    Autograd would make a gradient as large as the weight at each token, and add them up. Here one product
    gives their sum.
    """
    weight = autocast(weight)
    # A weight that is packed for captioning stays so. torch.compile cannot follow a list that fills later.
    if not weight.requires_grad or torch.compiler.is_compiling():
        return partial(linear, weight=weight, bias=bias)
    inputs: list[Tensor] = []
    zeros = iter(_WeightGradient.apply(weight, inputs, length, rows).unbind())

    def apply(x: Tensor) -> Tensor:
        inputs.append(x.detach())
        return linear(x, weight.detach(), bias) + next(zeros)

    return apply


class _WeightGradient(torch.autograd.Function):
    """Gives zeros to add to each token's output. Their gradient is that of all the outputs."""

    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: list[Tensor], length: int, rows: int) -> Tensor:
        context.inputs = inputs
        return weight.new_zeros(length, rows, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inputs = torch.cat([each.to(gradient.dtype) for each in context.inputs])
        return gradient.flatten(end_dim=1).T @ inputs, None, None, None
