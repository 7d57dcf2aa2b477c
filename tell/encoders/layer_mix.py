"""The learned mix of RoBERTa's layers (paper, section 3.1)."""

import torch
from torch import Tensor, nn


class LayerMix(nn.Module):
    """A weighted mean of the layers: the sum over l of softmax(weights)[l] * layer[l]."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.rand(layers))

    def forward(self, layers: Tensor) -> Tensor:
        """(batch, tokens, layers, width) to (batch, tokens, width)."""
        shares = self.weights.softmax(dim=0).expand(*layers.shape[:2], 1, -1)
        return (shares @ layers).squeeze(2)
