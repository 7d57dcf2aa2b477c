"""The paper's baseline decoder: stacked LSTM cells that are fed their last reading of the contexts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.config.scalars import Fraction, PositiveFloat, PositiveInt
from tell.data import Context
from tell.decoders.adaptive_decoder import AdaptiveDecoder, Seen
from tell.decoders.decoder import Decoder
from tell.decoders.layers import normed_linear
from tell.text import Tokenizer

Map = Callable[[Tensor], Tensor]


class State(NamedTuple):
    contexts: dict[str, Context]
    cells: list[tuple[Tensor, Tensor]]  # each cell's hidden state and memory, (batch, hidden width)
    feedback: Tensor  # (batch, hidden width)
    position: int = 0


class DotAttention(nn.Module):
    """One head, unscaled, over the context's own vectors. An empty context reads as zero."""

    def __init__(self, hidden_width: int, context_width: int) -> None:
        super().__init__()
        self.query = normed_linear(hidden_width, context_width)
        self.output = normed_linear(context_width + hidden_width, hidden_width)

    def over(self, context: Context, seen: list[Tensor] | None = None) -> Map:
        """A function from (batch, hidden width) to the same. It adds its weights to `seen`."""
        query, output = _fixed_layer(self.query), _fixed_layer(self.output)
        vectors, mask = _cast(context.vectors), context.mask[:, None]
        padding = ~mask

        def attend(hidden: Tensor) -> Tensor:
            scores = query(hidden)[:, None] @ vectors.mT  # (batch, 1, positions)
            weights = scores.masked_fill(padding, torch.finfo(scores.dtype).min).softmax(dim=-1) * mask
            if seen is not None:
                seen.append(weights)
            return output(torch.cat([(weights @ vectors)[:, 0], hidden], dim=-1)).tanh()

        return attend


@Decoder.register("lstm")
class LstmDecoder(AdaptiveDecoder):
    """The defaults are the paper's.

    Args:
        width: Of the token embeddings.
        hidden_width: Of the cells.
    """

    def __init__(
        self,
        context_widths: Mapping[str, int],
        tokenizer: Tokenizer,
        width: PositiveInt = 1024,
        hidden_width: PositiveInt = 1536,
        layers: PositiveInt = 4,
        dropout: Fraction = 0.1,
        vocab_size: PositiveInt = 50265,
        cutoffs: Sequence[PositiveInt] = (5000, 20000),
        band_factor: PositiveFloat = 1.0,
    ) -> None:
        super().__init__(tokenizer, width, dropout, vocab_size, cutoffs, band_factor)
        inputs = [width + hidden_width] + [hidden_width] * (layers - 1)
        self.cells = nn.ModuleList(nn.LSTMCell(each, hidden_width) for each in inputs)
        for parameter in self.cells.parameters():
            nn.init.uniform_(parameter, -0.1, 0.1)
        self.initial_hidden = nn.ParameterList(torch.zeros(1, hidden_width) for _ in inputs)
        self.initial_memory = nn.ParameterList(torch.zeros(1, hidden_width) for _ in inputs)
        self.attentions = nn.ModuleDict(
            {name: DotAttention(hidden_width, each) for name, each in context_widths.items()}
        )
        self.fuse = normed_linear(len(context_widths) * hidden_width, hidden_width)
        self.output = nn.Identity() if hidden_width == width else normed_linear(hidden_width, width, False)

    def start(self, contexts: Mapping[str, Context]) -> State:
        batch = len(next(iter(contexts.values())).mask)
        cells = [
            (hidden.expand(batch, -1), memory.expand(batch, -1))
            for hidden, memory in zip(self.initial_hidden, self.initial_memory, strict=True)
        ]
        return State(dict(contexts), cells, feedback=torch.zeros_like(cells[0][0]))

    def reorder(self, state: State, rows: Tensor) -> State:
        return state._replace(
            contexts={
                name: Context(each.vectors[rows], each.mask[rows]) for name, each in state.contexts.items()
            },
            cells=[(hidden[rows], memory[rows]) for hidden, memory in state.cells],
            feedback=state.feedback[rows],
        )

    def gather(self, weights: list[Tensor]) -> Tensor:
        return torch.cat(weights, dim=1)  # over tokens

    def read(self, ids: Tensor, state: State, seen: Seen | None = None) -> tuple[Tensor, State]:
        first: Any = self.cells[0]
        others: Any = self.cells[1:]
        attentions: Any = self.attentions
        # The first cell reads [token; feedback]. The token's half needs no earlier step, so is done at once.
        of_token, of_feedback = first.weight_ih.tensor_split([self.vocabulary.width], dim=1)
        token_gates = functional.linear(self.embed(ids, state.position), of_token, first.bias_ih)
        from_below = [_fixed(of_feedback), *(_fixed(cell.weight_ih, cell.bias_ih) for cell in others)]
        from_before = [_fixed(cell.weight_hh, cell.bias_hh) for cell in (first, *others)]
        readers = [
            attention.over(state.contexts[name], seen[name] if seen else None)
            for name, attention in attentions.items()
        ]
        fuse = _fixed_layer(self.fuse)

        cells, feedback, outputs = list(state.cells), state.feedback, []
        for token in token_gates.unbind(dim=1):
            for layer, (hidden, memory) in enumerate(cells):
                if layer == 0:
                    gates = token + from_below[0](feedback)
                else:
                    gates = from_below[layer](self.dropout(cells[layer - 1][0]))
                cells[layer] = _update(gates + from_before[layer](hidden), memory)
            feedback = fuse(self.dropout(torch.cat([attend(cells[-1][0]) for attend in readers], dim=-1)))
            outputs.append(feedback)
        state = State(state.contexts, cells, feedback, state.position + ids.size(1))
        return self.output(torch.stack(outputs, dim=1)), state


def _update(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM cell's new hidden state and memory."""
    write, keep, candidate, show = gates.chunk(4, dim=-1)
    memory = keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()
    return show.sigmoid() * memory.tanh(), memory


def _fixed(weight: Tensor, bias: Tensor | None = None) -> Map:
    return partial(functional.linear, weight=_cast(weight), bias=bias)


def _fixed_layer(layer: Any) -> Map:
    """Normalises the layer's weight once for the whole caption."""
    return _fixed(layer.weight, layer.bias)


def _cast(tensor: Tensor) -> Tensor:
    """Left to itself, autocast would make a copy at every token, and keep each for the backward pass."""
    device = tensor.device.type
    return tensor.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else tensor
