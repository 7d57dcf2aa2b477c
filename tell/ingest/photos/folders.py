"""Reads a folder of photos: which story goes with which photos, and the article that they make."""

import contextlib
import datetime
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.files import caseless, composed, letters
from tell.common.fingerprints import settings_digest
from tell.common.limits import ARTICLE_PHOTOS
from tell.data.article import SPLITS, Article, Paragraph, Photo, normal_split
from tell.data.corpus import is_corpus_folder
from tell.data.dataset import Skips
from tell.data.hints import date_in_words
from tell.data.images import HEIC_SUFFIXES, PHOTO_SUFFIXES
from tell.ingest.photos.metadata import (
    SIDECAR_SUFFIX,
    UNREAD_SUFFIXES,
    Metadata,
    MetadataReader,
    SidecarError,
    is_original,
)
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.stories import PAGE_SUFFIXES, STORY_SUFFIXES, place_photos, read_story_file
from tell.text.words import WEEKDAYS, is_like_a_title

logger = logging.getLogger(__name__)

UNUSED_STORY = "unused story"

_STORY_NAMES = ("story", "article")
_NO_STORY = re.compile(r"(?:read_?me|licen[cs]e|copying|copyright|credit|caption|note|robot)s?(?![a-z])")
_PHOTO_FOLDERS = ("photos", "images", "pictures")
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")
_BLANK_BYTES = 100

_LONGEST_NAME = 4  # in words
_COPIED_RUN, _COPIED_START, _COPIED_WHOLE = 40, 25, 20  # in letters
_ECHOED_SHARE, _COPIED_SHARE = 0.7, 0.8


