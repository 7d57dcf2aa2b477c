"""When two articles are one, and how the stored one gains the other's photos."""

import hashlib
import heapq
import re
from collections import OrderedDict, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from tell.data.article import Article, Paragraph, Photo, normal_split

_WORD = re.compile(r"\w+")

Digests = Mapping[Path, str]
"""Of the photos whose files are there, by path."""


def digest(*parts: str | None) -> str:
    text = "\0".join(part or "" for part in parts)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def text_digest(article: Article) -> str:
    """Of the title and the paragraphs."""
    return digest(article.title, *_paragraphs(article))


def words_digest(article: Article) -> str | None:
    """Of the paragraphs, whatever their case, spacing and punctuation. None if they have no words."""
    words = _WORD.findall(" ".join(_paragraphs(article)).casefold())
    return digest(" ".join(words)) if words else None


def id_of(article: Article, digests: Digests) -> str:
    """Its own, or one made from what stays the same when it gains a photo."""
    if article.id:
        return article.id
    if article.url or article.title or _paragraphs(article):
        return digest(article.url, article.date, text_digest(article))
    return digest(*(photo.url or _file(photo, digests) for _, photo in article.photos()))


class Merged(NamedTuple):
    article: Article
    recaptioned: list[int]
    """The positions, in the offered article, of photos that are stored with another caption."""


def merge(stored: Article, offered: Article, digests: Digests) -> Merged:
    """Adds photos, and fills in what stored ones lack. Nothing that is stored is changed or dropped."""
    pairs = _pair(stored, offered, digests)
    body, recaptioned = list(stored.body), []
    after_paragraph = [0, *(i + 1 for i, item in enumerate(body) if isinstance(item, Paragraph))]
    inserts: list[tuple[int, Photo]] = []
    paragraphs = earliest = 0
    for position, item in enumerate(offered.body):
        if isinstance(item, Paragraph):
            paragraphs += 1
        elif position in pairs:
            place, kept = pairs[position]
            body[place], earliest = _filled(kept, item, digests), max(earliest, place + 1)
            if None not in (kept.caption, item.caption) and kept.caption != item.caption:
                recaptioned.append(position)
        else:
            place = max(earliest, after_paragraph[min(paragraphs, len(after_paragraph) - 1)])
            if not item.split and offered.split not in (None, normal_split(stored.split or "")):
                item = replace(item, split=offered.split)
            inserts.append((place, item))
    for place, photo in reversed(inserts):
        body.insert(place, photo)
    return Merged(replace(stored, body=body), recaptioned)


def _pair(stored: Article, offered: Article, digests: Digests) -> dict[int, tuple[int, Photo]]:
    """For each offered photo that is stored, by position, the stored one with its position."""
    pairs: dict[int, tuple[int, Photo]] = {}
    free = dict(stored.photos())
    # One file may stand twice with two captions, so those that agree in both are paired first.
    for needs_file, needs_caption in ((True, True), (True, False), (False, True)):
        waiting = defaultdict[object, OrderedDict[int, Photo]](OrderedDict)
        for place, kept in free.items():
            for key in _keys(kept, digests, needs_file, needs_caption):
                waiting[key][place] = kept
        for position, photo in offered.photos():
            if position in pairs:
                continue
            keys = _keys(photo, digests, needs_file, needs_caption, is_offered=True)
            for place, kept in heapq.merge(*(waiting[key].items() for key in keys), key=lambda x: x[0]):
                if not needs_file or _same_file(kept, photo, digests):
                    pairs[position] = place, free.pop(place)
                    for key in _keys(kept, digests, needs_file, needs_caption):
                        del waiting[key][place]
                    break
    return pairs


def _keys(
    photo: Photo, digests: Digests, needs_file: bool, needs_caption: bool, is_offered: bool = False
) -> list[object]:
    """A stored photo and an offered one can be paired only if they share one of these."""
    names, caption = _names(photo, digests), photo.caption if needs_caption else None
    if needs_file:
        return [(kind, name, caption) for kind, name in enumerate(names) if name]
    # A caption decides only between photos that have no kind of name in common.
    has = tuple(map(bool, names))
    kinds = product(*((False,) if each else (False, True) for each in has)) if is_offered else [has]
    return [(each, caption) for each in kinds]


def _names(photo: Photo, digests: Digests) -> tuple[str | None, ...]:
    return _file(photo, digests), photo.url, photo.id


def _same_file(one: Photo, other: Photo, digests: Digests) -> bool:
    """For two that have some kind of name in common."""
    names = zip(_names(one, digests), _names(other, digests), strict=True)
    known = [ours == theirs for ours, theirs in names if ours and theirs]
    # A file that was retouched or fetched in another size is the same photo. An id alone may be reused.
    return any(known[:2]) if one.caption == other.caption else known[0]


def _filled(kept: Photo, offered: Photo, digests: Digests) -> Photo:
    return replace(
        kept,
        path=offered.path if offered.path and not _file(kept, digests) else kept.path,
        caption=offered.caption if kept.caption is None else kept.caption,
        url=kept.url or offered.url,
        features=offered.features | kept.features,
    )


def _file(photo: Photo, digests: Digests) -> str | None:
    return digests.get(photo.path) if photo.path else None


def _paragraphs(article: Article) -> list[str]:
    return [item.text for item in article.body if isinstance(item, Paragraph)]
