"""Where the photos of GoodNews and NYTimes800k lie. Both keep them all in one folder."""

import logging
import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from tell.ingest.source import Job, Source

logger = logging.getLogger(__name__)

_FOLDERS = ("images", "resized", "images_processed", "")  # whole photos before crops
_FILE_NAME = re.compile(r"(?:[0-9a-f]{24}_\d+|[0-9a-f]{64})\.jpg")
_FILES_LOOKED_AT = 50


class ReleaseSource(Source):
    """Its photos are in --images, else in a folder among the arguments, else near the data."""

    precedence = 20

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._images = job.options.images

    def takes(self, other: str) -> bool:
        if self._images is None and _has_release_photos(Path(other)):
            self._images = Path(other)
        return self._images == Path(other)

    def image_folder(self, near: Iterable[Path]) -> Path:
        if self._images:
            return self._images
        folders = [folder / name for folder in near for name in _FOLDERS]
        usual = (each for each in folders if each.name in _FOLDERS and each.is_dir())
        found = next(filter(_has_release_photos, folders), None) or next(usual, None)
        if found is None:
            logger.warning("%s: no folder of its photos is beside it. Name one with --images.", self.location)
        return found or folders[0]


def _has_release_photos(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    with os.scandir(folder) as entries:  # lazily, since there are 800,000
        return any(_FILE_NAME.fullmatch(entry.name) for entry in islice(entries, _FILES_LOOKED_AT))
