"""Lets a search take each token by replaying one CUDA graph.

A graph's shapes are fixed, while a search's rows come and go. So each example has a fixed number of slots,
and the slots that hold no row are computed and ignored.
"""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tell.common.graphs import Graphed
from tell.data import Context
from tell.decoders.decoder import Decoder

logger = logging.getLogger(__name__)


class _State(NamedTuple):
    inner: Any
    examples: int
    slots_each: int
    slots: list[int]
    """Of the search's rows."""
    places: Tensor | None = None
    """The same on the device, or None if each row is in the slot of its own number."""


class CapturedSteps:
    """A decoder's `start`, `likeliest` and `reorder`. States share buffers, so run one search at a time."""

    def __init__(self, decoder: Decoder, device: torch.device) -> None:
        self._decoder = decoder
        self._likeliest = Graphed(decoder.likeliest, "the decoding step", device)

    def start(self, contexts: Mapping[str, Context]) -> _State:
        examples = len(next(iter(contexts.values())).mask)
        return _State(self._decoder.start(contexts), examples, 1, list(range(examples)))

    def likeliest(self, ids: Tensor, state: _State, count: int) -> tuple[Tensor, Tensor, _State]:
        if (places := state.places) is not None:
            ids = ids.new_zeros(state.examples * state.slots_each).index_copy(0, places, ids)
        log_probs, tokens, inner = self._likeliest(ids, state.inner, count)
        if places is not None:
            log_probs, tokens = log_probs[places], tokens[places]
        return log_probs, tokens, state._replace(inner=inner)

    def reorder(self, state: _State, rows: Tensor) -> _State:
        parents = [state.slots[row] for row in rows.tolist()]
        children: list[list[int]] = [[] for _ in range(state.examples)]
        ranks = []
        for parent in parents:
            siblings = children[parent // state.slots_each]
            ranks.append(len(siblings))
            siblings.append(parent)
        # Slots only ever double, so that few shapes come.
        slots_each = max(state.slots_each, 1 << max(ranks, default=0).bit_length())
        slots = [
            parent // state.slots_each * slots_each + rank
            for parent, rank in zip(parents, ranks, strict=True)
        ]
        sources = [
            own[rank] if rank < len(own) else example * state.slots_each
            for example, own in enumerate(children)
            for rank in range(slots_each)
        ]
        inner = state.inner
        if slots_each > 1:
            inner = self._decoder.reorder(inner, rows.new_tensor(sources))
        places = None if slots == list(range(len(sources))) else rows.new_tensor(slots)
        return _State(inner, state.examples, slots_each, slots, places)


def capture_steps(decoder: Decoder, device: torch.device, eager: Sequence[Decoder]) -> None:
    """For a decoder whose weights no longer change. `eager` are its parts that cannot be captured."""
    if eager:
        logger.info("Decoding runs eagerly, since %s cannot be captured.", type(eager[-1]).__name__)
    else:
        decoder.requires_grad_(False)  # or a graph would point at casts that autocast keeps only for a while
        decoder.captured_steps = CapturedSteps(decoder, device)


def steps_of(decoder: Decoder) -> Decoder | CapturedSteps:
    """What a built-in search steps through."""
    return decoder.captured_steps or decoder
