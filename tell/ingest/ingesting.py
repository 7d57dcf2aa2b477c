"""One run of `tell ingest`, from its arguments to its summary."""

import logging
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from tabulate import tabulate

from tell.common.cache import Journal
from tell.common.errors import DataError, TellError
from tell.common.logs import printable
from tell.common.progress import Progress
from tell.data.article import SPLITS, Article
from tell.data.corpus import ARTICLES
from tell.data.images import ImageChecker
from tell.ingest.choosing import choose_sources
from tell.ingest.copies import Copier, CorpusFiles
from tell.ingest.corpus_folder import DUPLICATES, GONE, HISTORY, REJECTED, SOURCES, Lists, OutputFolder
from tell.ingest.duplicates import Duplicates
from tell.ingest.index import Index, json_line
from tell.ingest.options import Options
from tell.ingest.provenance import Provenance, source_key
from tell.ingest.source import Job, Rejection, Source
from tell.ingest.splits import assign_splits
from tell.ingest.tables import TableSource
from tell.ingest.web.fetcher import download, run_fetcher
from tell.ingest.writer import CostlyItems, Writer

logger = logging.getLogger(__name__)

_DOWNLOADS = "(downloads)"  # in place of a source: photos are fetched for the whole corpus
_DOWNLOAD_THREADS = 4
_WAYS = {"given": "as given", "time": "by date", "hash": "by a hash of the text"}
_GONE_NAMED = 5


def ingest(
    locations: Sequence[str], output: Path, options: Options, kind: str | None = None
) -> dict[str, Any]:
    """Returns what --json prints. `kind` is the name of the source that must read them."""
    if options.images and not options.images.is_dir():
        raise DataError(f"--images: {options.images} is not a folder. Check the path.")
    # The corpus itself has nothing new, but naming it is the way to ask for its missing photos.
    own = [each.resolve() for each in (output, output / ARTICLES)] if (output / ARTICLES).is_file() else []
    wanted = [each for each in locations if Path(each).resolve() not in own]
    return _run(output, options, lambda job: choose_sources(wanted, job, kind) if wanted else ([], []))


def add_articles(articles: Iterable[Article], corpus: Path, source: str = "approved") -> dict[str, Any]:
    """Writes articles and copies of their photos into a corpus, new or not. Returns what --json prints.

    Captions are stored as they are, and nothing is downloaded. An article that was added under the same
    `source` name and id is updated, and keeps the photos that are not given again. Raises TellError.
    """

    class Given(Source):
        cleans_captions = False

        def read(self) -> Iterable[Article]:
            return articles

    return _run(Path(corpus), Options(download=False), lambda job: ([Given(f"({source})", job)], []))


def _run(
    output: Path, options: Options, choose: Callable[[Job], tuple[list[Source], list[Rejection]]]
) -> dict[str, Any]:
    folder, run = OutputFolder(output), None

    def has(key: str) -> bool:
        return run is not None and run.writer.has(key)

    # Threads that each silence Pillow's warnings would otherwise leave the filters changed.
    with warnings.catch_warnings(), Job(options, folder.work / "scratch", has) as job:
        sources, unread = choose(job)
        with folder.opened():
            try:
                with ExitStack() as stack:
                    run = _Ingestion(folder, job, stack)
                    summary = run.complete(sources, unread)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("What was fetched and copied is kept. Run the command again to go on.")
                raise
            unfinished = sorted({*run.costly.unread.values()} - {source.name for source in sources})
            folder.tidy(keep_work=bool(unfinished))
    if unfinished:
        logger.warning(
            "An earlier run did not finish %s. Its work is kept in %s.", unfinished[0], folder.work
        )
    if not summary["articles"]:
        listed = f"{output / REJECTED} says why" if summary["rejected"] else "The sources are empty"
        raise DataError(f"No article could be used, so no corpus was written. {listed}.")
    return summary


