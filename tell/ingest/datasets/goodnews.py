"""The raw GoodNews files: articles with their captions, and the photos' splits and URLs."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.limits import FIELD_CHARACTERS, LimitError
from tell.data.article import SPLITS, Article, Paragraph, Photo, normal_split
from tell.ingest.datasets.json_files import JsonFile, find_json
from tell.ingest.datasets.release_images import ReleaseSource
from tell.ingest.dates import parse_date
from tell.ingest.options import Options
from tell.ingest.source import OVER_A_LIMIT, Found, Item, Job, Rejection, Source
from tell.ingest.texts import article_paragraphs, unescaped
from tell.text.plain import one_paragraph

# By the names of the GoodNews authors, and of the paper's.
_ARTICLES = ("captioning_dataset.json", "article_caption.json")
_SIDE_FILES = {"img_splits.json": "split", "img_urls_all.json": "url", "image_urls.json": "url"}

_TAG = re.compile(r"<!--.*?(?:-->|\Z)|</?[a-zA-Z][^<>]*>", re.DOTALL)
_BRACKETED = re.compile(r"\[[^\]]*\]|(\[[^\]]*)")  # one that is never closed stays
_DATE_IN_URL = re.compile(r"/(\d{4}/\d\d/\d\d)/")
_FILE_STEM = re.compile(r"[\w.-]+")


@Source.register("goodnews")
class GoodNewsSource(ReleaseSource):
    description = "the raw GoodNews files"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        file = _articles_file(Path(location)) or Path(location)
        if not file.is_file():
            raise DataError(f"{location} has no {_ARTICLES[0]}. Give that file, or its folder.")
        self._file = JsonFile(file)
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
        folder = self.image_folder([self._file.path.parent, *filter(Path.is_dir, [Path(self.location)])])
        with contextlib.closing(_SideFiles(self._side_files)) as side:
            for count, (key, record) in enumerate(self._file.entries(), start=1):
                self.total = self._file.estimate(count)
                yield from self._article(key, record, side.take("split", key), side.take("url", key), folder)
            for name in side.left("split"):
                detail = f"{self._file.path.name} lacks its article"
                yield Rejection(f"{self._side_files['split']} '{name}'", "missing article", detail)

    def _article(
        self, key: str, record: Any, splits: dict[str, str], urls: dict[str, str], folder: Path
    ) -> Iterator[Item]:
        where = f"{self._file.path} '{key}'"
        if isinstance(record, LimitError):
            yield Rejection.of(record, where)
            return
        if not _is_article(record):
            yield Rejection(where, "malformed article", 'it needs an "article", and "images" by index')
            return
        try:
            texts = article_paragraphs(record["article"]) if isinstance(record["article"], str) else []
        except LimitError as error:
            yield Rejection.of(error, where)
            return
        if not texts:
            yield Rejection(where, "missing article", "its text is empty")
            return
        photos = []
        for index in sorted(record["images"].keys() | splits.keys() | urls.keys(), key=lambda i: (len(i), i)):
            name, caption = f"{key}_{index}", record["images"].get(index)
            caption = clean_caption(caption) if isinstance(caption, str) else None
            split = normal_split(splits.get(index, "")) or None
            photo = Photo(folder / f"{name}.jpg", caption, name, urls.get(index), split=split)
            if problem := self._problem(photo):
                yield Rejection(self._place(photo), *problem)
            else:
                photos.append(photo)
        if photos:
            url = record.get("article_url") if isinstance(record.get("article_url"), str) else None
            shared = {photo.split for photo in photos}
            split = shared.pop() if len(shared) == 1 else None
            article = Article([*photos, *map(Paragraph, texts)], _title(record), key, url, _date(url), split)
            yield Found(article, where, dict(enumerate(map(self._place, photos))))
        elif not (record["images"] or splits or urls):
            yield Rejection(where, "no photo", 'its "images" is empty')

    def _place(self, photo: Photo) -> str:
        return f"{self._file.path} '{photo.id}'"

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


class _SideFiles:
    """Values by article and index. They are kept on disk, so that memory doesn't follow their number."""

    def __init__(self, files: dict[str, Path]) -> None:
        self._database = sqlite3.connect("")
        self._database.execute("CREATE TABLE side (kind, article, i, value, PRIMARY KEY (kind, article, i))")
        for kind, path in files.items():
            self._database.executemany("REPLACE INTO side VALUES (?, ?, ?, ?)", self._rows(kind, path))

    def close(self) -> None:
        self._database.close()

    def take(self, kind: str, article: str) -> dict[str, str]:
        rows, key = "FROM side WHERE kind = ? AND article = ?", (kind, article)
        found = dict(self._database.execute(f"SELECT i, value {rows}", key))
        self._database.execute(f"DELETE {rows}", key)
        return found

    def left(self, kind: str) -> Iterator[str]:
        query = "SELECT article, i FROM side WHERE kind = ? ORDER BY article, i"
        return map("_".join, self._database.execute(query, (kind,)))

    def _rows(self, kind: str, path: Path) -> Iterator[tuple[str, str, str, str]]:
        for key, value in JsonFile(path).entries():
            if isinstance(value, dict):
                yield from ((kind, key, i, each) for i, each in value.items() if isinstance(each, str))
            elif isinstance(value, str) and "_" in key:
                article, _, index = key.removesuffix(".jpg").rpartition("_")
                yield kind, article, index, value
            elif isinstance(value, LimitError):
                raise LimitError(f"{path} '{key}': {value}")
            elif value is not None:
                raise DataError(
                    f"{path}: '{key}' is not a photo's {kind} by its id. Download the file again."
                )


def clean_caption(text: str) -> str:
    """As the paper's authors do: without HTML, and without anything in square brackets."""
    return _BRACKETED.sub(r"\1", unescaped(_TAG.sub("", text))).strip()


def _articles_file(location: Path) -> Path | None:
    """One with the usual name counts even if it is damaged, so that reading it says what is wrong."""
    named = (each for name in _ARTICLES for each in (location, location / name) if each.name == name)
    return find_json(location, _ARTICLES, _is_article) or next(filter(os.path.isfile, named), None)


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
