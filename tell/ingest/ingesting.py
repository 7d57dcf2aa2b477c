"""One run of `tell ingest`: from its arguments to sources, and from those to a corpus and a summary."""
# Path's own tests raise for a long URL.

import importlib
import logging
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from tell.common.cache import Journal
from tell.common.errors import DataError, TellError
from tell.common.files import writing
from tell.common.output import Output
from tell.common.progress import Progress
from tell.data.article import SPLITS, Article
from tell.data.corpus import ARTICLES, WORK, Corpus, is_corpus_file
from tell.ingest.corpus_folder import (
    DUPLICATES,
    GONE,
    REJECTED,
    SOURCES,
    OutputCorpus,
    check_folder,
    json_line,
)
from tell.ingest.documents import foreign_format, start_of
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source, name_of
from tell.ingest.splits import Duplicates, assign_splits
from tell.ingest.tables.columns import Columns
from tell.ingest.tables.table import TABLE_SUFFIXES, Table, TableSource
from tell.ingest.web.fetcher import download, run_fetcher
from tell.ingest.web.saved import SAVED_SUFFIXES, walk
from tell.ingest.writer import CostlyItems, Provenance, Writer, source_key

logger = logging.getLogger(__name__)

_MODULES_WITH_SOURCES = ("datasets", "photos.folders", "web.links", "web.nyt", "wordpress")
_MANY = 10  # of sources that are announced, or of files that are tried
_DOWNLOADS = "(downloads)"  # in place of a source: photos are fetched for the whole corpus
_DOWNLOAD_THREADS = 4
_GONE_NAMED = 5


def ingest(
    locations: Sequence[str], output: Path, options: Options, kind: str | None = None
) -> dict[str, Any]:
    """Returns what --json prints. `kind` is the name of the source that must read them."""
    if options.images and not options.images.is_dir():
        raise DataError(f"--images: {options.images} is not a folder. Check the path.")
    check_folder(output, [*map(Path, locations), *filter(None, [options.images])])
    # The corpus itself has nothing new, but naming it is the way to ask for its missing photos.
    own = [each.resolve() for each in (output, output / ARTICLES)] if (output / ARTICLES).is_file() else []
    wanted = [each for each in locations if Path(each).resolve() not in own]
    return _run(output, options, lambda job: _choose_sources(wanted, job, kind) if wanted else ([], []))


def add_articles(articles: Iterable[Article], corpus: Path, source: str = "approved") -> dict[str, Any]:
    """Writes articles and copies of their photos into a corpus, new or not. Returns what --json prints.

    Captions are stored as they are, and nothing is downloaded. An article that was added under the same
    `source` name and id is updated, and keeps the photos that are not given again. Raises TellError.
    """

    class InMemory(Source):
        cleans_captions = False

        def read(self) -> Iterable[Article]:
            return articles

    check_folder(Path(corpus), [])
    return _run(Path(corpus), Options(download=False), lambda job: ([InMemory(f"({source})", job)], []))


def _run(
    output: Path, options: Options, choose: Callable[[Job], tuple[list[Source], list[Rejection]]]
) -> dict[str, Any]:
    # Threads that each silence Pillow's warnings would otherwise leave the filters changed.
    with warnings.catch_warnings(), Job(options, output / WORK / "scratch") as job:
        sources, unread = choose(job)
        with Output(folder=output), writing(output):
            costly = CostlyItems(Journal(options.uncaptioned, output / WORK / "items"))
            try:
                with OutputCorpus(output, options.date_order) as corpus:
                    summary = _fill(corpus, sources, unread, costly, job)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("What was fetched and copied is kept. Run the command again to go on.")
                raise
            if unfinished := sorted({*costly.unread.values()} - {source.name for source in sources}):
                logger.warning("An earlier run did not finish %s. Its work is kept.", unfinished[0])
            else:
                corpus.tidy()
    if not summary["articles"]:
        listed = f"{output / REJECTED} says why" if summary["rejected"] else "The sources are empty"
        raise DataError(f"No article could be used, so no corpus was written. {listed}.")
    return summary