class _Ingestion:
    def __init__(self, folder: OutputFolder, job: Job, stack: ExitStack) -> None:
        self._folder, self._job, self._lists = folder, job, Lists()
        checker, files = stack.enter_context(ImageChecker()), CorpusFiles(folder.path, folder.work)
        drafts = stack.enter_context((folder.work / "drafts.jsonl").open("w+b"))
        self._index = Index(drafts, folder.old, files, job.options.date_order)
        self._index.load(checker)
        self._provenance = Provenance(folder.path / SOURCES, self._index.with_id)
        self._journal = Journal("ingest", folder.work / "journal")
        self.costly = CostlyItems(self._journal, job.options.uncaptioned)
        copier = stack.enter_context(closing(Copier(files, checker)))
        self.writer = Writer(self._index, self.costly, copier, self._lists, self._provenance)

    def complete(self, sources: list[Source], unread: list[Rejection]) -> dict[str, Any]:
        folder, index, lists, options = self._folder, self._index, self._lists, self._job.options
        before = self._size()
        for rejection in unread:
            lists.reject(source_key(rejection.where), rejection)
        for source in sources:
            self.writer.write(source)
        downloaded = self._download() if options.download else 0
        duplicates = Duplicates(index)
        assigned = assign_splits(index, duplicates.groups(), counts_pending=not options.download)
        across_splits = list(duplicates.across_splits())

        folder.publish_files(index)
        folder.publish_articles(index, lists.history)
        folder.publish_list(DUPLICATES, map(json_line, across_splits))
        read = {source_key(name) for name in (*(each.name for each in sources), *(x.where for x in unread))}
        folder.renew_list(REJECTED, lists.rejected, read | ({_DOWNLOADS} if options.download else set()))
        folder.renew_list(GONE, lists.gone, read | self._provenance.forgotten)
        # Last, since it says what the corpus has taken.
        folder.publish_list(SOURCES, map(json_line, filter(None, [self._provenance.to_json()])))

        if lists.gone:
            names = ", ".join(f"'{each['id']}'" for each in lists.gone[:_GONE_NAMED])
            logger.warning(
                "Gone from their source, in whole or part: %s%s.",
                names,
                ", …" * (len(lists.gone) > _GONE_NAMED),
            )
        size, photos = self._size(), [photo for entry in index.entries for photo in entry.photos]
        tables = (source for source in sources if isinstance(source, TableSource))
        return {
            "corpus": str(folder.path),
            **size,
            "added": {key: size[key] - before[key] for key in size},
            "already_stored": self.writer.already_stored,
            "updated": len(lists.history),
            "gone": len(lists.gone),
            "downloaded": downloaded,
            "to_download": sum(map(index.is_pending, photos)),
            "articles_without_photos": sum(not entry.photos for entry in index.entries),
            "blank_captions": sum(photo.caption_length == 0 for photo in photos),
            "uncaptioned": sum(photo.caption_length is None for photo in photos),
            "columns": {name: each for source in tables for name, each in source.mappings.items()},
            "splits": self._splits(),
            "split_by": assigned.split_by,
            "moved": assigned.moved,
            "rejected": len(lists.rejected),
            "rejected_by_reason": dict(lists.skips.counts.most_common()),
            "duplicates": len(across_splits),
            "duplicates_by_kind": dict(Counter(each["kind"] for each in across_splits)),
        }

    def _download(self) -> int:
        """Fetches every photo that has a URL and no file, whichever run brought it. Returns how many came."""
        index, count = self._index, 0
        entries = [entry for entry in index.entries if any(map(index.is_pending, entry.photos))]
        pending = {photo: photo.url for entry in entries for photo in entry.photos if index.is_pending(photo)}
        urls = list(dict.fromkeys(filter(None, pending.values())))
        paths = dict(self._fetch(urls)) if urls else {}
        for entry in entries:
            article = index.read(entry)
            body = list(article.body)
            for (position, photo), indexed in zip(article.photos(), entry.photos, strict=True):
                if photo.url in paths and indexed in pending:
                    body[position] = replace(photo, path=index.files.accept(paths[photo.url]))
                    count += 1
            if body != article.body:
                index.put(entry, replace(article, body=body))
        return count

    def _fetch(self, urls: list[str]) -> Iterator[tuple[str, Path]]:
        files, fetcher = self._index.files, self._job.shared(run_fetcher)

        def fetch(url: str) -> Path | TellError:
            if (path := self._journal.get(f"download {url}")) and files.find(path):
                return Path(path)
            try:
                content = download(url, fetcher)
            except TellError as error:
                return error
            try:
                path = files.copy_image(Path("The download"), content).path
            except DataError as error:
                return DataError(f"{url}: {str(error).partition('. ')[0]}. Check the address")
            self._journal.add(f"download {url}", path.as_posix())
            return path

        pool = ThreadPoolExecutor(_DOWNLOAD_THREADS)
        try:
            with Progress("Downloading", len(urls), "photos") as progress:
                for url, outcome in zip(urls, pool.map(fetch, urls), strict=True):
                    if isinstance(outcome, Path):
                        yield url, outcome
                    else:
                        self._lists.reject(_DOWNLOADS, Rejection.of(outcome, url, "download failed"))
                    progress.advance(1)
        finally:
            pool.shutdown(cancel_futures=True)

    def _size(self) -> dict[str, int]:
        entries = self._index.entries
        return {"articles": len(entries), "images": sum(len(entry.photos) for entry in entries)}

    def _splits(self) -> dict[str, dict[str, Any]]:
        """An article counts in each split that one of its photos is in."""
        members: dict[str, list[Any]] = {split: [] for split in SPLITS}
        for entry in self._index.entries:
            for split in {photo.split for photo in entry.photos} or {entry.split or "train"}:
                members.setdefault(split, []).append(entry)
        found: dict[str, dict[str, Any]] = {}
        for split, entries in members.items():
            photos = [photo for entry in entries for photo in entry.photos if photo.split == split]
            usable = [
                x for x in photos if x.caption_length is not None and x.path in self._index.files.digests
            ]
            dates = [entry.date for entry in entries if entry.date]
            found[split] = {"articles": len(entries), "images": len(photos), "usable_images": len(usable)}
            found[split] |= {"first_date": min(dates, default=None), "last_date": max(dates, default=None)}
        return found


