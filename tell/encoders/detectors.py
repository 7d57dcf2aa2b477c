"""Detectors find the faces or the objects in a photo."""

import math
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.hub import from_pretrained, pretrained_network
from tell.config import Missing, Registrable
from tell.config.scalars import Fraction, PositiveInt
from tell.encoders.backbones import normalise, to_pixels
from tell.encoders.frozen import FrozenNetwork, load_weights, missing_from_hub

_MOST_FACE_PIXELS = 2500 * 2500


class Detector(FrozenNetwork, Registrable):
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
        factor = math.ceil(math.sqrt(image.width * image.height / _MOST_FACE_PIXELS))
        if factor > 1:
            image = image.reduce(factor)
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

    def missing_inputs(self) -> list[Missing]:
        return missing_from_hub(self.name)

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
