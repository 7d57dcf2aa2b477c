"""The paper's baseline decoder: stacked LSTM cells that are fed their last reading of the contexts."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from tell.config.schema import PositiveInt
from tell.data import Context
from tell.decoders.adaptive import AdaptiveDecoder, Seen
from tell.decoders.decoder import Decoder, Rows, autocast, normed_linear, recomputed
from tell.encoders.onednn import linear

Map = Callable[[Tensor], Tensor]
Cells = list[tuple[Tensor, Tensor]]
"""Each cell's hidden state and memory, (rows, hidden width)."""
MapMaker = Callable[[Any, Any], Map]
"""Takes a weight and a bias. A layer's weight is thus normalised once for the whole caption."""


def recurrent_map(weight: Tensor, bias: Tensor | None, length: int, rows: int) -> Map:
    """A linear map, to be called once for each of `length` tokens, on (rows, inputs).

    Autograd would make a gradient as large as the weight at each token, and add them up. Here one product
    gives their sum.
    """
    weight = autocast(weight)
    # A weight that is packed for captioning stays so. torch.compile cannot follow a list that fills later.
    if not weight.requires_grad or torch.compiler.is_compiling():
        return partial(linear, weight=weight, bias=bias)
    inputs: list[Tensor] = []
    zeros = iter(_WeightGradient.apply(weight, inputs, length, rows).unbind())

    def apply(x: Tensor) -> Tensor:
        inputs.append(x.detach())
        return linear(x, weight.detach(), bias) + next(zeros)

    return apply


class _WeightGradient(torch.autograd.Function):
    """Gives zeros to add to each token's output. Their gradient is that of all the outputs."""

    @staticmethod
    def forward(context: Any, weight: Tensor, inputs: list[Tensor], length: int, rows: int) -> Tensor:
        context.inputs = inputs
        return weight.new_zeros(length, rows, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        inputs = torch.cat([each.to(gradient.dtype) for each in context.inputs])
        return gradient.flatten(end_dim=1).T @ inputs, None, None, None


class LstmState(NamedTuple):
    contexts: dict[str, Context]
    rows: Rows
    cells: Cells
    feedback: Tensor  # (rows, hidden width)
    position: Tensor


class DotAttention(nn.Module):
    """One head, unscaled, over the context's own vectors. An empty context reads as zero."""

    def __init__(self, hidden_width: int, context_width: int) -> None:
        super().__init__()
        self.query = normed_linear(hidden_width, context_width)
        self.output = normed_linear(context_width + hidden_width, hidden_width)

    def over(self, context: Context, rows: Rows, map_of: MapMaker, seen: list[Tensor] | None = None) -> Map:
        """A function from (rows, hidden width) to the same. `seen` gets its weights."""
        query, output = (map_of(each.weight, each.bias) for each in (self.query, self.output))
        vectors, mask = context.vectors, context.mask[:, None]
        padding = ~mask

        def attend(hidden: Tensor) -> Tensor:
            scores = rows.group(query(hidden)[:, None]) @ vectors.mT  # (examples, their rows, positions)
            weights = scores.masked_fill(padding, torch.finfo(scores.dtype).min).softmax(dim=-1) * mask
            if seen is not None:
                seen.append(rows.ungroup(weights))
            return output(torch.cat([rows.ungroup(weights @ vectors)[:, 0], hidden], dim=-1)).tanh()

        return attend


@Decoder.register("lstm")
class LstmDecoder(AdaptiveDecoder):
    """The paper's baseline: a stack of LSTM cells that attends over each context. The defaults are its sizes.

    Args:
        hidden_width: Of the cells.
        layers: Cells in the stack.
    """

    capturable = True
    recomputes = False

    def __init__(
        self,
        context_widths: Mapping[str, int],
        hidden_width: PositiveInt = 1536,
        layers: PositiveInt = 4,
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        width = self.width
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

    def start(self, contexts: Mapping[str, Context]) -> LstmState:
        rows = Rows.of(contexts)
        cells = [
            (hidden.expand(rows.held, -1), memory.expand(rows.held, -1))
            for hidden, memory in zip(self.initial_hidden, self.initial_memory, strict=True)
        ]
        contexts = {name: Context(autocast(each.vectors), each.mask) for name, each in contexts.items()}
        return LstmState(contexts, rows, cells, torch.zeros_like(cells[0][0]), self.positions.start())

    def reorder(self, state: LstmState, rows: Tensor) -> LstmState:
        (reordered, kept), contexts = state.rows.reorder(rows), state.contexts
        if kept is not None:
            contexts = {name: Context(each.vectors[kept], each.mask[kept]) for name, each in contexts.items()}
        cells = [(hidden[rows], memory[rows]) for hidden, memory in state.cells]
        return LstmState(contexts, reordered, cells, state.feedback[rows], state.position)

    def gather(self, weights: list[Tensor]) -> Tensor:
        return torch.cat(weights, dim=1)  # over tokens

    def read(self, ids: Tensor, state: LstmState, seen: Seen | None = None) -> tuple[Tensor, LstmState]:
        layers: Any = self.cells
        attentions: Any = self.attentions
        rows, length = ids.shape
        # A recomputed token calls each map twice, which `recurrent_map` cannot follow.
        map_of: MapMaker = _plain_map if self.recomputes else partial(recurrent_map, length=length, rows=rows)
        from_below = [map_of(cell.weight_ih, cell.bias_ih) for cell in layers]
        from_before = [map_of(cell.weight_hh, cell.bias_hh) for cell in layers]
        readers = [
            attention.over(state.contexts[name], state.rows, map_of, seen[name] if seen else None)
            for name, attention in attentions.items()
        ]
        fuse = map_of(self.fuse.weight, self.fuse.bias)

        # The annotation is quoted, since torch.compile cannot trace a subscripted type.
        def advance(token: Tensor, before: Cells, feedback: Tensor) -> "tuple[Cells, Tensor]":
            cells: Cells = []
            for layer, (hidden, memory) in enumerate(before):
                below = self.dropout(cells[-1][0]) if layer else torch.cat([token, feedback], dim=-1)
                cells.append(_update(from_below[layer](below) + from_before[layer](hidden), memory))
            return cells, fuse(self.dropout(torch.cat([attend(cells[-1][0]) for attend in readers], dim=-1)))

        step = partial(recomputed, advance) if self.recomputes else advance
        cells, feedback, outputs = state.cells, state.feedback, []
        for token in self.embed(ids, state.position).unbind(dim=1):
            cells, feedback = step(token, cells, feedback)
            outputs.append(feedback)
        state = state._replace(cells=cells, feedback=feedback, position=state.position + length)
        return self.output(torch.stack(outputs, dim=1)), state


def _update(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """An LSTM cell's new hidden state and memory."""
    write, keep, candidate, show = gates.chunk(4, dim=-1)
    memory = keep.sigmoid() * memory + write.sigmoid() * candidate.tanh()
    return show.sigmoid() * memory.tanh(), memory


def _plain_map(weight: Tensor, bias: Tensor | None) -> Map:
    return partial(linear, weight=autocast(weight), bias=bias)
