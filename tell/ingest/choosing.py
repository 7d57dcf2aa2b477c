"""From the command's arguments to sources."""
# Path's own tests raise for a long URL.
# ruff: noqa: PTH110, PTH112, PTH113

import importlib
import logging
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.data.corpus import ARTICLES, Corpus, is_corpus_file
from tell.ingest.documents import foreign_format, start_of
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source, name_of
from tell.ingest.tables.columns import Columns
from tell.ingest.tables.table import TABLE_SUFFIXES, Table, TableSource
from tell.ingest.web.saved import SAVED_SUFFIXES, walk

logger = logging.getLogger(__name__)

_MODULES_WITH_SOURCES = ("datasets", "photos.folders", "web.links", "web.nyt", "wordpress")
_MANY = 10


@Source.register("corpus")
class CorpusSource(Source):
    """Another corpus, which is merged into the output."""

    precedence = 10
    description = "a corpus"
    cleans_captions = False

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._corpus = Corpus(Path(location))

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path = Path(location)
        return os.path.exists(path) and is_corpus_file(path / ARTICLES if path.is_dir() else path)

    def read(self) -> Iterator[Item]:
        self.total = sum(1 for _ in self._corpus.lines())
        for line in self._corpus.lines():
            where = f"{self._corpus.file}:{line.number}"
            try:
                yield Found(self._corpus.parse(line.raw), where)
            except DataError as error:
                yield Rejection.of(error, where, "malformed line")


def kinds() -> dict[str, type[Source]]:
    """By name, in the order in which they are asked."""
    for name in _MODULES_WITH_SOURCES:
        importlib.import_module(f"tell.ingest.{name}")
    registered = {name: Source.by_name(name) for name in Source.list_available()}
    return dict(sorted(registered.items(), key=lambda each: each[1].precedence))


def choose_sources(
    locations: Sequence[str], job: Job, forced: str | None = None
) -> tuple[list[Source], list[Rejection]]:
    """The sources, in the order given, and the files among them that no kind reads.

    Raises DataError for a path that doesn't exist, and if nothing at all is recognised.
    """
    known = kinds()
    asked = {forced: Source.by_name(forced)} if forced else known
    chosen = {location: _kind_of(location, asked, job, forced) for location in locations}

    def rank(location: str) -> tuple[float, bool]:
        name = chosen[location]
        return asked[name].precedence if name else float("inf"), os.path.isdir(location)

    sources: dict[str, Source] = {}
    taken: set[str] = set()
    folders = [each for each in chosen if os.path.isdir(each)]
    spare = folders + [each for each in chosen if os.path.isfile(each)]
    given = {Path(each).resolve() for each in spare}
    for location in sorted(chosen, key=rank):
        if (name := chosen[location]) and location not in taken:
            source = sources[location] = asked[name](location, job)
            # Of thousands of files of one kind, each need not be offered all the others.
            others = folders if len(sources) > _MANY else spare
            taken.update(each for each in others if each not in sources and source.takes(each))
            level = logging.DEBUG if len(sources) > _MANY else logging.INFO
            logger.log(level, "%s: reading it as %s.", source.name, source.description or name)

    for folder in () if forced else folders:
        if folder in sources and (name := chosen[folder]) in ("table", "pages", "photos"):
            _mention_other_kinds(Path(folder), name, sources[folder], given)

    readable = "; ".join(kind.description or name for name, kind in known.items())
    detail = f"it is none of these: {readable}. Check the path, or name its kind with --type"
    unread = [
        Rejection(name_of(each), "not recognised", _why_unread(each) or detail)
        for each in chosen
        if each not in sources and each not in taken
    ]
    if not sources:
        raise DataError(f"{unread[0].where}: {unread[0].detail.rstrip('.')}.")
    return [sources[each] for each in chosen if each in sources], unread


def _kind_of(location: str, asked: dict[str, type[Source]], job: Job, forced: str | None) -> str | None:
    if not location.strip():
        raise DataError("A SOURCE is empty. Check the command's variables.")
    name = next((name for name, kind in asked.items() if kind.recognises(location, job.options)), None)
    if name is None and not os.path.exists(location):
        raise DataError(f"{name_of(location)} does not exist. Check the path.")
    name = name or forced
    # Pages and lists of links would make something of any text. A plugin may well read such a format.
    is_lenient = name and asked[name].precedence >= TableSource.precedence
    is_built_in = name and asked[name].__module__.startswith("tell.")
    return None if is_lenient and is_built_in and _foreign(location) else name


def _foreign(location: str) -> str | None:
    """Why the file cannot be read, if it is of a format that we know and do not read."""
    path = Path(location)
    return foreign_format(start_of(path), path.name) if os.path.isfile(path) else None


def _why_unread(location: str) -> str | None:
    if os.path.isdir(location):
        problems = ((file, _why_unread(str(file))) for file in islice(walk(Path(location)), _MANY))
        return next((f"{file.name}: {problem}" for file, problem in problems if problem), None)
    if location.lower().endswith(".docx"):
        return "this is a Word document, which is read as the story of the photos beside it. Give its folder"
    if location.lower().endswith(".json"):
        try:
            Table(Path(location), Columns()).check_header(_MANY)
        except TellError as error:
            return f"it is no data set that tell knows, and no table: {error}"
    return _foreign(location)


def _mention_other_kinds(folder: Path, kind: str, source: Source, given: set[Path]) -> None:
    """A folder is read as one kind. This says what else it holds. `given` are the arguments, resolved."""
    read = {table.path.resolve() for table in source.tables} if isinstance(source, TableSource) else set()
    read |= given - {folder.resolve()}
    lenient = Columns(source.job.options.columns, needs_captions=False, is_sheet=True)
    pages, tables = [], []
    for file in walk(folder):
        suffix = file.suffix.lower()
        if suffix in SAVED_SUFFIXES and kind != "pages" and file.resolve() not in read:
            pages.append(file)
        elif suffix in TABLE_SUFFIXES and read.isdisjoint(
            {file.resolve(), file.parent.resolve(), file.with_suffix("").resolve()}
        ):
            tables += [file] * (file.is_file() and Table(file, lenient).has_header())
    for files, noun, advice in (
        (pages, "web pages", "Run again with --type pages"),
        (tables, "tables", "Give each, or its own folder, as a source"),
    ):
        if files:
            logger.warning(
                "%s is read with --type %s, which leaves out %s of its %s, such as %s. %s.",
                *(folder, kind, f"{len(files):,}", noun, files[0].relative_to(folder), advice),
            )
