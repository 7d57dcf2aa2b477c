"""The interface of a decoder, and what the built-in ones share: search rows, CUDA graphs and linear maps."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm
from torch.utils.checkpoint import checkpoint

from tell.common.graphs import Graphed
from tell.config import Registrable
from tell.data import Context
from tell.encoders.onednn import linear
from tell.text import Tokenizer

logger = logging.getLogger(__name__)
_LEAST_IN_USE = 0.75  # of the examples held. Dropping some costs about as much as a token does.


class Prediction(NamedTuple):
    log_probs: Tensor
    """Natural logarithms, in fp32."""
    hidden: Tensor
    """What they were computed from, for a decoder that wraps this one."""


def of_targets(distributions: Prediction, ids: Tensor) -> Prediction:
    """From what a decoder's `distributions` gives for `ids`, what its `forward` does."""
    return distributions._replace(log_probs=distributions.log_probs.gather(-1, ids[:, 1:, None])[..., 0])


class Decoder(nn.Module, Registrable):
    """Scores given captions through `forward`, and serves a search through `start`, `step` and `reorder`.

    A constructor may take `context_widths`, which maps each context's name to its width, in order.
    """

    default_implementation = "dynamic_conv"
    supplied_arguments = ("context_widths",)

    tokenizer: Tokenizer
    vocab_size: int
    width: int
    """Of `Prediction.hidden`."""
    max_tokens: int = 512
    """The longest caption, with its start and end markers."""
    capturable = False
    """Whether `forward` may be replayed as a CUDA graph. Each class must say so: it is not inherited."""
    has_fixed_state = False
    """Whether a search's state is only tensors, of the same shapes at each token after the first."""
    takes_half_weights = False
    """Whether it works without autocast once all its weights are converted to bf16 or fp16."""
    suits_fp16 = False
    """Whether its activations stay within fp16's range."""
    captured_steps: Any = None

    def forward(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        """Teacher forcing on `ids` (batch, length), which begin with the start marker.

        Returns:
            `log_probs` (batch, length - 1) of each id but the first, and `hidden` (batch, length - 1, width).
        """
        raise NotImplementedError

    def distributions(self, ids: Tensor, contexts: Mapping[str, Context]) -> Prediction:
        """As `forward`, with `log_probs` (batch, length - 1, vocabulary) of every token, for label smoothing.

        By default it steps through the captions as a search would. A decoder may have a quicker way.
        """
        state, predictions = self.start(contexts), []
        for column in ids[:, :-1].T:
            prediction, state = self.step(column, state)
            predictions.append(prediction)
        log_probs, hidden = zip(*predictions, strict=True)
        return Prediction(torch.stack(log_probs, dim=1), torch.stack(hidden, dim=1))

    def start(self, contexts: Mapping[str, Context]) -> Any:
        """The state before any token. Only the decoder looks inside it."""
        raise NotImplementedError

    def step(self, ids: Tensor, state: Any) -> tuple[Prediction, Any]:
        """Reads `ids` (rows,). Returns `log_probs` (rows, vocabulary) for the next token, and a new state."""
        raise NotImplementedError

    def likeliest(self, ids: Tensor, state: Any, count: int) -> tuple[Tensor, Tensor, Any]:
        """`step`, for a search that needs only the best. A decoder may have a shorter way to them.

        Returns:
            The log-probabilities and the ids of the `count` likeliest next tokens, both (rows, count) with
            the best first, and a new state. A smaller vocabulary gives fewer.
        """
        (log_probs, _), state = self.step(ids, state)
        best = log_probs.topk(min(count, log_probs.size(1)))
        return best.values, best.indices, state

    def reorder(self, state: Any, rows: Tensor) -> Any:
        """The state of the given rows, which may repeat or be left out. The old state is used up."""
        raise NotImplementedError

    def attention(self, ids: Tensor, contexts: Mapping[str, Context]) -> dict[str, Tensor] | None:
        """Optional: where it looks while it predicts each of `ids` (batch, length) but the first.

        Returns:
            For each context, weights (batch, length - 1, positions) that sum to 1 at most.
        """
        return None

    def load_pretrained(self) -> None:
        """Gives it pretrained weights, before training or before loading saved ones that leave those out."""

    def check_tokenizers(self, tokenizers: Mapping[str, Tokenizer | None]) -> None:
        """Raises if it cannot read the contexts' token ids, given each one's tokeniser where it is known."""


class Rows(NamedTuple):
    """Which example each row of a search belongs to. A row is one hypothesis.

    An example's rows are grouped to read its contexts together, which are too large to copy for each row.
    """

    examples: Sequence[int]
    """For each row. It is empty if every example has `most` rows, in order."""
    held: int
    """How many examples the contexts have. Some may have no row left."""
    most: int = 1
    """The rows of the example that has most."""
    places: Tensor | None = None
    """(rows,), each one's index among `held * most` places. None if that is its own."""

    @classmethod
    def of(cls, contexts: Mapping[str, Context]) -> "Rows":
        """One for each example."""
        examples = len(next(iter(contexts.values())).mask)
        return cls((), examples)

    def reorder(self, rows: Tensor) -> tuple["Rows", Tensor | None]:
        """Also gives the examples that the contexts must be cut down to, once enough have finished."""
        examples = [self.examples[row] if self.examples else row // self.most for row in rows.tolist()]
        held, kept = self.held, None
        in_use = {example: number for number, example in enumerate(sorted(set(examples)))}
        if len(in_use) < _LEAST_IN_USE * held:
            examples, held = [in_use[example] for example in examples], len(in_use)
            kept = rows.new_tensor(list(in_use))
        most = max(Counter(examples).values(), default=1)
        places, filled = [], [0] * held
        for example in examples:
            places.append(example * most + filled[example])
            filled[example] += 1
        if places == list(range(held * most)):
            return Rows((), held, most), kept
        return Rows(examples, held, most, rows.new_tensor(places)), kept

    @property
    def size(self) -> int:
        return len(self.examples) or self.held * self.most

    def group(self, x: Tensor) -> Tensor:
        """(rows, length, width) to (held, most * length, width), with zeros where there is no row."""
        if self.places is not None:
            x = torch.index_copy(x.new_zeros(self.held * self.most, *x.shape[1:]), 0, self.places, x)
        return x.reshape(self.held, self.most * x.size(1), x.size(2))

    def ungroup(self, x: Tensor) -> Tensor:
        x = x.reshape(self.held * self.most, x.size(1) // self.most, x.size(2))
        return x if self.places is None else x[self.places]


class _SlotState(NamedTuple):
    inner: Any
    examples: int
    slots_each: int
    slots: list[int]
    """The slot of each of the search's rows."""
    places: Tensor | None = None
    """The same on the device, or None if each row is in the slot of its own number."""


class CapturedSteps:
    """A decoder's `start`, `likeliest` and `reorder`, with each token taken by replaying one CUDA graph.

    A graph's shapes are fixed, while a search's rows come and go. So each example has a fixed number of
    slots, and those that hold no row are computed and ignored. States share buffers, so run one search at a
    time.
    """

    def __init__(self, decoder: Decoder, device: torch.device) -> None:
        self._decoder = decoder
        self._likeliest = Graphed(decoder.likeliest, "the decoding step", device)

    def start(self, contexts: Mapping[str, Context]) -> _SlotState:
        examples = len(next(iter(contexts.values())).mask)
        return _SlotState(self._decoder.start(contexts), examples, 1, list(range(examples)))

    def likeliest(self, ids: Tensor, state: _SlotState, count: int) -> tuple[Tensor, Tensor, _SlotState]:
        if (places := state.places) is not None:
            ids = ids.new_zeros(state.examples * state.slots_each).index_copy(0, places, ids)
        log_probs, tokens, inner = self._likeliest(ids, state.inner, count)
        if places is not None:
            log_probs, tokens = log_probs[places], tokens[places]
        return log_probs, tokens, state._replace(inner=inner)

    def reorder(self, state: _SlotState, rows: Tensor) -> _SlotState:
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
        return _SlotState(inner, state.examples, slots_each, slots, places)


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


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)


def normed_linear(inputs: int, outputs: int, bias: bool = True) -> nn.Module:
    """Weight-normalised: each row is a learned length times a learned direction."""
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.normal_(layer.weight, std=inputs**-0.5)
    if bias:
        nn.init.zeros_(layer.bias)
    return weight_norm(layer)


def xavier_linear(inputs: int, outputs: int, bias: bool = True, gain: float = 1.0) -> nn.Linear:
    layer = Linear(inputs, outputs, bias=bias)
    nn.init.xavier_uniform_(layer.weight, gain)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


def recomputed(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Calls it without keeping its activations. The backward pass calls it again, with the same dropout."""
    if not torch.is_grad_enabled():
        return function(*arguments, **options)
    return checkpoint(partial(function, **options), *arguments, use_reentrant=False)


def autocast(tensor: Tensor) -> Tensor:
    """Casts once. Left to itself, autocast would copy at every use, and keep each for the backward pass."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor
