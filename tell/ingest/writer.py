"""Takes what sources yield, and keeps what the corpus lacks."""

import contextlib
import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tell.common.errors import DataError
from tell.common.limits import LimitError
from tell.common.progress import SECONDS_BETWEEN_LINES, Progress
from tell.data.article import Article, article_from_json, article_to_json, normal_split
from tell.data.corpus import Corpus
from tell.data.image_checks import ImageChecker
from tell.ingest.copying import Copier
from tell.ingest.files import digest_in_name, short
from tell.ingest.index import Entry, Index
from tell.ingest.journal import Journal
from tell.ingest.merging import Digests, id_of, merge, text_digest
from tell.ingest.rejections import Rejections
from tell.ingest.sizes import check_size
from tell.ingest.source import Found, Item, Rejection, Source

logger = logging.getLogger(__name__)

_KEPT = "The stored one is kept. To replace it, delete its line from the corpus and run this again"


def index_corpus(corpus: Corpus, index: Index, checker: ImageChecker) -> None:
    """Malformed lines and bad images are passed over. Training names them."""
    with Progress("Reading the corpus", sum(1 for _ in corpus.lines()), "articles") as progress:
        for line in corpus.lines():
            with contextlib.suppress(DataError):
                article, digests = corpus.parse(line.raw, Path()), {}
                for path in {photo.path for _, photo in article.photos() if photo.path}:
                    with contextlib.suppress(DataError):
                        file = corpus.folder / path
                        checker.version(file)
                        digests[path] = digest_in_name(path) or short(checker.check(file).digest)
                index.add(article, digests, line)
            progress.advance(1)


class Writer:
    def __init__(self, index: Index, journal: Journal, copier: Copier, rejections: Rejections) -> None:
        self._index, self._journal, self._copier, self._rejections = index, journal, copier, rejections
        self.already_stored = 0
        self._source = ""
        self._is_costly = False
        self._passed_over = 0

    def has(self, key: str) -> bool:
        """`Job.has`. What a killed run had is written now, in the turn of the item that it stands for."""
        self._is_costly = True
        items = self._journal.recall(key)
        if items is None and not self._index.has(key):
            return False
        self.already_stored += not items
        self._passed_over += 1
        for item in items or ():
            self._put(item)
        return True

    def write(self, source: Source) -> None:
        self._source, self._is_costly, self._passed_over = source.name, False, 0
        for item in self._with_progress(source):
            if isinstance(item, Article):
                item = Found(item, f"{source.name} '{item.id}'" if item.id else source.name)
            if self._is_costly:
                self._journal.add(source.name, item)
            self._put(item)
        self._store_copied(everything=True)

    def _with_progress(self, source: Source) -> Iterator[Item]:
        shown, logged, progress = 0, time.monotonic(), None
        with contextlib.ExitStack() as stack:
            for count, item in enumerate(source.read(), start=1):
                yield item
                done = count + self._passed_over
                if source.total and source.total > 1:
                    progress = progress or stack.enter_context(Progress(source.name, source.total, "items"))
                    progress.advance(min(done, source.total) - shown)
                    shown = min(done, source.total)
                elif time.monotonic() - logged >= SECONDS_BETWEEN_LINES:
                    logged = time.monotonic()
                    logger.info("%s: %s items", source.name, f"{done:,}")

    def _put(self, item: Found | Rejection) -> None:
        self._copier.put(item)
        self._store_copied()

    def _store_copied(self, everything: bool = False) -> None:
        for found, digests, rejections in self._copier.take(everything):
            for rejection in (*rejections, *(self._store(found, digests) if found else ())):
                self._rejections.add(self._source, rejection)

    def _store(self, found: Found, digests: Digests) -> Iterator[Rejection]:
        try:
            # As it will be read back, which also checks what a plugin made.
            article = article_from_json(article_to_json(found.article), Path())
        except DataError as error:
            yield Rejection(found.where, "malformed article", str(error))
            return
        if not article.body:
            yield Rejection(found.where, "empty article", "it has no paragraph and no photo")
            return
        article = replace(article, split=normal_split(article.split or "") or None)
        key, entry = self._place(article, digests)
        if entry is None:
            self._index.add(replace(article, id=key), digests)
            return

        self.already_stored += 1
        if text_digest(entry.article) != text_digest(article):
            yield Rejection(found.where, "changed article", f"'{key}' is stored with another text. {_KEPT}")
        digests = {**entry.digests, **digests}
        merged, recaptioned = merge(entry.article, article, digests)
        try:
            check_size(merged)
        except LimitError as error:
            yield Rejection.of(LimitError(f"added to '{key}', {error}"), found.where)
            return
        for position in recaptioned:
            detail = f"'{key}' has this photo with another caption. {_KEPT}"
            yield Rejection(found.photo_places[position], "changed caption", detail)
        if merged != entry.article or digests != entry.digests:
            self._index.update(entry, merged, digests)

    def _place(self, article: Article, digests: Digests) -> tuple[str, Entry | None]:
        """Its id, and the stored article that it is."""
        key, text = id_of(article, digests), text_digest(article)
        if entry := self._index.find(id=key, text=text):
            return key, entry
        if not article.id:
            entry = self._index.find(url=article.url) if article.url else None
            is_edit = entry is not None and entry.is_old and entry.article.title == article.title
            return (id_of(entry.article, entry.digests), entry) if entry and is_edit else (key, None)
        if (entry := self._index.find(id=key)) is None:
            return key, None
        # Two spreadsheets may both count from 1, so an id that is taken proves little.
        other_key = f"{key}-{text[:8]}"
        other = self._index.find(id=other_key)
        if other is None and _is_another_version(entry, article, digests):
            return key, entry
        if other is None:
            logger.debug("The id '%s' is another article's, so this one is '%s'.", key, other_key)
        return other_key, other


def _is_another_version(entry: Entry, article: Article, digests: Digests) -> bool:
    stored = entry.article
    if article.url and stored.url:
        return article.url == stored.url
    shares_photo = not set(digests.values()).isdisjoint(entry.digests.values())
    return entry.is_old and (
        stored.title == article.title if stored.title and article.title else shares_photo
    )
