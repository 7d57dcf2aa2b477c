"""One run of `tell ingest`: it reads the sources, fetches photos, chooses splits and writes the corpus."""

import logging
import shutil
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from tell.common.cache import Journal
from tell.common.errors import DataError, TellError
from tell.common.files import writing
from tell.common.output import Output
from tell.common.progress import Progress
from tell.data.article import SPLITS, Article
from tell.data.corpus import ARTICLES, WORK
from tell.ingest.choosing import choose_sources
from tell.ingest.corpus_folder import (
    DUPLICATES,
    GONE,
    REJECTED,
    SOURCES,
    OutputCorpus,
    check_folder,
    json_line,
)
from tell.ingest.options import Options
from tell.ingest.source import Job, Rejection, Source
from tell.ingest.splits import Duplicates, assign_splits
from tell.ingest.tables.table import TableSource
from tell.ingest.web.fetcher import download, run_fetcher
from tell.ingest.writer import CostlyItems, Provenance, Writer, source_key

logger = logging.getLogger(__name__)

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
    return _run(output, options, lambda job: choose_sources(wanted, job, kind) if wanted else ([], []))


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
                shutil.rmtree(corpus.work)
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
