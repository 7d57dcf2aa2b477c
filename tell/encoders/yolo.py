"""YOLOv3-SPP, the paper's object detector (section 3.1): its network, its input and its files of weights."""

import math
import struct
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from tell.common.errors import TellError
from tell.config.schema import Fraction, Range
from tell.encoders.backbones import to_pixels
from tell.encoders.frozen import YOLO, find_weights, is_table_of_weights, load_weights, read_tensors
from tell.encoders.regions import Detector

_TORCH_STARTS = (b"PK\x03\x04", b"\x80\x02")  # a zip, or the pickle of torch before 1.6
_DARKNET_VERSION = struct.Struct("<3I")
_DARKNET_ORDER = (
    *(f"BatchNorm2d.{each}" for each in ("bias", "weight", "running_mean", "running_var")),
    "Conv2d.bias",
    "Conv2d.weight",
)
_NUMPY_NAMES = (
    *(f"numpy.{core}.multiarray.{each}" for core in ("core", "_core") for each in ("_reconstruct", "scalar")),
    "numpy.ndarray",
    "numpy.dtype",
)

CLASSES = 80
COARSEST_STRIDE = 32

# Width and height in pixels, for each head's stride.
_ANCHORS = {
    32: ((116, 90), (156, 198), (373, 326)),
    16: ((30, 61), (62, 45), (59, 119)),
    8: ((10, 13), (16, 30), (33, 23)),
}
_STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))  # width, and residual blocks

_GREY = (128, 128, 128)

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

    name, _url = "yolov3-spp", YOLO.source

    def __init__(
        self,
        weights: Path | None = None,
        confidence: Fraction = 0.3,
        overlap: Fraction = 0.6,
        size: InputSize = 416,
    ) -> None:
        self.own_weights, self.confidence, self.overlap, self.size = weights, confidence, overlap, size

    def load(self) -> nn.Module:
        source = find_weights(self.own_weights, self._url)
        with torch.device("meta"):  # drawing 63 million random weights would take longer than reading them
            network = YoloNetwork()
        for tensor in network.to_empty(device="cpu").buffers():
            tensor.zero_()  # no file need have the counts of batches
        return fill(network, source)

    def detect(self, image: Image.Image) -> Tensor:
        padded = letterboxed(image, self.size)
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


class _Layer(NamedTuple):
    """It reads the outputs of its `inputs`, concatenated. The photo is layer -1."""

    inputs: tuple[int, ...]
    width: int


