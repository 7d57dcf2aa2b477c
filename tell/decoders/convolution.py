"""Dynamic convolution (paper, equations 6 to 10): a token predicts a kernel over the tokens up to itself."""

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
            history: (batch, heads, kernel size - 1, width / heads), from the call before. None at the start.

        Returns:
            The output, shaped as `x`, and the history for the next call.
        """
        gated = functional.glu(self.gate(self.dropout(x)))  # equation 6
        by_head = gated.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if history is None:
            history = by_head.new_zeros(len(x), self.heads, self.kernel_size - 1, by_head.size(-1))
        inputs = torch.cat([history, by_head], dim=2)

        kernels = self.kernel(gated).unflatten(-1, (self.heads, -1)).softmax(dim=-1)  # equation 8
        mixed = _band(self.dropout(kernels).transpose(1, 2)) @ inputs  # equation 7
        joined = mixed.transpose(1, 2).flatten(2)  # equation 9
        return self.output(joined), inputs[:, :, x.size(1) :]


def _band(kernels: Tensor) -> Tensor:
    """Shifts row t right by t, so that the convolution is one matrix product.

    (..., length, kernel size) to (..., length, length + kernel size - 1).
    """
    length = kernels.size(-2)
    return functional.pad(kernels, (0, length)).flatten(-2)[..., :-length].unflatten(-1, (length, -1))
