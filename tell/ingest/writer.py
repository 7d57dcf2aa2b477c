"""Takes a source's articles into the corpus: as new ones, as stored ones' photos, or as corrections."""

import json
import logging
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tell.common.cache import Journal
from tell.common.errors import DataError
from tell.common.files import read_json_object, well_formed
from tell.common.limits import LINE_BYTES, LimitError
from tell.common.progress import SECONDS_BETWEEN_LINES, Progress
from tell.data.article import Article, Photo, article_from_json, article_to_json, check_article
from tell.ingest import merging
from tell.ingest.captions import clean_article
from tell.ingest.corpus_folder import SOURCES, Entry, OutputCorpus, json_line
from tell.ingest.merging import digest, id_of, likeness, photo_keys, text_digest, words_digest
from tell.ingest.source import Found, Rejection, Source

logger = logging.getLogger(__name__)

_KEPT = "The stored one came from other rows, and is kept. Correct it there, or delete its line in the corpus"
_PLACEHOLDER = "its caption is only a placeholder, a note or a credit. Add --uncaptioned to keep such photos"
_ADDED_TO_A_PHOTO = 1000  # bytes at most: its new path, and the article's id and split
_CANDIDATES_PER_KEY = 8  # keeps the search linear where many articles share a photo


def source_key(name: str) -> str:
    """The same from any working folder."""
    return well_formed(os.path.abspath(name) if os.path.exists(name) else name)


@dataclass
class Given:
    """What one source gave for one article."""

    forms: list[str] = field(default_factory=list)
    """A digest of the article as it came. There are several if it came in parts, as from two shards."""
    splits: list[str | None] = field(default_factory=list)
    photos: list[str] = field(default_factory=list)
    """Their digests and URLs."""


class Provenance:
    """What each source gave, by the article's id, so that a correction can be told from a new article."""

    def __init__(self, corpus: OutputCorpus) -> None:
        file = corpus.folder / SOURCES
        try:
            self.sources = {
                source: {key: Given(*values) for key, values in articles.items() if corpus.with_id(key)}
                for source, articles in (read_json_object(file) if file.is_file() else {}).items()
            }
        except (TypeError, AttributeError) as error:
            raise DataError(f"{file} is damaged. Delete it: the corpus is whole without it.") from error
        self.moved: set[str] = set()
        """The sources that this run found in another folder."""
        self._by_name = {Path(source).name: source for source in self.sources if Path(source).is_absolute()}
        self._owners = defaultdict(list)
        for source, articles in self.sources.items():
            for key in (key for key, given in articles.items() if given.forms):
                self._owners[key].append(source)

    def predecessor(self, source: str) -> str:
        """Itself if it was read before, else any source of the same file name, of which it may be a copy."""
        return source if source in self.sources else self._by_name.get(Path(source).name, source)

    def is_anothers(self, key: str, source: str) -> bool:
        """Whether the article came from a source that still exists, and is no part or parent of this one."""
        path = Path(source)
        others = (Path(each) for each in self._owners.get(key, ()) if not _has_vanished(each))
        return any(not (path.is_relative_to(other) or other.is_relative_to(path)) for other in others)

    def record(self, source: str, given: dict[str, Given], predecessor: str) -> None:
        """What it gave before and no longer gives is remembered too, so that it stays listed as gone."""
        earlier = self.sources.get(predecessor, {})
        if _has_vanished(predecessor):
            self.sources.pop(predecessor, None)
            self.moved.add(predecessor)
        for key in given.keys() & earlier.keys():
            given[key].photos += earlier[key].photos
        self.sources[source] = earlier | given

    def lines(self) -> list[bytes]:
        """Sorted, so that the file does not depend on how many runs it took."""
        record = {
            source: {
                key: [sorted({*each.forms}), sorted({*each.splits}, key=str), sorted({*each.photos})]
                for key, each in sorted(articles.items())
            }
            for source, articles in sorted(self.sources.items())
            if articles
        }
        return [json_line(record)] if record else []


