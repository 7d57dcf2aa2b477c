"""The files of one folder: its photos, and the sidecar and the story that go with each."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.folder import is_corpus_folder
from tell.ingest.texts import caseless

logger = logging.getLogger(__name__)

_STORY_SUFFIXES = (".txt", ".md", ".text")
SIDECAR_SUFFIX = ".xmp"

_UNREAD = re.compile(r"\.(?:hei[cf]|jxl|psd|dng|cr[23]|nef|arw|orf|raf|rw2)", re.IGNORECASE)
_NO_STORY = re.compile(r"(?:read_?me|licen[cs]e|copying|copyright|credit|caption|note|robot)s?(?![a-z])")
_STORY_NAMES = ("story", "article")
_PHOTO_FOLDERS = ("photos", "images", "pictures")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_MOST_PHOTOS_OF_A_GUESSED_STORY = 50


class Listing:
    """Names match in any letter case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files, self.subfolders = _contents(folder)
        has_story = any(map(_is_story, files))
        if has_story and not any(map(is_photo, files)):
            for inner in [each for each in self.subfolders if each.name.lower() in _PHOTO_FOLDERS]:
                inner_files, deeper = _contents(inner)
                files += inner_files
                self.subfolders = [each for each in self.subfolders if each != inner] + deeper
        self.photos = list(filter(is_photo, files))
        stems = {caseless(each.stem) for each in self.photos}
        self.unread = [f for f in files if _UNREAD.fullmatch(f.suffix) and caseless(f.stem) not in stems]
        """Photos in formats that we cannot decode, and that have no copy in one that we can."""
        self._sidecars = {
            caseless(each.stem): each for each in files if each.suffix.lower() == SIDECAR_SUFFIX
        }
        self._texts = {caseless(each.stem): each for each in files if each.suffix.lower() in _STORY_SUFFIXES}
        own = {self._own_story(photo) for photo in self.photos}
        spare = [each for each in filter(_is_story, files) if each not in own]
        self._shared = self._story_of_folder(spare, is_alone=own == {None})
        self.unused = [each for each in spare if each != self._shared] if self.photos else []
        """Text files that are no photo's story."""

    def sidecar(self, photo: Path) -> Path | None:
        return self._sidecars.get(caseless(photo.name)) or self._sidecars.get(caseless(photo.stem))

    def story(self, photo: Path) -> Path | None:
        return self._own_story(photo) or self._shared

    def _own_story(self, photo: Path) -> Path | None:
        """`bridge.txt` serves `bridge.jpg`, and also `bridge-2.jpg` and `bridge2.jpg`."""
        stem = caseless(photo.stem)
        ends = [match.start() for match in re.finditer(r"[\s_.(-]|(?<=\D)\d", stem)]
        names = (caseless(photo.name), stem, *(stem[:end] for end in reversed(ends)))
        return next((self._texts[name] for name in names if name in self._texts), None)

    def _story_of_folder(self, spare: list[Path], is_alone: bool) -> Path | None:
        """Where photos have stories of their own, a spare one has more likely lost its photo."""
        for name in (*_STORY_NAMES, caseless(self.folder.resolve().name)):
            if self._texts.get(name) in spare:
                return self._texts[name]
        is_sure = len(spare) == 1 and is_alone and len(self.photos) <= _MOST_PHOTOS_OF_A_GUESSED_STORY
        return spare[0] if is_sure else None


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def story_name(story: Path) -> str:
    return story.absolute().parent.name if caseless(story.stem) in _STORY_NAMES else story.stem


def listings(root: Path) -> Iterator[Listing]:
    """Of `root` and every folder beneath it, in order of name. A folder that is linked twice comes once."""
    waiting, seen = [root], set()
    while waiting:
        folder = waiting.pop()
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            yield (listing := Listing(folder))
            waiting += reversed(listing.subfolders)


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """Files and folders, but not the system's own, nor a corpus, whose photos are copies."""
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            if entry.name.startswith((".", "~$")) or entry.name in _SYSTEM_FOLDERS:
                continue
            path = folder / entry.name
            if not entry.is_dir():
                files.append(path)
            elif not os.access(path, os.R_OK | os.X_OK):
                logger.warning("%s cannot be opened, so it is passed over. Check its permissions.", path)
            elif not is_corpus_folder(path):
                folders.append(path)
    return files, folders


def _is_story(path: Path) -> bool:
    return path.suffix.lower() in _STORY_SUFFIXES and not _NO_STORY.match(caseless(path.stem))
