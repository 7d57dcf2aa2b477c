"""The paper's decoder (section 3.2): blocks of dynamic convolution and parallel attention."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.config.scalars import Fraction, PositiveFloat, PositiveInt
from tell.data import Context
from tell.decoders.adaptive_decoder import AdaptiveDecoder, Seen
from tell.decoders.attention import ContextAttention, Memory
from tell.decoders.convolution import DynamicConvolution
from tell.decoders.decoder import Decoder
from tell.decoders.layers import normed_linear
from tell.text import Tokenizer


class BlockState(NamedTuple):
    memories: dict[str, Memory]
    history: Tensor | None = None

    def select(self, rows: Tensor) -> "BlockState":
        memories = {name: Memory(*(part[rows] for part in memory)) for name, memory in self.memories.items()}
        return BlockState(memories, None if self.history is None else self.history[rows])


class State(NamedTuple):
    blocks: list[BlockState]
    position: int = 0


class Block(nn.Module):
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

    def start(self, contexts: Mapping[str, Context]) -> BlockState:
        attentions = cast(Mapping[str, ContextAttention], self.attentions)
        return BlockState(
            {name: attention.remember(contexts[name]) for name, attention in attentions.items()}
        )

    def forward(self, x: Tensor, state: BlockState, seen: Seen | None = None) -> tuple[Tensor, BlockState]:
        """`x` and the result are (batch, length, width)."""
        convolved, history = self.convolution(x, state.history)
        z = self.convolution_norm(x + self.dropout(convolved))
        for name, weights in (seen or {}).items():
            weights.append(cast(ContextAttention, self.attentions[name]).weights(z, state.memories[name]))
        readings = [
            self.attention_norms[name](z + self.dropout(attention(z, state.memories[name])))
            for name, attention in self.attentions.items()
        ]
        fused = self.fuse(torch.cat(readings, dim=-1))
        output = self.output_norm(fused + self.dropout(self.contract(self.expand(fused).relu())))
        return output, state._replace(history=history)


@Decoder.register("dynamic_conv")
class DynamicConvDecoder(AdaptiveDecoder):
    """The defaults are the paper's.

    Args:
        kernel_sizes: One for each block.
        cutoffs: The token ids at which the vocabulary's rarer bands begin.
        band_factor: Each band's table is this many times narrower than the one before.
    """

    def __init__(
        self,
        context_widths: Mapping[str, int],
        tokenizer: Tokenizer,
        width: PositiveInt = 1024,
        heads: PositiveInt = 16,
        ffn_width: PositiveInt = 4096,
        kernel_sizes: Sequence[PositiveInt] = (3, 7, 15, 31),
        dropout: Fraction = 0.1,
        vocab_size: PositiveInt = 50265,
        cutoffs: Sequence[PositiveInt] = (5000, 20000),
        band_factor: PositiveFloat = 1.0,
    ) -> None:
        super().__init__(tokenizer, width, dropout, vocab_size, cutoffs, band_factor)
        if width % heads:
            raise ConfigurationError(f"width ({width}) must be a multiple of heads ({heads}).")
        if not kernel_sizes:
            raise ConfigurationError("kernel_sizes is empty. Give one size for each block.")
        self.blocks = nn.ModuleList(
            Block(width, heads, size, ffn_width, context_widths, dropout) for size in kernel_sizes
        )

    def start(self, contexts: Mapping[str, Context]) -> State:
        return State([cast(Block, block).start(contexts) for block in self.blocks])

    def reorder(self, state: State, rows: Tensor) -> State:
        return state._replace(blocks=[block.select(rows) for block in state.blocks])

    def gather(self, weights: list[Tensor]) -> Tensor:
        return torch.stack(weights).mean(dim=0)  # over blocks

    def read(self, ids: Tensor, state: State, seen: Seen | None = None) -> tuple[Tensor, State]:
        x = self.embed(ids, state.position)
        states = []
        for block, block_state in zip(self.blocks, state.blocks, strict=True):
            x, block_state = block(x, block_state, seen)
            states.append(block_state)
        return x, State(states, state.position + ids.size(1))