def _fill(
    corpus: OutputCorpus, sources: list[Source], unread: list[Rejection], costly: CostlyItems, job: Job
) -> dict[str, Any]:
    """`unread` are the arguments that no kind of source reads. Returns the summary."""
    before, provenance = _size(corpus), Provenance(corpus)
    for rejection in unread:
        corpus.reject(source_key(rejection.where), rejection)
    already_stored = sum(Writer(source, corpus, provenance, costly).write() for source in sources)
    downloaded = _download(corpus, job) if job.options.download else 0
    duplicates = Duplicates(corpus)
    split_by, moved = assign_splits(corpus, duplicates.groups(), counts_pending=not job.options.download)
    across_splits = list(duplicates.across_splits())

    read = {source_key(each.name) for each in sources} | {source_key(each.where) for each in unread}
    corpus.publish_articles()
    corpus.publish_list(DUPLICATES, map(json_line, across_splits))
    corpus.renew_list(REJECTED, corpus.rejected, read | ({_DOWNLOADS} if job.options.download else set()))
    corpus.renew_list(GONE, corpus.gone, read | provenance.moved)
    corpus.publish_list(SOURCES, provenance.lines())  # last, since it says what the corpus has taken

    if gone := [f"'{each['id']}'" for each in corpus.gone]:
        names = ", ".join(gone[:_GONE_NAMED]) + ", …" * (len(gone) > _GONE_NAMED)
        logger.warning("Gone from their source, in whole or part: %s.", names)
    size, photos = _size(corpus), [photo for entry in corpus.entries for photo in entry.photos]
    tables = (source for source in sources if isinstance(source, TableSource))
    splits = dict.fromkeys(
        [*SPLITS, *(split for entry in corpus.entries for split in sorted(entry.splits()))]
    )
    return {
        "corpus": str(corpus.folder),
        **size,
        "added": {key: size[key] - before[key] for key in size},
        "already_stored": already_stored,
        "updated": len(corpus.history),
        "gone": len(gone),
        "downloaded": downloaded,
        "to_download": sum(map(corpus.is_pending, photos)),
        "articles_without_photos": sum(not entry.photos for entry in corpus.entries),
        "blank_captions": sum(photo.caption_length == 0 for photo in photos),
        "uncaptioned": sum(photo.caption_length is None for photo in photos),
        "columns": {name: each for source in tables for name, each in source.mappings.items()},
        "splits": {split: _split_summary(corpus, split) for split in splits},
        "split_by": split_by,
        "moved": moved,
        "rejected": len(corpus.rejected),
        "rejected_by_reason": dict(corpus.skips.counts.most_common()),
        "duplicates": len(across_splits),
        "duplicates_by_kind": dict(Counter(each["kind"] for each in across_splits)),
    }


def _download(corpus: OutputCorpus, job: Job) -> int:
    """Fetches every photo that has a URL and no file, whichever run brought it. Returns how many came."""
    pending = {entry: [*map(corpus.is_pending, entry.photos)] for entry in corpus.entries}
    photos = (photo for entry in corpus.entries for photo in entry.photos if corpus.is_pending(photo))
    urls = list(dict.fromkeys(photo.url for photo in photos if photo.url))
    paths, count = _fetch(urls, corpus, job) if urls else {}, 0
    for entry in (entry for entry in corpus.entries if any(pending[entry])):
        article = corpus.read(entry)
        body = list(article.body)
        for (position, photo), is_pending in zip(article.photos(), pending[entry], strict=True):
            if is_pending and photo.url in paths:
                corpus.files.register(paths[photo.url])
                body[position] = replace(photo, path=paths[photo.url])
                count += 1
        if body != article.body:
            corpus.write(replace(article, body=body), entry)
    return count


def _fetch(urls: list[str], corpus: OutputCorpus, job: Job) -> dict[str, Path]:
    """The copy of each photo that could be had."""
    journal, fetcher = Journal("downloads", corpus.work / "downloads"), job.shared(run_fetcher)

    def fetch(url: str) -> Path | TellError:
        if url in journal and corpus.files.find(journal[url]):
            return Path(journal[url])
        try:
            content = download(url, fetcher)
        except TellError as error:
            return error
        try:
            path = corpus.files.store_image(content, Path("The download"))
        except DataError as error:
            return DataError(f"{url}: {str(error).partition('. ')[0]}. Check the address")
        journal.add(url, path.as_posix())
        return path

    paths, pool = {}, ThreadPoolExecutor(_DOWNLOAD_THREADS)
    try:
        with Progress("Downloading", len(urls), "photos") as progress:
            for url, outcome in zip(urls, pool.map(fetch, urls), strict=True):
                if isinstance(outcome, Path):
                    paths[url] = outcome
                else:
                    corpus.reject(_DOWNLOADS, Rejection.of(outcome, url, "download failed"))
                progress.advance(1)
    finally:
        pool.shutdown(cancel_futures=True)
    return paths


def _size(corpus: OutputCorpus) -> dict[str, int]:
    return {"articles": len(corpus.entries), "images": sum(len(entry.photos) for entry in corpus.entries)}


def _split_summary(corpus: OutputCorpus, split: str) -> dict[str, Any]:
    """An article counts in each split that one of its photos is in."""
    entries = [entry for entry in corpus.entries if split in entry.splits()]
    photos = [photo for entry in entries for photo in entry.photos if photo.split == split]
    dates = [entry.date for entry in entries if entry.date]
    return {
        "articles": len(entries),
        "images": len(photos),
        "usable_images": sum(bool(corpus.digest_of(x)) and x.caption_length is not None for x in photos),
        "first_date": min(dates, default=None),
        "last_date": max(dates, default=None),
    }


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


def _choose_sources(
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
            tables += [file] if file.is_file() and Table(file, lenient).has_header() else []
    for files, noun, advice in (
        (pages, "web pages", "Run again with --type pages"),
        (tables, "tables", "Give each, or its own folder, as a source"),
    ):
        if files:
            logger.warning(
                "%s is read with --type %s, which leaves out %s of its %s, such as %s. %s.",
                *(folder, kind, f"{len(files):,}", noun, files[0].relative_to(folder), advice),
            )