class CostlyItems:
    """What was costly to get, such as a fetched page, kept in a journal until the run is finished.

    The run after a kill reads its sources from the start, and is handed these in their turn, so that it ends
    as an unbroken run would have.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.names: dict[str, str] = {}
        """Each item's name in the journal, by its id and by its URL."""
        self.unread: dict[str, str] = {}
        """The source of each item that this run has not come to."""
        for name, value in journal.items():
            self.names |= dict.fromkeys(value["keys"], name)
            self.unread[name] = value["source"]

    def add(self, source: str, item: Found | Rejection) -> None:
        value: dict[str, Any]
        if isinstance(item, Rejection):
            known, value = [item.key], asdict(item)
        else:
            record = json_line(article_to_json(item.article.map_photos(Photo.with_absolute_paths)))
            known = [item.article.id, item.article.url]
            value = {"article": record.decode(), "where": item.where, "places": [*item.photo_places.items()]}
        if keys := [key for key in known if key]:
            self._journal.add(keys[0], {"source": source, "keys": keys, "item": value})
            self.names |= dict.fromkeys(keys, keys[0])
            self.unread.pop(keys[0], None)

    def load(self, name: str) -> Found | Rejection:
        value = self._journal[name]["item"]
        if "article" not in value:
            return Rejection(**value)
        article = article_from_json(json.loads(value["article"]), Path())
        return Found(article, value["where"], dict(value["places"]))


