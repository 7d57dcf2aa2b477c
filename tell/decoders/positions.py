"""Sinusoidal positions, in the original's layout."""

import torch
from torch import Tensor, nn

_FIRST_ROW = 2


class Positions(nn.Module):
    table: Tensor

    def __init__(self, length: int, width: int) -> None:
        super().__init__()
        frequencies = 10000.0 ** -(torch.arange(width // 2) / max(1, width // 2 - 1))
        angles = torch.arange(_FIRST_ROW + length)[:, None] * frequencies
        # Saved with the weights, because the original's checkpoints hold a rounded table of their own.
        self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], dim=1))

    def forward(self, real: Tensor, offset: Tensor) -> Tensor:
        """`real` (batch, length) is false at padding, which gets zero. Returns (batch, length, width).

        `offset` is a tensor, so that one CUDA graph serves every position.
        """
        rows = torch.arange(_FIRST_ROW, _FIRST_ROW + real.size(1), device=real.device) + offset
        return self.table[rows] * real[..., None]

    def start(self) -> Tensor:
        return self.table.new_zeros((), dtype=torch.long)
