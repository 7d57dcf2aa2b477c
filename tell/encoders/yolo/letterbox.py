"""Fits a photo to the network's input, and maps boxes back."""

import math

import numpy as np
from PIL import Image
from torch import Tensor

from tell.encoders.yolo.network import COARSEST_STRIDE

_GREY = (128, 128, 128)


def letterbox(image: Image.Image, size: int) -> Image.Image:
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
