"""Public data sets, as they are downloaded: GoodNews, VisualNews, and the paper's MongoDB dumps."""

import codecs
import contextlib
import gzip
import hashlib
import html
import io
import logging
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import ijson  # type: ignore[import-untyped]

from tell.common.errors import DataError, TellError, summary_of
from tell.common.files import read_text, typed_path
from tell.common.fingerprints import settings_digest
from tell.common.limits import ARTICLE_BYTES, FIELD_CHARACTERS, JSON_NESTING
from tell.common.progress import Progress
from tell.data.article import SPLITS, Article, Paragraph, Photo, article_from_json, normal_split
from tell.data.dumps.conversion import View, check_database, read_source
from tell.data.dumps.layouts import LAYOUTS, DatabaseLayout, Staging
from tell.data.dumps.mongo import GZIP_MAGIC, MAGIC, Dump, decode_bson
from tell.data.readers import find_image_folder
from tell.ingest.dates import parse_date
from tell.ingest.source import OVER_A_LIMIT, Found, Item, Job, Options, Rejection, Source
from tell.ingest.tables.finder import stays_inside
from tell.text.words import one_paragraph, paragraphs

logger = logging.getLogger(__name__)

_ESCAPE = re.compile(rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(?P<half>\\ud[89a-f]\w\w)", re.IGNORECASE)
_DEPTH_CHANGES = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_CHUNK_BYTES = 2**20
_PROBED_BYTES = 2**22
_MOST_PROBED_FILES = 20
_PROBED_ENTRIES = 100  # a folder may have a million photos

_PHOTO_FOLDERS = ("images", "resized", "images_processed", "")  # whole photos before crops
_PHOTO_NAME = re.compile(r"(?:[0-9a-f]{24}_\d+|[0-9a-f]{64})\.jpg")

# By the names of the GoodNews authors, and of the paper's.
_ARTICLES = ("captioning_dataset.json", "article_caption.json")
_SIDE_FILES = {"img_splits.json": "split", "img_urls_all.json": "url", "image_urls.json": "url"}

_TAG = re.compile(r"<!--.*?(?:-->|\Z)|</?[a-zA-Z][^<>]*>", re.DOTALL)
_BRACKETED = re.compile(r"\[[^\]]*\]|(\[[^\]]*)")  # one that is never closed stays
_NO_CHARACTER = re.compile(r"&#\d{20,};?")  # html.unescape raises for a very long number
_DATE_IN_URL = re.compile(r"/(\d{4}/\d\d/\d\d)/")
_FILE_STEM = re.compile(r"[\w.-]+")

_RECORDS = ("data.json",)
_PATHS = ("article_path", "image_path")
_KEPT_KEYS = ("source", "topic")
_RUN_TOGETHER = re.compile(r"(?:[a-z\d]{2}|[)%])[.!?](?=[\"”’]{0,2}[\"“]?(?:[A-Z][a-z'’]|[AI] ))")

_BSON = (".bson", ".bson.gz")
_ARCHIVES = (".gz", ".archive", ".agz")
_SERVERS_OWN = {"", "admin", "config", "local"}


class _WellFormed:
    """JSON without the half emoji that Python writes where a text was cut, which ijson fails on."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        chunk = self._stream.read(size)
        while b"\\" in chunk[-6:] and (more := self._stream.read(6)):  # so that no escape is cut in two
            chunk += more
        return _ESCAPE.sub(lambda match: rb"\ufffd" if match["half"] else match[0], chunk)


def json_entries(stream: IO[bytes], path: Path) -> Iterator[tuple[str, Any]]:
    """Of one object, or of one list, whose items are numbered from 1. The file may be larger than memory."""
    start = stream.read(_CHUNK_BYTES)
    stream.seek(len(codecs.BOM_UTF8) * start.startswith(codecs.BOM_UTF8))
    opening = start.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
    if opening not in (b"{", b"["):
        raise DataError(f"{path} is not a JSON object or list in UTF-8. Download it again.")
    tokens = ijson.basic_parse(_WellFormed(stream), use_float=True, buf_size=_CHUNK_BYTES)
    events = ijson.parse(_not_too_deep(tokens, path))
    try:
        if opening == b"{":
            yield from ijson.kvitems(events, "")
        else:
            yield from ((str(number), item) for number, item in enumerate(ijson.items(events, "item"), 1))
    except (ijson.JSONError, ValueError) as error:
        raise DataError(
            f"{path} is cut short, or is not valid JSON, before byte {stream.tell():,} "
            f"({summary_of(error)}). Download it again."
        ) from error


def _not_too_deep(tokens: Iterable[tuple[str, Any]], path: Path) -> Iterator[tuple[str, Any]]:
    """ijson's memory grows with the square of the depth."""
    depth = 0
    for token in tokens:
        depth += _DEPTH_CHANGES.get(token[0], 0)
        if depth > JSON_NESTING.most:
            raise JSON_NESTING.refusal(path)
        yield token


def _find_json(location: Path, names: Sequence[str], fits: Callable[[Any], bool]) -> Path | None:
    """The file at `location`, or in that folder, whose first entry `fits`. Those with `names` come first."""
    if not os.path.exists(location):
        return None
    folders = (location, location / "data", location / "origin")
    inside = (file for folder in folders for file in sorted(folder.glob("*.[jJ][sS][oO][nN]")))
    files = sorted([location] if location.is_file() else inside, key=lambda x: x.name.lower() not in names)
    for file in (each for each in files[:_MOST_PROBED_FILES] if each.suffix.lower() == ".json"):
        with contextlib.suppress(DataError, OSError), file.open("rb") as stream:
            entries = json_entries(io.BytesIO(stream.read(_PROBED_BYTES)), file)
            if any(fits(value) for _, value in islice(entries, 1)):
                return file
    return None


def _some_entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in islice(entries, _PROBED_ENTRIES))
    return []


