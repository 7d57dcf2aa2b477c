"""The faces' and the objects' contexts: detect, crop, embed (paper, section 3.1)."""

from collections.abc import Sequence

import torch
from PIL import Image

from tell.config.scalars import PositiveInt
from tell.data import Example
from tell.data.context import Features
from tell.encoders.backbones import Embedder
from tell.encoders.detectors import Detector
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor


class RegionExtractor(Extractor):
    """The original truncates faces' boxes to whole pixels and rounds objects', hence `round_boxes`."""

    def __init__(self, detector: Detector, embedder: Embedder, limit: int, round_boxes: bool) -> None:
        self.detector, self.embedder, self.limit, self.round_boxes = detector, embedder, limit, round_boxes

    def content(self, example: Example) -> bytes:
        return example.image.digest

    def extract(self, examples: Sequence[Example]) -> list[Features]:
        return [self._regions(example.image.load()) for example in examples]

    def _regions(self, image: Image.Image) -> Features:
        extent = torch.tensor(image.size * 2)
        boxes = self.detector.detect(image).clamp(min=0).minimum(extent)
        boxes = boxes.round() if self.round_boxes else boxes.trunc()
        boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(dim=1)][: self.limit]
        size = (self.embedder.input_size, self.embedder.input_size)
        crops = [
            image.crop(tuple(box)).resize(size, Image.Resampling.BILINEAR) for box in boxes.int().tolist()
        ]
        vectors = self.embedder.embed(crops) if crops else torch.empty(0, self.embedder.width)
        return {"vectors": vectors, "boxes": boxes / extent}


@Encoder.register("faces")
class FaceEncoder(Encoder):
    def __init__(self, detector: Detector, embedder: Embedder, max_faces: PositiveInt = 4) -> None:
        super().__init__()
        self.width = embedder.width
        self.extractor = RegionExtractor(detector, embedder, max_faces, round_boxes=False)


@Encoder.register("objects")
class ObjectEncoder(Encoder):
    def __init__(self, detector: Detector, embedder: Embedder, max_objects: PositiveInt = 64) -> None:
        super().__init__()
        self.width = embedder.width
        self.extractor = RegionExtractor(detector, embedder, max_objects, round_boxes=True)
