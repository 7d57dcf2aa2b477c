"""When two articles are one, and how the stored one gains the other's photos."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace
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
        for position, photo in offered.photos():
            if position in pairs:
                continue
            for place, kept in free.items():
                same = _same_file(kept, photo, digests)
                fits = same if needs_file else same is None
                if fits and (not needs_caption or kept.caption == photo.caption):
                    pairs[position] = place, free.pop(place)
                    break
    return pairs


def _same_file(one: Photo, other: Photo, digests: Digests) -> bool | None:
    """None if there is no telling."""
    keys = ((_file(one, digests), _file(other, digests)), (one.url, other.url), (one.id, other.id))
    known = [ours == theirs for ours, theirs in keys if ours and theirs]
    # A file that was retouched or fetched in another size is the same photo. An id alone may be reused.
    return (any(known[:2]) if one.caption == other.caption else known[0]) if known else None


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