class ReleaseSource(Source):
    """Its photos are all in one folder: --images, else one among the arguments, else one near the data."""

    precedence = 20
    cleans_captions = False

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._images = job.options.images

    def takes(self, other: str) -> bool:
        if self._images is None and _release_photos_in(Path(other)):
            has_data = any(kind.recognises(other, self.job.options) for kind in (GoodNewsSource, DumpSource))
            self._images = None if has_data else Path(other)
        return self._images == Path(other)

    def image_folder(self, near: Iterable[Path]) -> Path:
        if self._images:
            return find_image_folder(self._images) or self._images
        folders = [folder / name for folder in near for name in _PHOTO_FOLDERS]
        usual = (find_image_folder(x) or x for x in folders if x.name in _PHOTO_FOLDERS and x.is_dir())
        found = next(filter(None, map(_release_photos_in, folders)), None) or next(usual, None)
        if found is None:
            logger.warning("%s: no folder of its photos is beside it. Name one with --images.", self.location)
        return found or folders[0]


def _release_photos_in(folder: Path) -> Path | None:
    """The folder itself, or the one that unpacking an archive there has made."""
    found = find_image_folder(folder)
    return found if found and any(_PHOTO_NAME.fullmatch(each.name) for each in _some_entries(found)) else None


@Source.register("goodnews")
class GoodNewsSource(ReleaseSource):
    description = "the raw GoodNews files"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        file = _articles_file(Path(location)) or Path(location)
        if not file.is_file():
            raise DataError(f"{location} has no {_ARTICLES[0]}. Give that file, or its folder.")
        self._file = file
        self._side_files: dict[str, Path] = {}
        for other in sorted(file.parent.glob("*.[jJ][sS][oO][nN]")):
            self.takes(str(other))

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return _articles_file(Path(location)) is not None

    def takes(self, other: str) -> bool:
        if kind := _SIDE_FILES.get(Path(other).name.lower()):
            self._side_files[kind] = Path(other)
        return bool(kind) or super().takes(other)

    def read(self) -> Iterator[Item]:
        folder = self.image_folder([self._file.parent, *filter(Path.is_dir, [Path(self.location)])])
        side = {kind: _side_values(path, kind) for kind, path in self._side_files.items()}
        splits, urls = side.get("split", {}), side.get("url", {})
        with self._file.open("rb") as stream:
            for count, (key, record) in enumerate(json_entries(stream, self._file), start=1):
                self.total = round(count * self._file.stat().st_size / stream.tell())
                yield from self._article(key, record, splits.pop(key, {}), urls.pop(key, {}), folder)
        for name in sorted(f"{key}_{index}" for key, indices in splits.items() for index in indices):
            detail = f"{self._file.name} lacks its article"
            yield Rejection(f"{self._side_files['split']} '{name}'", "missing article", detail)

    def _article(
        self, key: str, record: Any, splits: dict[str, str], urls: dict[str, str], folder: Path
    ) -> Iterator[Item]:
        where = f"{self._file} '{key}'"
        if not _is_article(record):
            yield Rejection(where, "malformed article", 'it needs an "article", and "images" by index')
            return
        texts = paragraphs(record["article"]) if isinstance(record["article"], str) else []
        if not texts:
            yield Rejection(where, "missing article", "its text is empty")
            return
        photos = []
        for index in sorted(record["images"].keys() | splits.keys() | urls.keys(), key=lambda i: (len(i), i)):
            name, caption = f"{key}_{index}", record["images"].get(index)
            caption = goodnews_caption(caption) if isinstance(caption, str) else None
            split = normal_split(splits.get(index, "")) or None
            photo = Photo(folder / f"{name}.jpg", caption, name, urls.get(index), split=split)
            if problem := self._problem(photo):
                yield Rejection(f"{self._file} '{name}'", *problem)
            else:
                photos.append(photo)
        if photos:
            url = record.get("article_url") if isinstance(record.get("article_url"), str) else None
            shared = {photo.split for photo in photos}
            split = shared.pop() if len(shared) == 1 else None
            article = Article([*photos, *map(Paragraph, texts)], _title(record), key, url, _date(url), split)
            yield Found(article, where, dict(enumerate(f"{self._file} '{photo.id}'" for photo in photos)))
        elif not (record["images"] or splits or urls):
            yield Rejection(where, "no photo", 'its "images" is empty')

    def _problem(self, photo: Photo) -> tuple[str, str] | None:
        if not _FILE_STEM.fullmatch(photo.id or ""):
            return "malformed article", "its id and index cannot be the name of a file"
        if photo.caption is None and not self.job.options.uncaptioned:
            return "no caption", "its article has none with this index. Keep it with --uncaptioned"
        if len(photo.caption or "") > FIELD_CHARACTERS.most:
            return OVER_A_LIMIT, str(FIELD_CHARACTERS.refusal("its caption"))
        if "split" in self._side_files and photo.split not in SPLITS:
            return "photo in no split", f"{self._side_files['split']} does not put it in train, val or test"
        return None


