"""What the collections of NYTimes800k and GoodNews mean, and how their documents are joined into articles.

Articles here are in a corpus's JSON form.
"""

import os
import re
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from tell.common.cache import Journal
from tell.common.fingerprints import file_state
from tell.data.article import SPLITS, UNUSED, normal_split

T = TypeVar("T")
Json = dict[str, Any]

WIDTHS = {"faces": 512, "objects": 2048}

_HALF = np.dtype("<f2")
_HEADER_BYTES = 128  # numpy pads its header, so that the number of rows can grow in place
_KEPT_KEYS = ("section_name", "news_desk", "type_of_material", "language")
_NO_SPLIT = "the release does not use it"


class MalformedError(Exception):
    """One document has the wrong shape. The rest of the database is still of use."""


class Staging:
    """The documents read so far: JSON values in a journal, and a growing .npy file for each feature.

    A value is found by its kind, group and key. Opened again, it goes back to the last `commit`: the
    documents after that are then read again, and put the same values.

    Attributes:
        documents: How many of each collection have been read.
        rows: Of each feature's file.
    """

    def __init__(self, folder: Path, key: Any = None) -> None:
        self._journal = Journal(key, folder / "journal")
        self._sorted: dict[str, list[str]] = {}
        paths = {name: folder / f"{name}.npy" for name in WIDTHS}
        # A commit is named by its place, which shows if the journal has left out a damaged line before it.
        commits = {name: place for place, name in enumerate(self._journal) if name.startswith("commit")}
        state = self._journal[[*commits][-1]] if commits else {}
        has_lost_data = any(name != f"commit {place}" for name, place in commits.items()) or any(
            file_state(paths[name]).size < _file_size(name, rows)
            for name, rows in state.get("rows", {}).items()
        )
        if has_lost_data or self._journal.has_other_job():
            self._journal.delete()
            self._journal, state = Journal(key, folder / "journal"), {}
        self.documents: Counter[str] = Counter(state.get("documents"))
        self.rows: Counter[str] = Counter(state.get("rows"))
        self.is_complete: bool = state.get("is_complete", False)
        self._files = {}
        for name, path in paths.items():
            path.touch()
            self._files[name] = file = path.open("r+b")
            file.seek(file.truncate(_file_size(name, self.rows[name])))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for file in self._files.values():
            file.close()

    def put(self, kind: str, key: str, value: Any, group: str = "") -> None:
        self._journal.add(f"{kind}\0{group}\0{key}", value)
        self._sorted.pop(kind, None)

    def get(self, kind: str, key: str) -> Any:
        return self._journal.get(f"{kind}\0\0{key}")

    def values(self, kind: str, group: str | None = None) -> Iterator[Any]:
        """Of one group, or of all. In MongoDB's order for text, by group and then by key."""
        names = self._names(kind)
        if group is not None:
            start, stop = (bisect_left(names, f"{kind}\0{group}{end}") for end in "\0\1")
            names = names[start:stop]
        return map(self._journal.__getitem__, names)

    def count(self, kind: str) -> int:
        return len(self._names(kind))

    def orphans(self, kind: str, parents: str) -> list[str]:
        """The keys of those whose group is the key of none of `parents`."""
        places = (name.split("\0", 2) for name in self._names(kind))
        return [key for _, group, key in places if f"{parents}\0\0{group}" not in self._journal]

    def leave_out(self, reason: str, what: str, detail: str) -> None:
        self.put("left_out", what, [what, reason, detail])

    def add_vectors(self, name: str, vectors: Any) -> Json | None:
        """Returns their value in a photo's `features`."""
        if vectors is None or vectors == []:
            return None
        try:
            with np.errstate(over="ignore"):
                array = np.array(vectors, dtype=np.float64).astype(_HALF)
        except (ValueError, TypeError):
            array = np.empty(0, _HALF)
        if array.shape[1:] != (WIDTHS[name],) or not np.isfinite(array).all():
            raise MalformedError(f"its {name} are not rows of {WIDTHS[name]} finite numbers")
        content, start = array.tobytes(), self.rows[name]
        self._files[name].write(content)
        self.rows[name] += len(array)
        return {"path": f"{name}.npy", "rows": [start, self.rows[name]], "crc32": zlib.crc32(content)}

    def commit(self, is_complete: bool = False) -> None:
        for name, file in self._files.items():
            file.seek(0)
            header = {"descr": _HALF.str, "fortran_order": False, "shape": (self.rows[name], WIDTHS[name])}
            np.lib.format.write_array_header_1_0(file, header)
            assert file.tell() == _HEADER_BYTES
            file.seek(0, os.SEEK_END)
            file.flush()
            os.fsync(file.fileno())
        state = {"documents": self.documents, "rows": self.rows, "is_complete": is_complete}
        self._journal.add(f"commit {len(self._journal)}", state)

    def _names(self, kind: str) -> list[str]:
        if kind not in self._sorted:
            self._sorted[kind] = sorted(name for name in self._journal if name.startswith(f"{kind}\0"))
        return self._sorted[kind]


