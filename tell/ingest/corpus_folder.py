"""The corpus that `tell ingest` writes: an index of its articles, its lists, and how they reach the disk.

Its lists are the files beside the articles, such as `rejected.jsonl`.

A run works in `.ingest` inside the folder. Only at the end do the new files move out, and then
`articles.jsonl` is replaced in one step, so that the corpus is whole at every moment.
"""

import filecmp
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError
from tell.common.files import atomic, leftovers, read_json_object, replace_with, well_formed, write_json
from tell.common.fingerprints import file_state
from tell.common.formats import is_stamped, stamp
from tell.common.output import Output
from tell.common.progress import Progress
from tell.data.article import UNUSED, Article, Photo, article_from_json, article_to_json
from tell.data.corpus import ARTICLES, MANIFEST, WORK, Corpus
from tell.data.dataset import Skips
from tell.data.images import ImageChecker
from tell.ingest.copies import CorpusFiles, is_copy
from tell.ingest.dates import readings
from tell.ingest.merging import AUTO_SPLIT, id_of, text_digest, words_digest
from tell.ingest.source import Rejection
from tell.ingest.urls import web_address

REJECTED = "rejected.jsonl"
DUPLICATES = "duplicates.jsonl"
GONE = "gone.jsonl"
HISTORY = "history.jsonl"
SOURCES = ".sources.json"

_FIRST_KEYS = {REJECTED: "where", DUPLICATES: "kind", GONE: "gone", HISTORY: "replaced"}
_ELSEWHERE = "Give a new folder with -o."


class IndexedPhoto(NamedTuple):
    path: str | None
    """From the corpus folder."""
    url: str | None
    split: str
    has_own_split: bool
    caption_length: int | None

    @classmethod
    def of(cls, photo: Photo, article: Article) -> "IndexedPhoto":
        length = None if photo.caption is None else len(photo.caption.strip())
        path = photo.path.as_posix() if photo.path else None
        return cls(path, photo.url, article.split_of(photo), bool(photo.split), length)


@dataclass(slots=True, eq=False)
class Entry:
    """The few facts about an article that are kept in memory. Its text stays on disk."""

    line: int | None
    """Where its line starts in the corpus. None for a new article."""
    staged: int | None = None
    """Where its new form starts in the file of staged articles."""
    id: str = ""
    text: str = ""
    """Its `text_digest`."""
    words: str | None = None
    """Its `words_digest`."""
    date: str | None = None
    split: str | None = None
    """None for a new article that awaits one."""
    is_movable: bool = False
    """Whether this run may choose its split."""
    was_offered: bool = False
    """Whether a source of this run has given it."""
    photos: list[IndexedPhoto] = field(default_factory=list)

    def splits(self) -> set[str]:
        return {photo.split for photo in self.photos} or {self.split or "train"}


def json_line(record: dict[str, Any]) -> bytes:
    return well_formed(json.dumps(record, ensure_ascii=False, default=str)).encode() + b"\n"


def check_folder(folder: Path, inputs: Collection[Path]) -> None:
    """Raises TellError unless the folder is new, empty or a corpus, and no input would be replaced in it."""
    if not folder.is_dir():
        return
    # Other inputs may lie in the corpus, or hold it, since a run changes only these.
    own = [folder / name for name in (*_FIRST_KEYS, SOURCES)]
    Output(*own).refuse_inputs(each for each in inputs if os.path.isfile(each))
    Output(folder=folder / WORK).refuse_inputs(inputs)
    for name, key in _FIRST_KEYS.items():
        if any(not line.startswith(f'{{"{key}": '.encode()) for line in _lines_of(folder / name)[:1]):
            raise DataError(f"{folder / name} is not tell's, and would be replaced. Rename it.")
    if is_stamped("corpus", folder / MANIFEST) and "conversion" in read_json_object(folder / MANIFEST):
        raise DataError(
            f"{folder} was converted from a dump, and converting again would drop what is added. "
            f"{_ELSEWHERE} Give this one as a source to merge it."
        )
    names = {name for name in os.listdir(folder) if name == WORK or not name.startswith(".")}  # noqa: PTH208
    if names - {REJECTED} and names.isdisjoint({ARTICLES, WORK}):
        raise DataError(f"{folder} has other files and no {ARTICLES}, so it is left alone. {_ELSEWHERE}")


