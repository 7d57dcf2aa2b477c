"""Makes every form of photo a checked file, which is what encoders read."""

import hashlib
import io
from contextlib import suppress
from pathlib import Path

from PIL import ExifTags, Image

from tell.common.errors import DataError, summary_of
from tell.data.image_checks import ImageChecker
from tell.data.images import ImageFile, check_size, load_image

_PNG_MODES = ("1", "L", "LA", "I;16", "I;16B", "P", "RGB", "RGBA")
_TIFF_MODES = ("CMYK", "F", "I", "I;16L")


def as_file(image: bytes | Path | Image.Image, spare: Path, checker: ImageChecker) -> ImageFile:
    """What is only in memory is written to `spare`. Raises DataError."""
    if isinstance(image, Path):
        return checker.check(image)
    if isinstance(image, Image.Image):
        check_size(image.size, "The photo")
        image = _encode(image)
    elif not isinstance(image, bytes):
        raise DataError(f"the photo must be bytes, a Path or a PIL image, and not {type(image).__name__}")
    load_image(Path("The photo"), image)
    spare.write_bytes(image)
    return ImageFile(spare, hashlib.sha256(image).digest())


def _encode(image: Image.Image) -> bytes:
    """Without loss, and with its orientation and colours, so that it reads as the file that it came from."""
    buffer, exif = io.BytesIO(), Image.Exif()
    try:
        image.load()
        with suppress(Exception):  # viewers show a photo whose EXIF is damaged
            exif[ExifTags.Base.Orientation] = int(image.getexif()[ExifTags.Base.Orientation])
        kept = {"exif": exif, "icc_profile": image.info.get("icc_profile")}
        if image.mode in _TIFF_MODES:
            image.copy().save(buffer, "TIFF", compression="raw", **kept)
        else:
            plain = image if image.mode in _PNG_MODES else image.convert("RGBA")
            plain.save(buffer, "PNG", compress_level=0, **kept)
    except Exception as error:  # Pillow's decoders raise many kinds of error
        raise DataError(f"The photo cannot be read ({summary_of(error)}). Open it again") from error
    return buffer.getvalue()
