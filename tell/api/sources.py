"""What the commands are asked to caption: the sources of `tell caption`, and the lines of `tell predict`."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from tell.api.requests import Pending, Question, RequestMaker, failed
from tell.common.errors import DataError, TellError
from tell.common.files import typed_path
from tell.common.limits import read_lines
from tell.data.article import article_from_json, normal_split
from tell.data.corpus import ARTICLES, Corpus, is_blank, parse_line
from tell.data.dataset import ALL
from tell.data.hints import HINT_KEYS, Hints, hints_from_json
from tell.ingest.ingesting import kinds
from tell.ingest.photos.folders import UNUSED_STORY, PhotoSource, is_photo
from tell.ingest.source import Found, Job, Options, Rejection
from tell.ingest.stories import locate, names_a_file
from tell.ingest.tables.table import is_sheet, read_sheet
from tell.ingest.urls import is_url
from tell.models.extractive import NO_STORY

logger = logging.getLogger(__name__)

_KEYS = ("article", "url", "image", "title", "id", *HINT_KEYS)
_FORM = 'Each line must be an object, such as {"article": "The text.", "image": "photo.jpg"}'


class CaptionSources:
    """Pages, sheets, corpora, folders and photos, as they are named on the command line.

    All but a corpus are read at once, so that a bad one fails before a model loads. Sheets and folders are
    read as `tell ingest` reads them, but in place, so that every result names the desk's own file.

    Args:
        copies: A folder for captioned copies. Those that an earlier run left there are passed over.
    """

    def __init__(
        self,
        names: Sequence[str],
        maker: RequestMaker,
        options: Options,
        split: str | None,
        skip_captioned: bool,
        copies: Path | None,
    ) -> None:
        self._names, self._maker, self._copies = names, maker, copies and copies.resolve()
        self._split, self._skip_captioned = normal_split(split or ALL), skip_captioned
        self._parts: list[Corpus | list[Pending]] = []
        with Job(options) as job:
            groups = _photo_groups(names, job)
            for name in names:
                try:
                    if name not in groups:
                        self._parts.append(self._open(name, job))
                    elif source := groups[name]:
                        self._parts.append(self._photos(source))
                except TellError as error:
                    if len(names) == 1:
                        raise
                    self._parts.append([failed(error, name)])
        self.has_corpus = any(isinstance(each, Corpus) for each in self._parts)

    def __iter__(self) -> Iterator[Pending]:
        """A corpus is read again each time, and so is never held in memory."""
        for part in self._parts:
            photos = self._maker.for_corpus(part) if isinstance(part, Corpus) else part
            yield from (
                each for each in photos if self._is_wanted(each) and not self._is_copy(each.photo.path)
            )

    def _is_wanted(self, each: Pending) -> bool:
        is_in_split = self._split in (ALL, each.request.article.split_of(each.photo))
        return bool(each.problem) or (is_in_split and not (self._skip_captioned and each.photo.caption))

    def _is_copy(self, photo: Path | None) -> bool:
        """Such as today/done/a.jpg, with `today --output today/done`, if there is a today/a.jpg."""
        if not (photo and self._copies and photo.resolve().is_relative_to(self._copies)):
            return False
        name = re.sub(r"\.old-\d+(?=\.\w+$)", "", str(photo.resolve().relative_to(self._copies)))
        originals = (Path(source, name).resolve() for source in self._names)
        return any(each.is_file() and not each.is_relative_to(self._copies) for each in originals)

    def _open(self, name: str, job: Job) -> Corpus | list[Pending]:
        path = Path(name)
        if not is_url(name):
            if not os.path.exists(name):
                raise DataError(
                    f"{name}: there is no such page, sheet, folder or corpus. Check the path, or begin an "
                    "address with https://."
                )
            if path.is_dir() and not (path / ARTICLES).exists():
                return self._folder(name, job)
            if is_sheet(path):
                return self._sheet(path, job)
            if path.is_dir() or path.suffix.lower() in (".jsonl", ".ndjson"):
                return Corpus(path)
        found = self._maker.for_article(self._maker.stories.article(name if is_url(name) else path))
        if not any(each.photo.path or each.photo.url for each in found):
            raise DataError(
                f"{name}: no photo was found in the article. Give a photo and its text with --image FILE "
                "--article FILE."
            )
        return found

    def _sheet(self, path: Path, job: Job) -> list[Pending]:
        found: list[Pending] = []
        for item in read_sheet(path, job):
            if isinstance(item, Found):
                found += self._maker.for_article(item.article)
            else:
                found.append(failed(f"{item.where}: {item.detail}", item.where))
        return found

    def _folder(self, name: str, job: Job) -> list[Pending]:
        kind = next((each for each in kinds().values() if each.recognises(name, job.options)), None)
        if kind is not PhotoSource:
            raise DataError(
                f"{name} is no corpus, and no folder of photos alone. Name its sheet, pages or photos, "
                "or make a corpus of it with `tell ingest --uncaptioned`."
            )
        return self._photos(PhotoSource(name, job, for_captioning=True))

    def _photos(self, source: PhotoSource) -> list[Pending]:
        found: list[Pending] = []
        for item in source.read():
            if isinstance(item, Found):
                # Without a story, its title is only a field of the photo, such as an agency's slug.
                problem = None if any(item.article.texts()) else NO_STORY
                found += (
                    each._replace(problem_if_blind=problem) for each in self._maker.for_article(item.article)
                )
            elif isinstance(item, Rejection) and item.reason == UNUSED_STORY:
                logger.warning("%s: %s.", item.where, item.detail)
            elif isinstance(item, Rejection):
                found.append(failed(item.detail, photo=Path(item.where)))
        return found


def _photo_groups(names: Sequence[str], job: Job) -> dict[str, PhotoSource | None]:
    """A shell turns `desk/*` into many names. The first photo's source reads all. The rest have None."""
    groups: dict[str, PhotoSource | None] = {}
    for name in names:
        if name not in groups and is_photo(Path(name)) and os.path.isfile(name):
            source = PhotoSource(name, job, for_captioning=True)
            groups |= dict.fromkeys(each for each in names if not is_url(each) and source.takes(each))
            groups[name] = source
    return groups


