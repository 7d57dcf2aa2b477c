"""Takes a source's articles into the corpus: as new ones, as stored ones' photos, or as corrections."""

import contextlib
import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from tell.common.cache import Journal
from tell.common.errors import DataError
from tell.common.files import well_formed
from tell.common.limits import LINE_BYTES, LimitError
from tell.common.progress import SECONDS_BETWEEN_LINES, Progress
from tell.data.article import Article, Photo, article_from_json, article_to_json, check_article
from tell.ingest.captions import clean_article
from tell.ingest.copies import Copier
from tell.ingest.corpus_folder import Lists
from tell.ingest.index import Entry, Index, json_line
from tell.ingest.merging import (
    Earlier,
    correct,
    digest,
    id_of,
    likeness,
    merge,
    photo_keys,
    text_digest,
    words_digest,
)
from tell.ingest.provenance import Given, Provenance, source_key
from tell.ingest.source import Found, Item, Rejection, Source

logger = logging.getLogger(__name__)

_KEPT = "The stored one came from other rows, and is kept. Correct it there, or delete its line in the corpus"
_PLACEHOLDER = "its caption is only a placeholder, a note or a credit. Add --uncaptioned to keep such photos"
_ADDED_TO_A_PHOTO = 1000  # bytes at most: its new path, and the article's id and split
_CANDIDATES_PER_KEY = 8  # keeps the search linear where many articles share a photo


class CostlyItems:
    """What was costly to get, such as a fetched page, kept until the run is finished.

    Nothing else outlasts a kill. The next run reads its sources from the start, and is handed these in their
    turn, so that it ends as an unbroken run would have. `flags` are those that decide what an item is.
    """

    def __init__(self, journal: Journal, flags: object) -> None:
        self._journal, self._prefix = journal, f"item {flags} "
        self._names: dict[str, str] = {}
        self.unread: dict[str, str] = {}
        """The source of each item that this run has not come to."""
        for name in (name for name in journal if name.startswith("item ")):
            value = journal[name]
            self.unread[name] = value["source"]
            if name.startswith(self._prefix):
                self._names |= dict.fromkeys(value["keys"], name)

    def add(self, source: str, item: Found | Rejection) -> None:
        value: dict[str, Any]
        if isinstance(item, Rejection):
            known, value = [item.key], asdict(item)
        else:
            body = [x.with_absolute_paths() if isinstance(x, Photo) else x for x in item.article.body]
            record = json.loads(json_line(article_to_json(replace(item.article, body=body))))
            known = [item.article.id, item.article.url]
            value = {"article": record, "where": item.where, "places": list(item.photo_places.items())}
        if keys := [key for key in known if key]:
            self._journal.add(name := self._prefix + keys[0], {"source": source, "keys": keys, "item": value})
            self._names |= dict.fromkeys(keys, name)
            self.unread.pop(name, None)

    def recall(self, key: str) -> list[Found | Rejection] | None:
        """None if the key is unknown. An item is given once, and never one that this run added."""
        if (name := self._names.get(key)) is None or self.unread.pop(name, None) is None:
            return None if name is None else []
        value = self._journal[name]["item"]
        if "article" not in value:
            return [Rejection(**value)]
        return [Found(article_from_json(value["article"], Path()), value["where"], dict(value["places"]))]


