"""Opens an image as a person sees it, and cuts it to an encoder's size."""

import hashlib
import io
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tell.common.errors import DataError, summary_of

# Named, because Pillow would hand other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "TIFF", "BMP", "JPEG2000", "PPM")

Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""


@dataclass(frozen=True)
class ImageFile:
    path: Path
    digest: bytes
    """Of the file's content."""

    def load(self) -> Image.Image:
        content = self.path.read_bytes()
        # Otherwise a new picture's features would be stored under the old one's key.
        if hashlib.sha256(content).digest() != self.digest:
            raise DataError(f"{self.path} changed while in use. Run the command again.")
        return load_image(self.path, content)


def load_image(path: Path, content: bytes | None = None) -> Image.Image:
    """The first frame, upright, in 8-bit RGB, over white. `content` is the file's, if already read."""
    Image.init()
    source = path if content is None else io.BytesIO(content)
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(source, formats=_FORMATS) as stored:
            return _to_rgb(ImageOps.exif_transpose(stored))
    except Image.UnidentifiedImageError as error:
        raise DataError(f"{path} is not an image of a known format. Save it as JPEG or PNG") from error
    except Exception as error:  # Pillow's decoders raise many kinds of error
        raise DataError(f"{path} cannot be read ({summary_of(error)}). Replace the file") from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow would clip at 255. Deep files often use only their low bits, so scale by the bits in use.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(min=0)
        brightest = float(values.max())
        white = 1 if image.mode == "F" and brightest <= 1 else max(255, 2 ** int(brightest).bit_length() - 1)
        image = Image.fromarray((values * (255 / white)).round().clip(max=255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def centre_crop_box(size: tuple[int, int], resize: int, crop: int) -> Box:
    """The part of an image, in its own pixels, that is left by scaling its shorter side and cropping."""
    shorter = min(size)
    edges = []
    for side in size:
        scaled = resize * side // shorter
        start = round((scaled - crop) / 2)
        edges.append((start * side / scaled, (start + crop) * side / scaled))
    (left, right), (top, bottom) = edges
    return left, top, right, bottom


def recompress(image: Image.Image, quality: int) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer).convert("RGB")
