"""Dynamic convolution (paper, section 3.2): each token predicts a kernel over the tokens up to itself."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.decoders.layers import normed_linear


class DynamicConvolution(nn.Module):
    def __init__(self, width: int, heads: int, kernel_size: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.kernel_size = heads, kernel_size
        self.gate = normed_linear(width, 2 * width)
        self.kernel = nn.Linear(width, heads * kernel_size, bias=False)
        self.output = normed_linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, history: Tensor | None) -> tuple[Tensor, Tensor]:
        """
        Args:
            x: (batch, length, width).
            history: (batch, kernel size - 1, width), from the call before. None at a caption's start.

        Returns:
            The output, shaped as `x`, and the history for the next call.
        """
        gated = functional.glu(self.gate(self.dropout(x)))
        batch, length, width = gated.shape
        if history is None:
            history = gated.new_zeros(batch, self.kernel_size - 1, width)
        inputs = torch.cat([history, gated], dim=1)

        kernels = self.dropout(self.kernel(gated).unflatten(-1, (self.heads, -1)).softmax(dim=-1))
        by_head = inputs.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        mixed = _band(kernels.transpose(1, 2)) @ by_head  # (batch, heads, length, width / heads)
        return self.output(mixed.transpose(1, 2).flatten(2)), inputs[:, length:]


def _band(kernels: Tensor) -> Tensor:
    """Shifts row t right by t, so that the convolution is one matrix product.

    (..., length, kernel size) to (..., length, length + kernel size - 1).
    """
    length = kernels.size(-2)
    return functional.pad(kernels, (0, length)).flatten(-2)[..., :-length].unflatten(-1, (length, -1))
