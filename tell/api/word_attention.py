"""Turns a decoder's weights, from tokens to positions, into weights from words to what people see."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from tell.api.results import Attention, Span, Word, span_of
from tell.data import Context, Example, Passage
from tell.models.captioner import Trace
from tell.text.words import WORD

_WORD = re.compile(rf"{WORD.pattern}(?:(?:[-'’.]|(?<=\d)[,:](?=\d)){WORD.pattern})*")
_LISTS = ("article", "patches", "faces", "objects")


def traced_attention(caption: str, written: str, trace: Trace, example: Example) -> Attention:
    """`written` is the model's part of `caption`, and ends it. A word has the mean of its tokens' weights."""
    words = list(_WORD.finditer(caption))
    tokens = _token_spans(written, trace.pieces) + len(caption) - len(written)
    means = _overlaps([word.span() for word in words], tokens)
    means /= means.sum(dim=1, keepdim=True).clamp(min=1)
    spans: dict[Span, Tensor] = {}
    columns: dict[str, list[tuple[Any, Tensor]]] = {kind: [] for kind in _LISTS}
    for name, by_token in trace.weights.items():
        context = trace.contexts[name]
        real = context.mask[0].cpu()
        weights = means @ by_token[0].float().cpu()[:, real]
        if context.boxes is not None:
            columns[trace.kinds[name]] += [
                (tuple(round(edge, 4) for edge in box), column)
                for box, column in zip(context.boxes[0].cpu()[real].tolist(), weights.T, strict=True)
                if box[0] < box[2]  # where stored features were found is not known
            ]
        for span, members in _article_words(context, trace.passage, example):
            spans[span] = spans.get(span, 0) + weights @ members
    columns["article"] = sorted(spans.items(), key=lambda each: (each[0].position, each[0].start))
    return _assemble(words, columns)


def quoted_attention(caption: str, quote: Span, example: Example) -> Attention:
    """Each word of the quotation, which ends the caption, has all its weight on its own place."""
    words, shift = list(_WORD.finditer(caption)), len(caption) - quote.end
    article = [
        (span_of(example, quote.position, word.start() - shift, word.end() - shift), column)
        for word, column in zip(words, torch.eye(len(words)), strict=True)
        if word.start() - shift >= quote.start
    ]
    return _assemble(words, {kind: [] for kind in _LISTS} | {"article": article})


def _assemble(words: Sequence[re.Match[str]], columns: Mapping[str, list[tuple[Any, Tensor]]]) -> Attention:
    """`columns` has each item with its weights, (words,)."""
    weights = [[column.clamp(max=1).tolist() for _, column in columns[kind]] for kind in _LISTS]
    return Attention(
        tuple(
            # Significant digits, since a photo's share may be tiny and still worth showing.
            Word(word[0], *word.span(), *(tuple(float(f"{c[row]:.3g}") for c in each) for each in weights))
            for row, word in enumerate(words)
        ),
        *(tuple(item for item, _ in columns[kind]) for kind in _LISTS),
    )


def _token_spans(text: str, pieces: Sequence[str]) -> Tensor:
    """(tokens, 2). A token that is part of a letter stands at that letter."""
    ends = [len(os.path.commonprefix([text, piece])) for piece in pieces]  # noqa: RUF071 (not paths)
    spans = [(start, max(end, start + 1)) for start, end in zip([0, *ends], ends, strict=False)]
    return torch.tensor(spans).view(-1, 2)


def _overlaps(words: Sequence[tuple[int, int]], tokens: Tensor) -> Tensor:
    """(words, tokens), 1 where they share a character."""
    starts, ends = torch.tensor(words, dtype=torch.long).view(-1, 2, 1).unbind(dim=1)
    return ((tokens[:, 0] < ends) & (tokens[:, 1] > starts)).float()


def _article_words(context: Context, passage: Passage, example: Example) -> Iterator[tuple[Span, Tensor]]:
    """Each word that was read, with its share (positions,) of each of the context's real positions."""
    if context.spans is None or not passage.excerpts:
        return
    words = [word for word in _WORD.finditer(passage.text) if word.start() >= passage.excerpts[0].start]
    shares = _overlaps([word.span() for word in words], context.spans[0][context.mask[0]].cpu())
    shares /= shares.sum(dim=0).clamp(min=1)
    for word, members in zip(words, shares, strict=True):
        position, start = passage.locate(word.start())
        span = span_of(example, position, start, start + len(word[0]))
        if members.any() and span.text == word[0]:  # a window's own marks are not the article's
            yield span, members
