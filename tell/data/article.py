"""The one shape that every source of data becomes, and its form in JSON."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tell.common.errors import DataError, suggest
from tell.common.files import composed, well_formed
from tell.common.limits import ARTICLE_CHARACTERS, ARTICLE_PARAGRAPHS, ARTICLE_PHOTOS
from tell.data.stored_features import StoredFeature, feature_to_json, features_from_json, named_file

TITLE = -1
"""Stands for the title, where a position in the body is expected."""
SPLITS = ("train", "valid", "test")
UNUSED = "unused"
"""The split of a photo that is left out on purpose."""
_SPLIT_SPELLINGS = {
    "training": "train",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "testing": "test",
}
_PROSE = ("title", "text", "caption", "credit")
_OWN_FIELDS = ("text", "title", "path", "caption", "id", "url", "date", "credit", "split")


@dataclass(frozen=True)
class Paragraph:
    text: str
    extra: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Photo:
    path: Path | None = None
    caption: str | None = None
    """None for a photo that is to be captioned. An empty caption is a reference that is empty."""
    id: str | None = None
    url: str | None = None
    credit: str | None = None
    split: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)
    features: dict[str, StoredFeature | None] = field(default_factory=dict)
    """By name. None means that none were found, which a missing name does not."""

    def with_absolute_paths(self) -> "Photo":
        features = {
            name: each and replace(each, path=Path(each.path).absolute())
            for name, each in self.features.items()
        }
        return replace(self, path=self.path and Path(self.path).absolute(), features=features)

    @cached_property
    def _uncaptioned(self) -> "Photo":
        """Kept, since each of an article's photos asks it of all the others."""
        return replace(self, caption=None, credit=None)


@dataclass(frozen=True)
class Article:
    """A story with its photos. A position is an index into `body`. `extra` has the source's other keys."""

    body: list[Paragraph | Photo]
    """In page order."""
    title: str | None = None
    id: str | None = None
    url: str | None = None
    date: str | None = None
    split: str | None = None
    extra: dict[str, Any] = field(default_factory=dict)

    def photos(self) -> list[tuple[int, Photo]]:
        """Each photo with its position in the body."""
        return [(position, item) for position, item in enumerate(self.body) if isinstance(item, Photo)]

    def map_photos(self, change: Callable[[Photo], Photo]) -> "Article":
        return replace(self, body=[change(item) if isinstance(item, Photo) else item for item in self.body])

    def split_of(self, photo: Photo | None = None) -> str:
        """The photo's own split, else the article's, else `train`. `val` and the like come out as `valid`."""
        given = (normal_split(each or "") for each in (photo and photo.split, self.split))
        return next(filter(None, given), "train")

    def splits(self) -> set[str]:
        """Those that its photos are in. Without a photo, its own."""
        return {self.split_of(photo) for _, photo in self.photos()} or {self.split_of()}

    def has_split(self) -> bool:
        """Whether it or one of its photos names a split, and is not just in `train` for want of one."""
        return bool(self.split or any(photo.split for _, photo in self.photos()))

    def without_captions(self) -> "Article":
        """Drops credits too, since they are usually cut from captions."""
        return replace(self, body=[x._uncaptioned if isinstance(x, Photo) else x for x in self.body])

    def texts(self) -> tuple[str | None, ...]:
        """Of each item of the body. A photo has None."""
        return tuple([item.text if isinstance(item, Paragraph) else None for item in self.body])


def check_article(article: Article, subject: object = "the article") -> Article:
    """Gives it back, or raises LimitError."""
    photos = [item for item in article.body if isinstance(item, Photo)]
    ARTICLE_PHOTOS.check(len(photos), subject)
    ARTICLE_PARAGRAPHS.check(len(article.body) - len(photos), subject)
    texts = (article.title, *article.texts(), *(photo.caption for photo in photos))
    ARTICLE_CHARACTERS.check(sum(map(len, filter(None, texts))), subject)
    return article


def normal_split(name: str) -> str:
    name = name.strip().lower()
    return _SPLIT_SPELLINGS.get(name, name)


def article_from_json(record: Any, folder: Path) -> Article:
    """Paths are taken from `folder`. Raises DataError for a record of the wrong shape or size."""
    if not isinstance(record, dict) or not isinstance(record.get("body"), list):
        raise DataError('an article must be an object whose "body" is a list of paragraphs and images')
    rest = dict(record)
    body = [_item_from_json(item, f"body.{i}", folder) for i, item in enumerate(rest.pop("body"))]
    fields = {key: _take_text(rest, key, key) for key in ("title", "id", "url", "date", "split")}
    return check_article(Article(body, **fields, extra=rest))


def article_to_json(article: Article) -> dict[str, Any]:
    def record(item: Article | Paragraph | Photo) -> dict[str, Any]:
        known = {key: value for key, value in vars(item).items() if key in _OWN_FIELDS}
        fields = item.extra | {key: str(value) for key, value in known.items() if value is not None}
        if isinstance(item, Photo) and item.features:
            fields["features"] = {name: feature_to_json(each) for name, each in item.features.items()}
        return fields

    body = [
        {"type": "image" if isinstance(item, Photo) else "paragraph"} | record(item) for item in article.body
    ]
    return record(article) | {"body": body}


def _item_from_json(record: Any, where: str, folder: Path) -> Paragraph | Photo:
    if not isinstance(record, dict):
        raise DataError(f'{where} must be an object, such as {{"type": "paragraph", "text": "..."}}')
    rest = dict(record)
    kind = rest.pop("type", None)
    if kind == "paragraph":
        text = _take_text(rest, "text", f"{where}.text")
        if text is None:
            raise DataError(f'{where} is a paragraph, and needs a "text"')
        return Paragraph(text, rest)
    if kind != "image":
        advice = suggest(str(kind), ("paragraph", "image")).rstrip(".")
        raise DataError(f"{where}.type is {kind!r:.80}. {advice}")
    path = _take_text(rest, "path", f"{where}.path")
    fields = {
        key: _take_text(rest, key, f"{where}.{key}") for key in ("caption", "id", "url", "credit", "split")
    }
    features = features_from_json(rest.pop("features", None), f"{where}.features", folder)
    return Photo(named_file(path, folder) if path else None, **fields, extra=rest, features=features)


def _take_text(record: dict[str, Any], key: str, where: str) -> str | None:
    value = record.pop(key, None)
    if key in ("id", "date") and type(value) is int:
        return str(value)
    if value is not None and not isinstance(value, str):
        raise DataError(f"{where} must be text in quotes")
    return value and (composed(value) if key in _PROSE else well_formed(value))
