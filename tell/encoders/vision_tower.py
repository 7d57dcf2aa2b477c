"""A vision-language model's frozen half: from a photo to the vectors that stand for it in the prompt."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import torch
from PIL import Image
from torch import nn

from tell.common.hub import from_pretrained, pretrained_network
from tell.common.runtime import HALF_TYPES, pick_precision
from tell.config import Missing
from tell.data import Example
from tell.data.context import Features
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork, missing_from_hub
from tell.encoders.pretrained import VLM_CLASS, drop_module
from tell.encoders.shared_attention import shared_attention

# Tiles would enlarge a small photo to over ten times the tokens.
_ONE_TILE = {"do_image_splitting": False, "do_pan_and_scan": False, "crop_to_patches": False}


@cache
def processor_of(name: str) -> Any:
    return from_pretrained("AutoProcessor", name)


def process(name: str, messages: list[dict[str, Any]], image: Image.Image) -> Mapping[str, Any]:
    """The model's inputs for a conversation that has one image, and that it is to answer."""
    processor = processor_of(name)
    text = processor.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
    options = {key: value for key, value in _ONE_TILE.items() if hasattr(processor.image_processor, key)}
    return processor(text=[text], images=[[image]], return_tensors="pt", add_special_tokens=False, **options)


class VisionTower(Extractor, FrozenNetwork):
    """Gives `vectors` (image tokens, layers, width). Most models feed only their first layer.

    Every photo is scaled to the same square, so that all take the same tokens.
    """

    def __init__(self, name: str, image_size: int) -> None:
        self.name, self.image_size, self.precision = name, image_size, "fp32"

    def move_to(self, device: torch.device) -> None:
        super().move_to(device)
        self.precision = pick_precision("auto", device)  # which is part of the store's key

    def weights_type(self, device: torch.device) -> torch.dtype | None:
        return HALF_TYPES.get(pick_precision("auto", device))

    def missing_inputs(self) -> list[Missing]:
        return missing_from_hub(self.name)

    def load(self) -> nn.Module:
        network = pretrained_network(VLM_CLASS, self.name, attn_implementation=shared_attention(True))
        for part in (network.get_decoder(), network.get_output_embeddings()):
            drop_module(network, part)
        return network

    def content(self, example: Example) -> bytes:
        return example.image.digest

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        return [self._features(example.image.load()) for example in examples]

    def _features(self, image: Image.Image) -> Features:
        network: Any = self.network
        square = image.resize((self.image_size, self.image_size), Image.Resampling.LANCZOS)
        inputs = process(self.name, [{"role": "user", "content": [{"type": "image"}]}], square)
        embed = network.base_model.get_image_features
        wanted = inspect.signature(embed).parameters.keys() & inputs.keys() - {"input_ids", "attention_mask"}
        arguments = {key: inputs[key].to(self.device) for key in wanted}
        arguments["pixel_values"] = arguments["pixel_values"].to(
            self.weights_type(self.device) or torch.float32
        )
        output = embed(**arguments, return_dict=True)
        layers = [output.pooler_output, *(getattr(output, "deepstack_features", None) or ())]
        return {"vectors": torch.stack([torch.cat(list(each)) for each in layers], dim=1)}
