"""Checks that an image can be read, and digests it, once for each version of the file."""

import hashlib
import io
import stat
from pathlib import Path
from typing import NamedTuple, Self

from PIL import Image

from tell.common.cache import Cache
from tell.common.errors import DataError, summary_of
from tell.common.fingerprints import file_digest, file_state
from tell.data.images import ImageFile, as_seen, check_size, load_image

_ENTRIES_PER_WRITE = 1000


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
        as_seen(image.copy()).save(buffer, "PPM")
    except Exception as error:  # Pillow's decoders raise many kinds of error
        raise DataError(f"The photo cannot be read ({summary_of(error)}). Open it again") from error
    return buffer.getvalue()
