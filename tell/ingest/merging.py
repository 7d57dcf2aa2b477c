"""When two articles are one, and how the stored one gains the other's photos or takes its corrections."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from tell.data.article import UNUSED, Article, Paragraph, Photo

AUTO_SPLIT = "auto_split"
"""The key with which an article repeats a held-out split that ingest chose, and so may change."""

_WORD = re.compile(r"\w+")
_CANDIDATES_PER_KEY = 50  # keeps pairing linear where thousands of photos share a caption

FileDigest = Callable[[Photo], str | None]
"""Gives the digest of a photo's file, if the corpus has the file."""
Pairs = dict[int, tuple[int, Photo]]
"""For an offered photo, by its position, a stored one with its position."""


def digest(*parts: str | None) -> str:
    text = "\0".join(part or "" for part in parts)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def text_digest(article: Article, file_of: FileDigest) -> str:
    """Of the title and the paragraphs. An article that has neither is known by its photos."""
    if _has_text(article):
        return digest(article.title, *(text for text in article.texts() if text is not None))
    return digest(*(photo.url or file_of(photo) for _, photo in article.photos()))


def words_digest(article: Article) -> str | None:
    """Of the paragraphs, whatever their case, spacing and punctuation. None if they have no words."""
    return digest(" ".join(words)) if (words := _words(article)) else None


def id_of(article: Article, file_of: FileDigest) -> str:
    """Its own, or one made from what stays the same when it gains a photo."""
    if article.id:
        return article.id
    text = text_digest(article, file_of)
    return digest(article.url, article.date, text) if _has_text(article) else text


def photo_keys(article: Article, file_of: FileDigest) -> set[str]:
    """The digests and URLs of its photos."""
    return {key for _, photo in article.photos() for key in (file_of(photo), photo.url) if key}


def likeness(stored: Article, offered: Article, file_of: FileDigest, is_same_export: bool = False) -> int:
    """How much speaks for `offered` being a corrected form of `stored`. 0 means that it is another article.

    No one field decides: exports number their rows from 1, and headlines and file photos come round again.
    An id counts for more if `is_same_export`: its source still has other articles, unchanged.
    """

    def same(field: str) -> bool:
        return bool(getattr(stored, field)) and getattr(stored, field) == getattr(offered, field)

    def differs(field: str) -> bool:
        return bool(getattr(stored, field) and getattr(offered, field)) and not same(field)

    # An id that was taken has a suffix in the corpus.
    same_id = bool(offered.id and re.fullmatch(rf"{re.escape(offered.id)}(-[0-9a-f]{{8}})?", stored.id or ""))
    ours, theirs = _words(stored), _words(offered)
    same_text = bool(ours) and ours == theirs
    similar_text = 2 * len({*ours} & {*theirs}) >= len({*ours, *theirs})
    same_photo = bool(photo_keys(stored, file_of) & photo_keys(offered, file_of))
    same_caption = bool(_captions(stored) & _captions(offered))
    agreement = sum([same("title"), same("date"), same("url"), same_photo, same_caption, similar_text])

    if (same_id and (same_text or (same("url") and not differs("date")))) or (
        same_id and is_same_export and agreement - similar_text >= 2
    ):
        is_one = True
    elif same_text:
        is_one = same_photo or same("url") or not (offered.id or differs("date"))
    elif (offered.id and not same_id) or differs("url"):
        is_one = False
    elif differs("date"):
        is_one = similar_text + same_photo + same("url") >= 2
    elif same_id:
        is_one = agreement >= 2 if same_photo or same_caption else agreement >= 3
    else:
        is_one = agreement >= 2 and (same_photo or same("url"))
    return is_one * (agreement + same_id + 3 * same_text)


def merge(stored: Article, offered: Article, file_of: FileDigest) -> tuple[Article, list[int]]:
    """Adds photos, and fills in what stored ones lack. Nothing that is stored is changed or dropped.

    Also returns the positions, in the offered article, of photos that are stored with another caption.
    """
    pairs = _pair(stored, offered, file_of)
    body, recaptioned = list(stored.body), []
    after_paragraph = [0, *(i + 1 for i, item in enumerate(body) if isinstance(item, Paragraph))]
    inserts: list[tuple[int, Photo]] = []
    paragraphs = earliest = 0
    for position, item in enumerate(offered.body):
        if isinstance(item, Paragraph):
            paragraphs += 1
        elif position in pairs:
            place, kept = pairs[position]
            body[place], earliest = _filled(kept, item, file_of), max(earliest, place + 1)
            if None not in (kept.caption, item.caption) and kept.caption != item.caption:
                recaptioned.append(position)
        else:
            place = max(earliest, after_paragraph[min(paragraphs, len(after_paragraph) - 1)])
            inserts.append((place, _moved(item, offered, stored)))
    for place, photo in reversed(inserts):
        body.insert(place, photo)
    return replace(stored, body=body), recaptioned


class Earlier(NamedTuple):
    """What the offered article's source gave for it the last time."""

    splits: Collection[str | None]
    dropped_photos: Collection[str]
    """The digests and URLs of those that it no longer gives."""


