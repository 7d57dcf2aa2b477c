"""A corpus's own copies of photos and features. Each is named by its content, so none is ever overwritten."""

import hashlib
import io
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from tell.common.errors import DataError
from tell.common.files import atomic, flush
from tell.common.fingerprints import file_state
from tell.common.limits import IMAGE_BYTES, read_bytes
from tell.data.article import Photo
from tell.data.images import ImageChecker, MissingImageError, load_image, open_image
from tell.data.stored_features import StoredFeature, open_array
from tell.ingest.source import Found, Rejection
from tell.ingest.urls import shown, web_address

THUMBNAIL_SIDE = 12

_DIGITS = 32
_COPY = re.compile(rf"images/[0-9a-f]{{2}}/[0-9a-f]{{{_DIGITS}}}\.\w+")
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "TIFF": "tif", "JPEG2000": "jp2"}
_ARTICLES_AHEAD = 32
_MOST_THREADS = 4  # each holds a decoded photo
_SMALL_BYTES = 30_000  # a smaller file is done sooner than it is handed to a thread
_NO_ADDRESS = (
    "is no file here, and no whole web address. Its caption is kept. "
    "Save the page again with its files, or give its URL"
)


def is_copy(path: str) -> bool:
    """Whether ingest named this photo. `path` starts from the corpus folder."""
    return bool(_COPY.fullmatch(path))


def thumbnail_of(image: Image.Image) -> bytes:
    """The perceptual hash by which a photo is known again after it was resized or saved anew."""
    return image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX).tobytes()


