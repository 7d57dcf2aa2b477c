"""The article's context: RoBERTa's hidden states, mixed by learned weights (paper, section 3.1)."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.common.hub import from_pretrained, pretrained_network
from tell.config.schema import Range
from tell.data import Context, Example
from tell.data.batch import Features, padded_size, token_features
from tell.encoders.encoder import Encoder, LayerMix, weighted_sum
from tell.encoders.extractor import DerivedExtractor, Extractor, TokenExtractor
from tell.encoders.pretrained import shared_attention
from tell.text.tokenizer import PretrainedTokenizer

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


class TextExtractor(TokenExtractor):
    """Gives `vectors` (tokens, layers, width): every hidden state."""

    dtype = torch.float16
    suits_int8 = True

    def __init__(self, name: str, max_tokens: int, precision: str = "auto") -> None:
        # fp16 changes the output about as much as storing it does, so it shares fp32's stored features.
        self.name, self.max_tokens, self.precision = name, max_tokens, precision.replace("auto", "fp32")
        self._hub_name = name
        self._tokenizer, self._halves_on_gpu = PretrainedTokenizer(name), precision == "auto"

    def weights_type(self, device: torch.device) -> torch.dtype | None:
        return torch.float16 if self._halves_on_gpu and device.type == "cuda" else None

    def load(self) -> nn.Module:
        network = pretrained_network("AutoModel", self.name, unused=("pooler.",))
        network.pooler = None  # it may be random, and would then change the digest
        if network.config._attn_implementation == "sdpa":
            network.set_attn_implementation(shared_attention())
        return network

    def tokens(self, example: Example) -> Features:
        return token_features(self._tokenizer, example.passage.text, self.max_tokens)

    def embed(self, ids: Tensor, mask: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, self.precision == "bf16", cache_enabled=False):
            output = self.network(ids, attention_mask=mask, output_hidden_states=True)
        return torch.stack(output.hidden_states, dim=2)


class LastLayer(DerivedExtractor):
    def derive(self, vectors: Tensor) -> Tensor:
        return vectors[..., -1, :].clone()


class FrozenMix(DerivedExtractor):
    def __init__(self, origin: Extractor, shares: Sequence[float]) -> None:
        super().__init__(origin)
        self.shares = list(shares)
        # Copied to a device once, since each copy waits for it.
        self._shares_on = cache(lambda device: torch.tensor(self.shares, device=device))

    def derive(self, vectors: Tensor) -> Tensor:
        return weighted_sum(self._shares_on(vectors.device), vectors)


@Encoder.register("roberta")
class RobertaEncoder(Encoder):
    """A frozen RoBERTa's vector for each token of the window.

    Args:
        name: A RoBERTa or BERT model on the Hugging Face hub, or a folder.
        max_tokens: How much of the window is read, with the start and end markers.
        layer_mix: Whether to learn a mix of all layers. Otherwise the last is used.
        precision: Of the frozen network. `auto` is fp16 on a GPU, as in the original, and fp32 elsewhere.
            bf16 is several times faster on a CPU that has it.
    """

    capturable, needs_pixels = True, False

    def __init__(
        self,
        name: str = "FacebookAI/roberta-large",
        max_tokens: Annotated[int, Range(lambda tokens: tokens >= 3, "3 or more")] = 512,
        layer_mix: bool = True,
        precision: Literal["auto", "fp32", "bf16"] = "auto",
    ) -> None:
        super().__init__()
        self.width, layers, positions = KNOWN_SIZES.get(name) or read_sizes(name)
        if max_tokens > positions:
            raise ConfigurationError(f"max_tokens is {max_tokens}, but {name} reads {positions} at most.")
        all_layers = TextExtractor(name, max_tokens, precision)
        self.extractor: Extractor = all_layers if layer_mix else LastLayer(all_layers)
        self.tokenizer, self.max_tokens = PretrainedTokenizer(name), max_tokens
        self.mix = LayerMix(layers) if layer_mix else None

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.max_tokens)

    def freezable_mix(self) -> LayerMix | None:
        return self.mix

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        assert extracted is not None
        if self.mix is None or extracted.vectors.dim() == 3:  # the last layer, or a frozen mix
            return extracted
        return replace(extracted, vectors=self.mix(extracted.vectors))
