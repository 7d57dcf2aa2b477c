"""Matrix products on a CPU by oneDNN's kernels, in fp32 or in int8.

With the few rows of a search or a batch of captions, they are up to twice as fast as torch's default. They
are private to torch, so they are used only once they have given the right answer on a small matrix.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, cached_property, reduce
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.common.runtime import cpu_has

_SMALLEST = 512 * 512  # a smaller matrix stays in the CPU's cache, and gains nothing
_SMALLEST_UNPACKED = 2**19
_BLOCK = 32  # channels that int8 turns together


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch's `linear`, by oneDNN where that is faster. It can be trained through."""
    is_faster = (
        not torch.compiler.is_compiling()  # which chooses kernels itself
        and x.is_cpu
        and x.dtype == weight.dtype == torch.float32
        and not torch.is_autocast_enabled("cpu")
        and not isinstance(weight, PackedWeight)
        and weight.numel() >= _SMALLEST_UNPACKED
        and x.numel() > x.size(-1)  # one row only streams the weight
        and torch.backends.mkldnn.enabled
        and _beats_mkl()
    )
    if not is_faster:
        return functional.linear(x, weight, bias)
    rows = _Product.apply(x.flatten(end_dim=-2).contiguous(), weight.contiguous(), bias)
    return rows.unflatten(0, x.shape[:-1])


@cache
def _beats_mkl() -> bool:
    """With only AVX2, oneDNN takes about a fifth longer than MKL on a weight that is not packed."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and PackedWeight.runs_on(torch.device("cpu"))


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """(rows, inputs) and (outputs, inputs) to (rows, outputs)."""
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _Product.apply(gradient, weight.T, None) if needed[0] else None,
            _Product.apply(gradient.T, rows.T, None) if needed[1] else None,
            gradient.sum(dim=0) if needed[2] else None,
        )


class PackedWeight(nn.Parameter):
    """A weight that no longer changes, and so is laid out for the kernel once and not for each product.

    It is an ordinary weight to every function but torch's `linear`, so that no layer needs to know of it.
    The packed copy is made at first use, which an embedding table may never come to.
    """

    @classmethod
    def runs_on(cls, device: torch.device) -> bool:
        if device.type != "cpu" or not cpu_has("avx2"):
            return False
        weight, rows = torch.linspace(-1, 2, 6 * _BLOCK, dtype=torch.float32).cos().view(2, 3, _BLOCK)
        try:
            found = functional.linear(rows, cls(weight, requires_grad=False), weight[:, 0].contiguous())
            return torch.allclose(found, rows @ weight.T + weight[:, 0], rtol=0.05, atol=0.2)
        except Exception:  # another torch may have dropped or changed them, in any way
            return False

    @classmethod
    def put_into(cls, network: nn.Module) -> None:
        """In place of each large matrix, which must not change afterwards. Tied weights stay tied."""
        for weight in network.requires_grad_(False).parameters():
            if weight.dtype == torch.float32 and weight.dim() == 2 and weight.numel() >= _SMALLEST:
                weight.__class__ = cls

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        # Tensor's own calls the function as if no argument were of a subclass.
        return Tensor.__torch_function__(
            _packed_linear if func is functional.linear else func, (), args, kwargs
        )

    @cached_property
    def packed(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self)

    def map_rows(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        """(rows, inputs) to (rows, outputs)."""
        return _product(rows, self.packed, bias)


class Int8Weight(PackedWeight):
    """Close, and not exact. Each output and each token has its own scale, so nothing is calibrated.

    A transformer has a few channels that dwarf the rest, and would take up a token's whole scale. So both
    sides are first turned by one orthogonal matrix, which spreads those channels out and keeps the product.
    """

    @staticmethod
    def largest_code() -> int:
        """Without VNNI, a CPU adds pairs of products in 16 bits, which full weights would overflow."""
        return 127 if cpu_has("avx512_vnni") else 63

    @classmethod
    def scheme(cls) -> str:
        """For the keys of stored features. Raise its number when a change to the code changes the output."""
        return f"int8 1, to {cls.largest_code()}"

    @cached_property
    def packed(self) -> tuple[Tensor, Tensor, Tensor]:
        """The codes, and each output's scale and zero point."""
        codes, scales = _round(self, self.largest_code())
        zeros = torch.zeros(len(codes), dtype=torch.long)
        return torch.ops.onednn.qlinear_prepack(codes.to(torch.int8), None), scales.flatten(), zeros

    def map_rows(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        codes, scales = _round(rows, 127)
        unsigned = codes.add_(128).to(torch.uint8)
        output = torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, *self.packed, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return output.mul_(scales) if bias is None else torch.addcmul(bias, output, scales, out=output)


def _packed_linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if not isinstance(weight, PackedWeight) or not input.numel():
        return functional.linear(input, weight, bias)
    if torch.is_autocast_enabled("cpu"):
        with torch.autocast("cpu", enabled=False):
            return _packed_linear(input.float(), weight, bias)
    return weight.map_rows(input.reshape(-1, input.size(-1)), bias).view(*input.shape[:-1], -1)


def _round(rows: Tensor, largest_code: int) -> tuple[Tensor, Tensor]:
    """(rows, width), turned, to whole numbers of the same shape, and their scales (rows, 1)."""
    block = math.gcd(_BLOCK, rows.size(1))
    turned = (rows.reshape(-1, block) @ _hadamard(block)).view(rows.shape)
    largest = torch.maximum(turned.amax(dim=1, keepdim=True), -turned.amin(dim=1, keepdim=True))
    scales = largest.clamp_(min=1e-30) / largest_code
    return turned.div_(scales).round_(), scales


@cache
def _hadamard(size: int) -> Tensor:
    pair = torch.tensor([[1, 1], [1, -1]], dtype=torch.float32)
    return reduce(torch.kron, [pair] * (size.bit_length() - 1), pair.new_ones(1, 1)) / size**0.5