class Writer:
    """Writes one source."""

    def __init__(
        self, source: Source, corpus: OutputCorpus, provenance: Provenance, costly: CostlyItems
    ) -> None:
        self._source, self._key = source, source_key(source.name)
        self._corpus, self._file_of = corpus, corpus.files.digest_of
        self._provenance, self._costly = provenance, costly
        self._predecessor = provenance.predecessor(self._key)
        self._earlier = provenance.sources.get(self._predecessor, {})
        self._given = defaultdict[str, Given](Given)
        self._is_costly, self._passed_over, self._already_stored = False, 0, 0
        self._recalled: deque[str] = deque()
        source.job.lookup = self._has

    def write(self) -> int:
        """Returns how many of its articles the corpus had already."""
        known = {form: key for key, given in self._earlier.items() for form in given.forms}
        unknown = []
        checked = (each for item in self._read() for each in self._checked(item))
        for item in self._corpus.files.copy_all(checked):
            if isinstance(item, Rejection):
                self._corpus.reject(self._key, item)
                continue
            for path in (photo.path for _, photo in item.article.photos() if photo.path):
                self._corpus.files.register(path)
            if not self._earlier:
                self._place(item, None)
            elif key := known.get(_form(item.article)):
                # The source is as it was, so whatever has changed in the corpus since is newer.
                self._already_stored += 1
                self._note(self._corpus.with_id(key)[0], item.article)
            else:
                # It may correct an article, but which ones the source no longer has is known only at its end.
                unknown.append(item)
        # Two exports may have one file name. A copy of a source still has some of its articles, unchanged.
        if self._predecessor != self._key and not self._given:
            self._predecessor, self._earlier = self._key, {}
        originals = self._originals(unknown) if unknown else {}
        for number, found in enumerate(unknown):
            self._place(found, originals.get(number))
        if Path(self._key).is_absolute():  # only a file or a folder gives all its articles each time
            self._corpus.gone += ({**record, "source": self._key} for record in self._gone())
        self._provenance.record(self._key, self._given, self._predecessor)
        return self._already_stored

    def _has(self, key: str) -> bool:
        """Answers `Job.has`. What a killed run had is read next, in place of what the source passes over."""
        self._is_costly = True
        name = self._costly.names.get(key)
        stored = self._corpus.with_id(well_formed(key)) or self._corpus.with_url(well_formed(key))
        if name is None and not stored:
            return False
        self._passed_over += 1
        if name and self._costly.unread.pop(name, None):
            self._recalled.append(name)
        else:
            self._already_stored += 1
        for entry in stored:
            if entry.id in self._earlier:
                self._given[entry.id] = Given(**asdict(self._earlier[entry.id]))
        return True

    def _read(self) -> Iterator[Found | Rejection]:
        source, shown, logged, progress = self._source, 0, time.monotonic(), None
        with ExitStack() as stack:
            for count, item in enumerate(source.read(), start=1):
                if isinstance(item, Article):
                    item = Found(item, f"{source.name} '{item.id}'" if item.id else source.name)
                if self._is_costly:
                    self._costly.add(source.name, item)
                while self._recalled:
                    yield self._costly.load(self._recalled.popleft())
                yield item
                done = count + self._passed_over
                if source.total and source.total > 1:
                    progress = progress or stack.enter_context(Progress(source.name, source.total, "items"))
                    progress.advance(min(done, source.total) - shown)
                    shown = min(done, source.total)
                elif time.monotonic() - logged >= SECONDS_BETWEEN_LINES:
                    logged = time.monotonic()
                    logger.info("%s: %s items", source.name, f"{done:,}")
        yield from map(self._costly.load, self._recalled)

    def _checked(self, found: Found | Rejection) -> Iterator[Found | Rejection]:
        """With clean captions, and without the photos that this leaves with none."""
        if isinstance(found, Rejection):
            yield found
            return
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
        needs_captions, places, emptied = not self._source.job.options.uncaptioned, {}, set()
        for (old, photo), (position, clean) in zip(article.photos(), cleaned.photos(), strict=True):
            places[position] = found.place_of(old)
            if needs_captions and photo.caption is not None and clean.caption is None:
                emptied.add(position)
                yield Rejection(places[position], "no caption", _PLACEHOLDER)
        if not emptied or len(emptied) < len(places):
            yield Found(cleaned, found.where, places).without(emptied)

    def _originals(self, unknown: list[Found]) -> dict[int, Entry]:
        """The stored article that each unknown one corrects, by its number, where there is such a one.

        The candidates are those that this source gave before, and has not given again in that form.
        """

        def clues(article: Article, *ids: str | None) -> Iterator[str]:
            return filter(
                None, (*ids, article.url, words_digest(article), *photo_keys(article, self._file_of))
            )

        seen = {key: set(given.forms) for key, given in self._given.items()}
        vacancies = {key: len({*each.forms} - seen.get(key, set())) for key, each in self._earlier.items()}
        stored, by_clue = {}, defaultdict(list)
        for key in (key for key, count in vacancies.items() if count):
            stored[key] = self._corpus.read(self._corpus.with_id(key)[0])
            for clue in clues(stored[key], key, key.rpartition("-")[0]):  # an id that was taken has a suffix
                by_clue[clue].append(key)
        matches = []
        for number, article in enumerate(found.article for found in unknown):
            keys = {key for clue in clues(article, article.id) for key in by_clue[clue][:_CANDIDATES_PER_KEY]}
            matches += [(-likeness(stored[x], article, self._file_of, bool(seen)), number, x) for x in keys]
        originals = {}
        for score, number, key in sorted(matches):
            if score and vacancies[key] and number not in originals:
                originals[number] = self._corpus.with_id(key)[0]
                vacancies[key] -= 1
        return originals

    def _place(self, found: Found, original: Entry | None) -> None:
        """Updates the stored form of the article if there is one, and else adds it."""
        corpus, article = self._corpus, found.article
        key, text = id_of(article, self._file_of), text_digest(article, self._file_of)
        # Two spreadsheets may both count from 1, so an id that is taken proves little.
        other_key = f"{key}-{text[:8]}"
        namesakes, at_its_url = corpus.with_id(key) + corpus.with_id(other_key), corpus.with_url(article.url)
        entry = original or next((each for each in namesakes + at_its_url if each.text == text), None)
        candidates = namesakes if article.id else at_its_url
        entry = entry or next((each for each in candidates if self._is_version(each, article)), None)
        if entry:
            self._already_stored += 1
            self._update(entry, found, is_own=entry is original)
            return
        while corpus.with_id(key):
            key, other_key = other_key, f"{other_key[:-8]}{digest(other_key)[:8]}"
        self._note(corpus.write(replace(article, id=key)), article)

    def _is_version(self, entry: Entry, article: Article) -> bool:
        """Whether it is the stored article with another text, though this source did not give that one."""
        if self._source.has_global_ids and article.id:
            return True
        stored = self._corpus.read(entry)
        if article.url and stored.url:
            is_linked = article.url == stored.url and (article.id or article.title == stored.title)
        else:
            is_linked = bool(photo_keys(stored, self._file_of) & photo_keys(article, self._file_of))
            if article.date and stored.date and article.date != stored.date:
                return False  # a regular feature keeps its photo, its headline and much of its wording
        # Within one run, two texts are two articles, unless they have one id and one URL.
        is_earlier = entry.line is not None or (article.id and article.url and stored.url)
        return bool(is_linked and is_earlier and likeness(stored, article, self._file_of))

    def _update(self, entry: Entry, found: Found, is_own: bool) -> None:
        """An article is corrected by its own source. From any other, it only gains photos."""
        stored, offered, conflicts = self._corpus.read(entry), found.article, []
        merged, recaptioned = merging.merge(stored, offered, self._file_of)
        # A later export of one site has another name, and the same id and address for each story.
        has_its_url = self._source.replaces_photos and offered.url and offered.url == stored.url
        is_reissue = offered.id == entry.id and (self._source.has_global_ids or has_its_url)
        is_anothers = not is_reissue and self._provenance.is_anothers(entry.id, self._key)
        if is_own or not (is_anothers or entry.was_offered):
            earlier = self._given_before(entry, offered) if is_own else None
            result = merging.correct(stored, offered, self._file_of, earlier, self._source.replaces_photos)
        else:
            result = merged
            if entry.text != text_digest(offered, self._file_of):
                detail = f"'{entry.id}' is stored with another text. {_KEPT}"
                conflicts.append(Rejection(found.where, "changed article", detail))
            detail = f"'{entry.id}' has this photo with another caption. {_KEPT}"
            conflicts += [Rejection(found.place_of(each), "changed caption", detail) for each in recaptioned]
        try:
            _check_size(result, f"added to '{entry.id}', the article")
        except LimitError as error:
            conflicts, result = [Rejection.of(error, found.where)], stored
        for conflict in conflicts:
            self._corpus.reject(self._key, conflict)
        if result not in (stored, merged):
            record = {"replaced": entry.id, "source": self._key, "was": article_to_json(stored)}
            self._corpus.history.append(json_line(record))
            # A line without an id is known by its text, which may be what changes.
            result = replace(result, id=entry.id) if id_of(result, self._file_of) != entry.id else result
        if result != stored:
            self._corpus.write(result, entry)
        self._note(entry, offered, is_taken=not conflicts)

    def _given_before(self, entry: Entry, offered: Article) -> merging.Earlier:
        before = self._earlier[entry.id]
        still_given = {*self._given[entry.id].photos, *photo_keys(offered, self._file_of)}
        return merging.Earlier(before.splits, {*before.photos} - still_given)

    def _note(self, entry: Entry, article: Article, is_taken: bool = True) -> None:
        entry.was_offered = True
        given = self._given[entry.id]
        given.forms += [_form(article)] if is_taken else []
        given.splits.append(article.split)
        given.photos += photo_keys(article, self._file_of)

    def _gone(self) -> Iterator[dict[str, Any]]:
        """A record for each article or photo that the source gave before, and did not give now."""
        for key, earlier in sorted(self._earlier.items()):
            given = {*self._given[key].photos} if key in self._given else None
            if given is not None and given.issuperset(earlier.photos):
                continue
            article = self._corpus.read(self._corpus.with_id(key)[0])
            record = {"gone": "article", "id": key, "title": article.title}
            if given is None:
                yield record
                continue
            for _, photo in article.photos():
                names = {self._file_of(photo), photo.url}
                if names.isdisjoint(given) and not names.isdisjoint(earlier.photos):
                    path = photo.path.as_posix() if photo.path else None
                    yield record | {"gone": "photo", "caption": photo.caption, "path": path}


def _has_vanished(source: str) -> bool:
    return Path(source).is_absolute() and not os.path.exists(source)


def _form(article: Article) -> str:
    return digest(json.dumps(article_to_json(article), default=str))


def _check_size(article: Article, subject: str = "the article") -> None:
    """Keeps out of a corpus what its readers would refuse. Raises LimitError."""
    size = len(json_line(article_to_json(check_article(article, subject))))
    if size + _ADDED_TO_A_PHOTO * len(article.photos()) > LINE_BYTES.most:
        raise replace(LINE_BYTES, remedy="Split it, or drop its longest columns").refusal(f"{subject}'s line")
