"""Opens an image as a person sees it, and checks and digests each version of a file once."""

import hashlib
import io
import stat
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
from PIL import ExifTags, Image, ImageChops, ImageCms, TiffImagePlugin

from tell.common.cache import Cache
from tell.common.errors import DataError, TellError, summary_of
from tell.common.fingerprints import file_digest, file_state
from tell.common.imports import require
from tell.common.limits import IMAGE_BYTES, IMAGE_PIXELS, IMAGE_SIDE

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
RAW_SUFFIXES = (
    *(".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".sr2", ".orf"),
    *(".raf", ".rw2", ".rwl", ".pef", ".srw", ".3fr", ".iiq", ".raw"),
)
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif"),
    *(".gif", ".tif", ".tiff", ".bmp", ".jp2", ".ppm", *HEIC_SUFFIXES, *RAW_SUFFIXES),
)
RAW = "RAW"
"""The `format` of a camera raw file's preview."""

# Named, because Pillow would hand other formats, such as EPS, to outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "TIFF", "BMP", "JPEG2000", "PPM")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_RAW_STARTS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILMCCD-RAW")
_RAW_ORIENTATIONS = {3: 3, 5: 8, 6: 6}  # LibRaw's numbers, and EXIF's
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ENTRIES_PER_WRITE = 1000
_UNSEEN_CHANGE = 8  # of 255. The sRGB profiles in use round their primaries differently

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


NO_IMAGE = ImageFile(Path(), b"")
"""For a captioner that reads no pixels."""


def may_read_pixels(part: Any) -> bool:
    """False only if the part's own class says so, since a plugin's subclass may read more."""
    return "needs_pixels" not in vars(type(part)) or part.needs_pixels


def check_size(size: tuple[int, int], subject: object) -> None:
    IMAGE_PIXELS.check(size[0] * size[1], subject)
    IMAGE_SIDE.check(max(size), subject)


class _QuietPillow:
    """Hides Pillow's warnings about odd files, for as long as any thread has one open.

    If each thread saved and restored the filters itself, the last to finish could leave them changed.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._restore.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", module=r"PIL\.")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._restore.close()


quiet_pillow = _QuietPillow()


@contextmanager
def open_image(path: Path, content: bytes | None = None) -> Iterator[Image.Image]:
    """As it is stored, and not yet decoded. What goes wrong inside the block becomes a DataError."""
    try:
        IMAGE_BYTES.check(path.stat().st_size if content is None else len(content), path)
        with quiet_pillow, path.open("rb") if content is None else io.BytesIO(content) as stream:
            stored = _raw_preview(stream, path) if _is_raw(stream, path) else _identify(stream, path)
            check_size(stored.size, path)
            yield stored
    except DataError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds of error
        raise DataError(f"{path} cannot be read ({summary_of(error)}). Replace the file") from error


def _identify(stream: IO[bytes], path: Path) -> Image.Image:
    """As Image.open, but for its pixel limit, which is below a phone's largest photos.

    That limit can only be raised for the whole process, which is not ours to change.
    """
    Image.init()
    stream.seek(0)
    start = stream.read(32)
    stream.seek(0)
    if start[4:8] == b"ftyp" and any(brand in start[8:] for brand in _HEIC_BRANDS):
        _require_extra(path)
        from pi_heif import HeifImageFile

        return HeifImageFile(stream)
    for open_as, accepts in (Image.OPEN[name] for name in _FORMATS):
        if accepts and accepts(start) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # how a plugin declines a file
                stream.seek(0)
                return open_as(stream, "")
    raise DataError(f"{path} is not an image of a known format. Save it as JPEG or PNG")


def tiff_tags(stream: IO[bytes]) -> Image.Exif:
    """The first directory of a file that is laid out as a TIFF, as most raw files are. Else it is empty."""
    tags = Image.Exif()
    stream.seek(0)
    if stream.read(4) in (b"II*\0", b"MM\0*"):
        stream.seek(0)
        with suppress(struct.error):  # it ends within its header
            tags.load_from_fp(stream)
    return tags


def _is_raw(stream: IO[bytes], path: Path) -> bool:
    """By its content too, since an upload has no name. A raw TIFF begins with a small copy of the photo."""
    start = stream.read(16)
    if start.startswith(_RAW_STARTS) or start[4:12] == b"ftypcrx " or start[8:11] == b"CR\2":
        return True
    tags, tag = tiff_tags(stream), ExifTags.Base
    has_larger = tags.get(tag.NewSubfileType) == 1 and tag.SubIFDs in tags
    return has_larger or tag.DNGVersion in tags or (bool(tags) and path.suffix.lower() in RAW_SUFFIXES)


def _raw_preview(stream: IO[bytes], path: Path) -> Image.Image:
    """The picture that the camera put in the file. Developing the sensor's data would take seconds."""
    _require_extra(path)
    import rawpy

    try:
        stream.seek(0)
        with rawpy.imread(stream) as raw:
            orientation, thumbnail = _RAW_ORIENTATIONS.get(raw.sizes.flip), raw.extract_thumb()
    except rawpy.LibRawError:  # a camera that is newer than LibRaw may still begin its TIFF with a preview
        preview = _identify(stream, path)
    else:
        is_jpeg = thumbnail.format == rawpy.ThumbFormat.JPEG
        preview = _identify(io.BytesIO(thumbnail.data), path) if is_jpeg else Image.fromarray(thumbnail.data)
        if orientation:
            preview.getexif().setdefault(ExifTags.Base.Orientation, orientation)
    preview.format = RAW
    return preview