class OutputCorpus(ExitStack):
    """Every article, old and new, and this run's lines for the lists. The caller holds the folder's lock."""

    def __init__(self, folder: Path, date_order: str | None) -> None:
        """Raises DataError if its `articles.jsonl` is no corpus."""
        super().__init__()
        self.folder, self.work, self._file = folder, folder / WORK, folder / ARTICLES
        self._date_order, self._state = date_order, file_state(self._file)
        self._old = Corpus(self._file) if self._file.exists() else None
        self.files = CorpusFiles(folder, self.work, self.enter_context(ImageChecker()))
        self.entries: list[Entry] = []
        self._by_id, self._by_url = defaultdict[str, list[Entry]](list), dict[str, Entry]()
        self._used_paths: set[str] = set()
        self.skips = Skips()
        self.rejected: list[dict[str, Any]] = []
        self.gone: list[dict[str, Any]] = []
        self.history: list[bytes] = []
        if self._old:
            self._load(self._old)
        self.work.mkdir(exist_ok=True)
        self._staged = self.enter_context((self.work / "staged.jsonl").open("w+b"))

    def with_id(self, key: str) -> list[Entry]:
        """A corpus that someone wrote by hand may have several."""
        return [entry for entry in self._by_id.get(key, ()) if entry.id == key]

    def with_url(self, url: str | None) -> list[Entry]:
        return [self._by_url[url]] if url in self._by_url else []

    def digest_of(self, photo: IndexedPhoto) -> str | None:
        """None unless the corpus has its file."""
        return self.files.digests.get(photo.path or "")

    def is_pending(self, photo: IndexedPhoto) -> bool:
        """Whether it awaits a download. A path that a user wrote is never replaced by one."""
        is_lacking = photo.path is None or (not self.digest_of(photo) and is_copy(photo.path))
        return bool(is_lacking and web_address(photo.url)) and photo.split != UNUSED

    def read(self, entry: Entry) -> Article:
        """Its paths start from the corpus folder."""
        if entry.staged is not None:
            return article_from_json(json.loads(self._staged_line(entry.staged)), Path())
        assert self._old is not None and entry.line is not None
        return self._old.parse(self._old.line_at(entry.line), Path())

    def write(self, article: Article, entry: Entry | None = None) -> Entry:
        """Adds an article, or gives `entry` its new form."""
        if entry is None:
            self.entries.append(entry := Entry(line=None))
        self._stage(entry, article)
        self._index(entry, article)
        return entry

    def set_split(self, entry: Entry, split: str) -> None:
        """For one that ingest chose."""
        article = self.read(entry)
        extra = {key: value for key, value in article.extra.items() if key != AUTO_SPLIT}
        extra |= {} if split == "train" else {AUTO_SPLIT: split}
        self._stage(entry, replace(article, split=split, extra=extra))
        entry.split = split
        entry.photos = [each if each.has_own_split else each._replace(split=split) for each in entry.photos]

    def reject(self, source: str, rejection: Rejection) -> None:
        where, reason, detail = rejection.where, rejection.reason, rejection.detail.rstrip(".")
        self.skips.add(reason, where, detail)
        self.rejected.append({"where": where, "reason": reason, "detail": detail, "source": source})

    def publish_articles(self) -> None:
        """An unchanged corpus keeps its file, and so what is cached about it."""
        self.files.publish(self._used_paths)
        if self.history:
            earlier = _lines_of(self.folder / HISTORY)
            if earlier[-len(self.history) :] != self.history:  # as after a kill just below
                self.publish_list(HISTORY, earlier + self.history)
        for leftover in (*leftovers(self.folder, ARTICLES), *leftovers(self.folder, MANIFEST)):
            leftover.unlink()
        if any(entry.staged is not None for entry in self.entries):
            with atomic(self._file.resolve()) as temporary, temporary.open("wb") as stream:
                stream.writelines(self._article_lines())
                if file_state(self._file) != self._state:
                    raise DataError(f"{self._file} was changed during this run. Run the command again.")
        if self._file.exists() and not (self.folder / MANIFEST).exists():
            write_json(self.folder / MANIFEST, stamp("corpus"))

    def publish_list(self, name: str, lines: Iterable[bytes]) -> None:
        """A list with no lines has no file."""
        staged, file = self.work / f"staged-{name}", self.folder / name
        if not staged.write_bytes(b"".join(lines)):
            file.unlink(missing_ok=True)
        elif not (file.is_file() and filecmp.cmp(staged, file, shallow=False)):
            replace_with(file, staged)

    def renew_list(self, name: str, records: list[dict[str, Any]], sources: Collection[str]) -> None:
        """Replaces the lines of these sources, which were read again."""

        def is_outdated(line: bytes) -> bool:
            with suppress(ValueError, KeyError, TypeError):
                return json.loads(line)["source"] in sources
            return False

        kept = [line for line in _lines_of(self.folder / name) if not is_outdated(line)]
        self.publish_list(name, [*kept, *map(json_line, records)])

    def tidy(self) -> None:
        """Deletes the work folder, once no run needs it to go on."""
        shutil.rmtree(self.work)

    def _load(self, old: Corpus) -> None:
        """Malformed lines and bad images are passed over, and training names them."""
        problem = None
        with Progress("Reading the corpus", sum(1 for _ in old.lines()), "articles") as progress:
            for line in old.lines():
                progress.advance(1)
                try:
                    article = old.parse(line.raw, Path())
                except DataError as error:
                    problem = problem or f"{self._file}:{line.number}: {error}"
                    continue
                for path in [photo.path for _, photo in article.photos() if photo.path]:
                    with suppress(DataError):
                        self.files.register(path)
                self.entries.append(entry := Entry(line.offset))
                self._index(entry, article)
        if problem and not self.entries:
            raise DataError(f"{problem}. No line is an article, so the folder is left alone. {_ELSEWHERE}")

    def _index(self, entry: Entry, article: Article) -> None:
        photos = [photo for _, photo in article.photos()]
        if (key := id_of(article, self.files.digest_of)) != entry.id:
            entry.id = key
            self._by_id[key].append(entry)
        if article.url:
            self._by_url.setdefault(article.url, entry)
        entry.text, entry.words = text_digest(article, self.files.digest_of), words_digest(article)
        dates = set(readings(article.date, self._date_order).values()) if article.date else set()
        entry.date = dates.pop() if len(dates) == 1 else None
        has_split = article.split or (photos and all(photo.split for photo in photos))
        entry.split = article.split_of() if has_split or entry.line is not None else None
        entry.is_movable = entry.split in (None, article.extra.get(AUTO_SPLIT))
        entry.photos = [IndexedPhoto.of(photo, article) for photo in photos]
        paths = (each.path for photo in photos for each in (photo, *photo.features.values()) if each)
        self._used_paths.update(path.as_posix() for path in paths if path)

    def _stage(self, entry: Entry, article: Article) -> None:
        entry.staged = self._staged.seek(0, os.SEEK_END)
        self._staged.write(json_line(article_to_json(article)))

    def _staged_line(self, offset: int) -> bytes:
        self._staged.seek(offset)
        return self._staged.readline()

    def _article_lines(self) -> Iterator[bytes]:
        """Old lines stay as they were, even malformed or blank ones: a line's number may serve as its id."""
        staged = [(entry.line, entry.staged) for entry in self.entries if entry.staged is not None]
        changed = dict(staged)
        for line in self._old.lines(with_blank=True) if self._old else ():
            if line.offset in changed:
                yield self._staged_line(changed[line.offset])
            else:
                yield line.raw.removesuffix(b"\n") + b"\n"
        yield from (self._staged_line(offset) for line, offset in staged if line is None)


def _lines_of(file: Path) -> list[bytes]:
    return [line + b"\n" for line in file.read_bytes().splitlines()] if file.is_file() else []
