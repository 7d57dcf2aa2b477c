"""Adaptive input and adaptive softmax over one set of tables (paper, section 3.2).

Cutoffs split the vocabulary into bands. The head predicts the first band's tokens and each other
band as a whole, so a rare band's large table is multiplied only for targets that lie in it.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.decoders.layers import xavier_linear


class AdaptiveVocabulary(nn.Module):
    def __init__(self, size: int, width: int, cutoffs: Sequence[int], factor: float) -> None:
        super().__init__()
        self.width = width
        self.bands = list(pairwise([0, *cutoffs, size]))
        widths = [max(1, int(width / factor**band)) for band in range(len(self.bands))]
        self.tables = nn.ModuleList(
            _table(stop - start, each) for (start, stop), each in zip(self.bands, widths, strict=True)
        )
        self.input_projections = nn.ModuleList(xavier_linear(each, width, bias=False) for each in widths)
        self.tail_projections = nn.ModuleList(xavier_linear(width, each, bias=False) for each in widths[1:])
        self.tail_selector = xavier_linear(width, len(cutoffs), bias=False)

    def embed(self, ids: Tensor) -> Tensor:
        """(...) to (..., width)."""
        embedded = torch.zeros(*ids.shape, self.width, device=ids.device)
        for band, (start, stop) in enumerate(self.bands):
            inside = (ids >= start) & (ids < stop)
            embedded[inside] = self.input_projections[band](self.tables[band](ids[inside] - start)).float()
        return embedded * self.width**0.5

    def log_probs(self, hidden: Tensor) -> Tensor:
        """(..., width) to (..., vocabulary)."""
        head, first_tail = self._head(hidden), self.bands[0][1]
        tails = [
            head[..., first_tail + band - 1, None] + self._tail(hidden, band)
            for band in range(1, len(self.bands))
        ]
        return torch.cat([head[..., :first_tail], *tails], dim=-1)

    def log_probs_of(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """The same, for one target at each position: (..., width) and (...) to (...)."""
        head_targets, tails = targets.clone(), torch.zeros(targets.shape, device=targets.device)
        for band, (start, stop) in enumerate(self.bands[1:], start=1):
            inside = (targets >= start) & (targets < stop)
            head_targets[inside] = self.bands[0][1] + band - 1
            tails[inside] = _pick(self._tail(hidden[inside], band), targets[inside] - start)
        return _pick(self._head(hidden), head_targets) + tails

    def _head(self, hidden: Tensor) -> Tensor:
        logits = torch.cat([self._logits(hidden, 0), self.tail_selector(hidden)], dim=-1)
        return logits.log_softmax(dim=-1, dtype=torch.float32)

    def _tail(self, hidden: Tensor, band: int) -> Tensor:
        return self._logits(self.tail_projections[band - 1](hidden), band).log_softmax(
            dim=-1, dtype=torch.float32
        )

    def _logits(self, hidden: Tensor, band: int) -> Tensor:
        return functional.linear(hidden, self.tables[band].get_parameter("weight"))


def _table(size: int, width: int) -> nn.Embedding:
    # As in the original, row 0 of every band starts at zero and learns only through the softmax.
    table = nn.Embedding(size, width, padding_idx=0)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[0])
    return table


def _pick(log_probs: Tensor, targets: Tensor) -> Tensor:
    return log_probs.gather(-1, targets[..., None]).squeeze(-1)