def describe(summary: dict[str, Any]) -> str:
    """A run's summary, in words."""
    corpus, added = Path(summary["corpus"]), summary["added"]

    def sentences(*options: tuple[str, str, str]) -> list[str]:
        """Each is said, with its key's number and noun, unless that is 0."""
        return [
            text.replace("#", _count(summary[key], noun), 1) for key, noun, text in options if summary[key]
        ]

    opening = (
        f"Added {_count(added['articles'], 'article')} and {_count(added['images'], 'photo')} to {corpus}."
    )
    rest = sentences(
        ("already_stored", "article", "It had # of these already."), ("downloaded", "photo", "Downloaded #.")
    )
    rows = [
        (
            name,
            each["articles"],
            each["images"],
            each["first_date"] and f"{each['first_date']} to {each['last_date']}",
        )
        for name, each in summary["splits"].items()
    ]
    table = tabulate(rows, ("split", "articles", "photos", "dates"), tablefmt="plain", intfmt=",")
    lines = [" ".join([opening, *rest]), "", table, ""]
    if ways := [f"{count:,} {_WAYS[way]}" for way, count in summary["split_by"].items() if count]:
        lines.append(f"Splits of the new articles: {', '.join(ways)}.")
    lines += sentences(
        (
            "moved",
            "article",
            "Moved # out of test or valid, to make way for later ones or to join a duplicate.",
        ),
        ("updated", "article", f"Updated #. The earlier forms are in {corpus / HISTORY}."),
        ("gone", "item", f"Kept # that the source no longer has. See {corpus / GONE}."),
        ("articles_without_photos", "article", "The corpus has # with no photo."),
        ("blank_captions", "photo", "The corpus has # with a blank caption, which counts as a reference."),
        ("uncaptioned", "photo", "The corpus has # with no caption."),
        (
            "to_download",
            "photo",
            "Still to download: #. Run the command again, without --no-download, to try.",
        ),
    )
    empty = [name for name in SPLITS if not summary["splits"][name]["usable_images"]]
    if empty and not summary["to_download"]:
        lines.append(
            f"No captioned photo is in {' or '.join(empty)}. Add more articles, or give their splits."
        )
    reasons, kinds = _listed(summary["rejected_by_reason"]), _listed(summary["duplicates_by_kind"])
    lines += sentences(
        ("rejected", "item", f"Rejected # ({reasons}). See {corpus / REJECTED}."),
        (
            "duplicates",
            "duplicate",
            f"Found # across splits, which flatter test scores ({kinds}). See {corpus / DUPLICATES}.",
        ),
    )
    return printable("\n".join(lines).rstrip())


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
