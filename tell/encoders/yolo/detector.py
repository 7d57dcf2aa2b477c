"""Finds objects as the original did (paper, section 3.1)."""

from pathlib import Path
from typing import Annotated

import torch
from PIL import Image
from torch import Tensor, nn

from tell.config import Missing
from tell.config.scalars import Fraction, Range
from tell.encoders.backbones import to_pixels
from tell.encoders.catalogue import YOLO
from tell.encoders.detectors import Detector
from tell.encoders.downloads import find_weights, missing_download
from tell.encoders.yolo.files import fill
from tell.encoders.yolo.letterbox import letterbox, to_photo
from tell.encoders.yolo.network import COARSEST_STRIDE, YoloNetwork

_SMALLEST_SIDE, _LARGEST_SIDE = 2, 4096  # of a box, in the letterbox's pixels

InputSize = Annotated[
    int, Range(lambda size: size > 0 and size % COARSEST_STRIDE == 0, f"a multiple of {COARSEST_STRIDE}")
]


@Detector.register("yolov3_spp")
class YoloV3Spp(Detector):
    """Objects of COCO's classes, people included, the surest first. A box repeats for each class that fits.

    Args:
        weights: Darknet's `.weights` or Ultralytics' `.pt`, in place of the download.
        confidence: What objectness times a class's score must exceed.
        overlap: A box is dropped if its intersection over union with a surer one of its class exceeds this.
        size: The photo's longer side is scaled to this.
    """

    name = "yolov3-spp"

    def __init__(
        self,
        weights: Path | None = None,
        confidence: Fraction = 0.3,
        overlap: Fraction = 0.6,
        size: InputSize = 416,
    ) -> None:
        self.own_weights, self.confidence, self.overlap, self.size = weights, confidence, overlap, size

    def missing_inputs(self) -> list[Missing]:
        return missing_download(self, YOLO.source)

    def load(self) -> nn.Module:
        source = find_weights(self.own_weights, YOLO.source)
        with torch.device("meta"):  # drawing 63 million random weights would take longer than reading them
            network = YoloNetwork()
        for tensor in network.to_empty(device="cpu").buffers():
            tensor.zero_()  # no file need have the counts of batches
        return fill(network, source)

    def detect(self, image: Image.Image) -> Tensor:
        padded = letterbox(image, self.size)
        (candidates,) = self.network(to_pixels([padded], self.device) / 255)
        return to_photo(self.select(candidates).cpu(), padded.size, image.size)

    def select(self, candidates: Tensor) -> Tensor:
        """The network's (candidates, 85) to the corners (found, 4) of those that stay."""
        from torchvision.ops import batched_nms, box_convert

        sides = candidates[:, 2:4]
        candidates = candidates[((sides > _SMALLEST_SIDE) & (sides < _LARGEST_SIDE)).all(dim=1)]
        scores = candidates[:, 4:5] * candidates[:, 5:]
        rows, classes = (scores > self.confidence).nonzero(as_tuple=True)
        boxes = box_convert(candidates[rows, :4], "cxcywh", "xyxy")
        return boxes[batched_nms(boxes, scores[rows, classes], classes, self.overlap)]
