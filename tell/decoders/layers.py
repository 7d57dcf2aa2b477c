"""Linear maps, initialised as in the original."""

from torch import nn
from torch.nn.utils.parametrizations import weight_norm


def normed_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Module:
    """Weight-normalised: each row is a learned length times a learned direction."""
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return weight_norm(layer)


def xavier_linear(inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