@Source.register("photos")
class PhotoSource(Source):
    precedence = 90
    description = "a photo or a folder of photos, with captions in IPTC, XMP or EXIF"

    def __init__(self, location: str, job: Job, for_captioning: bool = False) -> None:
        """`for_captioning` leaves a photo that has no story without text, since its metadata is no story."""
        super().__init__(location, job)
        self._path, self._for_captioning = Path(location), for_captioning
        self._skips = Skips()
        self._without_text = 0
        # A shell turns `desk/*` into many arguments. They are read as one part of the folder.
        self._chosen = None if self._path.is_dir() else {self._path}
        self._beside = None if self._path.is_dir() else Listing(self._path.parent)
        self._stories = set(map(self._beside.story, self._beside.photos)) if self._beside else set()

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path = Path(location)
        if os.path.isdir(path):
            return any(each.photos or each.unread for each in listings(path))
        return is_photo(path) and os.path.isfile(path)

    def takes(self, other: str) -> bool:
        path = Path(other)
        if self._chosen is None or path.parent != self._path.parent or not path.is_file():
            return False
        if is_photo(path):
            self._chosen.add(path)
        return is_photo(path) or path in self._stories or path.suffix.lower() == SIDECAR_SUFFIX

    def read(self) -> Iterator[Item]:
        if self._beside and self._chosen:
            yield from self._photos(self._beside, _without_twins(sorted(self._chosen)), None)
        else:
            self.total = sum(len({each.story(p) or p for p in each.photos}) for each in listings(self._path))
            has_splits = any(normal_split(each.name) == "train" for each in Listing(self._path).subfolders)
            for listing in listings(self._path):
                top = normal_split("".join(listing.folder.relative_to(self._path).parts[:1]))
                split = top if has_splits and top in SPLITS else None
                yield from self._photos(listing, listing.photos, split)
                yield from _left_over(listing)
        if self._without_text and not self._for_captioning:
            logger.warning(
                "%s: %s photos have no story, headline, people, place or date, so a model has only the "
                "picture to go by. Put the story in a text file with the photo's name.",
                self.name,
                f"{self._without_text:,}",
            )

    def _photos(self, listing: "Listing", paths: list[Path], split: str | None) -> Iterator[Item]:
        reader = MetadataReader(self.job.options.date_order)
        for story, group in _by_story(listing, paths):
            read = {path: self._metadata(reader, path) for path in group}
            yield from (each for each in read.values() if isinstance(each, Rejection))
            if photos := {path: each for path, each in read.items() if isinstance(each, Metadata)}:
                yield from self._articles(story, photos, split)

    def _metadata(self, reader: MetadataReader, path: Path) -> Metadata | Rejection:
        try:
            metadata = reader.read(path)
        except DataError as error:
            reason = "unreadable sidecar" if isinstance(error, SidecarError) else "unreadable image"
            return Rejection.of(error, str(path), reason)
        if metadata.caption is None and not self.job.options.uncaptioned:
            cause = ", and ".join(metadata.problems) or (
                "tell wrote its caption, and nobody has edited it"
                if metadata.has_our_caption
                else "its IPTC, XMP and EXIF have none that a person wrote"
            )
            return Rejection(str(path), "no caption", f"{cause}. Add one, or keep it with --uncaptioned")
        for problem in metadata.problems:
            self._skips.add("unread metadata", str(path), problem)
        return metadata

    def _articles(
        self, story: Path | None, photos: dict[Path, Metadata], split: str | None
    ) -> Iterator[Item]:
        try:
            ARTICLE_PHOTOS.check(len(photos), story)
            article = story and _story_article(_read(story), photos)
        except TellError as error:
            yield from (Rejection.of(error, str(path), "unreadable story") for path in photos)
            return
        if story and article:
            name = story.absolute().parent.name if caseless(story.stem) in _STORY_NAMES else story.stem
            places = {position: str(photo.path) for position, photo in article.photos()}
            yield Found(replace(article, id=composed(name), split=split), str(story), places)
            return
        if story:
            yield Rejection(
                str(story), UNUSED_STORY, "it is empty, or has only captions. Put the story in it"
            )
        for path, metadata in photos.items():
            title = _headline(metadata)
            # As text to learn from, the people and the place are better than nothing. They make no caption.
            lines = _description(metadata) if metadata.caption and not self._for_captioning else []
            self._without_text += not (lines or title)
            name = "-".join(filter(None, [path.stem, metadata.date]))  # cameras use each name again
            body: list[Paragraph | Photo] = [_photo(path, metadata), *map(Paragraph, lines)]
            yield Found(Article(body, title, composed(name), date=metadata.date, split=split), str(path))


class Listing:
    """One folder's photos and stories. Names match in any letter case.

    A file is a story only by its name. Any other may be private, such as a list of a story's sources.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        files, self.subfolders = _contents(folder)
        if any(map(_may_be_story, files)) and not any(map(is_photo, files)):
            for inner in [each for each in self.subfolders if each.name.lower() in _PHOTO_FOLDERS]:
                inner_files, deeper = _contents(inner)
                files += inner_files
                self.subfolders = [each for each in self.subfolders if each != inner] + deeper
        self.photos = _without_twins(list(filter(is_photo, files)))
        stems = {caseless(each.stem) for each in self.photos}
        self.unread = [
            f for f in files if f.suffix.lower() in UNREAD_SUFFIXES and caseless(f.stem) not in stems
        ]
        """Photos in formats that we cannot decode, and that have no copy in one that we can."""
        suffixes = (*STORY_SUFFIXES, *PAGE_SUFFIXES)
        texts = [each for each in files if each.suffix.lower() in suffixes]
        texts.sort(key=lambda each: suffixes.index(each.suffix.lower()))
        self._texts = {caseless(each.stem): each for each in reversed(texts)}  # of one name, plain text wins
        own = set(map(self._own_story, self.photos))
        named = (self._texts.get(name) for name in (*_STORY_NAMES, caseless(folder.resolve().name)))
        self._shared = next((each for each in named if each and each not in own), None)
        used = {*own, self._shared}
        self.unused = [each for each in filter(_may_be_story, files) if self.photos and each not in used]
        """Text files that are no photo's story."""

    def story(self, photo: Path) -> Path | None:
        return self._own_story(photo) or self._shared

    def _own_story(self, photo: Path) -> Path | None:
        """`bridge.txt` serves `bridge.jpg`, and also `bridge-2.jpg` and `bridge2.jpg`."""
        stem = caseless(photo.stem)
        ends = [match.start() for match in re.finditer(r"[\s_.(-]|(?<=\D)\d", stem)]
        names = (caseless(photo.name), stem, *(stem[:end] for end in reversed(ends)))
        return next((self._texts[name] for name in names if name in self._texts), None)


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def listings(root: Path) -> Iterator[Listing]:
    """Of `root` and every folder beneath it, in order of name. A folder that is linked twice comes once."""
    waiting, seen = [root], set()
    while waiting:
        folder = waiting.pop()
        if (real := folder.resolve()) not in seen:
            seen.add(real)
            yield (listing := Listing(folder))
            waiting += reversed(listing.subfolders)


