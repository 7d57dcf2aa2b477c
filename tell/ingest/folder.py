"""The output folder: who may write in it, and how it changes.

A run works in `.ingest` inside it. Only at the end do the new files move out, and then `articles.jsonl` is
replaced in one step, so that the corpus is whole at every moment.
"""

import contextlib
import filecmp
import json
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tell.common.errors import DataError
from tell.common.files import (
    atomic,
    flush,
    leftovers,
    read_json_object,
    replace_with,
    well_formed,
    write_json,
    writing,
)
from tell.common.formats import is_stamped, stamp
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.ingest.files import Files
from tell.ingest.index import Index

WORK = ".ingest"
REJECTED = "rejected.jsonl"
DUPLICATES = "duplicates.jsonl"

_MEND = "Give a new folder with -o."


def json_line(record: dict[str, Any]) -> bytes:
    return well_formed(json.dumps(record, ensure_ascii=False)).encode() + b"\n"


def is_corpus_folder(folder: Path) -> bool:
    """Whether tell wrote it or is writing it. A source that walks folders keeps out of these."""
    return (folder / MANIFEST).is_file() or (folder / WORK).is_dir()


class OutputFolder:
    def __init__(self, path: Path) -> None:
        """Raises DataError unless the folder is new, empty or a corpus."""
        self.path, self.work, self._file = path, path / WORK, path / ARTICLES
        self.old: Corpus | None = None
        self._state: tuple[int, int] | None = None
        self._check()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Raises DataError if another run has it."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise DataError(
                f"{self.path} is being written by another process. Wait for it, or give another with -o."
            ) from None
        with held, writing(self.path):
            self.work.mkdir(exist_ok=True)
            self._state = self._state_now()
            self.old = Corpus(self._file) if self._state else None
            yield

    def publish_files(self, files: Files, index: Index) -> None:
        """They reach the disk before the articles that name them."""
        staged = list(self.work.glob("*/??/*"))
        flush(staged)
        files.publish(index.uses)
        shards = {self.path / file.parent.relative_to(self.work) for file in staged}
        flush([each for each in shards | {shard.parent for shard in shards} if each.is_dir()])

    def publish_articles(self, index: Index) -> None:
        """An unchanged corpus keeps its file, and so what is remembered about it."""
        if index.value("SELECT 1 FROM records"):
            mode = self._file.stat().st_mode if self.old else None
            with atomic(self._file.resolve()) as temporary:
                with temporary.open("wb") as stream:
                    stream.writelines(self._old_lines(index))
                    stream.writelines(map(json_line, index.new_records()))
                if self._state_now() != self._state:
                    raise DataError(f"{self._file} was changed during this run. Run the command again.")
            if mode:
                self._file.chmod(mode)
        if self._file.exists() and not (self.path / MANIFEST).exists():
            write_json(self.path / MANIFEST, stamp("corpus"))

    def publish_list(self, name: str, lines: Iterable[bytes]) -> None:
        """A list with no lines has no file."""
        draft, file = self.work / f"draft-{name}", self.path / name
        with draft.open("wb") as stream:
            stream.writelines(lines)
        if not draft.stat().st_size:
            file.unlink(missing_ok=True)
        elif not (file.is_file() and filecmp.cmp(draft, file, shallow=False)):
            replace_with(file, draft)

    def tidy(self, keep_work: bool) -> None:
        for leftover in leftovers(self.path):
            if leftover.name.startswith((f".{ARTICLES}.", f".{MANIFEST}.")):
                leftover.unlink()
        if not keep_work:
            shutil.rmtree(self.work)

    def _old_lines(self, index: Index) -> Iterator[bytes]:
        """As they were, even if malformed. Blank ones stay too, since a line's number may serve as its id."""
        for line in self.old.lines(with_blank=True) if self.old else ():
            record = index.changed_record(line)
            yield json_line(record) if record else line.raw.removesuffix(b"\n") + b"\n"

    def _state_now(self) -> tuple[int, int] | None:
        status = self._file.stat() if self._file.exists() else None
        return (status.st_size, status.st_mtime_ns) if status else None

    def _check(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise DataError(f"{self.path} is a file, and a corpus is a folder. {_MEND}")
        is_stamped("corpus", self.path / MANIFEST)  # a newer one may have other files
        if self._file.exists():
            self._check_corpus(Corpus(self._file))
        elif not self.work.is_dir() and any(
            each.name != REJECTED and not each.name.startswith(".") for each in self.path.iterdir()
        ):
            raise DataError(f"{self.path} has other files and no {ARTICLES}, so it is left alone. {_MEND}")

    def _check_corpus(self, corpus: Corpus) -> None:
        manifest, duplicates = self.path / MANIFEST, self.path / DUPLICATES
        if manifest.is_file() and "conversion" in read_json_object(manifest):
            raise DataError(
                f"{self.path} was converted from a dump, and converting again would drop what is added. "
                f"{_MEND} Give this one as a source to merge it."
            )
        if duplicates.is_file():
            with duplicates.open("rb") as stream:
                if not stream.readline().startswith(b'{"kind": '):
                    raise DataError(f"{duplicates} is not tell's, and would be replaced. Rename it.")
        problem = None
        for line in corpus.lines():
            try:
                corpus.parse(line.raw)
                return
            except DataError as error:
                problem = problem or f"{self._file}:{line.number}: {error}"
        if problem:
            raise DataError(f"{problem}. No line is an article, so the folder is left alone. {_MEND}")
