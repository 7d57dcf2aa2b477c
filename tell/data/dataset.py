"""The usable, captioned photos of a corpus. Only a small index of them is held in memory."""

import contextlib
import hashlib
import json
import logging
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tell.common.errors import DataError
from tell.common.fingerprints import file_state
from tell.common.progress import Progress
from tell.data.article import SPLITS, UNUSED, Article, Photo
from tell.data.corpus import Corpus, Line
from tell.data.example import Example, Labelled, Window
from tell.data.images import ImageChecker, ImageFile, MissingImageError
from tell.data.passes import Arrays, Column, Measure, Pass, Watch, cached_pass

logger = logging.getLogger(__name__)

ALL = "all"
"""In place of a split's name: every photo."""

_ENTRY = np.dtype([("offset", "i8"), ("line", "i8"), ("crc", "u4"), ("position", "i4"), ("image", "V32")])
_SHOWN_PER_REASON = 10


class Skips:
    """Counts and reports what could not be used."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, reason: str, where: str, detail: str) -> None:
        self.counts[reason] += 1
        level = logging.WARNING if self.counts[reason] <= _SHOWN_PER_REASON else logging.DEBUG
        logger.log(level, "%s: %s: %s.", where, reason, detail.rstrip("."))

    def summary(self) -> str:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.counts.most_common())
        hidden = any(count > _SHOWN_PER_REASON for count in self.counts.values())
        return f"Skipped {self.counts.total():,} ({reasons}).{' --verbose lists them all.' * hidden}"


class Dataset:
    """The examples of one split, each read from the corpus when it is asked for."""

    def __init__(self, corpus: Corpus, window: Window, entries: np.ndarray) -> None:
        self.corpus, self._window, self._entries = corpus, window, entries
        self._columns: dict[str, Column] = {}
        self._latest: tuple[int, Article] | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Labelled]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Labelled:
        offset, line, crc, position, digest = self._entries[index].item()
        if self._latest is None or self._latest[0] != line:  # an article's photos follow one another
            self._latest = line, self._read(offset, line, crc)
        article = self._latest[1]
        photo = article.body[position]
        assert isinstance(photo, Photo) and photo.path is not None and photo.caption is not None
        example = Example(article, position, ImageFile(photo.path, digest), self._window)
        return Labelled(example, photo.caption.strip())

    def _read(self, offset: int, line: int, crc: int) -> Article:
        raw = self.corpus.line_at(offset)
        if zlib.crc32(raw) != crc:
            raise DataError(
                f"{self.corpus.file}:{line}: the file changed while in use. Run the command again."
            )
        article = self.corpus.parse(raw)
        return article if article.id else replace(article, id=f"line-{line}")

    def fingerprint(self) -> str:
        """Changes when the examples or their order do."""
        columns = (self._entries[column].tobytes() for column in ("crc", "position", "image"))
        return hashlib.sha256(b"".join(columns)).hexdigest()

    def select(self, indices: Sequence[int]) -> "Dataset":
        return Dataset(self.corpus, self._window, self._entries[list(indices)])

    def image_digests(self) -> list[bytes]:
        """Of each example's image file."""
        return self._entries["image"].tolist()

    def identity(self) -> list[Any]:
        """All that its examples depend on, as part of a cache's key."""
        return [self.corpus.file, self.corpus.file.absolute(), self.fingerprint(), self._window]

    def columns(self, title: str, measures: Sequence[Measure]) -> list[Column]:
        """Each measure of every example. Those that are not cached are taken in one pass."""
        return Pass(self, title, self._columns).run(measures)

    def measure(
        self, title: str, settings: Any, each: Callable[[Labelled, Watch], Any], dtype: DTypeLike
    ) -> np.ndarray:
        """`columns` for one measure, which gives every example a value of the type `dtype`."""

        def packed(labelled: Labelled, watch: Watch) -> bytes:
            return np.asarray(each(labelled, watch), np.dtype(dtype).base).tobytes()

        (column,) = self.columns(title, [Measure([title, settings], packed, watches=True)])
        return np.frombuffer(column.data, dtype)


