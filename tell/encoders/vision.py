"""Encoders of a whole photo: the grid of patches, a vision-language model's tower, and CLIP's scores."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import groupby
from typing import Annotated, Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.errors import ConfigurationError
from tell.common.hub import from_pretrained, pretrained_network
from tell.common.runtime import HALF_TYPES, pick_precision
from tell.config.schema import PositiveInt, Range
from tell.data import Example
from tell.data.article import Photo
from tell.data.batch import Features
from tell.data.images import Box, centre_crop_box, load_image, recompress
from tell.data.retrieval import Similarity, cached_vectors
from tell.encoders.backbones import MOST_CROPPED_PIXELS, Backbone, reduced
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.frozen import FrozenNetwork
from tell.encoders.pretrained import VLM_CLASS, drop_module, shared_attention

_USUAL_RESIZE = 256
_THINNEST = 8  # a photo's longer side over its shorter
_PROBE_SIDE = 256
# Tiles would enlarge a small photo to over ten times the tokens.
_ONE_TILE = {"do_image_splitting": False, "do_pan_and_scan": False, "crop_to_patches": False}


class PatchExtractor(Extractor):
    """The paper's image context (section 3.1): a ResNet's grid of patches, for the photo's centre crop."""

    def __init__(self, backbone: Backbone, resize: int, jpeg_quality: int | None) -> None:
        self.backbone, self.resize, self.jpeg_quality = backbone, resize, jpeg_quality

    def content(self, example: Example) -> bytes:
        return example.image.digest

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        crops, boxes = zip(*(self.crop(example.image.load()) for example in examples), strict=True)
        return _rows(self.backbone.feature_map(crops), boxes)

    def crop(self, image: Image.Image) -> tuple[Image.Image, Box]:
        """What the backbone sees, and where that lies, as shares of the photo."""
        side = self.backbone.input_size
        left, top, right, bottom = centre_crop_box(image.size, self.resize, side)
        # Scaling only the crop keeps a panorama from growing huge.
        crop = image.resize((side, side), Image.Resampling.LANCZOS, box=(left, top, right, bottom))
        if self.jpeg_quality is not None:
            crop = recompress(crop, self.jpeg_quality)
        return crop, (left / image.width, top / image.height, right / image.width, bottom / image.height)


class CropKeepingExtractor(PatchExtractor):
    """Takes a photo of just the backbone's size for one of the release's crops."""

    def crop(self, image: Image.Image) -> tuple[Image.Image, Box]:
        is_crop = image.width == image.height == self.backbone.input_size
        return (image, (0, 0, 1, 1)) if is_crop else super().crop(image)


class PreprocessingExtractor(Extractor):
    """For a backbone that scales and crops a photo in its own way."""

    def __init__(self, backbone: Backbone) -> None:
        self.backbone = backbone
        self._seen_box = cache(partial(_seen_box, backbone))

    def content(self, example: Example) -> bytes:
        return example.image.digest

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        inputs, boxes = zip(*(self._prepare(example.image.load()) for example in examples), strict=True)
        batches = (torch.stack(list(alike)) for _, alike in groupby(inputs, key=Tensor.size))
        return _rows([grid for batch in batches for grid in self.backbone.encode_pixels(batch)], boxes)

    def _prepare(self, image: Image.Image) -> tuple[Tensor, Box]:
        """The backbone's input, and where that lies, as shares of the photo."""
        image, _ = reduced(image, MOST_CROPPED_PIXELS)
        part = _central_part(image, _THINNEST)
        scale = _PROBE_SIDE / min(part.size)
        seen = self._seen_box(round(part.width * scale), round(part.height * scale))
        shares = (part.width / image.width, part.height / image.height) * 2
        box = tuple(0.5 + (edge - 0.5) * share for edge, share in zip(seen, shares, strict=True))
        return self.backbone.preprocess(part), cast(Box, box)


