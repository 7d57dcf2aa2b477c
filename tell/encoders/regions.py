"""The faces' and the objects' contexts: detect, crop, embed (paper, section 3.1)."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Missing, Registrable
from tell.config.schema import Fraction, PositiveInt
from tell.data import Context, Example
from tell.data.batch import Features, padded_size
from tell.data.dataset import Dataset
from tell.encoders.backbones import MOST_CROPPED_PIXELS, Embedder, normalise, reduced, to_pixels
from tell.encoders.encoder import Encoder
from tell.encoders.extractor import Extractor, StoredVectors
from tell.encoders.frozen import FrozenNetwork, load_weights

logger = logging.getLogger(__name__)

_MOST_FACE_PIXELS = 2500 * 2500

_RELEASE_CROP = (224, 224)


class Detector(FrozenNetwork, Registrable):
    """Finds the faces or the objects in a photo."""

    def detect(self, image: Image.Image) -> Tensor:
        """(found, 4): left, top, right and bottom in pixels, the most important first. There may be none."""
        raise NotImplementedError


@Detector.register("mtcnn")
class Mtcnn(Detector):
    """Faces, the largest first. Its weights come with facenet-pytorch.

    Args:
        min_face_size: In pixels.
        weights: A folder with another pnet.pt, rnet.pt and onet.pt.
    """

    name = "mtcnn"

    def __init__(self, min_face_size: PositiveInt = 20, weights: Path | None = None) -> None:
        self.min_face_size, self.own_weights = min_face_size, weights

    def load(self) -> nn.Module:
        from facenet_pytorch import MTCNN

        network = MTCNN(
            min_face_size=self.min_face_size, thresholds=[0.6, 0.7, 0.7], factor=0.709, select_largest=True
        )
        if isinstance(self.own_weights, Path):
            for name, stage in network.named_children():
                load_weights(stage, self.own_weights / f"{name}.pt")
        elif self.own_weights:
            load_weights(network, self.own_weights)
        return network

    def move_to(self, device: torch.device) -> None:
        # It pools to sizes that do not divide the image's, which Apple's GPUs refuse.
        super().move_to(torch.device("cpu") if device.type == "mps" else device)

    def detect(self, image: Image.Image) -> Tensor:
        # Its memory grows with the area: gigabytes for a camera's own file or a panorama.
        image, factor = reduced(image, _MOST_FACE_PIXELS)
        # Its pyramid would be empty, which it crashes on.
        if min(image.size) * (12 / self.min_face_size) < 12:
            return torch.empty(0, 4)
        network: Any = self.network
        network.device = self.device
        boxes, _ = network.detect(image)
        return torch.empty(0, 4) if boxes is None else torch.from_numpy(boxes.astype("float32")) * factor


@Detector.register("detr")
class Detr(Detector):
    """Objects, the surest first, by a DETR.

    Args:
        name: On the Hugging Face hub, or a folder.
        confidence: What an object's score must exceed.
        size: The photo's shorter side is scaled to this, or less where the longer would pass 5/3 of it.
    """

    def __init__(
        self, name: str = "facebook/detr-resnet-50", confidence: Fraction = 0.3, size: PositiveInt = 800
    ) -> None:
        self.name, self.confidence, self.size = name, confidence, size
        self._hub_name = name

    def load(self) -> nn.Module:
        self._processor = from_pretrained("AutoImageProcessor", self.name)
        return pretrained_network("AutoModelForObjectDetection", self.name)

    def detect(self, image: Image.Image) -> Tensor:
        network = self.network
        scale = min(self.size / min(image.size), self.size * 5 / 3 / max(image.size))
        width, height = (max(32, round(side * scale)) for side in image.size)
        pixels = to_pixels([image.resize((width, height), Image.Resampling.BILINEAR)], self.device)
        output = network(normalise(pixels, self._processor.image_mean, self._processor.image_std))
        (found,) = self._processor.post_process_object_detection(
            output, threshold=self.confidence, target_sizes=[(image.height, image.width)]
        )
        return found["boxes"][found["scores"].argsort(descending=True, stable=True)].cpu()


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
        small, factor = reduced(image, MOST_CROPPED_PIXELS)
        corners = torch.cat([(boxes[:, :2] / factor).floor(), (boxes[:, 2:] / factor).ceil()], dim=1)
        crops = [small.crop(tuple(each)).resize(size, Image.Resampling.BILINEAR) for each in corners.tolist()]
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
