"""One run of `tell ingest`, from its arguments to its summary."""

import logging
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tell.common.errors import DataError, TellError
from tell.data.article import SPLITS
from tell.data.corpus import ARTICLES
from tell.data.image_checks import ImageChecker
from tell.ingest.choosing import choose_sources
from tell.ingest.copying import Copier
from tell.ingest.downloads import Downloads
from tell.ingest.duplicates import find_duplicates
from tell.ingest.files import Files
from tell.ingest.folder import DUPLICATES, REJECTED, OutputFolder, json_line
from tell.ingest.index import Index
from tell.ingest.journal import Journal
from tell.ingest.looks import LookCache
from tell.ingest.options import Options
from tell.ingest.rejections import DOWNLOADS, Rejections
from tell.ingest.source import Job, Rejection, Source
from tell.ingest.splits import assign_splits
from tell.ingest.writer import Writer, index_corpus

logger = logging.getLogger(__name__)


def ingest(
    locations: Sequence[str], output: Path, options: Options, kind: str | None = None
) -> dict[str, Any]:
    """Returns what --json prints. `kind` is the name of the source that must read them."""
    if options.images and not options.images.is_dir():
        raise DataError(f"--images: {options.images} is not a folder. Check the path.")
    folder, run = OutputFolder(output), None
    # The corpus itself has nothing new, but naming it is the way to ask for its missing photos.
    own = [each.resolve() for each in (output, output / ARTICLES)] if (output / ARTICLES).is_file() else []
    wanted = [each for each in locations if Path(each).resolve() not in own]

    def has(key: str) -> bool:
        return run is not None and run.writer.has(key)

    # Threads that each silence Pillow's warnings would otherwise leave the filters changed.
    with warnings.catch_warnings(), Job(options, folder.work / "scratch", has) as job:
        sources, unread = choose_sources(wanted, job, kind) if wanted else ([], [])
        with folder.opened():
            try:
                with ExitStack() as stack:
                    run = _Run(folder, job, stack)
                    summary = run.complete(sources, unread)
                    unfinished = sorted(run.journal.unfinished() - {source.name for source in sources})
            except sqlite3.Error as error:
                raise TellError(
                    f"{folder.work}: the work cannot go on ({error}). Free some disk, here and for temporary "
                    "files. If there is room, delete this folder. The corpus is whole."
                ) from error
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("What was fetched and copied is kept. Run the command again to go on.")
                raise
            folder.tidy(keep_work=bool(unfinished))
    if unfinished:
        logger.warning(
            "An earlier run did not finish %s. Its work is kept in %s.", unfinished[0], folder.work
        )
    if not summary["articles"]:
        listed = f"{output / REJECTED} says why" if summary["rejected"] else "The sources are empty"
        raise DataError(f"No article could be used, so no corpus was written. {listed}.")
    return summary


class _Run:
    def __init__(self, folder: OutputFolder, job: Job, stack: ExitStack) -> None:
        self._folder, self._job = folder, job
        self._checker, self._looks = stack.enter_context(ImageChecker()), stack.enter_context(LookCache())
        self._files = Files(folder.path, folder.work)
        self._index = Index(folder.work / "index.sqlite", folder.old, job.options.date_order)
        stack.callback(self._index.close)
        self.journal = stack.enter_context(closing(Journal(folder.work / "journal.sqlite")))
        self._rejections = stack.enter_context(closing(Rejections(folder.work / REJECTED)))
        self._copier = stack.enter_context(
            closing(Copier(self._files, self._index, self._checker, self._looks))
        )
        self.writer = Writer(self._index, self.journal, self._copier, self._rejections)

    def complete(self, sources: list[Source], unread: list[Rejection]) -> dict[str, Any]:
        folder, index, options = self._folder, self._index, self._job.options
        if folder.old:
            index_corpus(folder.old, index, self._checker)
        before = self._size()
        for rejection in unread:
            self._rejections.add(rejection.where, rejection)
        for source in sources:
            self.writer.write(source)
        downloads = Downloads(index, self._files, self.journal, self._copier.accept)
        for rejection in downloads.run(self._job) if options.download else ():
            self._rejections.add(DOWNLOADS, rejection)
        split_by = assign_splits(index, counts_pending=not options.download)
        duplicates: Counter[str] = Counter()

        def duplicate_lines() -> Iterator[bytes]:
            for group in find_duplicates(index, self._files, self._looks):
                duplicates[group["kind"]] += 1
                yield json_line(group)

        folder.publish_files(self._files, index)
        folder.publish_articles(index)
        folder.publish_list(DUPLICATES, duplicate_lines())
        read = {source.name for source in sources} | {each.where for each in unread}
        read |= {DOWNLOADS} if options.download else set()
        folder.publish_list(REJECTED, self._rejections.lines(folder.path / REJECTED, read))
        size = self._size()
        return {
            "corpus": str(folder.path),
            **size,
            "added": {key: size[key] - before[key] for key in size},
            "already_stored": self.writer.already_stored,
            "downloaded": downloads.count,
            "to_download": index.value("SELECT count(*) FROM photos WHERE is_pending"),
            "splits": self._splits(),
            "split_by": split_by,
            "rejected": self._rejections.counts.total(),
            "rejected_by_reason": dict(self._rejections.counts.most_common()),
            "duplicates": duplicates.total(),
            "duplicates_by_kind": dict(duplicates),
        }

    def _size(self) -> dict[str, int]:
        tables = {"articles": "articles", "images": "photos"}
        return {key: self._index.value(f"SELECT count(*) FROM {table}") for key, table in tables.items()}

    def _splits(self) -> dict[str, dict[str, Any]]:
        """An article counts in each split that one of its photos is in."""
        keys = ("articles", "images", "usable_images", "first_date", "last_date")
        rows = self._index.database.execute(
            "SELECT coalesce(photos.split, articles.split, 'train'), count(DISTINCT n), count(position), "
            "count(CASE WHEN is_captioned THEN digest END), min(date), max(date) "
            "FROM articles LEFT JOIN photos USING (n) GROUP BY 1"
        )
        found = dict.fromkeys(SPLITS, (0, 0, 0, None, None)) | {row[0]: row[1:] for row in rows}
        return {split: dict(zip(keys, values, strict=True)) for split, values in found.items()}