def _require_extra(path: Path) -> None:
    """A DataError, so that a folder's other photos are still read."""
    try:
        require("photos")
    except TellError as error:
        raise DataError(f"{path}: {' '.join(str(error).split())}") from error


def load_image(path: Path, content: bytes | None = None) -> Image.Image:
    """The first frame, upright, in 8-bit sRGB, over white. `content` is the file's, if already read."""
    with open_image(path, content) as stored:
        if isinstance(stored, TiffImagePlugin.TiffImageFile):
            # Pillow applies its own pixel limit when it makes room for a TIFF, so we make the room.
            size = stored.tag_v2[ExifTags.Base.ImageWidth], stored.tag_v2[ExifTags.Base.ImageLength]
            stored.im = Image.new(stored.mode, size).im
        return _as_seen(stored)


def _as_seen(stored: Image.Image) -> Image.Image:
    """As `load_image`, of a picture that is open. It may change that picture."""
    stored.load()
    turn, image = _turn_upright(stored), _to_rgb(stored)
    # The stored orientation and profile no longer describe it, and saving it again would copy them.
    image.info = {}
    return image if turn is None else image.transpose(turn)


def _turn_upright(stored: Image.Image) -> Image.Transpose | None:
    """ImageOps.exif_transpose also rewrites the other tags, and fails on those that it finds odd."""
    try:
        return _TURNS.get(stored.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a photo whose EXIF is damaged
        return None


def _to_rgb(stored: Image.Image) -> Image.Image:
    """With few copies, since one can take a gigabyte."""
    image = _to_eight_bits(stored) if stored.mode.startswith("I") or stored.mode == "F" else stored
    opacity = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    mode = {"CMYK": "CMYK", "L": "L", "LA": "L"}.get(image.mode, "RGB")
    profile = stored.info.get("icc_profile")
    if transform := isinstance(profile, bytes) and _transform_to_srgb(profile, mode):
        image = transform.apply(image.convert(mode))
    elif image.mode != "RGB" or image.readonly:  # what is read-only is mapped from its file
        image = image.convert("RGB")
    if opacity is not None:
        image.paste("white", mask=ImageChops.invert(opacity))
    return image


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip at 255. Deep files often use only their low bits, so this scales by those in use."""
    values = np.array(image, dtype=np.float32)
    np.nan_to_num(values, copy=False).clip(min=0, out=values)
    is_clear = values == image.info["transparency"] if "transparency" in image.info else None
    brightest = float(values.max())
    white = 1 if image.mode == "F" and brightest <= 1 else max(255, 2 ** int(brightest).bit_length() - 1)
    values *= 255 / white
    grey = values.round(out=values).clip(max=255, out=values).astype(np.uint8)
    if is_clear is not None:
        grey[is_clear] = 255
    return Image.fromarray(grey)


@lru_cache(maxsize=16)
def _transform_to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for sRGB under any name, and, as in a browser, for a profile that is damaged or doesn't fit."""
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    colours = np.array(list(product(range(0, 256, 51), repeat=len(mode))), dtype=np.uint8)
    probe = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"), int)
    return transform if np.abs(change).max() > _UNSEEN_CHANGE else None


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


class MissingImageError(DataError):
    pass


class Version(NamedTuple):
    """A file as it is now."""

    key: bytes
    """Its path and state."""
    size: int
    is_settled: bool
    """Whether another change would show in its timestamps."""


class ImageChecker:
    """Keeps good files' digests in the cache, so that a later run need not decode them."""

    def __init__(self) -> None:
        self._cache = Cache("images")
        self._unsaved: dict[bytes, bytes] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._save()

    def check(self, path: Path) -> ImageFile:
        """Raises DataError for a file that is missing or cannot be decoded."""
        version = self.version(path)
        if (digest := self.recall(version)) is None:
            load_image(path)
            self.remember(version, digest := file_digest(path))
        return ImageFile(path, digest)

    @staticmethod
    def version(path: Path) -> Version:
        """Raises DataError unless it is a file."""
        try:
            status = path.stat()
        except (FileNotFoundError, NotADirectoryError, ValueError) as error:
            raise MissingImageError(
                f"{path} does not exist. Restore the file, or correct its path"
            ) from error
        except OSError as error:
            raise DataError(f"{path} cannot be read ({error.strerror}). Check the file") from error
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{path} is not a file. Correct its path")
        state = file_state(path)
        return Version(bytes(state) + bytes(path.absolute()), state.size, state.is_settled())

    def recall(self, version: Version) -> bytes | None:
        """Its digest, if it was found good before."""
        return self._unsaved.get(version.key) or self._cache.get([version.key]).get(version.key)

    def remember(self, version: Version, digest: bytes) -> None:
        if version.is_settled:
            self._unsaved[version.key] = digest
        if len(self._unsaved) >= _ENTRIES_PER_WRITE:
            self._save()

    def _save(self) -> None:
        if self._unsaved:
            self._cache.put(self._unsaved)
        self._unsaved = {}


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
    """Without loss, so that it reads as the file that it came from."""
    buffer = io.BytesIO()
    try:
        with quiet_pillow:
            _as_seen(image.copy()).save(buffer, "PPM")
    except Exception as error:  # Pillow's decoders raise many kinds of error
        raise DataError(f"The photo cannot be read ({summary_of(error)}). Open it again") from error
    return buffer.getvalue()
