"""The paper's kind of model: encoders make contexts, and a decoder attends over them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import torch
from torch import nn

from tell.common.errors import ConfigurationError, suggest
from tell.config import Lazy
from tell.config.schema import PositiveInt
from tell.data import Context, Example
from tell.data.batch import Batch, Features
from tell.data.images import may_read_pixels
from tell.decoders import Decoder
from tell.encoders import Encoder
from tell.encoders.encoder import LayerMix
from tell.models.model import Model, in_own_precision


@Model.register("transform_and_tell")
class TransformAndTell(Model):
    """Encoders make contexts, and a decoder attends over them.

    Args:
        encoders: One for each context, by the context's name.
        decoder: Predicts the caption's tokens.
        contexts: Those that the decoder attends over, in order. By default all, alphabetically.
            Other encoders are never built, so an ablation changes only this list.
        max_caption_tokens: The loss covers only a caption's first so many targets. Search is not limited.
    """

    capturable = True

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
        self.encoders = cast(Mapping[str, Encoder], nn.ModuleDict(built))
        self.extractors = {name: each.extractor for name, each in built.items() if each.extractor}
        self.context_widths = {name: each.width for name, each in built.items()}
        self.box_kinds = {name: each.box_kind for name, each in built.items()}
        self.decoder = decoder.construct(context_widths=self.context_widths)

    @property
    def needs_pixels(self) -> bool:
        return any(map(may_read_pixels, self.encoders.values()))

    def prepare_inputs(self, example: Example) -> dict[str, Features]:
        prepared = {name: encoder.prepare_input(example) for name, encoder in self.encoders.items()}
        return {name: each for name, each in prepared.items() if each is not None}

    def padded_length(self, name: str, longest: int) -> int:
        return self.encoders[name].padded_length(longest) if name in self.encoders else longest

    def encode(self, batch: Batch) -> dict[str, Context]:
        contexts = {}
        for name, encoder in self.encoders.items():
            with in_own_precision(encoder):
                context = encoder(batch.examples, batch.inputs.get(name))
            if context.vectors.element_size() == 2 and not torch.is_autocast_enabled(self.device.type):
                context = replace(context, vectors=context.vectors.float())
            contexts[name] = context
        return contexts

    def load_pretrained(self) -> None:
        for encoder in self.encoders.values():
            encoder.load_pretrained()
        super().load_pretrained()

    def check_parts(self) -> None:
        self.decoder.check_tokenizers(
            {name: getattr(each, "tokenizer", None) for name, each in self.encoders.items()}
        )
        super().check_parts()

    def layer_mixes(self) -> dict[str, LayerMix]:
        mixes = {name: encoder.freezable_mix() for name, encoder in self.encoders.items()}
        return {name: mix for name, mix in mixes.items() if mix is not None}


def _check_contexts(contexts: Sequence[str], encoders: Mapping[str, object]) -> None:
    if not contexts or len(set(contexts)) < len(contexts):
        raise ConfigurationError("contexts must name one or more of the encoders, each once.")
    for name in contexts:
        if name not in encoders:
            raise ConfigurationError(f"contexts: no encoder is called '{name}'. {suggest(name, encoders)}")
        if not name or "." in name or hasattr(nn.ModuleDict(), name):
            raise ConfigurationError(f"encoders: torch cannot call a module '{name}'. Choose another name.")