class CorpusFiles:
    """New files wait in `staging` until `publish`. All paths start from the corpus folder."""

    def __init__(self, folder: Path, staging: Path, checker: ImageChecker) -> None:
        self._folder, self._staging = folder, staging
        self._checker, self._checker_lock = checker, threading.Lock()
        self.digests: dict[str, str] = {}
        """Of each photo's file that is there, by its path."""
        self.paths: dict[str, str] = {}
        """The first path of each digest. A user's own file in the corpus serves in place of a copy."""
        self.thumbnails: dict[str, bytes] = {}
        """By digest, of the photos that this run has decoded."""

    def digest_of(self, photo: Photo) -> str | None:
        return self.digests.get(photo.path.as_posix()) if photo.path else None

    def find(self, path: Path | str) -> Path | None:
        return next(filter(Path.is_file, (top / path for top in (self._folder, self._staging))), None)

    def register(self, path: Path) -> None:
        """Notes a photo that is in the corpus, or was copied for it. Raises DataError for a bad one."""
        if (name := path.as_posix()) not in self.digests:
            file = self.find(path) if is_copy(name) else None
            digest = path.stem if file else self._checker.check(self._folder / path).digest.hex()[:_DIGITS]
            self.digests[name] = digest
            self.paths.setdefault(digest, name)

    def copy_all(self, items: Iterable[Found | Rejection]) -> Iterator[Found | Rejection]:
        """Copies articles' files in several threads. Gives the items in order, with the copies' paths."""
        pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        queue: deque[Callable[[], list[Found | Rejection]]] = deque()
        try:
            for item in items:
                photos = item.article.photos() if isinstance(item, Found) else []
                is_large = any(file_state(x.path).size >= _SMALL_BYTES for _, x in photos if x.path)
                task = partial(self._copy_article, item)
                queue.append(pool.submit(task).result if is_large else task)
                if len(queue) > _ARTICLES_AHEAD:
                    yield from queue.popleft()()
            for result in queue:
                yield from result()
        finally:
            pool.shutdown(cancel_futures=True)

    def store_image(self, content: bytes, source: Path) -> Path:
        """Raises DataError, which names `source`, unless the whole image decodes."""
        with open_image(source, content) as image:
            kind = str(image.format)
        path = _name("images", content, _SUFFIXES.get(kind, kind.lower()))
        if not self._has(path, content):
            self.thumbnails[path.stem] = thumbnail_of(load_image(source, content))
            self._write(path, content)
        return Path(self.paths.get(path.stem, path))

    def publish(self, used: Container[str]) -> None:
        """Moves the files that are used to their places, and onto the disk. Can be repeated after a kill."""
        staged = (file.relative_to(self._staging) for file in self._staging.glob("*/??/*"))
        paths = sorted(path for path in staged if path.as_posix() in used)
        shards = {self._folder / path.parent for path in paths}
        flush([self._staging / path for path in paths])
        for shard in shards:
            shard.mkdir(parents=True, exist_ok=True)
        for path in paths:
            try:
                (self._staging / path).replace(self._folder / path)
            except OSError:  # a user's `images` may be a link to another disk
                with atomic(self._folder / path) as temporary:
                    temporary.write_bytes((self._staging / path).read_bytes())
        flush([*shards, *{shard.parent for shard in shards}])

    def _copy_article(self, found: Found | Rejection) -> list[Found | Rejection]:
        """What is rejected of it, and then the rest, unless it has lost all its photos."""
        if isinstance(found, Rejection):
            return [found]
        photos, body, lost = found.article.photos(), list(found.article.body), set()
        items: list[Found | Rejection] = []
        for position, photo in photos:
            kept, rejection = self._copy_photo(photo, found.place_of(position))
            if rejection:
                items.append(rejection)
            if kept:
                body[position] = kept
            else:
                lost.add(position)
        if not lost or len(lost) < len(photos):
            items.append(replace(found, article=replace(found.article, body=body)).without(lost))
        return items

    def _copy_photo(self, photo: Photo, where: str) -> tuple[Photo | None, Rejection | None]:
        """What is kept of the photo, and why the rest is not."""
        try:
            features = {name: each and self._copy_feature(each) for name, each in photo.features.items()}
        except DataError as error:
            return None, Rejection.of(error, where, "unreadable features")
        file, photo = photo.path, replace(photo, path=None, features=features)
        if file is None:
            if photo.url and not features and not web_address(photo.url):
                return photo, Rejection(where, "missing image", f"'{shown(photo.url)}' {_NO_ADDRESS}")
            return photo, None
        rest = photo if photo.url or features else None
        try:
            path = self._copy_image(file)
        except MissingImageError as error:
            return rest, None if web_address(photo.url) else Rejection.of(error, where, "missing image")
        except DataError as error:
            return rest, Rejection.of(error, where, "unreadable image")
        name = {} if is_copy("/".join(file.parts[-3:])) else {"original_file": file.name}
        return replace(photo, path=path, extra=name | photo.extra), None

    def _copy_image(self, file: Path) -> Path:
        """A file that is unchanged since it was copied is not read again. Raises DataError."""
        version = self._checker.version(file)
        with self._checker_lock:
            sha256 = self._checker.recall(version)
        if sha256 and (path := self.paths.get(sha256.hex()[:_DIGITS])):
            return Path(path)
        try:
            content = read_bytes(file, IMAGE_BYTES)
        except OSError as error:
            raise DataError(f"{file} cannot be read ({error.strerror}). Check the file") from error
        copy, sha256 = self.store_image(content, file), hashlib.sha256(content).digest()
        with self._checker_lock:
            self._checker.remember(version, sha256)
        return copy

    def _copy_feature(self, feature: StoredFeature) -> StoredFeature:
        """Copies only the photo's own rows, in their own type. Raises DataError."""
        feature.load()
        buffer = io.BytesIO()
        np.save(buffer, np.ascontiguousarray(feature.select(open_array(feature.path))))
        content = buffer.getvalue()
        if not self._has(path := _name("features", content, "npy"), content):
            self._write(path, content)
        return StoredFeature(path)

    def _has(self, path: Path, content: bytes) -> bool:
        # A power cut can leave a file short.
        return (file := self.find(path)) is not None and file.stat().st_size == len(content)

    def _write(self, path: Path, content: bytes) -> None:
        file = self._staging / path
        file.parent.mkdir(parents=True, exist_ok=True)
        temporary = file.with_name(f".{threading.get_ident()}.tmp")
        temporary.write_bytes(content)
        temporary.replace(file)


def _name(kind: str, content: bytes, suffix: str) -> Path:
    digest = hashlib.sha256(content).hexdigest()
    return Path(kind, digest[:2], f"{digest[:_DIGITS]}.{suffix}")
