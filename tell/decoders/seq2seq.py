"""A pretrained sequence-to-sequence model's decoder, which attends over all contexts side by side."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError, suggest
from tell.config.schema import Fraction, PositiveInt
from tell.data import Context
from tell.decoders.decoder import Decoder, Prediction, Rows, of_targets
from tell.encoders.pretrained import Seq2SeqHalf, SharedRows, Tuning
from tell.text.tokenizer import PretrainedTokenizer

_FIRST_SCALE = 0.2  # about the size of a pretrained encoder's outputs


class ContextProjection(nn.Module):
    """Brings a context to another width, with its boxes' places and its own size mixed in.

    Attention only averages, so it could not otherwise tell how many faces there are, or that there are none.
    """

    MOST_COUNTED = 8

    def __init__(self, width: int, output_width: int, pool: int | None, dropout: float) -> None:
        super().__init__()
        self.pool = pool
        self.features = nn.Sequential(
            nn.LayerNorm(width, elementwise_affine=False), nn.Dropout(dropout), nn.Linear(width, output_width)
        )
        self.place = nn.Linear(4, output_width, bias=False)
        self.count = nn.Embedding(self.MOST_COUNTED + 1, output_width)
        self.norm = nn.LayerNorm(output_width)
        nn.init.constant_(self.norm.weight, _FIRST_SCALE)

    def forward(self, context: Context) -> Context:
        """The first position of the result stands for the count, and is always there."""
        vectors, mask = context.vectors, context.mask
        boxes = (
            vectors.new_zeros(*mask.shape, 4) if context.boxes is None else context.boxes.to(vectors.dtype)
        )
        counts = mask.sum(dim=1, keepdim=True)
        if self.pool:
            shares = _shares(mask, self.pool).to(vectors.dtype)
            vectors, boxes, mask = shares @ vectors, shares @ boxes, shares.any(dim=2)
        projected = self.features(vectors) + self.place(boxes - 0.5)
        joined = torch.cat([self.count(counts.clamp(max=self.MOST_COUNTED)), projected], dim=1)
        return Context(self.norm(joined), nn.functional.pad(mask, (1, 0), value=True))

    def spread(self, weights: Tensor, context: Context) -> Tensor:
        """Weights (batch, length, positions) over the projection, to the same over `context` itself."""
        weights = weights[..., 1:]
        return weights @ _shares(context.mask, self.pool).to(weights.dtype) if self.pool else weights


def _shares(mask: Tensor, pool: int) -> Tensor:
    """(batch, pool, positions). Each row's own positions are split into runs, so padding changes nothing."""
    counts = mask.sum(dim=1, keepdim=True).clamp(min=pool)
    runs = torch.arange(mask.size(1), device=mask.device) * pool // counts
    members = (runs[:, None] == torch.arange(pool, device=mask.device)[:, None]) & mask[:, None]
    return members / members.sum(dim=2, keepdim=True).clamp(min=1)


class _Seq2SeqState(NamedTuple):
    memory: Tensor
    """(examples, positions, width)"""
    mask: Tensor
    """(examples, 1, 1, positions)"""
    rows: Rows
    cache: Any