def _file_size(feature: str, rows: int) -> int:
    return _HEADER_BYTES + rows * WIDTHS[feature] * _HALF.itemsize


class DatabaseLayout:
    """Stages documents in whatever order they come, and then joins them.

    A staged article has `names` besides: the proper nouns of its `caption` and `context`, or None for a
    part with no tags. A photo's `path` is only its file's name.
    """

    name: ClassVar[str]
    """The reader's type, and the database's usual name."""
    title: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    """Collections. `objects` is read too, if it is there."""
    telltale: ClassVar[str]
    """A field that only this data set's articles have."""

    def stage(self, collection: str, document: Json, staging: Staging) -> None:
        raise NotImplementedError

    def articles(self, staging: Staging) -> Iterator[Json]:
        raise NotImplementedError

    def stage_objects(self, document: Json, staging: Staging) -> None:
        key = str(document.get("_id"))
        try:
            staging.put("objects", key, staging.add_vectors("objects", document.get("object_features")))
        except MalformedError:
            staging.put("objects", key, False)  # unlike a missing document, this does not mean none found
            raise

    def join_objects(self, photo: Json, staging: Staging) -> None:
        if "path" in photo and staging.documents["objects"]:
            found = staging.get("objects", photo["path"].removesuffix(".jpg"))
            if found is False:
                photo.pop("caption", None)  # so that each scan counts it among the skipped
            else:
                photo["features"]["objects"] = found


class NYTimes(DatabaseLayout):
    name, title, required, telltale = "nytimes", "NYTimes800k", ("articles",), "parsed_section"

    def stage(self, collection: str, document: Json, staging: Staging) -> None:
        split = _split(document)
        if split is None:
            staging.leave_out("article in no split", f"articles '{document.get('_id')}'", _NO_SPLIT)
            return
        sections = _objects_in(_field(document, "parsed_section", list), "parsed_section")
        positions = _field(document, "image_positions", list, [])
        body = [self._item(each, index in positions, staging) for index, each in enumerate(sections)]
        tags: dict[str, list[Any]] = {"caption": [], "context": [_headline(document).get("parts_of_speech")]}
        for section in sections:
            if part := {"caption": "caption", "paragraph": "context"}.get(str(section.get("type"))):
                tags[part].append(section.get("parts_of_speech"))
        names = {part: _proper_nouns(each) for part, each in tags.items()} if split == "train" else {}
        article: Json = _article(document) | {"split": split, "body": body, "names": names}
        staging.put("articles", article["id"], article)

    def articles(self, staging: Staging) -> Iterator[Json]:
        for article in staging.values("articles"):
            for item in article["body"]:
                self.join_objects(item, staging)
            yield article

    def _item(self, section: Json, is_example: bool, staging: Staging) -> Json:
        """Every section keeps its place, since the location window counts places."""
        if section.get("type") == "paragraph":
            return {"type": "paragraph", "text": _field(section, "text", str)}
        if not is_example:
            return {"type": "image", "split": UNUSED}
        caption = _field(section, "text", str, "").strip()
        if not caption and not section.get("hash"):
            return {"type": "image"}
        known = {"caption": caption, "url": _field(section, "url", str, "")}
        return _photo(_field(section, "hash", str), section, staging) | {k: v for k, v in known.items() if v}


