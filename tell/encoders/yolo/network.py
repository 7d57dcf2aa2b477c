"""YOLOv3-SPP's network for COCO's 80 classes: Darknet-53, pooling at four scales, and three heads."""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

CLASSES = 80
COARSEST_STRIDE = 32

# Width and height in pixels, for each head's stride.
_ANCHORS = {
    32: ((116, 90), (156, 198), (373, 326)),
    16: ((30, 61), (62, 45), (59, 119)),
    8: ((10, 13), (16, 30), (33, 23)),
}
_STAGES = ((64, 1), (128, 2), (256, 8), (512, 8), (1024, 4))  # width, and residual blocks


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
