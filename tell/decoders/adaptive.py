"""How tokens go into the paper's two decoders, and how they come out (paper, equation 5).

Adaptive input and adaptive softmax share one set of tables. Cutoffs split the vocabulary into bands. The head
predicts the first band's tokens and each other band as a whole, so a rare band's large table need be
multiplied only for targets that lie in it. Which those are depends on the data, so with static shapes it is
multiplied for all.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.config.schema import Fraction, PositiveFloat, PositiveInt
from tell.data import Context
from tell.decoders.decoder import Decoder, Prediction, xavier_linear
from tell.encoders.onednn import linear
from tell.text import Tokenizer

_FIRST_ROW = 2  # of the table of positions. fairseq counts from one past the padding id.
Seen = dict[str, list[Tensor]]
"""Where a decoder notes its attention weights, by context."""


class AdaptiveVocabulary(nn.Module):
    static_shapes = False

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
        """(...) to (..., width). Every band embeds every id, since picking its own would wait for a GPU."""
        embedded = torch.zeros((), device=ids.device)
        for (start, stop), table, project in zip(
            self.bands, self.tables, self.input_projections, strict=True
        ):
            own = project(table((ids - start).clamp(0, stop - start - 1))).float()
            embedded = torch.where((ids >= start)[..., None], own, embedded)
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
        flat, ids = hidden.flatten(end_dim=-2), targets.flatten()
        in_head, in_tail = ids, torch.zeros(len(flat), device=flat.device)
        for band, (start, stop) in enumerate(self.bands[1:], start=1):
            inside = (ids >= start) & (ids < stop)
            rows = slice(None) if self.static_shapes else inside.nonzero()[:, 0]
            picked = _pick(self._tail(flat[rows], band), (ids[rows] - start).clamp(0, stop - start - 1))
            in_tail[rows] += picked.where(inside[rows], 0)
            in_head = torch.where(inside, self.bands[0][1] + band - 1, in_head)
        return (_pick(self._head(flat), in_head) + in_tail).view(targets.shape)

    def likeliest(self, hidden: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """The top of `log_probs`: (rows, width) to log-probabilities and ids, both (rows, count).

        No token is likelier than its band, so a CPU skips the tails that cannot hold one of the best.
        A GPU would have to be waited for to know which those are, so it skips none.
        """
        first_tail = self.bands[0][1]
        if self.static_shapes or not hidden.is_cpu or count > first_tail:
            best, ids = self.log_probs(hidden).topk(min(count, self.bands[-1][1]))
            return best, ids
        head = self._head(hidden)
        best, ids = head[:, :first_tail].topk(count)
        for band, (start, _) in enumerate(self.bands[1:], start=1):
            share = head[:, first_tail + band - 1]
            rows = (share > best[:, -1]).nonzero()[:, 0]
            rivals = torch.cat([best[rows], share[rows, None] + self._tail(hidden[rows], band)], dim=1)
            best[rows], places = rivals.topk(count)
            earlier = ids[rows].gather(1, places.clamp(max=count - 1))
            ids[rows] = torch.where(places < count, earlier, places - count + start)
        return best, ids

    def _head(self, hidden: Tensor) -> Tensor:
        logits = torch.cat([self._logits(hidden, 0), self.tail_selector(hidden)], dim=-1)
        return logits.log_softmax(dim=-1, dtype=torch.float32)

    def _tail(self, hidden: Tensor, band: int) -> Tensor:
        return self._logits(self.tail_projections[band - 1](hidden), band).log_softmax(
            dim=-1, dtype=torch.float32
        )

    def _logits(self, hidden: Tensor, band: int) -> Tensor:
        return linear(hidden, self.tables[band].get_parameter("weight"))


def _table(size: int, width: int) -> nn.Embedding:
    # As in the original, row 0 of every band starts at zero and learns only through the softmax.
    table = nn.Embedding(size, width, padding_idx=0)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[0])
    return table


def _pick(log_probs: Tensor, targets: Tensor) -> Tensor:
    return log_probs.gather(-1, targets[..., None]).squeeze(-1)


class Positions(nn.Module):
    """Sinusoidal positions, in the original's layout."""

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


class AdaptiveDecoder(Decoder):
    """Teacher forcing and search both go through a subclass's `read`, so they cannot disagree.

    Args:
        tokenizer: Of captions.
        width: Of the token embeddings.
        dropout: Wherever the original has it.
        vocab_size: At least the tokeniser's.
        cutoffs: The token ids at which the vocabulary's rarer bands begin.
        band_factor: Each band's table is this many times narrower than the one before.
    """

    has_fixed_state = takes_half_weights = suits_fp16 = True

    def __init__(
        self,
        tokenizer: Tokenizer,
        width: PositiveInt = 1024,
        dropout: Fraction = 0.1,
        vocab_size: PositiveInt = 50265,
        cutoffs: Sequence[PositiveInt] = (5000, 20000),
        band_factor: PositiveFloat = 1.0,
    ) -> None:
        super().__init__()
        if width % 2:
            raise ConfigurationError(f"width ({width}) must be even.")
        if not cutoffs or list(cutoffs) != sorted(set(cutoffs)) or cutoffs[-1] >= vocab_size:
            raise ConfigurationError(
                f"cutoffs must be one or more rising ids below vocab_size ({vocab_size})."
            )
        self.tokenizer, self.vocab_size, self.width = tokenizer, vocab_size, width
        self.vocabulary = AdaptiveVocabulary(vocab_size, width, cutoffs, band_factor)
        self.positions = Positions(self.max_tokens - 1, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        hidden, _ = self.read(ids[:, :-1], self.start(contexts))
        return Prediction(self.vocabulary.log_probs_of(hidden, ids[:, 1:]), hidden)

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        hidden, _ = self.read(ids[:, :-1], self.start(contexts))
        return Prediction(self.vocabulary.log_probs(hidden), hidden)

    def step(self, ids: Tensor, state: Any) -> tuple[Prediction, Any]:
        hidden, state = self.read(ids[:, None], state)
        return Prediction(self.vocabulary.log_probs(hidden[:, 0]), hidden[:, 0]), state

    def likeliest(self, ids: Tensor, state: Any, count: int) -> tuple[Tensor, Tensor, Any]:
        if type(self).step is not AdaptiveDecoder.step:  # a subclass's own must not be passed by
            return super().likeliest(ids, state, count)
        hidden, state = self.read(ids[:, None], state)
        return *self.vocabulary.likeliest(hidden[:, 0], count), state

    def attention(self, ids: Tensor, contexts: Mapping[str, Context]) -> dict[str, Tensor]:
        seen: Seen = {name: [] for name in contexts}
        self.read(ids[:, :-1], self.start(contexts), seen)
        return {name: self.gather(weights) for name, weights in seen.items()}

    def gather(self, weights: list[Tensor]) -> Tensor:
        """What `read` noted of one context, as (batch, length, positions)."""
        raise NotImplementedError

    def embed(self, ids: Tensor, position: Tensor) -> Tensor:
        """(batch, length), whose first column is at `position` in the caption, to (batch, length, width)."""
        positions = self.positions(ids != self.tokenizer.vocabulary.pad_id, position)
        return self.dropout(self.vocabulary.embed(ids) + positions).to(
            self.vocabulary.tail_selector.weight.dtype
        )

    def read(self, ids: Tensor, state: Any, seen: Seen | None = None) -> tuple[Tensor, Any]:
        """Goes on from `state` by any number of tokens: (batch, length) to (batch, length, width)."""
        raise NotImplementedError