def _central_part(image: Image.Image, ratio: int) -> Image.Image:
    """No thinner than `ratio`. Preprocessing scales the shorter side, which makes a thin photo huge."""
    width, height = (min(side, ratio * min(image.size)) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return image if (width, height) == image.size else image.crop((left, top, left + width, top + height))


def _seen_box(backbone: Backbone, width: int, height: int) -> Box:
    """Which part of a photo of this shape its preprocessing keeps. Padding makes it reach beyond 0 to 1.

    Each family of models has its own settings for that. So this preprocesses images whose grey level is
    their pixels' position, and reads the positions back.
    """

    def preprocessed(levels: np.ndarray | float) -> np.ndarray:
        grey = np.round(np.broadcast_to(levels, (height, width)) * 255).astype(np.uint8)
        return backbone.preprocess(Image.fromarray(grey).convert("RGB"))[0].numpy()

    def centres(count: int) -> np.ndarray:
        return (np.arange(count) + 0.5) / count

    black, white = preprocessed(0.0), preprocessed(1.0)
    rows, columns = np.nonzero(white != black)  # all but the padding
    edges = []
    for ramp, places in (
        (centres(width)[None], centres(black.shape[1])[columns]),
        (centres(height)[:, None], centres(black.shape[0])[rows]),
    ):
        positions = (preprocessed(ramp) - black)[rows, columns] / (white - black)[rows, columns]
        extent, start = np.polyfit(places, positions, 1)
        edges.append((float(start), float(start + extent)))
    (left, right), (top, bottom) = edges
    return left, top, right, bottom


def _rows(grids: Iterable[Tensor], boxes: Sequence[Box]) -> list[Features]:
    """Each photo's (width, rows, columns), row by row, with each patch's place in the photo."""
    return [
        {"vectors": grid.flatten(1).T, "boxes": _grid(box, grid.size(1), grid.size(2)).clamp(0, 1)}
        for grid, box in zip(grids, boxes, strict=True)
    ]


def _grid(box: Box, rows: int, columns: int) -> Tensor:
    """The box's cells: (rows * columns, 4)."""
    left, top, right, bottom = box
    y, x = torch.meshgrid(
        torch.linspace(top, bottom, rows + 1), torch.linspace(left, right, columns + 1), indexing="ij"
    )
    return torch.stack([x[:-1, :-1], y[:-1, :-1], x[1:, 1:], y[1:, 1:]], dim=-1).flatten(0, 1)


@Encoder.register("patches")
class PatchEncoder(Encoder):
    """A vector for each patch of the photo's centre crop: 7 by 7 of them, with a ResNet at 224 pixels.

    A backbone with its own preprocessing, such as a ViT, makes its own crop and needs none of the other keys.

    Args:
        backbone: Gives the grid of patches.
        resize: The photo's shorter side is scaled to this, before a centre crop to the backbone's size.
        jpeg_quality: The original's model saw crops that were saved as JPEG. Null skips that.
        keep_crops: A photo of just the backbone's size is taken for such a crop, and used as it is.
    """

    capturable, box_kind = True, "patches"

    def __init__(
        self,
        backbone: Backbone,
        resize: PositiveInt = _USUAL_RESIZE,
        jpeg_quality: Annotated[int, Range(lambda quality: 1 <= quality <= 100, "1 to 100")] | None = 75,
        keep_crops: bool = False,
    ) -> None:
        super().__init__()
        self.width = backbone.width
        if backbone.own_preprocessing:
            if resize != _USUAL_RESIZE:
                raise ConfigurationError(f"{backbone.name} scales photos in its own way. Leave out resize.")
            self.extractor = PreprocessingExtractor(backbone)
        elif resize < backbone.input_size:
            raise ConfigurationError(
                f"resize must be at least the backbone's input_size, {backbone.input_size}."
            )
        else:
            kind = CropKeepingExtractor if keep_crops else PatchExtractor
            self.extractor = kind(backbone, resize, jpeg_quality)


@Similarity.register("image_text")
class ImageTextSimilarity(Similarity, FrozenNetwork):
    """The logits of a SigLIP or a CLIP. Embeddings are cached.

    Args:
        name: On the Hugging Face hub, or a folder.
    """

    suits_int8 = True

    def __init__(self, name: str = "google/siglip-base-patch16-224") -> None:
        self.name = self._hub_name = name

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

        def embed_photo(_indices: list[int]) -> np.ndarray:
            image, _ = reduced(load_image(path), MOST_CROPPED_PIXELS)
            return self._embed("get_image_features", images=[_central_part(image, _THINNEST)])

        def embed_texts(indices: list[int]) -> np.ndarray:
            # SigLIP reads its last position, and was trained with full padding.
            settings = {"padding": "max_length", "truncation": True}
            return self._embed("get_text_features", text=[texts[index] for index in indices], **settings)

        image = cached_vectors(f"image {label}", [path.read_bytes()], embed_photo)[0]
        vectors = cached_vectors(f"text {label}", [text.encode() for text in texts], embed_texts)
        return (vectors @ image).tolist()

    def _embed(self, method: str, **inputs: Any) -> np.ndarray:
        tensors = self._processor(**inputs, return_tensors="pt").to(self.device)
        with torch.no_grad(), torch.autocast(self.device.type, enabled=False):
            vectors = getattr(self.network, method)(**tensors).pooler_output
        return nn.functional.normalize(vectors, dim=-1).cpu().numpy()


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
    """A vision-language model's frozen half: from a photo to the vectors that stand for it in the prompt.

    It gives `vectors` (image tokens, layers, width). Most models feed only their first layer. Every photo is
    scaled to the same square, so that all take the same tokens.
    """

    def __init__(self, name: str, image_size: int) -> None:
        self.name, self.image_size, self.precision = name, image_size, "fp32"
        self._hub_name = name

    def move_to(self, device: torch.device) -> None:
        super().move_to(device)
        self.precision = pick_precision("auto", device)  # which is part of the store's key

    def weights_type(self, device: torch.device) -> torch.dtype | None:
        return HALF_TYPES.get(pick_precision("auto", device))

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
