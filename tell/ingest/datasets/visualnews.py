"""VisualNews: a list of photos, each with its caption and the file of its article."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from tell.common.errors import DataError, TellError
from tell.common.files import read_text, typed_path
from tell.data.article import SPLITS, Article, Paragraph, Photo, normal_split
from tell.ingest.datasets.json_files import JsonFile, find_json
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source
from tell.text.plain import one_paragraph, paragraphs

_RECORDS = ("data.json",)
_PATHS = ("article_path", "image_path")
_KEPT_KEYS = ("source", "topic")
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
        for count, (key, record) in enumerate(self._file.entries(), start=1):
            self.total = self._file.estimate(count)
            name = record.get("id", key) if isinstance(record, dict) else key
            item = self._item(record, f"{self._file.path} '{name}'")
            yield from _awaiting_image(item) if isinstance(item, Found) else [item]

    def _item(self, record: Any, where: str) -> Item:
        if not _is_record(record) or not all(_is_inside(record[key]) for key in _PATHS):
            detail = 'it needs an "article_path" and an "image_path", both within the folder'
            return Rejection(where, "malformed record", detail)
        caption = one_paragraph(record["caption"]) if isinstance(record.get("caption"), str) else ""
        if not caption and not self.job.options.uncaptioned:
            return Rejection(where, "no caption", "its caption is empty. Keep it with --uncaptioned")
        folder = self._file.path.parent
        story = typed_path(record["article_path"], folder)
        if not story.is_file():
            return Rejection(where, "missing article", f"{story} does not exist. Unpack the articles there")
        try:
            texts = split_run_together(read_text(story))
        except TellError as error:
            return Rejection(where, "unreadable article", str(error))
        if not texts:
            return Rejection(where, "missing article", f"{story} is empty")

        split = normal_split(record["split"]) if isinstance(record.get("split"), str) else self._split
        image = typed_path(record["image_path"], self.job.options.images or folder)
        photo = Photo(image, caption or None, None if record.get("id") is None else str(record["id"]))
        # Each photo has a file of its own for its article. An id from the text joins those of one story.
        name = hashlib.sha256("\n".join(texts).encode()).hexdigest()[:16]
        extra = {key: record[key] for key in _KEPT_KEYS if isinstance(record.get(key), str)}
        return Found(
            Article([photo, *map(Paragraph, texts)], id=name, split=split or None, extra=extra), where
        )


def _awaiting_image(found: Found) -> Iterator[Item]:
    """The images are by far the larger download, so the text is of use before they are there."""
    ((_, photo),) = found.article.photos()
    if photo.path and not os.path.exists(photo.path):  # noqa: PTH110
        detail = f"{photo.path} does not exist. Its text is kept: unpack the images, and run this again"
        yield Rejection(found.where, "missing image", detail)
        body = [replace(photo, path=None), *found.article.body[1:]]
        found = replace(found, article=replace(found.article, body=body))
    yield found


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


def _is_inside(path: str) -> bool:
    """A downloaded list must not draw a user's other files into the corpus."""
    parsed = PureWindowsPath(path)  # which knows both separators
    return not parsed.anchor and ".." not in parsed.parts and "\0" not in path
