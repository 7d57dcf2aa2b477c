"""The one model: encoders make contexts, and a decoder attends over them."""

import math
from collections.abc import Mapping, Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from tell.common.errors import ConfigurationError, suggest
from tell.config import Lazy, Registrable
from tell.config.scalars import PositiveInt
from tell.data import Context, Example
from tell.decoders import Decoder
from tell.encoders import Encoder, Extractor
from tell.encoders.packing import Int8Weight, PackedWeight, can_pack
from tell.encoders.seq2seq_half import Seq2SeqHalf
from tell.generation import Hypothesis, Search


class Model(nn.Module, Registrable):
    """Encoders make contexts, and a decoder attends over them.

    Args:
        encoders: One for each context, by the context's name.
        decoder: Predicts the caption's tokens.
        contexts: Those that the decoder attends over, in order. By default all, alphabetically.
            Other encoders are never built, so an ablation changes only this list.
        max_caption_tokens: The loss covers only a caption's first so many targets. Search is not limited.
    """

    default_implementation = "transform_and_tell"

    def __init__(
        self,
        encoders: Mapping[str, Lazy[Encoder]],
        decoder: Lazy[Decoder],
        contexts: Sequence[str] | None = None,
        max_caption_tokens: PositiveInt | None = None,
    ) -> None:
        super().__init__()
        self.max_caption_tokens = max_caption_tokens
        contexts = sorted(encoders) if contexts is None else contexts
        _check_contexts(contexts, encoders)
        built = {name: encoders[name].construct() for name in contexts}
        self.encoders = nn.ModuleDict(built)
        self.extractors: dict[str, Extractor] = {
            name: each.extractor for name, each in built.items() if each.extractor
        }
        self.decoder = decoder.construct(context_widths={name: each.width for name, each in built.items()})

    def load_pretrained(self) -> None:
        for part in (*self.encoders.values(), self.decoder):
            cast(Encoder | Decoder, part).load_pretrained()

    def finalise(self, device: torch.device, int8: bool = False) -> None:
        """Makes it quick to caption on the device. It cannot be trained, saved or moved afterwards."""
        if int8 and not can_pack(device):
            raise ConfigurationError(
                f"inference_precision: int8 runs only on an x86 CPU with AVX2, which the device '{device}' "
                "is not. Choose such a device, or set inference_precision to fp32."
            )
        for module in list(self.modules()):
            if isinstance(module, Seq2SeqHalf):
                module.merge_lora()
            for name in list(getattr(module, "parametrizations", ())):
                with torch.enable_grad():  # or torch would make a buffer of the weight
                    parametrize.remove_parametrizations(module, name)
        self.eval().to(device)
        if int8:
            Int8Weight.put_into(self)
        elif can_pack(device):
            PackedWeight.put_into(self.decoder)  # an encoder has many rows, and would gain little

    def encode(self, examples: Sequence[Example], extracted: Mapping[str, Context]) -> dict[str, Context]:
        return {name: encoder(examples, extracted.get(name)) for name, encoder in self.encoders.items()}

    def caption_ids(self, caption: str) -> list[int]:
        """Every id but the first is a target. One cut by `max_caption_tokens` has no end marker."""
        ids = self.decoder.tokenizer.encode(caption, self.decoder.max_tokens).ids
        return ids[: self.max_caption_tokens + 1] if self.max_caption_tokens else ids

    def forward(
        self, examples: Sequence[Example], extracted: Mapping[str, Context], captions: Sequence[Sequence[int]]
    ) -> Tensor:
        """The captions' loss in bits, summed over tokens. The caller divides by the global batch's tokens."""
        device = next(self.parameters()).device
        pad_id = self.decoder.tokenizer.vocabulary.pad_id
        rows = [torch.tensor(caption) for caption in captions]
        ids = nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=pad_id).to(device)
        log_probs = self.decoder(ids, self.encode(examples, extracted)).log_probs
        return -log_probs[ids[:, 1:] != pad_id].sum() / math.log(2)

    @torch.no_grad()
    def find_captions(
        self, examples: Sequence[Example], extracted: Mapping[str, Context], search: Search
    ) -> tuple[list[list[Hypothesis]], dict[str, Context]]:
        """For each example, its hypotheses, the best first. Then the contexts that they came from."""
        with parametrize.cached():  # normalises weights once, and not at each token
            contexts = self.encode(examples, extracted)
            return search.search(self.decoder, contexts, examples), contexts

    def trainable_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters() if parameter.requires_grad)


Model.register("transform_and_tell")(Model)


def _check_contexts(contexts: Sequence[str], encoders: Mapping[str, object]) -> None:
    if not contexts or len(set(contexts)) < len(contexts):
        raise ConfigurationError("contexts must name one or more of the encoders, each once.")
    for name in contexts:
        if name not in encoders:
            raise ConfigurationError(f"contexts: no encoder is called '{name}'. {suggest(name, encoders)}")
        if not name or "." in name or hasattr(nn.ModuleDict(), name):
            raise ConfigurationError(f"encoders: torch cannot call a module '{name}'. Choose another name.")
