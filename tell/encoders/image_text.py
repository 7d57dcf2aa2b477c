"""Scores sentences against a photo, with a model that embeds both in one space."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from tell.common.errors import ConfigurationError
from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Missing
from tell.data.article import Photo
from tell.data.images import centre_crop_box, load_image
from tell.data.similarity import Similarity
from tell.data.vector_cache import cached_vectors
from tell.encoders.frozen import FrozenNetwork, missing_from_hub


@Similarity.register("image_text")
class ImageTextSimilarity(Similarity, FrozenNetwork):
    """The logits of a SigLIP or a CLIP. Embeddings are cached.

    Args:
        name: On the Hugging Face hub, or a folder.
    """

    suits_int8 = True

    def __init__(self, name: str = "google/siglip-base-patch16-224") -> None:
        self.name = name

    def missing_inputs(self) -> list[Missing]:
        return missing_from_hub(self.name)

    def load(self) -> nn.Module:
        network = pretrained_network("AutoModel", self.name)
        if not all(
            hasattr(network, each) for each in ("get_text_features", "get_image_features", "logit_scale")
        ):
            raise ConfigurationError(
                f"'{self.name}' does not embed both images and text. Name a SigLIP or a CLIP."
            )
        return network

    @cached_property
    def _processor(self) -> Any:
        return from_pretrained("AutoProcessor", self.name)

    def scores(self, photo: Photo, texts: Sequence[str]) -> list[float]:
        scale = torch.exp(self.network.get_parameter("logit_scale")).item()
        return [cosine * scale for cosine in self.cosines(photo, texts)]

    def cosines(self, photo: Photo, texts: Sequence[str]) -> list[float]:
        if photo.path is None or not texts:
            return [0.0] * len(texts)
        path = photo.path
        label = " ".join(filter(None, (self.weights_digest(), self.rounding)))

        def embed_photo(_: list[int]) -> np.ndarray:
            return self._embed("get_image_features", images=[self._seen_part(load_image(path))])

        def embed_texts(indices: list[int]) -> np.ndarray:
            # SigLIP reads its last position, and was trained with full padding.
            settings = {"padding": "max_length", "truncation": True}
            return self._embed("get_text_features", text=[texts[index] for index in indices], **settings)

        image = cached_vectors(f"image {label}", [path.read_bytes()], embed_photo)[0]
        vectors = cached_vectors(f"text {label}", [text.encode() for text in texts], embed_texts)
        return (vectors @ image).tolist()

    def _seen_part(self, image: Image.Image) -> Image.Image:
        """CLIP scales the shorter side before it crops, which would make a thin photo huge."""
        crops = getattr(self._processor.image_processor, "do_center_crop", False)
        if max(image.size) <= 4 * min(image.size) or not crops:
            return image
        return image.crop(centre_crop_box(image.size, min(image.size), min(image.size)))

    def _embed(self, method: str, **inputs: Any) -> np.ndarray:
        tensors = self._processor(**inputs, return_tensors="pt").to(self.device)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            vectors = getattr(self.network, method)(**tensors).pooler_output
        return nn.functional.normalize(vectors, dim=-1).cpu().numpy()