def _contents(folder: Path) -> tuple[list[Path], list[Path]]:
    """Files and folders, but not the system's own, nor a corpus, whose photos are copies."""
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda each: each.name):
            if entry.name.startswith((".", "~$")) or entry.name in _SYSTEM_FOLDERS:
                continue
            path = folder / entry.name
            if not entry.is_dir():
                files.append(path)
            elif not os.access(path, os.R_OK | os.X_OK):
                logger.warning("%s cannot be opened, so it is passed over. Check its permissions.", path)
            elif not is_corpus_folder(path):
                folders.append(path)
    return files, folders


def _may_be_story(path: Path) -> bool:
    return path.suffix.lower() in STORY_SUFFIXES and not _NO_STORY.match(caseless(path.stem))


def _without_twins(photos: list[Path]) -> list[Path]:
    """A JPEG stands for the HEIC or raw file of the same name, and a HEIC for the raw file."""

    def rank(photo: Path) -> tuple[bool, bool]:
        return is_original(photo), photo.suffix.lower() not in HEIC_SUFFIXES

    best: dict[tuple[Path, str], Path] = {}
    for each in sorted(photos, key=rank):
        best.setdefault((each.parent, caseless(each.stem)), each)
    chosen = set(best.values())
    return [each for each in photos if each in chosen or not is_original(each)]


def _by_story(listing: Listing, photos: list[Path]) -> list[tuple[Path | None, list[Path]]]:
    """Copies of one story are one group. A photo without a story is a group of its own."""
    contents = {story: _content(story) for story in set(map(listing.story, photos)) if story}
    groups = defaultdict(list)
    for photo in photos:
        story = listing.story(photo)
        groups[contents[story] if story else photo].append(photo)
    return [(listing.story(group[0]), group) for group in groups.values()]


def _content(story: Path) -> object:
    try:
        article = _read(story)
    except TellError:  # its photos are rejected when their turn comes
        return story
    return settings_digest([article.title, article.texts()])


def _read(story: Path) -> Article:
    is_blank = story.is_file() and story.stat().st_size < _BLANK_BYTES and not story.read_bytes().strip()
    return Article([]) if is_blank else read_story_file(story, guess_title=False)


def _left_over(listing: Listing) -> Iterator[Rejection]:
    for path in listing.unread:
        yield Rejection(str(path), "unreadable image", f"{path.suffix} files are not read. Export it as JPEG")
    for path in listing.unused:
        remedy = (
            f"If it is a story, give it its photo's name, or call it story{path.suffix} for the whole folder"
        )
        yield Rejection(str(path), UNUSED_STORY, f"it is not read, since no photo has its name. {remedy}")


