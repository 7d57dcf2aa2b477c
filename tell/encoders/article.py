"""The article's context: RoBERTa's hidden states, mixed by learned weights (paper, section 3.1)."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.common.hub import from_pretrained, pretrained_network
from tell.config.scalars import Range
from tell.data import Context, Example
from tell.data.context import Features
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import DerivedExtractor, Extractor
from tell.encoders.frozen import FrozenNetwork
from tell.encoders.layer_mix import LayerMix, weighted_sum
from tell.text.tokenizer import PretrainedTokenizer, Tokens

# Width, hidden states and positions, so that these can be sized for a dry run with no network.
KNOWN_SIZES = {
    "FacebookAI/roberta-large": (1024, 25, 512),
    "FacebookAI/roberta-base": (768, 13, 512),
    "distilbert/distilroberta-base": (768, 7, 512),
}


def read_sizes(name: str) -> tuple[int, int, int]:
    config = from_pretrained("AutoConfig", name)
    reserved_positions = 2 if "roberta" in config.model_type else 0
    return (
        config.hidden_size,
        config.num_hidden_layers + 1,
        config.max_position_embeddings - reserved_positions,
    )


class TextExtractor(Extractor, FrozenNetwork):
    """Gives `vectors` (tokens, layers, width): every hidden state."""

    dtype = torch.float16
    suits_int8 = True

    def __init__(self, name: str, max_tokens: int, precision: str = "fp32") -> None:
        self.name, self.max_tokens, self.precision = name, max_tokens, precision
        self._tokenizer = PretrainedTokenizer(name)

    def load(self) -> nn.Module:
        network = pretrained_network("AutoModel", self.name, unused=("pooler.",))
        network.pooler = None  # it may be random, and would then change the digest
        return network

    def content(self, example: Example) -> bytes:
        return json.dumps(self._tokens(example)).encode()

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        tokens = [self._tokens(example) for example in examples]
        ids = [torch.tensor(each.ids) for each in tokens]
        pad_id = self._tokenizer.vocabulary.pad_id
        padded = nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=pad_id).to(self.device)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            output = self.network(padded, attention_mask=padded != pad_id, output_hidden_states=True)
        layers = output.hidden_states
        return [
            {
                "vectors": torch.stack([layer[row, : len(each.ids)] for layer in layers], dim=1),
                "token_ids": ids[row],
                "spans": torch.tensor(each.spans, dtype=torch.int32),
            }
            for row, each in enumerate(tokens)
        ]

    def _tokens(self, example: Example) -> Tokens:
        return self._tokenizer.encode(example.passage.text, self.max_tokens)


class LastLayer(DerivedExtractor):
    def derive(self, vectors: Tensor) -> Tensor:
        return vectors[:, -1].clone()


class FrozenMix(DerivedExtractor):
    def __init__(self, origin: Extractor, shares: Sequence[float]) -> None:
        super().__init__(origin)
        self.shares = list(shares)

    def derive(self, vectors: Tensor) -> Tensor:
        return weighted_sum(torch.tensor(self.shares, device=vectors.device), vectors)


@Encoder.register("roberta")
class RobertaEncoder(Encoder):
    """A frozen RoBERTa's vector for each token of the window.

    Args:
        name: A RoBERTa or BERT model on the Hugging Face hub, or a folder.
        max_tokens: How much of the window is read, with the start and end markers.
        layer_mix: Whether to learn a mix of all layers. Otherwise the last is used.
        precision: Of the frozen network's products. bf16 is several times faster on hardware that has it.
    """

    def __init__(
        self,
        name: str = "FacebookAI/roberta-large",
        max_tokens: Annotated[int, Range(lambda tokens: tokens >= 3, "3 or more")] = 512,
        layer_mix: bool = True,
        precision: Literal["fp32", "bf16"] = "fp32",
    ) -> None:
        super().__init__()
        self.width, layers, positions = KNOWN_SIZES.get(name) or read_sizes(name)
        if max_tokens > positions:
            raise ConfigurationError(f"max_tokens is {max_tokens}, but {name} reads {positions} at most.")
        all_layers = TextExtractor(name, max_tokens, precision)
        self.extractor: Extractor = all_layers if layer_mix else LastLayer(all_layers)
        self.tokenizer = PretrainedTokenizer(name)
        self.mix = LayerMix(layers) if layer_mix else None

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        assert extracted is not None
        if self.mix is None or extracted.vectors.dim() == 3:  # the last layer, or a frozen mix
            return extracted
        return replace(extracted, vectors=self.mix(extracted.vectors))
