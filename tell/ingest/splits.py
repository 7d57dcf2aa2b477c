"""Splits for the articles that came without one: by time where they have dates, else by a hash.

As an archive grows, its latest articles are held out and earlier ones pass on towards `train`. Nothing moves
the other way, since a model may have been trained on it. Articles that share a text or a photo get one
split, since in two they make scores look better than they are.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from tell.common.cache import Cache
from tell.common.errors import DataError
from tell.data.article import SPLITS, UNUSED
from tell.data.images import load_image
from tell.ingest.copies import THUMBNAIL_SIDE, CorpusFiles, thumbnail_of
from tell.ingest.corpus_folder import Entry, IndexedPhoto, OutputCorpus

_SHARE = 0.1
_MOST = {"test": 8375, "valid": 2978}  # articles, as in the paper's Table 2

_NAMED_PER_SPLIT = 20
_BANDS = 6
_COMPARED_PER_BAND = 8  # keeps the search linear where many images share a layout, as charts do
_EDGE = 4  # of 255, as are the next three. Above 0, so that noise in a flat sky doesn't count
_LEAST_CONTRAST = 16
_MEAN_DIFFERENCE = 2.5
_LARGEST_DIFFERENCE = 14


@dataclass
class _Group:
    """Duplicates of each other whose one split is still to be chosen."""

    entries: list[Entry]
    size: int
    date: str | None
    hash: str
    stored_in: str | None
    """The split nearest to `train` that one of them has now."""
    split: str = "train"


def assign_splits(
    corpus: OutputCorpus, duplicates: list[list[Entry]], counts_pending: bool
) -> tuple[dict[str, int], int]:
    """Returns how many new articles got their split in each way, and how many stored ones changed theirs.

    Args:
        duplicates: All the articles, in groups that must share a split.
        counts_pending: Whether a photo counts that has yet to be downloaded.
    """

    def is_usable(photo: IndexedPhoto) -> bool:
        has_file = corpus.digest_of(photo) or (counts_pending and corpus.is_pending(photo))
        return bool(has_file) and photo.caption_length is not None

    # Only articles with a captioned photo count towards a split's size.
    usable = {entry for entry in corpus.entries if any(map(is_usable, entry.photos))}
    usable = usable if len(usable) >= len(SPLITS) else set(corpus.entries)
    new = [entry for entry in corpus.entries if entry.split is None]
    has_dates = len({entry.date for entry in corpus.entries} - {None}) > 1
    chosen: dict[Entry, str] = {}
    groups = []
    for members in duplicates:
        movable = [entry for entry in members if entry.is_movable]
        stored_in = _nearest_to_train({entry.split for entry in movable})
        fixed = _nearest_to_train({split for entry in members for split in _fixed_splits(entry)})
        if split := fixed or (None if new else stored_in):
            chosen |= dict.fromkeys(movable, split)
        elif movable:
            date = min(filter(None, (entry.date for entry in movable)), default=None) if has_dates else None
            text = min(entry.words or entry.text for entry in movable)
            groups.append(_Group(movable, len(usable.intersection(movable)), date, text, stored_in))

    settled = [entry for entry in usable if entry in chosen or not entry.is_movable]
    dated = Counter(chosen.get(entry) or entry.split or "train" for entry in settled if entry.date)
    _split_by_time([group for group in groups if group.date], dated)
    for group in (group for group in groups if not group.date):
        share = int(group.hash[:8], 16) / 2**32
        by_hash = "test" if share < _SHARE else "valid" if share < 2 * _SHARE else "train"
        group.split = group.stored_in or by_hash
    present = Counter(split for entry in settled for split in _fixed_splits(entry) or {chosen[entry]})
    _fill_empty_splits([group for group in groups if group.size], present)

    chosen |= {entry: group.split for group in groups for entry in group.entries}
    changed = [entry for entry, split in chosen.items() if split != entry.split]
    for entry in changed:
        corpus.set_split(entry, chosen[entry])
    by_time = sum(has_dates and entry.date is not None for entry in new)
    given = sum(entry.line is None for entry in corpus.entries) - len(new)
    moved = sum(entry.line is not None for entry in changed)
    return {"given": given, "time": by_time, "hash": len(new) - by_time}, moved


def held_out_sizes(movable: int, present: dict[str, int]) -> dict[str, int]:
    """How many of the movable articles each held-out split lacks, test first. A full one is left out."""
    total = movable + sum(present.get(split, 0) for split in SPLITS)
    share = max(1, round(_SHARE * total)) if total >= len(SPLITS) else 0
    sizes = {split: max(0, min(share, most) - present.get(split, 0)) for split, most in _MOST.items()}
    spare = movable if "train" in present else movable - 1
    scale = min(1, spare / max(1, sum(sizes.values())))
    return {split: int(size * scale) for split, size in sizes.items() if size * scale >= 1}


def _fixed_splits(entry: Entry) -> set[str]:
    if entry.is_movable:
        return {photo.split for photo in entry.photos if photo.has_own_split}
    return entry.splits()


def _nearest_to_train(splits: set[str | None]) -> str | None:
    return next((split for split in SPLITS if split in splits), None)


def _split_by_time(groups: list[_Group], present: dict[str, int]) -> None:
    """Keeps one day's stories together, unless that takes half of what training should have."""
    groups.sort(key=lambda group: (group.date, group.hash), reverse=True)
    total = sum(group.size for group in groups)
    sizes = held_out_sizes(total, present)
    taken = _hold_out(groups, sizes, together=lambda group: group.date)
    if not all(taken) or 2 * (total - sum(taken)) < total - sum(sizes.values()):
        _hold_out(groups, sizes, together=id)


