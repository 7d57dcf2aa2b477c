"""Checks and copies articles' photos in several threads, and hands the articles back in their order."""

import os
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError
from tell.common.limits import LimitError
from tell.data.article import Paragraph, Photo
from tell.data.image_checks import ImageChecker, MissingImageError, Version
from tell.ingest.files import Copy, Files, digest_in_name, short
from tell.ingest.index import Index
from tell.ingest.looks import LookCache
from tell.ingest.pages.pictures import web_address
from tell.ingest.sizes import check_size
from tell.ingest.source import Found, Rejection
from tell.ingest.web.connections import shown

_ARTICLES_AHEAD = 32
_MOST_THREADS = 4  # each holds a decoded photo
_SMALL_BYTES = 30_000  # a smaller file is done sooner than it is handed to a thread


class Copied(NamedTuple):
    found: Found | None
    """With paths from the corpus folder. None if nothing of it is left."""
    digests: dict[Path, str]
    rejections: list[Rejection]


class _Task(NamedTuple):
    version: Version | None
    outcome: Future[Copy] | Copy | DataError


class Copier:
    def __init__(self, files: Files, index: Index, checker: ImageChecker, looks: LookCache) -> None:
        self._files, self._index, self._checker, self._looks = files, index, checker, looks
        self._pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1))
        self._queue: deque[tuple[Found | Rejection, dict[int, _Task]]] = deque()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def put(self, item: Found | Rejection) -> None:
        if isinstance(item, Found):
            try:
                check_size(item.article)
            except LimitError as error:
                item = Rejection.of(error, item.where)
        photos = item.article.photos() if isinstance(item, Found) else []
        tasks = {position: self._start(Path(photo.path)) for position, photo in photos if photo.path}
        self._queue.append((item, tasks))

    def take(self, everything: bool = False) -> Iterator[Copied]:
        while len(self._queue) > (0 if everything else _ARTICLES_AHEAD):
            item, tasks = self._queue.popleft()
            yield self._finish(item, tasks) if isinstance(item, Found) else Copied(None, {}, [item])

    def accept(self, copy: Copy) -> tuple[Path, str]:
        """Its path and digest. A user's own file in the corpus serves in place of a second copy."""
        digest = short(copy.sha256)
        if copy.look is not None:
            self._looks.put(digest, copy.look)
        return self._index.path_of(digest) or copy.path, digest

    def _start(self, path: Path) -> _Task:
        try:
            version = self._checker.version(path)
            if (sha256 := self._checker.recall(version)) and (stored := self._index.path_of(short(sha256))):
                return _Task(None, Copy(stored, sha256, None))
            if version.size < _SMALL_BYTES:
                return _Task(version, self._files.add_image(path))
            return _Task(version, self._pool.submit(self._files.add_image, path))
        except DataError as error:
            return _Task(None, error)

    def _await(self, task: _Task) -> tuple[Path, str]:
        if isinstance(task.outcome, DataError):
            raise task.outcome
        copy = task.outcome.result() if isinstance(task.outcome, Future) else task.outcome
        if task.version:
            self._checker.remember(task.version, copy.sha256)
        return self.accept(copy)

    def _finish(self, found: Found, tasks: dict[int, _Task]) -> Copied:
        body: list[Paragraph | Photo] = []
        digests: dict[Path, str] = {}
        places, rejections = {}, []
        for position, item in enumerate(found.article.body):
            if isinstance(item, Photo):
                where = places[len(body)] = found.photo_places.get(position, found.where)
                photo, rejection = self._photo(item, tasks.get(position), digests, where)
                rejections += [rejection] if rejection else []
                if photo is None:
                    continue
                item = photo
            body.append(item)
        if rejections and not any(isinstance(item, Photo) for item in body):
            return Copied(None, {}, rejections)
        return Copied(Found(replace(found.article, body=body), found.where, places), digests, rejections)

    def _photo(
        self, photo: Photo, task: _Task | None, digests: dict[Path, str], where: str
    ) -> tuple[Photo | None, Rejection | None]:
        """What is kept of the photo, and why the rest is not."""
        try:
            features = {name: each and self._files.add_feature(each) for name, each in photo.features.items()}
        except DataError as error:
            return None, Rejection.of(error, where, "unreadable features")
        if task is None or photo.path is None:
            return replace(photo, features=features), _out_of_reach(photo, where)
        try:
            path, digests[path] = self._await(task)
        except DataError as error:
            is_missing = isinstance(error, MissingImageError)
            rest = replace(photo, path=None, features=features) if photo.url or features else None
            if is_missing and web_address(photo.url):
                return rest, None
            return rest, Rejection.of(error, where, "missing image" if is_missing else "unreadable image")
        given = Path(photo.path)
        name = {} if digest_in_name(Path(*given.parts[-3:])) else {"original_file": given.name}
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
