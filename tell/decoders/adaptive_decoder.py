"""What the paper's two decoders share: how tokens go in, and how they come out."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.config.schema import Fraction, PositiveFloat, PositiveInt
from tell.data import Context
from tell.decoders.adaptive import AdaptiveVocabulary
from tell.decoders.decoder import Decoder, Prediction
from tell.decoders.positions import Positions
from tell.text import Tokenizer

Seen = dict[str, list[Tensor]]
"""Where a decoder notes its attention weights, by context."""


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
