"""Fetches every photo of the corpus that has a URL and no file, whichever run brought it."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.progress import Progress
from tell.data.article import Photo
from tell.ingest.files import Copy, Files, digest_in_name
from tell.ingest.index import Entry, Index, is_pending
from tell.ingest.journal import Journal
from tell.ingest.source import Job, Rejection
from tell.ingest.web.fetcher import Fetcher, download, run_fetcher

_ARTICLES_AT_ONCE = 128
_THREADS = 4


class Downloads:
    """`accept` gives a copy's path and digest."""

    def __init__(
        self, index: Index, files: Files, journal: Journal, accept: Callable[[Copy], tuple[Path, str]]
    ) -> None:
        self._index, self._files, self._journal, self._accept = index, files, journal, accept
        self.count = 0

    def run(self, job: Job) -> Iterator[Rejection]:
        total = self._index.value("SELECT count(*) FROM photos WHERE is_pending")
        if not total:
            return
        fetcher, pool, pending = job.shared(run_fetcher), ThreadPoolExecutor(_THREADS), self._index.pending()
        try:
            with Progress("Downloading", total, "photos") as progress:
                while entries := list(islice(pending, _ARTICLES_AT_ONCE)):
                    outcomes = self._fetch(entries, fetcher, pool, progress)
                    for entry in entries:
                        yield from self._fill_in(entry, outcomes)
        finally:
            pool.shutdown(cancel_futures=True)

    def _fetch(
        self, entries: list[Entry], fetcher: Fetcher, pool: ThreadPoolExecutor, progress: Progress
    ) -> dict[str, tuple[Path, str] | TellError]:
        def fetch(url: str) -> Copy:
            content = download(url, fetcher)
            try:
                return self._files.add_image(Path("The download"), content)
            except DataError as error:
                raise DataError(f"{url}: {str(error).partition('. ')[0]}. Check the address") from error

        wanted = [url for entry in entries for url in _pending(entry).values()]
        outcomes: dict[str, tuple[Path, str] | TellError] = {}
        futures = {}
        for url in dict.fromkeys(wanted):
            if (path := self._journal.download(url)) and self._files.find(path):
                digest = digest_in_name(path) or ""
                outcomes[url] = self._index.path_of(digest) or path, digest
            else:
                futures[pool.submit(fetch, url)] = url
        progress.advance(len(wanted) - len(futures))
        for future in as_completed(futures):
            url = futures[future]
            try:
                copy = future.result()
                self._journal.add_download(url, copy.path)
                outcomes[url] = self._accept(copy)
            except TellError as error:
                outcomes[url] = error
            progress.advance(1)
        return outcomes

    def _fill_in(
        self, entry: Entry, outcomes: dict[str, tuple[Path, str] | TellError]
    ) -> Iterator[Rejection]:
        body, digests = list(entry.article.body), dict(entry.digests)
        for position, url in _pending(entry).items():
            outcome, photo = outcomes[url], body[position]
            if isinstance(outcome, TellError):
                yield Rejection.of(outcome, url, "download failed")
            elif isinstance(photo, Photo):
                path, digests[path] = outcome
                body[position] = replace(photo, path=path)
                self.count += 1
        self._index.update(entry, replace(entry.article, body=body), digests)


def _pending(entry: Entry) -> dict[int, str]:
    """URLs, by position."""
    photos = entry.article.photos()
    return {position: each.url for position, each in photos if each.url and is_pending(each, entry.digests)}