def _story_article(story: Article, photos: Mapping[Path, Metadata]) -> Article | None:
    """It never has a caption in its text. None if the story has nothing but the captions."""
    copies = CaptionCopies(caption for each in photos.values() for caption in each.all_captions)
    body = [item for item in story.body if isinstance(item, Photo) or not copies.are_copied_by(item.text)]
    texts = [item for item in body if isinstance(item, Paragraph)]
    if not texts or copies.are_copied_by(" ".join(each.text for each in texts)):
        return None
    title = story.title
    if not title or copies.are_copied_by(title):
        headlines = {headline for each in photos.values() if (headline := _headline(each))}
        title = headlines.pop() if len(headlines) == 1 else None
        if title and copies.are_echoed_in(title):
            title = None
        is_title = CaptionCopies([title]).are_copied_by if title else is_like_a_title
        if len(texts) > 1 and is_title(texts[0].text):
            title = texts[0].text
            body.remove(texts[0])
    date = story.date or min((each.date for each in photos.values() if each.date), default=None)
    article = replace(story, body=body, title=title, date=date)
    article, positions = place_photos(article, [_photo(path, each) for path, each in photos.items()])
    own = set(positions)  # a story that is a web page may show other pictures
    body = [item for at, item in enumerate(article.body) if isinstance(item, Paragraph) or at in own]
    return replace(article, body=body)


def _description(metadata: Metadata) -> list[str]:
    """Its people, place and date, a line each. A date alone says nothing of the photo."""
    copies = CaptionCopies(metadata.all_captions)
    # A caption is meant to repeat names and places, so only a sentence among them is taken for a copy.
    people, place = (
        ", ".join(
            each for each in values if len(each.split()) <= _LONGEST_NAME or not copies.are_echoed_in(each)
        )
        for values in (metadata.people, metadata.place)
    )
    date = date_in_words(metadata.date)
    with contextlib.suppress(ValueError):  # a month or a year has no weekday
        date = f"{WEEKDAYS[datetime.date.fromisoformat(metadata.date or '').weekday()]}, {date}"
    lines = (people, place, date) if people or place or _headline(metadata) else ()
    return [each.removesuffix(".") + "." for each in lines if each]


def _photo(path: Path, metadata: Metadata) -> Photo:
    return Photo(path, metadata.caption, credit=metadata.credit)


def _headline(metadata: Metadata) -> str | None:
    return next(filterfalse(CaptionCopies(metadata.all_captions).are_echoed_in, metadata.headlines), None)


class CaptionCopies:
    """Finds copies of some captions in other texts, which would give a model the answer."""

    def __init__(self, captions: Iterable[str]) -> None:
        self._captions = [_Letters(each) for each in set(map(letters, captions))]

    def are_echoed_in(self, field: str) -> bool:
        """Whether it has one in it: whole, cut short to fit, or lightly edited."""
        text = _Letters(letters(field))
        runs = _runs(text, _COPIED_RUN) if len(text) >= _COPIED_RUN else set()
        return any(
            (runs and not runs.isdisjoint(_runs(caption, _COPIED_RUN)))
            or (len(text) >= _COPIED_START and caption.startswith(text))
            or (len(caption) >= _COPIED_WHOLE and caption in text)
            or text.is_like(caption, _ECHOED_SHARE)
            for caption in self._captions
        )

    def are_copied_by(self, paragraph: str) -> bool:
        """Whether it is one and little else. A story may well share a sentence with a caption."""
        text = _Letters(letters(paragraph).removeprefix("caption"))
        return any(text.is_like(caption, _COPIED_SHARE) for caption in self._captions)


class _Letters(str):
    @cached_property
    def triples(self) -> set[str]:
        return _runs(self, 3)

    def is_like(self, other: "_Letters", share: float) -> bool:
        """By the share of their runs of three letters that both have."""
        if 2 * min(len(self), len(other)) < share * (len(self) + len(other)):
            return False
        return 2 * len(self.triples & other.triples) >= share * (len(self.triples) + len(other.triples))


def _runs(text: str, length: int) -> set[str]:
    return {text[start : start + length] for start in range(max(1, len(text) - length + 1))}