def _hold_out(
    groups: list[_Group], sizes: dict[str, int], together: Callable[[_Group], Hashable]
) -> list[int]:
    """Fills each split from the first groups that may go there. Returns how many articles each got."""
    for group in groups:
        group.split = "train"
    counts = dict.fromkeys(sizes, 0)
    for split, size in sizes.items():
        # A large group of duplicates would be most of a held-out split.
        free = [each for each in groups if each.split == "train" and each.size <= max(size, 2)]
        allowed = (each for each in free if each.stored_in in (None, "test", split))
        for block in (list(block) for _, block in groupby(allowed, together)):
            count = sum(group.size for group in block)
            if counts[split] and counts[split] + count / 2 >= size:
                break
            counts[split] += count
            for group in block:
                group.split = split
    return list(counts.values())


def _fill_empty_splits(groups: list[_Group], settled: Counter[str]) -> None:
    """A hash can leave a small corpus without a split. The largest then gives up one new article."""
    if sum(group.size for group in groups) + settled.total() < len(SPLITS):
        return
    for split, pick in (("train", min), ("test", max), ("valid", max)):
        counts = settled + Counter(group.split for group in groups)
        # Nothing is of use without `train`, so it may take another split's last.
        is_spare = {name: count > 1 or split == "train" for name, count in counts.items()}
        spare = [group for group in groups if is_spare[group.split] and not group.stored_in]
        if spare and not counts[split]:
            donor = max(spare, key=lambda group: (counts[group.split], group.size)).split
            offered = (group for group in spare if group.split == donor)
            pick(offered, key=lambda group: (group.date or "", group.hash)).split = split


class _UnionFind:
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
    """Finds the articles that have the same words, the same photo, or that photo saved again."""

    def __init__(self, corpus: OutputCorpus) -> None:
        self._corpus, self._pictures = corpus, _UnionFind()
        digests = {corpus.digest_of(photo) for _, photo in self._photos()}
        for pair in _similar_photos(_thumbnails(sorted(filter(None, digests)), corpus.files)):
            self._pictures.join(*pair)

    def groups(self) -> list[list[Entry]]:
        """All the articles, with those together that must share a split."""
        entries, sharers = self._corpus.entries, defaultdict(set)
        for entry, photo in self._photos():
            picture = self._pictures.root(self._corpus.digest_of(photo))
            for key in filter(None, (entry.words, picture, photo.url)):
                sharers[key].add(entry)
        linked, groups = _UnionFind(), defaultdict(list)
        for first, *others in sharers.values():
            # What most of the articles have is a logo or a placeholder, and would leave nothing to hold out.
            for other in others if len(others) < max(2, len(entries) // 2) else ():
                linked.join(first, other)
        for entry in entries:
            groups[linked.root(entry)].append(entry)
        return list(groups.values())

    def across_splits(self) -> Iterator[dict[str, Any]]:
        """One record for each photo or text that is in more than one."""
        places = defaultdict[tuple[str, Hashable], list[tuple[str, Entry, str | None]]](list)
        for entry, photo in self._photos():
            file, place = self._corpus.digest_of(photo), (photo.split, entry, photo.path)
            places["same photo", file].append(place)
            places["similar photo", self._pictures.root(file)].append(place)
            places["same text", entry.words].append((photo.split, entry, None))
        for (kind, key), found in places.items():
            is_repeat = kind == "similar photo" and found == places.get(("same photo", key))
            if key and not is_repeat and len({split for split, _, _ in found}) > 1:
                yield _record(kind, found)

    def _photos(self) -> Iterator[tuple[Entry, IndexedPhoto]]:
        return ((entry, x) for entry in self._corpus.entries for x in entry.photos if x.split != UNUSED)


def _record(kind: str, places: list[tuple[str, Entry, str | None]]) -> dict[str, Any]:
    """`places` are the split, the article and the path of each photo."""
    counts: Counter[str] = Counter()
    articles = []
    for split, entry, path in sorted(dict.fromkeys(places), key=lambda place: place[0]):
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
            with suppress(DataError):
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
