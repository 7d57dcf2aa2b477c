"""Articles that share a text or a photo. In two splits, they make scores look better than they are."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from tell.common.cache import Cache
from tell.common.errors import DataError
from tell.data.article import UNUSED
from tell.data.images import load_image
from tell.ingest.copies import THUMBNAIL_SIDE, CorpusFiles, thumbnail_of
from tell.ingest.index import Entry, Index

_NAMED_PER_SPLIT = 20
_BANDS = 6
_COMPARED_PER_BAND = 8  # keeps the search linear where many images share a layout, as charts do
_EDGE = 4  # of 255, as are the next three. Above 0, so that noise in a flat sky doesn't count
_LEAST_CONTRAST = 16
_MEAN_DIFFERENCE = 2.5
_LARGEST_DIFFERENCE = 14


class _Place(NamedTuple):
    """Of one photo in the corpus."""

    split: str
    entry: Entry
    path: str | None
    file: str | None
    """Its digest."""


class _Sets:
    """Union-find."""

    def __init__(self) -> None:
        self._parents: dict[Hashable, Hashable] = {}

    def root(self, item: Hashable) -> Hashable:
        while (parent := self._parents.get(item, item)) != item:
            self._parents[item] = self._parents.get(parent, parent)
            item = parent
        return item

    def join(self, one: Hashable, other: Hashable) -> None:
        self._parents[self.root(one)] = self.root(other)


class Duplicates:
    def __init__(self, index: Index) -> None:
        self._index, self._pictures = index, _Sets()
        digests = index.files.digests
        used = {digests.get(photo.path or "") for entry in index.entries for photo in entry.photos}
        for pair in _similar_photos(_thumbnails(sorted(filter(None, used)), index.files)):
            self._pictures.join(*pair)

    def groups(self) -> list[list[Entry]]:
        """All the articles, with those together that must share a split."""
        entries, sharers = self._index.entries, defaultdict(set)
        for entry in entries:
            photos = [photo for photo in entry.photos if photo.split != UNUSED]
            files = [self._index.files.digests.get(photo.path or "") for photo in photos]
            keys = [entry.words, *map(self._pictures.root, files), *(photo.url for photo in photos)]
            for key in filter(None, keys if photos else ()):
                sharers[key].add(entry)
        linked, groups = _Sets(), defaultdict(list)
        for first, *others in sharers.values():
            # What most of the articles have is a logo or a placeholder, and would leave nothing to hold out.
            for other in others if len(others) < max(2, len(entries) // 2) else ():
                linked.join(first, other)
        for entry in entries:
            groups[linked.root(entry)].append(entry)
        return list(groups.values())

    def across_splits(self) -> Iterator[dict[str, Any]]:
        """One record for each photo or text that is in more than one."""
        places = [
            _Place(photo.split, entry, photo.path, self._index.files.digests.get(photo.path or ""))
            for entry in self._index.entries
            for photo in entry.photos
            if photo.split != UNUSED
        ]
        for found in _in_several_splits(places, lambda place: place.file):
            yield _record("same photo", found)
        for found in _in_several_splits(places, lambda place: place.entry.words):
            yield _record("same text", [place._replace(path=None, file=None) for place in found])
        for found in _in_several_splits(places, lambda place: self._pictures.root(place.file)):
            if len({place.file for place in found}) > 1:
                yield _record("similar photo", found)


def _in_several_splits(places: list[_Place], key: Callable[[_Place], Hashable]) -> list[list[_Place]]:
    groups = defaultdict(list)
    for place in places:
        groups[key(place)].append(place)
    return [each for name, each in groups.items() if name and len({place.split for place in each}) > 1]


def _record(kind: str, places: list[_Place]) -> dict[str, Any]:
    counts: Counter[str] = Counter()
    articles = []
    for split, entry, path, _ in sorted(dict.fromkeys(places), key=lambda place: place.split):
        counts[split] += 1
        if counts[split] <= _NAMED_PER_SPLIT:
            articles.append({"id": entry.id, "split": split} | ({"path": path} if path else {}))
    return {"kind": kind, "splits": dict(counts), "articles": articles}


def _thumbnails(digests: list[str], files: CorpusFiles) -> dict[str, bytes]:
    """From this run, else from the cache, else from the photo."""
    cache, new = Cache("thumbnails"), files.thumbnails
    cached = cache.get(digest.encode() for digest in digests if digest not in new)
    for digest in digests:
        if digest not in new and digest.encode() not in cached and (file := files.find(files.paths[digest])):
            with contextlib.suppress(DataError):
                new[digest] = thumbnail_of(load_image(file))
    cache.put({digest.encode(): thumbnail for digest, thumbnail in new.items()})
    return {digest: found for digest in digests if (found := new.get(digest) or cached.get(digest.encode()))}


def _similar_photos(thumbnails: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    """Pairs of digests. Two copies nearly always have the same edges in one of several interleaved bands."""
    bands = [defaultdict[bytes, list[tuple[float, str]]](list) for _ in range(_BANDS)]
    for digest, thumbnail in thumbnails.items():
        grey = np.frombuffer(thumbnail, np.uint8).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3).mean(axis=2)
        if grey.std() >= _LEAST_CONTRAST:  # a plainer image cannot be told from others
            edges, photo = (np.diff(grey, axis=1) > _EDGE).tobytes(), (grey.mean(), digest)
            for number, band in enumerate(bands):
                band[edges[number::_BANDS]].append(photo)
    for photos in (sorted(each) for band in bands for each in band.values() if len(each) > 1):
        for number, (brightness, digest) in enumerate(photos):
            for other_brightness, other in photos[number + 1 : number + 1 + _COMPARED_PER_BAND]:
                is_near = other_brightness - brightness <= _MEAN_DIFFERENCE
                if is_near and _are_alike(thumbnails[digest], thumbnails[other]):
                    yield digest, other


def _are_alike(one: bytes, other: bytes) -> bool:
    difference = np.abs(np.frombuffer(one, np.uint8).astype(np.int16) - np.frombuffer(other, np.uint8))
    return bool(difference.max() <= _LARGEST_DIFFERENCE and difference.mean() <= _MEAN_DIFFERENCE)
