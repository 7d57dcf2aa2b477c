"""The paper's decoder (equations 2 to 4): blocks of dynamic convolution and parallel attention."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from tell.common.errors import ConfigurationError
from tell.config.schema import PositiveInt
from tell.data import Context
from tell.decoders.adaptive import AdaptiveDecoder, Seen
from tell.decoders.attention import ContextAttention, ContextSource, Memory
from tell.decoders.decoder import Decoder, Rows, normed_linear

_USUAL_TOKENS = 25  # in a caption. A search cannot say how many it will take.


class DynamicConvolution(nn.Module):
    """Equations 6 to 9: each token predicts a kernel over the tokens up to itself."""

    def __init__(self, width: int, heads: int, kernel_size: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.kernel_size = heads, kernel_size
        self.gate = normed_linear(width, 2 * width)
        self.kernel = nn.Linear(width, heads * kernel_size, bias=False)
        self.output = normed_linear(width, width)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, history: Tensor | None) -> tuple[Tensor, Tensor]:
        """Convolves `x`, going on from the tokens in `history`.

        Args:
            x: (batch, length, width).
            history: (batch, heads, kernel size - 1, width / heads), from the call before. None at the start.

        Returns:
            The output, shaped as `x`, and the history for the next call.
        """
        gated = functional.glu(self.gate(self.dropout(x)))  # equation 6
        by_head = gated.unflatten(-1, (self.heads, -1)).transpose(1, 2)
        if history is None:
            history = by_head.new_zeros(len(x), self.heads, self.kernel_size - 1, by_head.size(-1))
        inputs = torch.cat([history, by_head], dim=2)

        kernels = self.kernel(gated).unflatten(-1, (self.heads, -1)).softmax(dim=-1)  # equation 8
        mixed = _band(self.dropout(kernels).transpose(1, 2)) @ inputs  # equation 7
        joined = mixed.transpose(1, 2).flatten(2)  # equation 9
        return self.output(joined), inputs[:, :, x.size(1) :]


def _band(kernels: Tensor) -> Tensor:
    """Shifts row t right by t, so that the convolution is one matrix product.

    (..., length, kernel size) to (..., length, length + kernel size - 1).
    """
    length = kernels.size(-2)
    return functional.pad(kernels, (0, length)).flatten(-2)[..., :-length].unflatten(-1, (length, -1))


class BlockState(NamedTuple):
    memories: dict[str, Memory]
    history: Tensor | None = None

    def select(self, rows: Tensor, examples: Tensor | None) -> "BlockState":
        memories = self.memories
        if examples is not None:
            memories = {name: memory.select(examples) for name, memory in memories.items()}
        return BlockState(memories, None if self.history is None else self.history[rows])


class ConvolutionState(NamedTuple):
    sources: dict[str, ContextSource]
    rows: Rows
    blocks: list[BlockState]
    position: Tensor


class Block(nn.Module):
    """Equations 10 and 17 to 21: convolve, attend over each context side by side, fuse, and feed forward."""

    def __init__(
        self,
        width: int,
        heads: int,
        kernel_size: int,
        ffn_width: int,
        contexts: Mapping[str, int],
        dropout: float,
    ) -> None:
        super().__init__()
        self.convolution = DynamicConvolution(width, heads, kernel_size, dropout)
        self.convolution_norm = nn.LayerNorm(width)
        self.attentions = nn.ModuleDict(
            {
                name: ContextAttention(width, context_width, heads, dropout)
                for name, context_width in contexts.items()
            }
        )
        self.attention_norms = nn.ModuleDict({name: nn.LayerNorm(width) for name in contexts})
        self.fuse = normed_linear(len(contexts) * width, width)
        self.expand = normed_linear(width, ffn_width)
        self.contract = normed_linear(ffn_width, width)
        self.output_norm = nn.LayerNorm(width)
        self.dropout = nn.Dropout(dropout)

    def forward(
        self,
        x: Tensor,
        sources: Mapping[str, ContextSource],
        rows: Rows,
        state: BlockState,
        seen: Seen | None,
    ) -> tuple[Tensor, BlockState]:
        """`x` and the result are (rows, length, width)."""
        convolved, history = self.convolution(x, state.history)
        z = self.convolution_norm(x + self.dropout(convolved))  # equation 10
        queries = rows.most * (x.size(1) if x.size(1) > 1 else _USUAL_TOKENS)
        memories, readings = {}, []
        for name, attention in cast(Mapping[str, ContextAttention], self.attentions).items():
            source = sources[name]
            memory = memories[name] = attention.remember(source, queries, state.memories.get(name))
            readings.append(  # equation 17
                self.attention_norms[name](z + self.dropout(attention(z, source, memory, rows)))
            )
            if seen is not None:
                seen[name].append(attention.weights(z, source, memory, rows))
        fused = self.fuse(torch.cat(readings, dim=-1))  # equations 18 and 19
        expanded = self.expand(fused).relu()  # equation 20
        output = self.output_norm(fused + self.dropout(self.contract(expanded)))  # equation 21
        return output, BlockState(memories, history)


@Decoder.register("dynamic_conv")
class DynamicConvDecoder(AdaptiveDecoder):
    """The paper's decoder: dynamic convolutions and attention over each context. The defaults are its sizes.

    Args:
        width: Of the token embeddings, and of each block.
        heads: Of convolution and of attention.
        ffn_width: Of a block's feed-forward layer.
        kernel_sizes: One for each block.
    """

    capturable = True

    def __init__(
        self,
        context_widths: Mapping[str, int],
        heads: PositiveInt = 16,
        ffn_width: PositiveInt = 4096,
        kernel_sizes: Sequence[PositiveInt] = (3, 7, 15, 31),
        **shared: Any,
    ) -> None:
        super().__init__(**shared)
        width, dropout = self.width, self.dropout.p
        if width % heads:
            raise ConfigurationError(f"width ({width}) must be a multiple of heads ({heads}).")
        if not kernel_sizes:
            raise ConfigurationError("kernel_sizes is empty. Give one size for each block.")
        self.blocks = nn.ModuleList(
            Block(width, heads, size, ffn_width, context_widths, dropout) for size in kernel_sizes
        )

    def start(self, contexts: Mapping[str, Context]) -> ConvolutionState:
        sources = {name: ContextSource.of(context) for name, context in contexts.items()}
        return ConvolutionState(
            sources, Rows.of(contexts), [BlockState({}) for _ in self.blocks], self.positions.start()
        )

    def reorder(self, state: ConvolutionState, rows: Tensor) -> ConvolutionState:
        (reordered, kept), sources = state.rows.reorder(rows), state.sources
        if kept is not None:
            sources = {name: source.select(kept) for name, source in sources.items()}
        return ConvolutionState(
            sources, reordered, [block.select(rows, kept) for block in state.blocks], state.position
        )

    def gather(self, weights: list[Tensor]) -> Tensor:
        return torch.stack(weights).mean(dim=0)  # over blocks

    def read(
        self, ids: Tensor, state: ConvolutionState, seen: Seen | None = None
    ) -> tuple[Tensor, ConvolutionState]:
        x = self.embed(ids, state.position)
        states = []
        for block, block_state in zip(self.blocks, state.blocks, strict=True):
            x, block_state = block(x, state.sources, state.rows, block_state, seen)
            states.append(block_state)
        return x, state._replace(blocks=states, position=state.position + ids.size(1))
