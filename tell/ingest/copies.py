"""A corpus's own copies of photos and features. Each is named by its content, so none is ever overwritten."""

import hashlib
import io
import os
import re
import threading
from collections import deque
from collections.abc import Container, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from tell.common.errors import DataError
from tell.common.files import atomic, flush
from tell.common.limits import IMAGE_BYTES, read_bytes
from tell.data.article import Photo
from tell.data.images import ImageChecker, MissingImageError, Version, load_image, open_image
from tell.data.stored_features import StoredFeature, open_array
from tell.ingest.source import Found, Rejection
from tell.ingest.urls import shown, web_address

THUMBNAIL_SIDE = 12

_KINDS = ("images", "features")
_DIGITS = 32
_OURS = re.compile(rf"(?:{'|'.join(_KINDS)})/[0-9a-f]{{2}}/([0-9a-f]{{{_DIGITS}}})\.\w+")
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif", "JPEG2000": "jp2"}
_ARTICLES_AHEAD = 32
_MOST_THREADS = 4  # each holds a decoded photo
_SMALL_BYTES = 30_000  # a smaller file is done sooner than it is handed to a thread


def digest_in_name(path: str) -> str | None:
    """None unless `path`, from the corpus folder, is one of our copies."""
    match = _OURS.fullmatch(path)
    return match[1] if match else None


def thumbnail_of(image: Image.Image) -> bytes:
    """The perceptual hash by which a photo is known again after it was resized or saved anew."""
    return image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX).tobytes()


class Copy(NamedTuple):
    path: Path
    """From the corpus folder."""
    sha256: bytes


class CorpusFiles:
    """New files wait in `staging` until `publish`. Several threads may copy at once."""

    def __init__(self, folder: Path, staging: Path) -> None:
        self._folder, self._staging = folder, staging
        self.digests: dict[str, str] = {}
        """Of each photo's file that is there, by its path from the corpus folder."""
        self.paths: dict[str, str] = {}
        """The first path of each digest."""
        self.thumbnails: dict[str, bytes] = {}
        """By digest, of the photos that this run has decoded."""

    def digest_of(self, photo: Photo) -> str | None:
        return self.digests.get(photo.path.as_posix()) if photo.path else None

    def find(self, path: Path | str) -> Path | None:
        return next(filter(Path.is_file, (top / path for top in (self._folder, self._staging))), None)

    def add_stored(self, path: Path, checker: ImageChecker) -> None:
        """Notes a photo of the old corpus. Raises DataError if it is missing or cannot be read."""
        checker.version(file := self._folder / path)
        self._note(path, digest_in_name(path.as_posix()) or _short(checker.check(file).digest))

    def accept(self, path: Path) -> Path:
        """Notes a copy, and gives the path to use for it: a user's own file in the corpus serves instead."""
        return Path(self.paths.get(path.stem) or self._note(path, path.stem))

    def copy_image(self, source: Path, content: bytes | None = None) -> Copy:
        """Raises DataError unless the whole image decodes. With `content`, `source` is only for messages."""
        try:
            content = read_bytes(source, IMAGE_BYTES) if content is None else content
        except OSError as error:
            raise DataError(f"{source} cannot be read ({error.strerror}). Check the file") from error
        with open_image(source, content) as stored:
            kind = str(stored.format)
        sha256 = hashlib.sha256(content).digest()
        path = _name("images", sha256, _SUFFIXES.get(kind, kind.lower()))
        if not self._has(path, content):
            self.thumbnails[path.stem] = thumbnail_of(load_image(source, content))
            self._write(path, content)
        return Copy(path, sha256)

    def copy_feature(self, feature: StoredFeature) -> StoredFeature:
        """Copies only the photo's own rows, in their own type. Raises DataError."""
        feature.load()
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(feature.select(open_array(feature.path))))
        content = buffer.getvalue()
        path = _name("features", hashlib.sha256(content).digest(), "npy")
        if not self._has(path, content):
            self._write(path, content)
        return StoredFeature(path)

    def publish(self, used: Container[str]) -> None:
        """Moves the files that are used to their places, and onto the disk. Can be repeated after a kill."""
        staged = {
            "/".join(file.parts[-3:]): file for kind in _KINDS for file in self._staging.glob(f"{kind}/*/*")
        }
        paths = sorted(path for path in staged if path in used)
        shards = [self._folder / shard for shard in {path.rpartition("/")[0] for path in paths}]
        flush([staged[path] for path in paths])
        for shard in shards:
            shard.mkdir(parents=True, exist_ok=True)
        for path in paths:
            try:
                staged[path].replace(self._folder / path)
            except OSError:  # a user's `images` may be a link to another disk
                with atomic(self._folder / path) as temporary:
                    temporary.write_bytes(staged[path].read_bytes())
        flush([*shards, *{shard.parent for shard in shards}])

    def _note(self, path: Path, digest: str) -> str:
        self.digests[name := path.as_posix()] = digest
        return self.paths.setdefault(digest, name)

    def _has(self, path: Path, content: bytes) -> bool:
        # A power cut can leave a file short.
        return (file := self.find(path)) is not None and file.stat().st_size == len(content)

    def _write(self, path: Path, content: bytes) -> None:
        file = self._staging / path
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{threading.get_ident()}.tmp")
        temporary.write_bytes(content)
        temporary.replace(file)