def _side_values(path: Path, kind: str) -> dict[str, dict[str, str]]:
    """The photos' splits or URLs, by article and index."""
    found = defaultdict[str, dict[str, str]](dict)
    with path.open("rb") as stream:
        for key, value in json_entries(stream, path):
            if isinstance(value, dict):
                found[key] |= {index: each for index, each in value.items() if isinstance(each, str)}
            elif isinstance(value, str) and "_" in key:
                article, _, index = key.removesuffix(".jpg").rpartition("_")
                found[article][index] = value
            elif value is not None:
                raise DataError(f"{path}: '{key}' is not a photo's {kind} by its id. Download it again.")
    return found


def goodnews_caption(text: str) -> str:
    """As the paper's authors do: without HTML, and without anything in square brackets."""
    return _BRACKETED.sub(r"\1", html.unescape(_NO_CHARACTER.sub("\ufffd", _TAG.sub("", text)))).strip()


def _articles_file(location: Path) -> Path | None:
    """One with the usual name counts even if it is damaged, so that reading it says what is wrong."""
    named = (each for name in _ARTICLES for each in (location, location / name) if each.name == name)
    return _find_json(location, _ARTICLES, _is_article) or next(filter(os.path.isfile, named), None)


def _is_article(record: Any) -> bool:
    return isinstance(record, dict) and "article" in record and isinstance(record.get("images"), dict)


def _title(record: dict[str, Any]) -> str | None:
    headline = record.get("headline")
    title = headline.get("main") if isinstance(headline, dict) else headline
    return one_paragraph(title) or None if isinstance(title, str) else None


def _date(url: str | None) -> str | None:
    with contextlib.suppress(DataError):
        if match := _DATE_IN_URL.search(url or ""):
            return parse_date(match[1])
    return None


