"""A corpus's copies of photos and features. Each is named by its content, so none is ever overwritten."""

import hashlib
import io
import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tell.common.errors import DataError
from tell.common.files import atomic
from tell.common.limits import IMAGE_BYTES, read_bytes
from tell.data.images import load_image, open_image
from tell.data.stored_features import StoredFeature, open_array
from tell.ingest.looks import look_of

_KINDS = ("images", "features")
_DIGITS = 32
_OURS = re.compile(rf"(?:{'|'.join(_KINDS)})/[0-9a-f]{{2}}/([0-9a-f]{{{_DIGITS}}})\.\w+")
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif", "JPEG2000": "jp2"}


def short(sha256: bytes) -> str:
    return sha256.hex()[:_DIGITS]


def digest_in_name(path: Path) -> str | None:
    """None unless `path`, from the corpus folder, is one of our copies."""
    match = _OURS.fullmatch(path.as_posix())
    return match[1] if match else None


class Copy(NamedTuple):
    path: Path
    """From the corpus folder."""
    sha256: bytes
    look: bytes | None
    """None if it was there already, and so was not decoded."""


class Files:
    """New files wait in `staging` until `publish`. Several threads may add at once."""

    def __init__(self, folder: Path, staging: Path) -> None:
        self._folder, self._staging = folder, staging

    def find(self, path: Path) -> Path | None:
        return next((each for each in (self._folder / path, self._staging / path) if each.is_file()), None)

    def add_image(self, source: Path, content: bytes | None = None) -> Copy:
        """Raises DataError unless the whole image decodes. With `content`, `source` is only for messages."""
        try:
            content = read_bytes(source, IMAGE_BYTES) if content is None else content
        except OSError as error:
            raise DataError(f"{source} cannot be read ({error.strerror}). Check the file") from error
        with open_image(source, content) as stored:
            kind = str(stored.format)
        sha256 = hashlib.sha256(content).digest()
        path = _name("images", sha256, _SUFFIXES.get(kind, kind.lower()))
        if self._has(path, content):
            return Copy(path, sha256, None)
        look = look_of(load_image(source, content))
        self._write(path, content)
        return Copy(path, sha256, look)

    def add_feature(self, feature: StoredFeature) -> StoredFeature:
        """Copies only the photo's own rows, in their own type. Raises DataError."""
        feature.load()
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(feature.select(open_array(feature.path))))
        content = buffer.getvalue()
        path = _name("features", hashlib.sha256(content).digest(), "npy")
        if not self._has(path, content):
            self._write(path, content)
        return StoredFeature(path)

    def publish(self, is_used: Callable[[Path], bool]) -> None:
        """Can be repeated after a kill at any point."""
        for kind in _KINDS:
            for shard in sorted((self._staging / kind).glob("*")):
                names = [Path(kind, shard.name, file.name) for file in shard.iterdir()]
                for path in filter(is_used, names):
                    (self._folder / path.parent).mkdir(parents=True, exist_ok=True)
                    _move(self._staging / path, self._folder / path)

    def _has(self, path: Path, content: bytes) -> bool:
        # A power cut can leave a file short.
        return (file := self.find(path)) is not None and file.stat().st_size == len(content)

    def _write(self, path: Path, content: bytes) -> None:
        file = self._staging / path
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{threading.get_ident()}.tmp")
        temporary.write_bytes(content)
        temporary.replace(file)


def _name(kind: str, sha256: bytes, suffix: str) -> Path:
    digest = short(sha256)
    return Path(kind, digest[:2], f"{digest}.{suffix}")


def _move(source: Path, target: Path) -> None:
    try:
        source.replace(target)
    except OSError:  # a user's `images` may be a link to another disk
        with atomic(target) as temporary:
            temporary.write_bytes(source.read_bytes())