@Decoder.register("seq2seq")
class Seq2SeqDecoder(Decoder):
    """A pretrained generator's decoder, which attends over the text and the other contexts side by side.

    Args:
        tuning: Which of its weights are trained.
        name: A model like BART or T5 on the Hugging Face hub, or a folder.
        text: The context from this model's own encoder, which is read as it is. The others are projected.
        pool: For a context, by name, how many vectors its positions are averaged into.
        context_dropout: On the projected contexts' features.
    """

    capturable = takes_half_weights = True

    def __init__(
        self,
        context_widths: Mapping[str, int],
        tuning: Tuning,
        name: str = "facebook/bart-base",
        text: str | None = "article",
        pool: Mapping[str, PositiveInt] | None = None,
        context_dropout: Fraction = 0.2,
    ) -> None:
        super().__init__()
        self.pretrained = Seq2SeqHalf(name, tuning, is_encoder=False)
        config, self.capturable = self.pretrained.config, self.pretrained.capturable
        self.width, self.vocab_size = config.hidden_size, config.vocab_size
        self.max_tokens = min(self.max_tokens, getattr(config, "max_position_embeddings", 10**6) - 1)
        # With a space first, a caption's first name has the ids that it has in the article.
        self.tokenizer = PretrainedTokenizer(name, leading_space=True)
        if text is not None and text not in context_widths:
            raise ConfigurationError(f"text: no context is called '{text}'. {suggest(text, context_widths)}")
        if text is not None and context_widths[text] != self.width:
            raise ConfigurationError(
                f"text: '{text}' is {context_widths[text]} wide, and {name} reads {self.width}. "
                "Name the same model in that encoder, or set text to null to project it."
            )
        self.projections = nn.ModuleDict(
            {
                context: ContextProjection(width, self.width, (pool or {}).get(context), context_dropout)
                for context, width in context_widths.items()
                if context != text
            }
        )

    def load_pretrained(self) -> None:
        self.pretrained.load()

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        return of_targets(self.distributions(ids, contexts), ids)

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        memory, mask = self._join(contexts)
        logits, hidden = self._read(
            self._with_opening(ids[:, :-1]), memory, attention_mask=mask, use_cache=False
        )
        targets = slice(1 - ids.size(1), None)
        return Prediction(logits[:, targets].float().log_softmax(dim=-1), hidden[:, targets])

    def start(self, contexts: Mapping[str, Context]) -> _Seq2SeqState:
        memory, mask = self._join(contexts)
        return _Seq2SeqState(memory, mask[:, None, None], Rows.of(contexts), None)

    def step(self, ids: Tensor, state: _Seq2SeqState) -> tuple[Prediction, _Seq2SeqState]:
        from transformers import DynamicCache, EncoderDecoderCache

        inputs, cache = ids[:, None], state.cache
        if cache is None:
            inputs, cache = self._with_opening(inputs), EncoderDecoderCache(DynamicCache(), DynamicCache())
        shared = SharedRows(state.mask, state.rows)
        logits, hidden = self._read(
            inputs, state.memory, attention_mask=state.mask, shared_rows=shared, cache=cache, use_cache=True
        )
        prediction = Prediction(logits[:, -1].float().log_softmax(dim=-1), hidden[:, -1])
        return prediction, state._replace(cache=cache)

    def reorder(self, state: _Seq2SeqState, rows: Tensor) -> _Seq2SeqState:
        memory, mask, _, cache = state
        reordered, kept = state.rows.reorder(rows)
        if cache is not None:
            cache.self_attention_cache.reorder_cache(rows)
        if kept is not None:
            memory, mask = memory[kept], mask[kept]
            if cache is not None:
                cache.cross_attention_cache.reorder_cache(kept)
        return _Seq2SeqState(memory, mask, reordered, cache)

    def attention(self, ids: Tensor, contexts: Mapping[str, Context]) -> dict[str, Tensor]:
        """The mean of all layers and heads. It is one softmax, so the contexts' weights sum to 1 together."""
        memory, mask, rows, _ = self.start(contexts)
        seen: list[Tensor] = []
        options = {"attention_mask": mask, "shared_rows": SharedRows(mask, rows, seen), "use_cache": False}
        self._read(self._with_opening(ids[:, :-1]), memory, **options)
        joined = torch.stack(seen).mean(dim=0)[:, 1 - ids.size(1) :]
        sizes = [each.mask.size(1) for each in self._project(contexts)]
        weights = dict(zip(contexts, joined.split(sizes, dim=-1), strict=True))
        for name, projection in self.projections.items():
            weights[name] = cast(ContextProjection, projection).spread(weights[name], contexts[name])
        return weights

    def _project(self, contexts: Mapping[str, Context]) -> list[Context]:
        return [
            self.projections[name](each) if name in self.projections else each
            for name, each in contexts.items()
        ]

    def _join(self, contexts: Mapping[str, Context]) -> tuple[Tensor, Tensor]:
        parts = self._project(contexts)
        memory = torch.cat([each.vectors for each in parts], dim=1)
        return memory, torch.cat([each.mask for each in parts], dim=1)

    def _with_opening(self, ids: Tensor) -> Tensor:
        """BART was trained with one more token before the start marker."""
        opening = getattr(self.pretrained.config, "decoder_start_token_id", None)
        if opening in (None, self.tokenizer.vocabulary.start_id):
            return ids
        return nn.functional.pad(ids, (1, 0), value=opening)

    def _read(self, ids: Tensor, memory: Tensor, **options: Any) -> tuple[Tensor, Tensor]:
        """Logits (rows, length, vocabulary), and hidden states (rows, length, width)."""
        output = self.pretrained.network(
            decoder_input_ids=ids, encoder_outputs=(memory,), output_hidden_states=True, **options
        )
        return output.logits, output.decoder_hidden_states[-1]