class YoloNetwork(nn.Module):
    """Layers have Darknet's numbers, and weights Ultralytics' names, so both kinds of file fit."""

    def __init__(self) -> None:
        super().__init__()
        self.module_list = nn.ModuleList()
        self._layers: dict[int, _Layer] = {-1: _Layer((), 3)}

        self._convolve(32, 3)
        stage_ends = {}
        for width, blocks in _STAGES:
            end = self._convolve(width, 3, stride=2)
            for _ in range(blocks):
                end = self._add(_Shortcut(), [self._pairs(width // 2, 1), end], width)
            stage_ends[width] = end

        self._pairs(512, 1)
        pooled = [self._convolve(512, 1)]
        for size in (5, 9, 13):
            if len(pooled) > 1:
                self._route(pooled[-1])
            pooled.insert(0, self._add(nn.MaxPool2d(size, stride=1, padding=size // 2)))
        self._route(*pooled)

        branch = self._head(512, pairs=2, stride=32)
        for width, stride in ((256, 16), (128, 8)):
            self._route(branch)
            self._convolve(width, 1)
            self._route(self._add(nn.Upsample(scale_factor=2)), stage_ends[2 * width])
            branch = self._head(width, pairs=3, stride=stride)

    def forward(self, pixels: Tensor) -> Tensor:
        """(batch, 3, height, width) from 0 to 1, to (batch, candidates, 85).

        A candidate is its centre's x and y, its width and height, its objectness, and each class's score.
        """
        last_reader = {source: number for number, each in self._layers.items() for source in each.inputs}
        outputs = {-1: pixels}
        for number, module in enumerate(self.module_list):
            inputs = self._layers[number].inputs
            parts = [outputs.pop(each) if last_reader[each] == number else outputs[each] for each in inputs]
            outputs[number] = module(torch.cat(parts, dim=1) if len(parts) > 1 else parts[0])
        return torch.cat(list(outputs.values()), dim=1)  # only the heads' outputs were never read

    def _add(self, module: nn.Module, inputs: Sequence[int] = (), width: int | None = None) -> int:
        """Returns the new layer's number. By default it reads the last, and is as wide as its inputs."""
        number = len(self.module_list)
        inputs = tuple(inputs) or (number - 1,)
        self._layers[number] = _Layer(inputs, width or sum(self._layers[each].width for each in inputs))
        self.module_list.append(module)
        return number

    def _route(self, *inputs: int) -> int:
        return self._add(nn.Identity(), inputs)

    def _convolve(self, width: int, size: int, stride: int = 1, is_plain: bool = False) -> int:
        before = self._layers[len(self.module_list) - 1].width
        parts: OrderedDict[str, nn.Module] = OrderedDict()
        parts["Conv2d"] = nn.Conv2d(before, width, size, stride, padding=size // 2, bias=is_plain)
        if not is_plain:
            parts.update(BatchNorm2d=nn.BatchNorm2d(width, eps=1e-5), activation=nn.LeakyReLU(0.1))
        return self._add(nn.Sequential(parts), width=width)

    def _pairs(self, width: int, count: int) -> int:
        """Each narrows to `width`, and widens to twice that."""
        for _ in range(count):
            self._convolve(width, 1)
            last = self._convolve(2 * width, 3)
        return last

    def _head(self, width: int, pairs: int, stride: int) -> int:
        """Returns the last narrow layer, from which the next finer head starts."""
        branch = self._pairs(width, pairs) - 1
        self._convolve(len(_ANCHORS[stride]) * (5 + CLASSES), 1, is_plain=True)
        self._add(_Candidates(stride))
        return branch


class _Shortcut(nn.Module):
    def forward(self, both: Tensor) -> Tensor:
        return torch.add(*both.chunk(2, dim=1))


class _Candidates(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, logits: Tensor) -> Tensor:
        """(batch, anchors * 85, rows, columns) to (batch, rows * columns * anchors, 85)."""
        rows, columns = (torch.arange(side, device=logits.device) for side in logits.shape[2:])
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)[:, :, None]
        logits = logits.permute(0, 2, 3, 1).unflatten(-1, (-1, 5 + CLASSES))
        centres = (logits[..., :2].sigmoid() + cells) * self.stride
        sizes = logits[..., 2:4].exp() * logits.new_tensor(_ANCHORS[self.stride])
        return torch.cat([centres, sizes, logits[..., 4:].sigmoid()], dim=-1).flatten(1, 3)


def letterboxed(image: Image.Image, size: int) -> Image.Image:
    """Scales the longer side to `size`, and pads the shorter evenly to the next multiple of 32."""
    width, height = (max(1, round(side * (size / max(image.size)))) for side in image.size)
    # OpenCV's INTER_AREA. Pillow's BOX filter differs, since it counts a pixel wholly or not at all.
    resize = _shrink if size <= max(image.size) else _enlarge
    pixels = resize(resize(np.asarray(image), height).swapaxes(0, 1), width).swapaxes(0, 1)
    across, down = -width % COARSEST_STRIDE, -height % COARSEST_STRIDE
    padded = Image.new("RGB", (width + across, height + down), _GREY)
    padded.paste(Image.fromarray(pixels.round().astype(np.uint8)), (across // 2, down // 2))
    return padded


def to_photo(boxes: Tensor, padded: tuple[int, int], photo: tuple[int, int]) -> Tensor:
    """(boxes, 4), from the letterbox's pixels to the photo's. As in Ultralytics' code, the photo counts as
    exactly central, although an odd margin puts it half a pixel off.
    """
    scale = max(padded) / max(photo)
    margins = [(outer - inner * scale) / 2 for outer, inner in zip(padded, photo, strict=True)]
    return (boxes - boxes.new_tensor(margins * 2)) / scale


def _shrink(pixels: np.ndarray, count: int) -> np.ndarray:
    """Along the first of three axes: each new row is the mean over the stretch that it covers."""
    step = len(pixels) / count
    starts = np.arange(count) * step
    resized = np.zeros((count, *pixels.shape[1:]), np.float32)
    for offset in range(math.ceil(step) + 1):
        rows = starts.astype(int) + offset
        shares = (np.minimum(rows + 1, starts + step) - np.maximum(rows, starts)).clip(min=0) / step
        resized += _weigh(pixels, rows, shares)
    return resized


def _enlarge(pixels: np.ndarray, count: int) -> np.ndarray:
    """The same mean, in OpenCV's arithmetic, whose rounding can pick the row before at a boundary."""
    gain, new_rows = count / len(pixels), np.arange(count)
    rows = (new_rows * (1 / gain)).astype(int)
    shares = (new_rows + 1 - (rows + 1) * gain).astype(np.float32).clip(min=0) % 1
    return _weigh(pixels, rows, 1 - shares) + _weigh(pixels, rows + 1, shares)


def _weigh(pixels: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return pixels[rows.clip(max=len(pixels) - 1)] * shares.astype(np.float32)[:, None, None]


def fill(network: nn.Module, source: Path | Mapping[str, Tensor]) -> nn.Module:
    """From Darknet's or Ultralytics' file, told apart by their content."""
    if not isinstance(source, Path):
        return load_weights(network, source)
    with source.open("rb") as file:
        start = file.read(_DARKNET_VERSION.size)
    try:
        if start.startswith(_TORCH_STARTS) or source.suffix == ".safetensors":
            weights = _read_ultralytics(source)
        else:
            weights = _read_darknet(source, start, network.state_dict())
        load_weights(network, weights, str(source))
        _check_values(source, network.state_dict())
    except TellError as error:
        raise TellError(f"{error} The paper's file is {YOLO.source}") from error
    return network


class _Unread:
    """Takes the place of NumPy's values in a checkpoint, such as its best score, so that none is built."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def _read_ultralytics(path: Path) -> Mapping[str, Tensor]:
    """A checkpoint with the weights under `model`, or the weights alone."""
    with torch.serialization.safe_globals([(_Unread, name) for name in _NUMPY_NAMES]):
        content = read_tensors(path)
    weights = content.get("model", content) if isinstance(content, dict) else content
    if not is_table_of_weights(weights):
        raise TellError(f"{path}: this has no table of weights under 'model'.")
    return weights


def _read_darknet(path: Path, start: bytes, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """After a version and a count of images, the file is only floats, so only its size shows its network."""
    if len(start) < _DARKNET_VERSION.size or max(_DARKNET_VERSION.unpack(start)) >= 1000:
        raise TellError(f"{path}: this is neither Darknet's .weights nor Ultralytics' .pt.")
    major, minor, _ = _DARKNET_VERSION.unpack(start)
    header = _DARKNET_VERSION.size + (8 if (major, minor) >= (0, 2) else 4)  # the count was once 32 bits
    layers = dict.fromkeys(name.rsplit(".", 2)[0] for name in state)
    names = [name for layer in layers for part in _DARKNET_ORDER if (name := f"{layer}.{part}") in state]
    counts = [state[name].numel() for name in names]
    found, expected = path.stat().st_size, header + 4 * sum(counts)
    if found != expected:
        fault = "was cut short, or is of a smaller network" if found < expected else "is of a larger network"
        raise TellError(
            f"{path}: this has {found:,} bytes, and YOLOv3-SPP for 80 classes has {expected:,}, "
            f"so it {fault}."
        )
    values = torch.from_numpy(np.fromfile(path, "<f4", offset=header).astype(np.float32, copy=False))
    return {
        name: part.view(state[name].shape) for name, part in zip(names, values.split(counts), strict=True)
    }


def _check_values(path: Path, state: Mapping[str, Tensor]) -> None:
    """With such values the network would find nothing in any photo, and nobody would be told."""
    for name, tensor in state.items():
        if not tensor.sum().isfinite() or (name.endswith("running_var") and tensor.min() < 0):
            raise TellError(f"{path}: this is damaged, since {name} has impossible values.")