class GoodNews(DatabaseLayout):
    name, title, required, telltale = "goodnews", "GoodNews", ("articles", "splits"), "article_url"

    def stage(self, collection: str, document: Json, staging: Staging) -> None:
        if collection == "articles":
            self._stage_article(document, staging)
        elif split := _split(document):
            key = str(document.get("_id"))
            photo = _photo(key, document, staging)
            photo |= {"id": key, "split": split, "index": str(document.get("image_index"))}
            staging.put("photos", key, photo, group=str(document.get("article_id")))
        else:
            staging.leave_out("photo in no split", f"splits '{document.get('_id')}'", _NO_SPLIT)

    def articles(self, staging: Staging) -> Iterator[Json]:
        for article in staging.values("articles"):
            photos, captions = list(staging.values("photos", article["id"])), article.pop("captions")
            if not any(photo["split"] == "train" for photo in photos):
                article["names"] = {}
            for photo in photos:
                if (caption := captions.get(photo.pop("index"))) is not None:
                    photo["caption"] = caption
                self.join_objects(photo, staging)
            if photos:
                yield article | {"body": article["body"] + photos}
        for key in staging.orphans("photos", "articles"):
            staging.leave_out("photo without its article", f"splits '{key}'", "the dump lacks its article")

    def _stage_article(self, document: Json, staging: Staging) -> None:
        article, text = _article(document), _field(document, "context", str).strip()
        # `context` is what the model reads. The title is split off only if the window will join it again.
        body = text.removeprefix(f"{article['title']}\n\n") if "title" in article else text
        if body == text or body != body.lstrip():
            article.pop("title", None)
            body = text
        images = _field(document, "images", dict, {})
        article |= {
            "body": [{"type": "paragraph", "text": body}],
            "captions": {index: each.strip() for index, each in images.items() if isinstance(each, str)},
            "names": {
                "caption": _proper_nouns([*_field(document, "caption_parts_of_speech", dict, {}).values()]),
                "context": _proper_nouns([document.get("context_parts_of_speech")]),
            },
        }
        staging.put("articles", article["id"], article)


LAYOUTS = (NYTimes(), GoodNews())


def _field(document: Json, key: str, kind: type[T], default: T | None = None) -> T:
    value = default if document.get(key) is None else document[key]
    if not isinstance(value, kind):
        raise MalformedError(f"its '{key}' is missing, or is not a {kind.__name__}")
    return value


def _objects_in(items: Any, what: str) -> list[Json]:
    if not isinstance(items, list) or not all(isinstance(each, dict) for each in items):
        raise MalformedError(f"its {what} is not a list of objects")
    return items


def _split(document: Json) -> str | None:
    split = normal_split(str(document.get("split")))
    return split if split in SPLITS else None


def _headline(document: Json) -> Json:
    headline = document.get("headline")
    return headline if isinstance(headline, dict) else {}


def _article(document: Json) -> Json:
    date = document.get("pub_date")
    fields = {
        "title": _field(_headline(document), "main", str, "").strip(),
        "url": document.get("web_url"),
        "date": str(date)[:10] if isinstance(date, datetime | str) else None,
    } | {key: document.get(key) for key in _KEPT_KEYS}
    known = {key: value for key, value in fields.items() if value and isinstance(value, str)}
    return {"id": str(document.get("_id"))} | known


def _photo(stem: str, owner: Json, staging: Staging) -> Json:
    if re.search(r"[/\\\0]", stem):
        raise MalformedError(f"{stem!r} cannot be the name of an image file")
    faces = staging.add_vectors("faces", _field(owner, "facenet_details", dict, {}).get("embeddings"))
    return {"type": "image", "path": f"{stem}.jpg", "features": {"faces": faces}}


def _proper_nouns(tag_lists: list[Any]) -> list[str] | None:
    present = [tags for tags in tag_lists if tags is not None]
    try:
        names = [str(tag["text"]) for tags in present for tag in tags if tag["pos"] == "PROPN"]
    except (TypeError, KeyError) as error:
        raise MalformedError("its parts of speech are not lists of objects with 'text' and 'pos'") from error
    return names if present else None
