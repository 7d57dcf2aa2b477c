"""The faces' and the objects' contexts: detect, crop, embed (paper, section 3.1)."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import torch
from PIL import Image

from tell.config import Missing
from tell.config.scalars import PositiveInt
from tell.data import Context, Example
from tell.data.collate import padded_size
from tell.data.context import Features
from tell.data.dataset import Dataset
from tell.encoders.backbones import Embedder
from tell.encoders.detectors import Detector
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor
from tell.encoders.stored import StoredVectors

logger = logging.getLogger(__name__)

_RELEASE_CROP = (224, 224)


class RegionExtractor(Extractor):
    """The original truncates faces' boxes to whole pixels and rounds objects', hence `round_boxes`."""

    def __init__(
        self, detector: Detector, embedder: Embedder, limit: int, round_boxes: bool, stored: str | None = None
    ) -> None:
        self.detector, self.embedder, self.limit, self.round_boxes = detector, embedder, limit, round_boxes
        self._stored = StoredVectors(stored, embedder.width, limit) if stored else None

    def expand_features(self, features: Features) -> Features:
        """Where a photo's own vectors were found is not known, so their boxes are empty."""
        return (
            features
            if "boxes" in features
            else features | {"boxes": torch.zeros(len(features["vectors"]), 4)}
        )

    def missing_inputs(self) -> list[Missing]:
        if self.stored is None:
            return super().missing_inputs()
        when = f"and only photos that bring no {self.stored.name} need them"
        return [Missing(f"{each.what}, {when}", each.remedy, False) for each in super().missing_inputs()]

    def check_data(self, datasets: Sequence[Dataset]) -> None:
        """Reads all that the photos bring, and loads the networks if any brings nothing."""
        if (stored := self.stored) is None:
            return
        lacking = [(dataset, index) for dataset in datasets for index in stored.lacking(dataset)]
        if not lacking:
            return
        share = f"{len(lacking):,} of {sum(map(len, datasets)):,}"
        networks = " and ".join(network.name for network in self.networks())
        logger.info("Photos without stored %s: %s. They need %s.", stored.name, share, networks)
        dataset, index = lacking[0]
        if (image := dataset[index].example.image).load().size == _RELEASE_CROP:
            logger.warning(
                "%s has the size of the release's crops, but the original found its %s in the full-size "
                "photos. Give those, to get the same features.",
                image.path,
                stored.name,
            )
        self.describe()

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


class RegionEncoder(Encoder):
    """
    Args:
        stored: A key in a photo's `features`. A photo that has it is not searched, and the networks' weights
            are loaded only when a photo lacks it.
        boxes: Whether the context says where each was found.
        detector: Finds the boxes.
        embedder: Gives a vector for each box's crop.
    """

    extractor: RegionExtractor

    def __init__(self, extractor: RegionExtractor, boxes: bool) -> None:
        super().__init__()
        self.extractor, self.width, self.boxes = extractor, extractor.embedder.width, boxes

    def forward(self, examples: Sequence[Example], extracted: Context | None) -> Context:
        assert extracted is not None
        return extracted if self.boxes else replace(extracted, boxes=None)

    def padded_length(self, longest: int) -> int:
        return padded_size(longest, self.extractor.limit)


@Encoder.register("faces")
class FaceEncoder(RegionEncoder):
    """A vector for each face, the largest first. There may be none.

    Args:
        max_faces: The most that are kept.
    """

    capturable, box_kind = True, "faces"

    def __init__(
        self,
        detector: Detector,
        embedder: Embedder,
        max_faces: PositiveInt = 4,
        stored: str | None = None,
        boxes: bool = True,
    ) -> None:
        extractor = RegionExtractor(detector, embedder, max_faces, round_boxes=False, stored=stored)
        super().__init__(extractor, boxes)


@Encoder.register("objects")
class ObjectEncoder(RegionEncoder):
    """A vector for each object, the surest first. There may be none.

    Args:
        max_objects: The most that are kept.
    """

    capturable = True

    def __init__(
        self,
        detector: Detector,
        embedder: Embedder,
        max_objects: PositiveInt = 64,
        stored: str | None = None,
        boxes: bool = True,
    ) -> None:
        extractor = RegionExtractor(detector, embedder, max_objects, round_boxes=True, stored=stored)
        super().__init__(extractor, boxes)