class Writer:
    def __init__(
        self, index: Index, costly: CostlyItems, copier: Copier, lists: Lists, provenance: Provenance
    ) -> None:
        self._index, self._costly, self._copier, self._lists = index, costly, copier, lists
        self._provenance, self._file_of = provenance, index.files.digest_of
        self.already_stored = 0
        self._touched: set[Entry] = set()

    def write(self, source: Source) -> None:
        self._source, self._key = source, source_key(source.name)
        self._is_costly, self._passed_over = False, 0
        predecessor = self._provenance.predecessor(self._key)
        self._earlier = self._provenance.given_by(predecessor)
        self._known = {form: key for key, given in self._earlier.items() for form in given.forms}
        self._given = defaultdict[str, Given](Given)
        self._unknown: list[Found] = []
        for item in self._with_progress(source):
            if isinstance(item, Article):
                item = Found(item, f"{source.name} '{item.id}'" if item.id else source.name)
            if self._is_costly:
                self._costly.add(source.name, item)
            self._put(item)
        self._store_copied(everything=True)
        # Two exports may have one file name. A copy of a source still has some of its articles, unchanged.
        if predecessor != self._key and not self._given:
            predecessor, self._earlier = None, {}
        originals = self._originals()
        for number, found in enumerate(self._unknown):
            self._place(found, originals.get(number))
        if Path(self._key).is_absolute():  # only a file or a folder gives all its articles each time
            self._list_gone()
        self._provenance.record(self._key, self._given, predecessor)

    def has(self, key: str) -> bool:
        """`Job.has`. What a killed run had is written now, in the turn of the item that it stands for."""
        self._is_costly = True
        items = self._costly.recall(key)
        stored = self._index.with_id(well_formed(key)) or self._index.with_url(well_formed(key))
        if items is None and not stored:
            return False
        self.already_stored += not items
        self._passed_over += 1
        for entry in stored:
            if entry.id in self._earlier:
                self._given[entry.id] = Given(**asdict(self._earlier[entry.id]))
        for item in items or ():
            self._put(item)
        return True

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
        for each in self._checked(item) if isinstance(item, Found) else [item]:
            self._copier.put(each)
        self._store_copied()

    def _checked(self, found: Found) -> Iterator[Found | Rejection]:
        """With clean captions, and without the photos that this leaves with none."""
        try:
            # As it will be read back, which also checks what a plugin made.
            article = article_from_json(article_to_json(found.article), Path())
            _check_size(article)
        except DataError as error:
            yield Rejection.of(error, found.where, "malformed article")
            return
        if not article.body:
            yield Rejection(found.where, "empty article", "it has no paragraph and no photo")
            return
        article = replace(article, split=article.split_of() if (article.split or "").strip() else None)
        cleaned = clean_article(article) if self._source.cleans_captions else article
        places, emptied = {}, set()
        for (old, photo), (position, clean) in zip(article.photos(), cleaned.photos(), strict=True):
            places[position] = found.place_of(old)
            if (
                photo.caption is not None
                and clean.caption is None
                and not self._source.job.options.uncaptioned
            ):
                emptied.add(position)
                yield Rejection(places[position], "no caption", _PLACEHOLDER)
        if not emptied or len(emptied) < len(places):
            yield Found(cleaned, found.where, places).without(emptied)

    def _store_copied(self, everything: bool = False) -> None:
        for item in self._copier.take(everything):
            if isinstance(item, Rejection):
                self._lists.reject(self._key, item)
            elif not self._earlier:
                self._place(item, None)
            elif (key := self._known.get(_form(item.article))) is not None:
                # The source is as it was, so whatever has changed in the corpus since is newer.
                self.already_stored += 1
                self._note(self._index.with_id(key)[0], item.article)
            else:
                # It may correct an article, but which ones the source no longer has is known only at its end.
                self._unknown.append(item)

    def _originals(self) -> dict[int, Entry]:
        """For each of the unknown articles that corrects one from this source, by its number, that one."""
        seen = {key: set(given.forms) for key, given in self._given.items()}
        vacancies = {key: len({*each.forms} - seen.get(key, set())) for key, each in self._earlier.items()}
        stored, by_clue = {}, defaultdict(list)
        for key in (key for key, count in vacancies.items() if count and self._unknown):
            stored[key] = self._index.read(self._index.with_id(key)[0])
            # An id that was taken has a suffix in the corpus.
            for clue in (key, key.rpartition("-")[0], *self._clues(stored[key])):
                by_clue[clue].append(key)
        matches = []
        for number, found in enumerate(self._unknown):
            clues = filter(None, (found.article.id, *self._clues(found.article)))
            for key in {key for clue in clues for key in by_clue[clue][:_CANDIDATES_PER_KEY]}:
                matches.append((-likeness(stored[key], found.article, self._file_of), number, key))
        originals = {}
        for score, number, key in sorted(matches):
            if score and vacancies[key] and number not in originals:
                originals[number] = self._index.with_id(key)[0]
                vacancies[key] -= 1
        return originals

    def _clues(self, article: Article) -> list[str | None]:
        return [article.url, words_digest(article), *photo_keys(article, self._file_of)]

    def _place(self, found: Found, original: Entry | None) -> None:
        article = found.article
        key, text = id_of(article, self._file_of), text_digest(article, self._file_of)
        # Two spreadsheets may both count from 1, so an id that is taken proves little.
        other_key = f"{key}-{text[:8]}"
        namesakes = self._index.with_id(key) + self._index.with_id(other_key)
        at_its_url = self._index.with_url(article.url)
        entry = original or next((each for each in namesakes + at_its_url if each.text == text), None)
        candidates = namesakes if article.id else at_its_url
        entry = entry or next((each for each in candidates if self._is_version(each, article)), None)
        if entry:
            self.already_stored += 1
            self._update(entry, found, is_own=entry is original)
            return
        while self._index.with_id(key):
            key, other_key = other_key, f"{other_key[:-8]}{digest(other_key)[:8]}"
        self._note(self._index.add(replace(article, id=key)), article)

    def _is_version(self, entry: Entry, article: Article) -> bool:
        """Whether it is the stored article with another text, though this source did not give that one."""
        if self._source.has_global_ids and article.id:
            return True
        stored = self._index.read(entry)
        if article.url and stored.url:
            is_linked = article.url == stored.url and (article.id or article.title == stored.title)
        else:
            is_linked = bool(photo_keys(stored, self._file_of) & photo_keys(article, self._file_of))
        # Within one run, two texts are two articles, unless they have one id and one URL.
        is_earlier = entry.line is not None or (article.id and article.url and stored.url)
        return bool(is_linked and is_earlier and likeness(stored, article, self._file_of))

    def _update(self, entry: Entry, found: Found, is_own: bool) -> None:
        stored, offered, conflicts = self._index.read(entry), found.article, []
        merged = merge(stored, offered, self._file_of)
        result = merged.article
        # A later export of one site has another name, and the same id and address for each story.
        has_its_url = self._source.replaces_photos and offered.url and offered.url == stored.url
        is_reissue = offered.id == entry.id and (self._source.has_global_ids or has_its_url)
        is_anothers = not is_reissue and self._provenance.is_anothers(entry.id, self._key)
        if is_own or not (is_anothers or entry in self._touched):
            earlier = self._given_before(entry, offered) if is_own else None
            result = correct(stored, offered, self._file_of, earlier, self._source.replaces_photos)
        else:
            if entry.text != text_digest(offered, self._file_of):
                detail = f"'{entry.id}' is stored with another text. {_KEPT}"
                conflicts.append(Rejection(found.where, "changed article", detail))
            detail = f"'{entry.id}' has this photo with another caption. {_KEPT}"
            conflicts += [
                Rejection(found.place_of(each), "changed caption", detail) for each in merged.recaptioned
            ]
        try:
            _check_size(result, f"added to '{entry.id}', the article")
        except LimitError as error:
            conflicts, result = [Rejection.of(error, found.where)], stored
        for conflict in conflicts:
            self._lists.reject(self._key, conflict)
        if result not in (stored, merged.article):
            self._lists.keep_history(self._key, entry.id, stored)
            # A line without an id is known by its text, which may be what changes.
            result = replace(result, id=entry.id) if id_of(result, self._file_of) != entry.id else result
        if result != stored:
            self._index.put(entry, result)
        self._note(entry, offered, is_taken=not conflicts)

    def _given_before(self, entry: Entry, offered: Article) -> Earlier:
        before = self._earlier[entry.id]
        still_given = {*self._given[entry.id].photos, *photo_keys(offered, self._file_of)}
        return Earlier(before.splits, {*before.photos} - still_given)

    def _note(self, entry: Entry, article: Article, is_taken: bool = True) -> None:
        self._touched.add(entry)
        given = self._given[entry.id]
        given.forms += [_form(article)] * is_taken
        given.splits.append(article.split)
        given.photos += photo_keys(article, self._file_of)

    def _list_gone(self) -> None:
        for key, earlier in sorted(self._earlier.items()):
            given = {*self._given[key].photos} if key in self._given else None
            if given is not None and given.issuperset(earlier.photos):
                continue
            article = self._index.read(self._index.with_id(key)[0])
            if given is None:
                self._lists.add_gone(self._key, key, article)
                continue
            for _, photo in article.photos():
                names = {self._file_of(photo), photo.url}
                if names.isdisjoint(given) and not names.isdisjoint(earlier.photos):
                    self._lists.add_gone(self._key, key, article, photo)


def _form(article: Article) -> str:
    return digest(json.dumps(article_to_json(article), default=str))


def _check_size(article: Article, subject: str = "the article") -> None:
    """Keeps out of a corpus what its readers would refuse. Raises LimitError."""
    size = len(json_line(article_to_json(check_article(article, subject))))
    if size + _ADDED_TO_A_PHOTO * len(article.photos()) > LINE_BYTES.most:
        raise replace(LINE_BYTES, mend="Split it, or drop its longest columns").refusal(f"{subject}'s line")