class QuestionReader:
    """The input of `tell predict`. `source` is a file, a corpus's folder, or None for standard input."""

    def __init__(self, source: Path | None, maker: RequestMaker) -> None:
        if source and not source.exists():
            raise DataError(f"{source}: there is no such file. {_FORM}.")
        self._corpus = Corpus(source) if source and (source.is_file() or source.is_dir()) else None
        self._source = self._corpus.file if self._corpus else source
        self._folder = self._corpus.folder if self._corpus else Path()
        self._maker = maker
        self._strange_keys: set[str] = set()

    def count(self) -> int | None:
        return sum(1 for _ in self._corpus.lines()) if self._corpus else None

    def __iter__(self) -> Iterator[Question]:
        for number, raw in self._lines():
            where, given_id = f"{self._source or 'standard input'}:{number}", None
            try:
                record = parse_line(raw, _FORM)
                given_id = _id_to_echo(record)
                photos, is_whole_article = self._photos(record, number)
            except TellError as error:
                photos, is_whole_article = [failed(error)], False
            yield Question(photos, where, is_whole_article, given_id)

    def files(self) -> Iterator[Path]:
        """The input, and the stories and photos that its lines name."""
        yield from [self._source] if self._source else []
        for _, raw in self._lines() if self._corpus else ():
            try:
                record = parse_line(raw, _FORM)
            except TellError:
                continue
            for name in map(record.get, ("article", "image")) if isinstance(record, dict) else ():
                if isinstance(name, str) and names_a_file(name, self._folder):
                    yield locate(name, self._folder)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        if self._corpus:
            yield from ((line.number, line.raw) for line in self._corpus.lines())
            return
        with self._source.open("rb") if self._source else nullcontext(sys.stdin.buffer) as pipe:
            yield from (each for each in enumerate(read_lines(pipe), start=1) if not is_blank(each[1]))

    def _photos(self, record: Any, number: int) -> tuple[list[Pending], bool]:
        """A line's photos, and whether they are all of an article's."""
        if not isinstance(record, dict) or all(record.get(key) is None for key in ("body", *_KEYS[:3])):
            raise DataError(f'it has no "article". {_FORM}')
        if "body" in record:
            article = article_from_json(record, self._folder)
            article = replace(article, id=article.id or f"line-{number}")
            photos = self._maker.for_article(article, is_scored=True)
            return photos or [failed("the article has no photo", article.id)], True
        self._check_keys(record)
        maker = replace(
            self._maker, hints=hints_from_json({key: record.get(key) for key in HINT_KEYS}, Hints())
        )
        story, title = self._story(record), record.get("title")
        if image := record.get("image"):
            image = image if is_url(image) else typed_path(str(locate(image, self._folder)))
            return maker.for_images(story, [image], title), False
        return maker.for_story(story, title) or [failed("the article has no photo")], True

    def _check_keys(self, record: dict[str, Any]) -> None:
        for key in sorted(record.keys() - {*_KEYS, *self._strange_keys}):
            logger.warning("The key '%s' is not read. These are: %s.", key, ", ".join(_KEYS))
            self._strange_keys.add(key)
        for key in ("url", "image", "title"):
            if not isinstance(record.get(key), str | None):
                raise DataError(f'"{key}" must be text in quotes')

    def _story(self, record: dict[str, Any]) -> Any:
        given: Any = record.get("article")
        if given is None and (given := record.get("url")) is not None and not is_url(given):
            raise DataError('"url" must begin with http:// or https://')
        if isinstance(given, dict):
            return article_from_json(given, self._folder)
        is_file = isinstance(given, str) and names_a_file(given, self._folder)
        return locate(given, self._folder) if is_file else given


def _id_to_echo(record: Any) -> Any:
    """A corpus's line has an article's id instead. NaN, as pandas writes for none, is not JSON."""
    given = record.get("id") if isinstance(record, dict) and "body" not in record else None
    return json.loads(json.dumps(given), parse_constant=lambda name: None)
