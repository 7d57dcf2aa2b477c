"""The paper's model computed plainly, as the original computes it, on the weights of one of ours.

It projects every context at each token, rebuilds normalised weights at each call, takes the softmax over
the whole vocabulary to generate, stacks the article's layers to mix them, and updates tensor by tensor.
It calls our linear maps, norms and dropout, and nothing else of ours. It also runs under autocast, and on
half-precision weights.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.measuring import without_onednn
from tell.data import Context
from tell.decoders.lstm import LstmDecoder
from tell.models import Model


class Features(NamedTuple):
    layers: list[Tensor]
    """Each (batch, positions, width). Only a context with a layer mix has more than one."""
    mask: Tensor

    @classmethod
    def of(cls, context: Context) -> "Features":
        layers = context.vectors.unbind(2) if context.vectors.dim() == 4 else [context.vectors]
        return cls([each.float().contiguous() for each in layers], context.mask)


class PlainModel:
    def __init__(self, model: Model) -> None:
        self.encoders: Any = model.encoders
        self.decoder: Any = model.decoder
        self.vocabulary, self.markers = self.decoder.vocabulary, self.decoder.tokenizer.vocabulary

    def encode(self, features: Mapping[str, Features]) -> dict[str, Context]:
        contexts = {}
        for name, (layers, mask) in features.items():
            vectors = layers[0]
            if len(layers) > 1:
                shares = self.encoders[name].mix.weights.softmax(dim=0).to(vectors.dtype)
                vectors = (torch.stack(layers, dim=2) * shares[:, None]).sum(dim=2)
            contexts[name] = Context(vectors, mask)
        return contexts

    @without_onednn()
    def loss(self, ids: Tensor, features: Mapping[str, Features]) -> Tensor:
        """In bits for each token of `ids` (batch, length) but the first."""
        hidden = self._read(ids[:, :-1], 0, self.encode(features), {})
        real = ids[:, 1:] != self.markers.pad_id
        hidden, targets = hidden[real], ids[:, 1:][real]
        total, head_targets = 0, targets.clone()
        for tail, (start, stop) in enumerate(self.vocabulary.bands[1:]):
            inside = (targets >= start) & (targets < stop)
            head_targets[inside] = self.vocabulary.bands[0][1] + tail
            logits = self._tail(hidden[inside], tail)
            total += functional.cross_entropy(logits, targets[inside] - start, reduction="sum")
        total += functional.cross_entropy(self._head(hidden), head_targets, reduction="sum")
        return total / len(targets) / math.log(2)

    @without_onednn()
    @torch.no_grad()
    def generate(self, contexts: Mapping[str, Context], tokens: int) -> tuple[Tensor, Tensor]:
        """The likeliest ids and their log-probabilities, both (batch, tokens). No row stops early."""
        mask = next(iter(contexts.values())).mask
        ids, state, chosen = torch.full((len(mask),), self.markers.start_id, device=mask.device), {}, []
        common = self.vocabulary.bands[0][1]
        for position in range(tokens):
            hidden = self._read(ids[:, None], position, contexts, state)[:, 0]
            head = self._head(hidden).log_softmax(dim=-1)
            tails = [
                head[:, common + tail, None] + self._tail(hidden, tail).log_softmax(dim=-1)
                for tail in range(len(self.vocabulary.bands) - 1)
            ]
            log_probs, ids = torch.cat([head[:, :common], *tails], dim=-1).max(dim=-1)
            chosen.append((ids, log_probs))
        ids, log_probs = (torch.stack(each, dim=1) for each in zip(*chosen, strict=True))
        return ids, log_probs

    def _head(self, hidden: Tensor) -> Tensor:
        words = functional.linear(hidden, self.vocabulary.tables[0].weight)
        return torch.cat([words, self.vocabulary.tail_selector(hidden)], dim=-1)

    def _tail(self, hidden: Tensor, tail: int) -> Tensor:
        table = self.vocabulary.tables[tail + 1].weight
        return functional.linear(self.vocabulary.tail_projections[tail](hidden), table)

    def _read(self, ids: Tensor, position: int, contexts: Mapping[str, Context], state: dict) -> Tensor:
        """(batch, length) to (batch, length, width). `state` is changed in place."""
        x = self.vocabulary.tables[0].weight.new_zeros(*ids.shape, self.decoder.width)
        for band, (start, stop) in enumerate(self.vocabulary.bands):
            inside = (ids >= start) & (ids < stop)
            rows = self.vocabulary.tables[band](ids[inside] - start)
            x[inside] = self.vocabulary.input_projections[band](rows).to(x.dtype)
        positions = self.decoder.positions.table[position + 2 :][: ids.size(1)]
        x = self._drop(x * self.decoder.width**0.5 + positions * (ids != self.markers.pad_id)[..., None])
        if isinstance(self.decoder, LstmDecoder):
            steps = [self._lstm(token, contexts, state) for token in x.unbind(dim=1)]
            return self.decoder.output(torch.stack(steps, dim=1))
        for block in self.decoder.blocks:
            z = block.convolution_norm(x + self._drop(self._convolve(block.convolution, x, state)))
            readings = [
                block.attention_norms[name](z + self._drop(self._attend(attention, z, contexts[name])))
                for name, attention in block.attentions.items()
            ]
            fused = block.fuse(torch.cat(readings, dim=-1))
            x = block.output_norm(fused + self._drop(block.contract(block.expand(fused).relu())))
        return x

    def _convolve(self, layer: Any, x: Tensor, state: dict) -> Tensor:
        gated, size = functional.glu(layer.gate(self._drop(x))), layer.kernel_size
        before = state.get(layer, gated.new_zeros(len(x), size - 1, x.size(2)))
        inputs = torch.cat([before, gated], dim=1)
        state[layer] = inputs[:, x.size(1) :]
        kernels = self._drop(layer.kernel(gated).unflatten(-1, (layer.heads, size)).softmax(dim=-1))
        windows = inputs.unfold(1, size, 1).unflatten(2, (layer.heads, -1))
        return layer.output((windows @ kernels[..., None]).flatten(2))

    def _attend(self, layer: Any, x: Tensor, context: Context) -> Tensor:
        def by_head(vectors: Tensor, slot: Tensor | None = None) -> Tensor:
            if slot is not None:
                slots = torch.stack([slot, torch.zeros_like(slot)]).to(vectors.dtype)
                vectors = torch.cat([vectors, slots.expand(len(x), -1, -1)], dim=1)
            return vectors.unflatten(-1, (layer.heads, -1)).transpose(1, 2)

        queries = by_head(layer.query(x))
        keys = by_head(layer.key(context.vectors), layer.slot_key)
        values = by_head(layer.value(context.vectors), layer.slot_value)
        padding = functional.pad(~context.mask, (0, 2))[:, None, None]
        scores = (queries * queries.size(-1) ** -0.5 @ keys.mT).masked_fill(padding, -torch.inf)
        return layer.output((self._drop(scores.softmax(dim=-1)) @ values).transpose(1, 2).flatten(2))

    def _lstm(self, token: Tensor, contexts: Mapping[str, Context], state: dict) -> Tensor:
        decoder, rows = self.decoder, len(token)
        x = torch.cat([token, state.get("feedback", token.new_zeros(rows, decoder.cells[0].hidden_size))], -1)
        for cell, *first in zip(decoder.cells, decoder.initial_hidden, decoder.initial_memory, strict=True):
            state[cell] = cell(x, state.get(cell, [each.expand(rows, -1) for each in first]))
            hidden = state[cell][0]
            x = self._drop(hidden)
        readings = []
        for name, attention in decoder.attentions.items():
            vectors, mask = contexts[name].vectors, contexts[name].mask[:, None]
            scores = attention.query(hidden)[:, None] @ vectors.mT
            weights = scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(dim=-1) * mask
            readings.append(attention.output(torch.cat([(weights @ vectors)[:, 0], hidden], dim=-1)).tanh())
        state["feedback"] = decoder.fuse(self._drop(torch.cat(readings, dim=-1)))
        return state["feedback"]

    def _drop(self, x: Tensor) -> Tensor:
        return self.decoder.dropout(x)


class PlainBertAdam:
    """With the paper's settings."""

    def __init__(self, model: nn.Module, lr: float = 1e-4) -> None:
        self.lr = lr
        self.moments = {each: (torch.zeros_like(each), torch.zeros_like(each)) for each in model.parameters()}

    @torch.no_grad()
    def step(self) -> None:
        for parameter, (mean, square) in self.moments.items():
            if (gradient := parameter.grad) is None:
                continue
            nn.utils.clip_grad_norm_(parameter, 0.1)
            mean.mul_(0.9).add_(gradient, alpha=0.1)
            square.mul_(0.98).addcmul_(gradient, gradient, value=0.02)
            update = mean / (square.sqrt() + 1e-6)
            update += 1e-5 * parameter
            parameter.add_(-(self.lr * update))
