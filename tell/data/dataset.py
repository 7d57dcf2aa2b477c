"""The usable, captioned photos of a corpus. Only a small index of them is held in memory."""

import hashlib
import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tell.common.errors import DataError
from tell.common.progress import Progress
from tell.data.article import SPLITS, UNUSED, Article, Photo, normal_split
from tell.data.corpus import Corpus, Line
from tell.data.example import Example
from tell.data.image_checks import ImageChecker, MissingImageError
from tell.data.images import ImageFile
from tell.data.skips import Skips
from tell.data.windows import Window

logger = logging.getLogger(__name__)

ALL = "all"
"""In place of a split's name: every photo."""

_ENTRY = np.dtype([("offset", "i8"), ("line", "i8"), ("crc", "u4"), ("position", "i4"), ("image", "V32")])


class Labelled(NamedTuple):
    example: Example
    reference: str


class Dataset:
    def __init__(self, corpus: Corpus, window: Window, entries: np.ndarray) -> None:
        self.corpus, self._window, self._entries = corpus, window, entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Labelled]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Labelled:
        offset, line, crc, position, digest = self._entries[index].item()
        raw = self.corpus.line_at(offset)
        if zlib.crc32(raw) != crc:
            raise DataError(
                f"{self.corpus.file}:{line}: the file changed while in use. Run the command again."
            )
        article = self.corpus.parse(raw)
        photo = dict(article.photos())[position]
        assert photo.path is not None and photo.caption is not None
        article = replace(article, id=article.id or f"line-{line}")
        example = Example(article, position, ImageFile(photo.path, digest), self._window)
        return Labelled(example, photo.caption.strip())

    def fingerprint(self) -> str:
        """Changes when the examples or their order do."""
        columns = (self._entries[column].tobytes() for column in ("crc", "position", "image"))
        return hashlib.sha256(b"".join(columns)).hexdigest()


class Scan:
    """One pass over a corpus, which checks every line, and the images of the `wanted` splits.

    A photo's split is its own, else its article's, else `train`.
    """

    def __init__(self, corpus: Corpus, window: Window, wanted: Sequence[str]) -> None:
        self.skips = Skips()
        self._corpus, self._window = corpus, window
        self._found: Counter[str] = Counter()
        self._entries = {split: bytearray() for split in wanted}
        total = sum(1 for _ in corpus.lines())
        with ImageChecker() as images, Progress("Checking the corpus", total, "articles") as progress:
            for line in corpus.lines():
                self._add_line(line, images)
                progress.advance(1)
        if self.skips.counts:
            logger.warning("%s: %s", corpus.file, self.skips.summary())

    def dataset(self, split: str) -> Dataset:
        """May be empty."""
        return Dataset(self._corpus, self._window, np.frombuffer(self._entries[split], dtype=_ENTRY))

    def require(self, split: str) -> Dataset:
        if self._entries[split]:
            return self.dataset(split)
        if self._found and split != ALL and split not in self._found:
            found = ", ".join(f"{name}: {count:,}" for name, count in self._found.items())
            mend = f'Its photos are in other splits ({found}). Use one, or give articles "split": "{split}".'
        elif self.skips.counts:
            mend = f"{self.skips.summary()} Mend the lines named above."
        else:
            mend = 'Add articles with an image that has a "path" and a "caption".'
        raise DataError(f"{self._corpus.file}: no usable photo in the split '{split}'. {mend}")

    def _add_line(self, line: Line, images: ImageChecker) -> None:
        where = f"{self._corpus.file}:{line.number}"
        try:
            article = self._corpus.parse(line.raw)
        except DataError as error:
            self.skips.add("malformed line", where, str(error))
            return
        for position, photo in article.photos():
            entries = self._entries_for(article, photo, where)
            if entries is not None and (image := self._check(photo, f"body.{position}", where, images)):
                entry = (line.offset, line.number, zlib.crc32(line.raw), position, image.digest)
                entries += np.array(entry, dtype=_ENTRY).tobytes()

    def _entries_for(self, article: Article, photo: Photo, where: str) -> bytearray | None:
        split = normal_split(photo.split or article.split or "train")
        if split == UNUSED:
            return None
        self._found[split] += 1
        entries = self._entries.get(split, self._entries.get(ALL))
        if entries is None and split not in SPLITS:
            self.skips.add("unknown split", where, f"'{split}' is none of {', '.join(SPLITS)}")
        return entries

    def _check(self, photo: Photo, item: str, where: str, images: ImageChecker) -> ImageFile | None:
        if photo.caption is None:
            self.skips.add("no caption", where, f'{item} has no "caption" to learn from or to score against')
        elif photo.path is None:
            self.skips.add("missing image", where, f'{item} has no "path"')
        else:
            try:
                return images.check(photo.path)
            except MissingImageError as error:
                self.skips.add("missing image", where, str(error))
            except DataError as error:
                self.skips.add("unreadable image", where, str(error))
        return None
