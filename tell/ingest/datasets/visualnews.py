"""VisualNews: a list of photos, each with its caption and the file of its article."""

import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path, PureWindowsPath
from typing import Any

from tell.common.errors import DataError, TellError
from tell.common.files import typed_path
from tell.common.limits import FIELD_CHARACTERS, LimitError
from tell.common.progress import Progress
from tell.data.article import SPLITS, Article, Paragraph, Photo, normal_split
from tell.ingest.datasets.json_files import JsonFile, find_json
from tell.ingest.index import scratch_database
from tell.ingest.lines import read_story
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source
from tell.ingest.texts import article_paragraphs
from tell.text.plain import one_paragraph

_RECORDS = ("data.json",)
_PATHS = ("article_path", "image_path")
_KEPT_KEYS = ("source", "topic")
_SCHEMA = """
CREATE TABLE stories (n INTEGER PRIMARY KEY, id UNIQUE, paragraphs);
CREATE TABLE records (story, record);
CREATE INDEX by_story ON records (story);
"""
_RUN_TOGETHER = re.compile(r"(?:[a-z\d]{2}|[)%])[.!?](?=[\"”’]{0,2}[\"“]?(?:[A-Z][a-z'’]|[AI] ))")


@Source.register("visualnews")
class VisualNewsSource(Source):
    precedence = 20
    description = "VisualNews"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        file = find_json(Path(location), _RECORDS, _is_record) or Path(location)
        if not file.is_file():
            raise DataError(f"{location} has no {_RECORDS[0]} of VisualNews. Give that file, or its folder.")
        self._file = JsonFile(file)
        self._split = normal_split(file.stem) if normal_split(file.stem) in SPLITS else None

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return find_json(Path(location), _RECORDS, _is_record) is not None

    def takes(self, other: str) -> bool:
        """The folders beside the list, which a shell makes of `origin/*`."""
        path = Path(other)
        return path.parent == self._file.path.parent and (path / "articles").is_dir()

    def read(self) -> Iterator[Item]:
        """Each photo has a file of its own for its article, so those of one story meet on disk first."""
        with closing(scratch_database(self.job.scratch / "visualnews.sqlite", _SCHEMA)) as database:
            with Progress(self.name, self._file.path.stat().st_size // 1000, "kB") as progress:
                shown = 0
                for key, record in self._file.entries():
                    name = record.get("id", key) if isinstance(record, dict) else key
                    if rejection := self._gather(record, f"{self._file.path} '{name}'", database):
                        yield rejection
                    progress.advance(self._file.bytes_read // 1000 - shown)
                    shown = self._file.bytes_read // 1000
            self.total = database.execute("SELECT count(*) FROM stories").fetchone()[0]
            for story, name, texts in database.execute("SELECT * FROM stories"):
                rows = database.execute("SELECT record FROM records WHERE story = ?", (story,))
                yield from self._article(name, json.loads(texts), [json.loads(row) for (row,) in rows])

    def _gather(self, record: Any, where: str, database: sqlite3.Connection) -> Rejection | None:
        if isinstance(record, LimitError):
            return Rejection.of(record, where)
        if not _is_record(record) or not all(_is_inside(record[key]) for key in _PATHS):
            detail = 'it needs an "article_path" and an "image_path", both within the folder'
            return Rejection(where, "malformed record", detail)
        caption = one_paragraph(record["caption"]) if isinstance(record.get("caption"), str) else ""
        if not caption and not self.job.options.uncaptioned:
            return Rejection(where, "no caption", "its caption is empty. Keep it with --uncaptioned")
        story = typed_path(record["article_path"], self._file.path.parent)
        if not os.path.isfile(story):  # noqa: PTH113 (Path's raises for a long name)
            return Rejection(where, "missing article", f"{story} does not exist. Unpack the articles there")
        try:
            FIELD_CHARACTERS.check(len(caption), "its caption")
            texts = split_run_together(read_story(story))
        except TellError as error:
            return Rejection.of(error, where, "unreadable article")
        if not texts:
            return Rejection(where, "missing article", f"{story} is empty")
        name = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
        database.execute("INSERT OR IGNORE INTO stories VALUES (NULL, ?, ?)", (name, json.dumps(texts)))
        row = json.dumps([where, record | {"caption": caption or None}])
        database.execute("INSERT INTO records SELECT n, ? FROM stories WHERE id = ?", (row, name))
        return None

    def _article(self, name: str, texts: list[str], records: list[tuple[str, Any]]) -> Iterator[Item]:
        """It has the split and labels of its first record. A photo keeps a split that differs."""
        first_place, first = records[0]
        split, photos = self._split_of(first), []
        for where, record in records:
            image = typed_path(record["image_path"], self.job.options.images or self._file.path.parent)
            # The images are by far the larger download, so the text is of use before they are there.
            if not (exists := os.path.exists(image)):  # noqa: PTH110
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
    for block in article_paragraphs(text):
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


def _is_inside(path: str) -> bool:
    """A downloaded list must not draw a user's other files into the corpus."""
    parsed = PureWindowsPath(path)  # which knows both separators
    return not parsed.anchor and ".." not in parsed.parts and "\0" not in path
