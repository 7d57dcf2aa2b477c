"""The photo's context: a ResNet's grid of patches, row by row (paper, section 3.1)."""

from collections.abc import Sequence
from typing import Annotated

import torch
from PIL import Image
from torch import Tensor

from tell.common.errors import ConfigurationError
from tell.config.scalars import PositiveInt, Range
from tell.data import Example
from tell.data.context import Features
from tell.data.images import Box, centre_crop_box, recompress
from tell.encoders.backbones import Backbone
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor


class PatchExtractor(Extractor):
    def __init__(self, backbone: Backbone, resize: int, jpeg_quality: int | None) -> None:
        self.backbone, self.resize, self.jpeg_quality = backbone, resize, jpeg_quality

    def content(self, example: Example) -> bytes:
        return example.image.digest

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        crops, boxes = zip(*(self.crop(example.image.load()) for example in examples), strict=True)
        return [
            {"vectors": patches.flatten(1).T, "boxes": _grid(box, patches.size(1), patches.size(2))}
            for patches, box in zip(self.backbone.feature_map(crops), boxes, strict=True)
        ]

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
    def crop(self, image: Image.Image) -> tuple[Image.Image, Box]:
        is_crop = image.width == image.height == self.backbone.input_size
        return (image, (0, 0, 1, 1)) if is_crop else super().crop(image)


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
        resize: PositiveInt = 256,
        jpeg_quality: Annotated[int, Range(lambda quality: 1 <= quality <= 100, "1 to 100")] | None = 75,
        keep_crops: bool = False,
    ) -> None:
        super().__init__()
        if resize < backbone.input_size:
            raise ConfigurationError(
                f"resize must be at least the backbone's input_size, {backbone.input_size}."
            )
        self.width = backbone.width
        self.extractor = (CropKeepingExtractor if keep_crops else PatchExtractor)(
            backbone, resize, jpeg_quality
        )
