"""The folder that `tell ingest` writes: what may be in it, and how it changes.

A run works in `.ingest` inside it. Only at the end do the new files move out, and then `articles.jsonl` is
replaced in one step, so that the corpus is whole at every moment.
"""

import contextlib
import filecmp
import json
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import atomic, leftovers, read_json_object, replace_with, write_json, writing
from tell.common.fingerprints import file_state
from tell.common.formats import is_stamped, stamp
from tell.common.output import Output
from tell.data.article import Article, Photo, article_to_json
from tell.data.corpus import ARTICLES, MANIFEST, WORK, Corpus
from tell.data.dataset import Skips
from tell.ingest.index import Index, json_line
from tell.ingest.source import Rejection

REJECTED = "rejected.jsonl"
DUPLICATES = "duplicates.jsonl"
GONE = "gone.jsonl"
HISTORY = "history.jsonl"
SOURCES = ".sources.json"

_FIRST_KEYS = {REJECTED: "where", DUPLICATES: "kind", GONE: "gone", HISTORY: "replaced"}
_ELSEWHERE = "Give a new folder with -o."


class Lists:
    """One run's lines for the lists of rejected items, of gone ones, and of earlier forms."""

    def __init__(self) -> None:
        self.skips = Skips()
        self.rejected: list[dict[str, Any]] = []
        self.gone: list[dict[str, Any]] = []
        self.history: list[bytes] = []

    def reject(self, source: str, rejection: Rejection) -> None:
        where, reason, detail = rejection.where, rejection.reason, rejection.detail.rstrip(".")
        self.skips.add(reason, where, detail)
        self.rejected.append({"where": where, "reason": reason, "detail": detail, "source": source})

    def add_gone(self, source: str, key: str, article: Article, photo: Photo | None = None) -> None:
        record = {"gone": "photo" if photo else "article", "id": key, "title": article.title}
        if photo:
            record |= {"caption": photo.caption, "path": photo.path.as_posix() if photo.path else None}
        self.gone.append(record | {"source": source})

    def keep_history(self, source: str, key: str, article: Article) -> None:
        self.history.append(json_line({"replaced": key, "source": source, "was": article_to_json(article)}))


class OutputFolder:
    def __init__(self, path: Path) -> None:
        """Raises DataError unless the folder is new, empty or a corpus."""
        self.path, self.work, self._file = path, path / WORK, path / ARTICLES
        self.old: Corpus | None = None
        self._state = file_state(self._file)
        self._check()

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Raises TellError if another run has it. Sources may lie in it: only our own files are replaced."""
        with Output(folder=self.path), writing(self.path):
            self.work.mkdir(exist_ok=True)
            self._state = file_state(self._file)
            self.old = Corpus(self._file) if self._file.exists() else None
            yield

    def publish_files(self, index: Index) -> None:
        """They reach the disk before the articles that name them."""
        index.files.publish(index.used_paths)

    def publish_articles(self, index: Index, history: list[bytes]) -> None:
        """An unchanged corpus keeps its file, and so what is cached about it."""
        if history:
            earlier = self._lines_of(HISTORY)
            # A run that was killed just here has written these already.
            self.publish_list(HISTORY, earlier + history * (earlier[-len(history) :] != history))
        if any(entry.draft is not None for entry in index.entries):
            mode = self._file.stat().st_mode if self.old else None
            with atomic(self._file.resolve()) as temporary:
                with temporary.open("wb") as stream:
                    stream.writelines(self._article_lines(index))
                if file_state(self._file) != self._state:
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

    def renew_list(self, name: str, records: list[dict[str, Any]], sources: Collection[str]) -> None:
        """Replaces the lines of these sources, which were read again."""

        def is_outdated(line: bytes) -> bool:
            with contextlib.suppress(ValueError, KeyError, TypeError):
                return json.loads(line)["source"] in sources
            return False

        kept = [line for line in self._lines_of(name) if not is_outdated(line)]
        self.publish_list(name, [*kept, *map(json_line, records)])

    def tidy(self, keep_work: bool) -> None:
        for leftover in leftovers(self.path):
            if leftover.name.startswith((f".{ARTICLES}.", f".{MANIFEST}.")):
                leftover.unlink()
        if not keep_work:
            shutil.rmtree(self.work)

    def _lines_of(self, name: str) -> list[bytes]:
        file = self.path / name
        return [line + b"\n" for line in file.read_bytes().splitlines()] if file.is_file() else []

    def _article_lines(self, index: Index) -> Iterator[bytes]:
        """Old lines stay as they were, even malformed or blank ones: a line's number may serve as its id."""
        drafts = [(entry.line, entry.draft) for entry in index.entries if entry.draft is not None]
        changed = dict(drafts)
        for line in self.old.lines(with_blank=True) if self.old else ():
            is_changed = line.offset in changed
            yield (
                index.draft_line(changed[line.offset]) if is_changed else line.raw.removesuffix(b"\n") + b"\n"
            )
        yield from (index.draft_line(draft) for line, draft in drafts if line is None)

    def _check(self) -> None:
        if not self.path.exists():
            return
        if not self.path.is_dir():
            raise DataError(f"{self.path} is a file, and a corpus is a folder. {_ELSEWHERE}")
        is_stamped("corpus", self.path / MANIFEST)  # a newer one may have other files
        for name, key in _FIRST_KEYS.items():
            if (lines := self._lines_of(name)) and not lines[0].startswith(f'{{"{key}": '.encode()):
                raise DataError(f"{self.path / name} is not tell's, and would be replaced. Rename it.")
        if self._file.exists():
            self._check_corpus(Corpus(self._file))
        elif not self.work.is_dir() and any(
            each.name != REJECTED and not each.name.startswith(".") for each in self.path.iterdir()
        ):
            raise DataError(
                f"{self.path} has other files and no {ARTICLES}, so it is left alone. {_ELSEWHERE}"
            )

    def _check_corpus(self, corpus: Corpus) -> None:
        manifest = self.path / MANIFEST
        if manifest.is_file() and "conversion" in read_json_object(manifest):
            raise DataError(
                f"{self.path} was converted from a dump, and converting again would drop what is added. "
                f"{_ELSEWHERE} Give this one as a source to merge it."
            )
        problem = None
        for line in corpus.lines():
            try:
                corpus.parse(line.raw)
                return
            except DataError as error:
                problem = problem or f"{self._file}:{line.number}: {error}"
        if problem:
            raise DataError(f"{problem}. No line is an article, so the folder is left alone. {_ELSEWHERE}")
