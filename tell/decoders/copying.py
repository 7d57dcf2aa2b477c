"""Lets any decoder copy tokens from the article: p = gate * p(write) + (1 - gate) * p(copy)."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, suggest
from tell.config import Lazy
from tell.config.schema import PositiveInt
from tell.data import Context
from tell.decoders.decoder import Decoder, Prediction, Rows
from tell.text import Tokenizer

_IMPOSSIBLE = -1e4  # finite, so that a token that is not in the article has a gradient of zero and not NaN
_FIRST_GATE = 2.0  # mostly writing, which keeps a pretrained decoder as good as it was
_FIRST_FOLLOWING = 1.0
_PROBE = "The mayor of Lisbon spoke."


class _CopySource(NamedTuple):
    keys: Tensor
    """(examples, positions, width)"""
    ids: Tensor
    mask: Tensor


class _CopyState(NamedTuple):
    inner: Any
    source: _CopySource
    rows: Rows
    source_ids: Tensor
    """(rows, positions)"""
    matched: Tensor
    """(rows, positions), how many of the caption's last tokens stand just before each position."""


@Decoder.register("copy")
class CopyingDecoder(Decoder):
    """A pointer attends over the article. It favours the token after those that were just written, so a
    name that has been begun comes out whole.

    Args:
        decoder: The one that writes. Its token ids must be the article encoder's.
        source: The context to copy from.
        pointer_width: Of the pointer's queries and keys.
    """

    LONGEST_MATCH = 3
    capturable = has_fixed_state = True

    def __init__(
        self,
        context_widths: Mapping[str, int],
        decoder: Lazy[Decoder],
        source: str = "article",
        pointer_width: PositiveInt = 128,
    ) -> None:
        super().__init__()
        if source not in context_widths:
            raise ConfigurationError(
                f"source: no context is called '{source}'. {suggest(source, context_widths)}"
            )
        self.decoder, self.source = decoder.construct(context_widths=context_widths), source
        self.tokenizer, self.vocab_size = self.decoder.tokenizer, self.decoder.vocab_size
        self.width, self.max_tokens = self.decoder.width, self.decoder.max_tokens
        self.suits_fp16 = self.decoder.suits_fp16
        self.takes_half_weights = self.decoder.takes_half_weights
        self.query, self.key = (
            nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), nn.Linear(width, pointer_width))
            for width in (self.width, context_widths[source])
        )
        # From the hidden state: the gate, and how much a match of each length counts.
        self.controls = nn.Linear(self.width, 1 + self.LONGEST_MATCH)
        nn.init.zeros_(self.controls.weight)
        self.controls.bias.data = torch.tensor([_FIRST_GATE] + [_FIRST_FOLLOWING] * self.LONGEST_MATCH)

    def check_tokenizers(self, tokenizers: Mapping[str, Tokenizer | None]) -> None:
        self.decoder.check_tokenizers(tokenizers)
        tokenizer = tokenizers[self.source]
        if tokenizer and self.tokenizer.decode(tokenizer.split(_PROBE).ids) != tokenizer.decode(
            tokenizer.split(_PROBE).ids
        ):
            raise ConfigurationError(
                f"model.decoder: the encoder of '{self.source}' has other token ids than the decoder, so "
                "its tokens cannot be copied. Name one model or tokeniser in both."
            )

    def load_pretrained(self) -> None:
        self.decoder.load_pretrained()

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        written, copied, hidden = self._ways(ids, contexts)
        return Prediction(torch.logaddexp(written, copied.logsumexp(dim=-1)), hidden)

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        written, hidden = self.decoder.distributions(ids, contexts)
        source, gate, pointer = self._point_along(ids, hidden, contexts)
        copied = torch.zeros_like(written).scatter_add(
            2, source.ids[:, None].expand_as(pointer), pointer.exp()
        )
        copied = copied.clamp(min=torch.finfo(copied.dtype).tiny).log()  # or its gradient would be NaN
        return Prediction(torch.logaddexp(gate[..., None] + written, copied), hidden)

    def attention(self, ids: Tensor, contexts: Mapping[str, Context]) -> dict[str, Tensor]:
        """As far as a token was copied, where from. As far as it was written, where the writer looked."""
        written, copied, _ = self._ways(ids, contexts)
        shares = torch.cat([written[..., None], copied], dim=-1).softmax(dim=-1)
        inner = self.decoder.attention(ids, contexts) or {}
        weights = {name: each * shares[..., :1] for name, each in inner.items()}
        return weights | {self.source: weights.get(self.source, 0) + shares[..., 1:]}

    def _ways(self, ids: Tensor, contexts: Mapping[str, Context]) -> tuple[Tensor, Tensor, Tensor]:
        """Log-probabilities that each token is written (batch, length - 1), and that it is copied from each
        position (batch, length - 1, positions), and then the hidden states."""
        written, hidden = self.decoder(ids, contexts)
        source, gate, pointer = self._point_along(ids, hidden, contexts)
        copied = pointer.masked_fill(source.ids[:, None] != ids[:, 1:, None], _IMPOSSIBLE)
        return gate + written, copied, hidden

    def _point_along(
        self, ids: Tensor, hidden: Tensor, contexts: Mapping[str, Context]
    ) -> tuple[_CopySource, Tensor, Tensor]:
        """The source, and `_point` at every position of the given captions."""
        source = self._source(contexts)
        matches = [torch.zeros_like(source.ids)]
        for column in ids[:, :-1].T:
            matches.append(self._extend(matches[-1], column, source.ids))
        return source, *self._point(hidden, source, Rows.of(contexts), torch.stack(matches[1:], dim=1))

    def start(self, contexts: Mapping[str, Context]) -> _CopyState:
        source = self._source(contexts)
        return _CopyState(
            self.decoder.start(contexts), source, Rows.of(contexts), source.ids, torch.zeros_like(source.ids)
        )

    def step(self, ids: Tensor, state: _CopyState) -> tuple[Prediction, _CopyState]:
        (written, hidden), inner = self.decoder.step(ids, state.inner)
        source_ids, matched = state.source_ids, self._extend(state.matched, ids, state.source_ids)
        gate, pointer = self._point(hidden[:, None], state.source, state.rows, matched[:, None])
        # Only the article's tokens have two terms, so the rest stay as logarithms.
        mixed = gate + written
        copied = (
            torch.zeros_like(mixed).scatter_add_(1, source_ids, pointer[:, 0].exp()).gather(1, source_ids)
        )
        mixed.scatter_(1, source_ids, torch.logaddexp(mixed.gather(1, source_ids), copied.log()))
        return Prediction(mixed, hidden), state._replace(inner=inner, matched=matched)

    def reorder(self, state: _CopyState, rows: Tensor) -> _CopyState:
        inner = self.decoder.reorder(state.inner, rows)
        reordered, kept = state.rows.reorder(rows)
        source = state.source if kept is None else _CopySource(*(each[kept] for each in state.source))
        return _CopyState(inner, source, reordered, state.source_ids[rows], state.matched[rows])

    def _source(self, contexts: Mapping[str, Context]) -> _CopySource:
        context = contexts[self.source]
        if context.token_ids is None:
            raise ConfigurationError(
                f"model.decoder.source: the context '{self.source}' has no tokens to copy. Use an encoder "
                "such as roberta or seq2seq for it."
            )
        return _CopySource(self.key(context.vectors), context.token_ids, context.mask)

    def _extend(self, matched: Tensor, ids: Tensor, source_ids: Tensor) -> Tensor:
        """`matched` (rows, positions) after one more token, `ids` (rows,)."""
        longer = (matched + 1).clamp(max=self.LONGEST_MATCH) * (source_ids == ids[:, None])
        return nn.functional.pad(longer[:, :-1], (1, 0))

    def _point(
        self, hidden: Tensor, source: _CopySource, rows: Rows, matched: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log-probabilities of writing (rows, length), and of copying (rows, length, positions)."""
        controls = self.controls(nn.functional.layer_norm(hidden, (self.width,))).float()
        gate, bonuses = controls[..., 0], nn.functional.pad(controls[..., 1:].cumsum(dim=-1), (1, 0))
        scores = (rows.group(self.query(hidden)) @ source.keys.mT).float() / math.sqrt(source.keys.size(-1))
        scores = rows.ungroup(scores.masked_fill(~source.mask[:, None], _IMPOSSIBLE))
        scores = scores + bonuses.gather(-1, matched)
        logsigmoid = nn.functional.logsigmoid
        return logsigmoid(gate), logsigmoid(-gate)[..., None] + scores.log_softmax(dim=-1)