def _short(sha256: bytes) -> str:
    return sha256.hex()[:_DIGITS]


def _name(kind: str, sha256: bytes, suffix: str) -> Path:
    return Path(kind, sha256.hex()[:2], f"{_short(sha256)}.{suffix}")


class _CopyTask(NamedTuple):
    version: Version | None
    outcome: Future[Copy] | Copy | Path | DataError


class Copier:
    """Checks and copies articles' photos in several threads, and hands the articles back in their order."""

    def __init__(self, files: CorpusFiles, checker: ImageChecker) -> None:
        self._files, self._checker = files, checker
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        self._queue: deque[tuple[Found | Rejection, dict[int, _CopyTask]]] = deque()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def put(self, item: Found | Rejection) -> None:
        photos = item.article.photos() if isinstance(item, Found) else []
        tasks = {position: self._start(Path(photo.path)) for position, photo in photos if photo.path}
        self._queue.append((item, tasks))

    def take(self, everything: bool = False) -> Iterator[Found | Rejection]:
        """An article's paths now start from the corpus folder. What was rejected of it comes before it."""
        while len(self._queue) > (0 if everything else _ARTICLES_AHEAD):
            item, tasks = self._queue.popleft()
            yield from self._finish(item, tasks) if isinstance(item, Found) else [item]

    def _start(self, path: Path) -> _CopyTask:
        try:
            version = self._checker.version(path)
            if (sha256 := self._checker.recall(version)) and (
                stored := self._files.paths.get(_short(sha256))
            ):
                return _CopyTask(None, Path(stored))
            if version.size < _SMALL_BYTES:
                return _CopyTask(version, self._files.copy_image(path))
            return _CopyTask(version, self._pool.submit(self._files.copy_image, path))
        except DataError as error:
            return _CopyTask(None, error)

    def _await(self, task: _CopyTask) -> Path:
        outcome = task.outcome.result() if isinstance(task.outcome, Future) else task.outcome
        if isinstance(outcome, DataError):
            raise outcome
        if isinstance(outcome, Path):
            return outcome
        if task.version:
            self._checker.remember(task.version, outcome.sha256)
        return self._files.accept(outcome.path)

    def _finish(self, found: Found, tasks: dict[int, _CopyTask]) -> Iterator[Found | Rejection]:
        body, lost = list(found.article.body), set()
        for position, photo in found.article.photos():
            kept, rejection = self._photo(photo, tasks.get(position), found.place_of(position))
            yield from [rejection] if rejection else []
            if kept:
                body[position] = kept
            else:
                lost.add(position)
        if not lost or len(lost) < len(found.article.photos()):
            yield replace(found, article=replace(found.article, body=body)).without(lost)

    def _photo(
        self, photo: Photo, task: _CopyTask | None, where: str
    ) -> tuple[Photo | None, Rejection | None]:
        """What is kept of the photo, and why the rest is not."""
        try:
            features = {
                name: each and self._files.copy_feature(each) for name, each in photo.features.items()
            }
        except DataError as error:
            return None, Rejection.of(error, where, "unreadable features")
        if task is None or photo.path is None:
            return replace(photo, features=features), _out_of_reach(photo, where)
        try:
            path = self._await(task)
        except DataError as error:
            is_missing = isinstance(error, MissingImageError)
            rest = replace(photo, path=None, features=features) if photo.url or features else None
            if is_missing and web_address(photo.url):
                return rest, None
            return rest, Rejection.of(error, where, "missing image" if is_missing else "unreadable image")
        given = Path(photo.path)
        name = {} if digest_in_name("/".join(given.parts[-3:])) else {"original_file": given.name}
        return replace(photo, path=path, features=features, extra=name | photo.extra), None


def _out_of_reach(photo: Photo, where: str) -> Rejection | None:
    """For a photo without a file, whose address no later run could fetch either."""
    if not photo.url or photo.features or web_address(photo.url):
        return None
    detail = (
        f"'{shown(photo.url)}' is no file here, and no whole web address. Its caption is kept. "
        "Save the page again with its files, or give its URL"
    )
    return Rejection(where, "missing image", detail)