def correct(
    stored: Article, offered: Article, file_of: FileDigest, earlier: Earlier | None, replaces_photos: bool
) -> Article:
    """The offered article, with the stored one's id and with every stored photo that it does not replace.

    Without `earlier`, the stored one may have come from elsewhere, so a field left empty erases nothing.
    """
    pairs = _pair(stored, offered, file_of)
    swaps = _swaps(stored, offered, pairs, file_of, earlier) if replaces_photos else {}
    # A split that someone set by hand in the corpus holds until the source says something new.
    is_news = offered.split not in earlier.splits if earlier else stored.split_of() != UNUSED
    is_resplit = bool(offered.split) and is_news
    if earlier:
        extra = offered.extra | {key: stored.extra[key] for key in stored.extra.keys() & {AUTO_SPLIT}}
        result = replace(offered, id=stored.id, split=stored.split, extra=extra)
    else:
        fields = {name: getattr(offered, name) or getattr(stored, name) for name in ("title", "url", "date")}
        extra = {key: offered.extra.get(key, value) for key, value in stored.extra.items()}
        result = replace(stored, **fields, extra=extra)
    if is_resplit and (offered.split != stored.split_of() or AUTO_SPLIT in extra):
        extra = {key: value for key, value in extra.items() if key != AUTO_SPLIT}
        result = replace(result, split=offered.split, extra=extra)

    body, remaining = list(offered.body), list(stored.body)
    for position, photo in offered.photos():
        if position not in pairs and position not in swaps:
            body[position] = _moved(photo, offered, result)
            continue
        place, kept = pairs.get(position) or swaps[position]
        photo = _updated(kept, photo, file_of, bool(earlier)) if position in pairs else photo
        split = photo.split or (None if is_resplit and kept.split != UNUSED else kept.split)
        body[position] = remaining[place] = replace(photo, split=split)
    if not earlier and text_digest(stored, file_of) == text_digest(offered, file_of):
        # Nothing says that the stored order of photos, or a paragraph's own keys, are out of date.
        return merge(replace(result, body=remaining), replace(result, body=body), file_of)[0]
    return merge(replace(result, body=body), replace(stored, body=remaining), file_of)[0]


def _swaps(
    stored: Article, offered: Article, pairs: Pairs, file_of: FileDigest, earlier: Earlier | None
) -> Pairs:
    """New photos that take a stored one's place: one with their caption, else one that the source dropped."""
    paired = {place for place, _ in pairs.values()}
    spare = {
        place: photo
        for place, photo in stored.photos()
        if place not in paired
        and (not earlier or any(key in earlier.dropped_photos for key in (file_of(photo), photo.url)))
    }
    by_caption = {photo.caption: place for place, photo in spare.items() if photo.caption}
    new = {position: photo for position, photo in offered.photos() if position not in pairs}
    swaps = {}
    for position, photo in new.items():
        if (place := by_caption.pop(photo.caption or "", None)) is not None:
            swaps[position] = place, spare.pop(place)
    others = (position for position in new if position not in swaps)
    return swaps | dict(zip(others, spare.items() if earlier else (), strict=False))


def _pair(stored: Article, offered: Article, file_of: FileDigest) -> Pairs:
    """The offered photos that are stored."""
    pairs: Pairs = {}
    free = dict(stored.photos())
    # One file may stand twice with two captions, so those that agree in both are paired first.
    rounds: list[Callable[[Photo], list[object]]] = [
        lambda photo: [(name, photo.caption) for name in _names(photo, file_of) if name],
        lambda photo: [name for name in _names(photo, file_of) if name],
        lambda photo: [photo.caption],
    ]
    for keys_of in rounds:
        waiting = defaultdict(list)
        for place, kept in free.items():
            for key in keys_of(kept):
                waiting[key].append(place)
        for position, photo in (each for each in offered.photos() if each[0] not in pairs):
            for place in sorted(x for key in keys_of(photo) for x in waiting[key][:_CANDIDATES_PER_KEY]):
                if _same_photo(free[place], photo, file_of):
                    for key in keys_of(free[place]):
                        waiting[key].remove(place)
                    pairs[position] = place, free.pop(place)
                    break
    return pairs


def _names(photo: Photo, file_of: FileDigest) -> tuple[str | None, ...]:
    return file_of(photo), photo.url, photo.id


def _same_photo(one: Photo, other: Photo, file_of: FileDigest) -> bool:
    agreement = _agreement(one, other, file_of)
    if one.caption != other.caption:
        return agreement[:1] == [True]
    # A file that was retouched or fetched in another size is the same photo. An id alone may be reused.
    return not agreement or any(agreement[:2])


def _agreement(one: Photo, other: Photo, file_of: FileDigest) -> list[bool]:
    """Whether their files, URLs and ids are the same, for each that both have."""
    names = zip(_names(one, file_of), _names(other, file_of), strict=True)
    return [ours == theirs for ours, theirs in names if ours and theirs]


def _filled(kept: Photo, other: Photo, file_of: FileDigest) -> Photo:
    return replace(
        kept,
        path=other.path if other.path and not file_of(kept) else kept.path,
        caption=other.caption if kept.caption is None else kept.caption,
        url=kept.url or other.url,
        features=other.features | kept.features,
    )


def _updated(kept: Photo, offered: Photo, file_of: FileDigest, erases: bool) -> Photo:
    if _agreement(kept, offered, file_of)[:1] == [False]:
        return offered  # the stored file and features are another picture's
    photo = _filled(offered, kept, file_of)
    credit = photo.credit or kept.credit
    return photo if erases else replace(photo, credit=credit, id=kept.id, extra=kept.extra)


def _moved(photo: Photo, origin: Article, target: Article) -> Photo:
    """Keeps it in the split that its own article gave it."""
    is_elsewhere = origin.split and target.split_of() not in (origin.split_of(), UNUSED)
    return replace(photo, split=origin.split_of(photo)) if is_elsewhere else photo


def _has_text(article: Article) -> bool:
    return bool(article.url or article.title) or len(article.photos()) < len(article.body)


def _words(article: Article) -> list[str]:
    return _WORD.findall(" ".join(filter(None, article.texts())).casefold())


def _captions(article: Article) -> set[str]:
    return {photo.caption for _, photo in article.photos() if photo.caption}