class Scan:
    """One pass over a corpus, which checks every line, and the images of the `wanted` splits.

    A photo's split is its own, else its article's, else `train`.
    """

    def __init__(self, corpus: Corpus, window: Window, wanted: Sequence[str]) -> None:
        self._corpus, self._window = corpus, window

        def index(watch: Watch) -> Arrays:
            return _Indexer(corpus, wanted, watch).run()

        if corpus.is_large:
            _wait_until_settled(corpus.file)
            key = ["scan", corpus.file, corpus.file.absolute(), list(wanted)]
            arrays = cached_pass(key, index, _are_still_unreadable)
        else:
            arrays = index(Watch())
        self._entries = {split: arrays[str(number)] for number, split in enumerate(wanted)}
        report = _report(arrays)
        self._found: dict[str, int] = report["found"]
        self.skips = Skips()
        for skip in report["skips"]:
            self.skips.add(*skip)
        if self.skips.counts:
            logger.warning("%s: %s", corpus.file, self.skips.summary())

    def has_split(self, split: str) -> bool:
        """Whether any photo is in it, wanted or not."""
        return split in self._found

    def dataset(self, split: str) -> Dataset:
        """May be empty."""
        return Dataset(self._corpus, self._window, self._entries[split])

    def require(self, split: str) -> Dataset:
        if len(self._entries[split]):
            return self.dataset(split)
        if self._found and split != ALL and split not in self._found:
            found = ", ".join(f"{name}: {count:,}" for name, count in self._found.items())
            remedy = (
                f'Its photos are in other splits ({found}). Use one, or give articles "split": "{split}".'
            )
        elif self.skips.counts:
            remedy = f"{self.skips.summary()} Correct the lines named above."
        else:
            remedy = 'Add articles with an image that has a "path" and a "caption".'
        raise DataError(f"{self._corpus.file}: no usable photo in the split '{split}'. {remedy}")


class _Indexer:
    def __init__(self, corpus: Corpus, wanted: Sequence[str], watch: Watch) -> None:
        self._corpus, self._wanted, self._watch = corpus, wanted, watch
        self._found: Counter[str] = Counter()
        self._entries = {split: bytearray() for split in wanted}
        self._skips: list[tuple[str, str, str]] = []
        self._unreadable: list[str] = []

    def run(self) -> Arrays:
        """Each wanted split's entries, by its number, and a `report` in JSON."""
        self._watch.add(self._corpus.file)
        total = sum(1 for _ in self._corpus.lines())
        with ImageChecker() as images, Progress("Checking the corpus", total, "articles") as progress:
            for line in self._corpus.lines():
                self._add_line(line, images)
                progress.advance(1)
        report = json.dumps({"found": self._found, "skips": self._skips, "unreadable": self._unreadable})
        entries = (np.frombuffer(self._entries[split], _ENTRY) for split in self._wanted)
        arrays = {str(number): each for number, each in enumerate(entries)}
        return arrays | {"report": np.frombuffer(report.encode(), np.uint8)}

    def _skip(self, reason: str, where: str, detail: str) -> None:
        self._skips.append((reason, where, detail))

    def _add_line(self, line: Line, images: ImageChecker) -> None:
        where = f"{self._corpus.file}:{line.number}"
        try:
            article = self._corpus.parse(line.raw)
        except DataError as error:
            self._skip("malformed line", where, str(error))
            return
        crc = zlib.crc32(line.raw)
        for position, photo in article.photos():
            entries = self._entries_for(article, photo, where)
            if entries is not None and (image := self._check(photo, f"body.{position}", where, images)):
                entry = (line.offset, line.number, crc, position, image.digest)
                entries += np.array(entry, dtype=_ENTRY).tobytes()

    def _entries_for(self, article: Article, photo: Photo, where: str) -> bytearray | None:
        split = article.split_of(photo)
        if split == UNUSED:
            return None
        self._found[split] += 1
        entries = self._entries.get(split, self._entries.get(ALL))
        if entries is None and split not in SPLITS:
            self._skip("unknown split", where, f"'{split}' is none of {', '.join(SPLITS)}")
        return entries

    def _check(self, photo: Photo, item: str, where: str, images: ImageChecker) -> ImageFile | None:
        if photo.caption is None:
            self._skip("no caption", where, f'{item} has no "caption" to learn from or to score against')
        elif photo.path is None:
            self._skip("missing image", where, f'{item} has no "path"')
        else:
            self._watch.add(photo.path)
            try:
                return images.check(photo.path)
            except MissingImageError as error:
                self._skip("missing image", where, str(error))
            except DataError as error:
                self._skip("unreadable image", where, str(error))
                self._unreadable.append(str(photo.path))
        return None


def _wait_until_settled(file: Path) -> None:
    """The first pass over a file that was just written could otherwise not be cached."""
    for _ in range(25):  # not for ever, since a file server's clock may be ahead
        if not file_state(file).is_settled():
            time.sleep(0.1)


def _report(arrays: Arrays) -> dict[str, Any]:
    return json.loads(arrays["report"].tobytes())


def _are_still_unreadable(arrays: Arrays) -> bool:
    """A read can fail for a passing reason, which no timestamp shows."""
    with ImageChecker() as images:
        for path in _report(arrays)["unreadable"]:
            with contextlib.suppress(DataError):
                images.check(Path(path))
                return False
    return True