@Source.register("visualnews")
class VisualNewsSource(Source):
    precedence = 20
    description = "VisualNews"
    cleans_captions = False

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        file = _find_json(Path(location), _RECORDS, _is_record) or Path(location)
        if not file.is_file():
            raise DataError(f"{location} has no {_RECORDS[0]} of VisualNews. Give that file, or its folder.")
        self._file = file
        self._subfolders = cache(lambda folder: list(filter(Path.is_dir, _some_entries(folder))))
        self._split = normal_split(file.stem) if normal_split(file.stem) in SPLITS else None

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return _find_json(Path(location), _RECORDS, _is_record) is not None

    def takes(self, other: str) -> bool:
        """The folders beside the list, which a shell makes of `origin/*`."""
        path = Path(other)
        return path.parent == self._file.parent and (path / "articles").is_dir()

    def read(self) -> Iterator[Item]:
        """Each photo has a file of its own for its article, so those of one story are grouped first."""
        stories = defaultdict(list)
        size = self._file.stat().st_size
        with Progress(self.name, size // 1000, "kB") as progress, self._file.open("rb") as stream:
            shown = 0
            for key, record in json_entries(stream, self._file):
                name = record.get("id", key) if isinstance(record, dict) else key
                story = self._story_id(record, where := f"{self._file} '{name}'")
                if isinstance(story, Rejection):
                    yield story
                else:
                    stories[story].append((where, record))
                progress.advance(stream.tell() // 1000 - shown)
                shown = stream.tell() // 1000
        self.total = len(stories)
        for name, records in stories.items():
            yield from self._article(name, records)

    def _story_id(self, record: Any, where: str) -> str | Rejection:
        if not _is_record(record) or not all(stays_inside(record[key]) for key in _PATHS):
            detail = 'it needs an "article_path" and an "image_path", both within the folder'
            return Rejection(where, "malformed record", detail)
        caption = one_paragraph(record["caption"]) if isinstance(record.get("caption"), str) else ""
        record["caption"] = caption or None
        if not caption and not self.job.options.uncaptioned:
            return Rejection(where, "no caption", "its caption is empty. Keep it with --uncaptioned")
        story = self._locate(record["article_path"], self._file.parent)
        if not os.path.isfile(story):
            return Rejection(where, "missing article", f"{story} does not exist. Unpack the articles there")
        try:
            FIELD_CHARACTERS.check(len(caption), "its caption")
            texts = split_run_together(read_text(story, ARTICLE_BYTES))
        except TellError as error:
            return Rejection.of(error, where, "unreadable article")
        if not texts:
            return Rejection(where, "missing article", f"{story} is empty")
        return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]

    def _locate(self, path: str, folder: Path) -> Path:
        """Unpacking an archive in `folder` may have put its own top folder in between."""
        spellings = (typed_path(path, each) for each in (folder, *self._subfolders(folder)))
        return next(filter(os.path.exists, spellings), typed_path(path, folder))

    def _article(self, name: str, records: list[tuple[str, Any]]) -> Iterator[Item]:
        """It has the split and labels of its first record. A photo keeps a split that differs."""
        first_place, first = records[0]
        texts = split_run_together(read_text(self._locate(first["article_path"], self._file.parent)))
        split, photos = self._split_of(first), []
        for where, record in records:
            image = self._locate(record["image_path"], self.job.options.images or self._file.parent)
            # The images are by far the larger download, so the text is of use before they are there.
            if not (exists := os.path.exists(image)):
                detail = f"{image} does not exist. Its text is kept: unpack the images, and run this again"
                yield Rejection(where, "missing image", detail)
            key, own = None if record.get("id") is None else str(record["id"]), self._split_of(record)
            path = image if exists else None
            photos.append(Photo(path, record["caption"], key, split=None if own == split else own))
        extra = {key: first[key] for key in _KEPT_KEYS if isinstance(first.get(key), str)}
        article = Article([*photos, *map(Paragraph, texts)], id=name, split=split, extra=extra)
        yield Found(article, first_place, dict(enumerate(where for where, _ in records)))

    def _split_of(self, record: dict[str, Any]) -> str | None:
        return normal_split(record["split"]) or None if isinstance(record.get("split"), str) else self._split


def split_run_together(text: str) -> list[str]:
    """VisualNews joins paragraphs with nothing between: `He left.Then she came.`"""
    found = []
    for block in paragraphs(text):
        start = 0
        for match in _RUN_TOGETHER.finditer(block):
            end = match.end()
            while block[end] in "”’" or (block[end] == '"' and block.count('"', start, end) % 2):
                end += 1
            found.append(block[start:end])
            start = end
        found.append(block[start:])
    return found


def _is_record(record: Any) -> bool:
    return isinstance(record, dict) and all(isinstance(record.get(key), str) for key in _PATHS)


@Source.register("mongodump")
class DumpSource(ReleaseSource):
    description = "a MongoDB dump of NYTimes800k or GoodNews"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        dumps = _dumps_at(Path(location))
        self._news = [each for path in dumps for each in _news_in(path)]
        if not self._news:
            databases = (each for path in dumps for each in _databases(path).items())
            names = {f"{name}.{x}" for name, its in databases if name not in _SERVERS_OWN for x in its}
            held = ", ".join(sorted(names)) or "nothing"
            raise DataError(
                f"{location} holds no news: it is a MongoDB dump of {held}. Give the dump of NYTimes800k or "
                "GoodNews, which has the collection 'articles', or export your own data as JSON Lines."
            )
        for dump, layout in self._news:
            check_database(dump, dump.survey(), layout, dump.database)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return bool(_dumps_at(Path(location)))

    def read(self) -> Iterator[Item]:
        for dump, layout in self._news:
            survey = dump.survey()
            work = self.job.scratch / f"dump-{settings_digest([dump.database, survey.identity])}"
            work.mkdir(exist_ok=True)
            with Staging(work) as staging:
                read_source(dump, survey, layout, staging, report=False)
                yield from self._items(dump, layout, staging, work)

    def _items(self, dump: Dump, layout: DatabaseLayout, staging: Staging, work: Path) -> Iterator[Item]:
        near = [dump.path] if dump.path.is_dir() else []
        for parent in (dump.path.absolute().parent, Path(self.location).absolute().parent):
            near += [parent / each for each in (layout.name, f"data/{layout.name}", "")]
        view = View(str(self.image_folder(near).absolute()), eval_limit=None)
        self.total = staging.count("articles")
        for record in view.apply(layout.articles(staging), ()):
            del record["names"]
            yield Found(article_from_json(record, work), f"{dump.name} articles '{record['id']}'")
        for what, reason, detail in staging.values("left_out"):
            yield Rejection(f"{dump.name} {what}", reason, detail)


def _dumps_at(path: Path) -> list[Path]:
    """Archives, and folders of one database's collections. A lone collection stands for itself."""
    if os.path.isfile(path):
        return [path] if path.name.endswith(_BSON) or _is_archive(path) else []
    entries = _some_entries(path)
    folders = (each for each in (path, *entries) if any(f.name.endswith(_BSON) for f in _some_entries(each)))
    archives = (each for each in entries if each.suffix in _ARCHIVES and each.is_file() and _is_archive(each))
    return [*folders, *archives]


def _is_archive(path: Path) -> bool:
    with contextlib.suppress(OSError, EOFError, zlib.error), path.open("rb") as stream:
        is_gzipped = stream.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        return (gzip.GzipFile(fileobj=stream) if is_gzipped else stream).read(len(MAGIC)) == MAGIC
    return False


def _databases(path: Path) -> dict[str, set[str]]:
    if path.name.endswith(_BSON) and path.is_file():
        return {path.absolute().parent.name: {path.name.partition(".bson")[0]}}
    if path.is_dir():
        name = path.resolve().name
        return {name: Dump(path, name, ()).survey().databases.get(name, set())}
    return Dump(path, "", ()).survey().databases


def _news_in(path: Path) -> Iterator[tuple[Dump, DatabaseLayout]]:
    """A database under another name is known by its first article."""
    place = path.parent if path.name.endswith(_BSON) else path
    for database in sorted(name for name, its in _databases(path).items() if "articles" in its):
        fitting = [each for each in LAYOUTS if each.name == database]
        if not fitting:
            first = next(Dump(place, database, ["articles"]).documents({"articles": 0}), None)
            fitting = [each for each in LAYOUTS if first and each.telltale in decode_bson(first.raw, path)]
        yield from ((Dump(place, database, (*each.required, "objects")), each) for each in fitting[:1])
