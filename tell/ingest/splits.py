"""Splits for the articles that came without one: by time where they have dates, else by a hash.

As an archive grows, its latest articles are held out and earlier ones pass on towards `train`. Nothing moves
the other way, since a model may have been trained on it.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from tell.data.article import SPLITS
from tell.ingest.index import Entry, Index

_SHARE = 0.1
_MOST = {"test": 8375, "valid": 2978}  # articles, as in the paper's Table 2


class Assigned(NamedTuple):
    split_by: dict[str, int]
    """How many new articles got their split in each way."""
    moved: int
    """How many stored articles changed theirs."""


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


def assign_splits(index: Index, duplicates: list[list[Entry]], counts_pending: bool) -> Assigned:
    """Only articles with a captioned photo count towards a split's size.

    Args:
        duplicates: All the articles, in groups that must share a split.
        counts_pending: Whether a photo counts that has yet to be downloaded.
    """
    usable = {entry for entry in index.entries if _is_usable(entry, index, counts_pending)}
    usable = usable if len(usable) >= len(SPLITS) else set(index.entries)
    new = [entry for entry in index.entries if entry.split is None]
    has_dates = len({entry.date for entry in index.entries} - {None}) > 1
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
        group.split = group.stored_in or (
            "test" if share < _SHARE else "valid" if share < 2 * _SHARE else "train"
        )
    present = Counter(split for entry in settled for split in _fixed_splits(entry) or {chosen[entry]})
    _fill_empty_splits([group for group in groups if group.size], present)

    chosen |= {entry: group.split for group in groups for entry in group.entries}
    changed = [entry for entry, split in chosen.items() if split != entry.split]
    for entry in changed:
        index.set_split(entry, chosen[entry])
    by_time = sum(has_dates and entry.date is not None for entry in new)
    given = sum(entry.line is None for entry in index.entries) - len(new)
    moved = sum(entry.line is not None for entry in changed)
    return Assigned({"given": given, "time": by_time, "hash": len(new) - by_time}, moved)


def held_out_sizes(movable: int, present: dict[str, int]) -> dict[str, int]:
    """How many of the movable articles each held-out split lacks, test first. A full one is left out."""
    total = movable + sum(present.get(split, 0) for split in SPLITS)
    share = max(1, round(_SHARE * total)) if total >= len(SPLITS) else 0
    sizes = {split: max(0, min(share, most) - present.get(split, 0)) for split, most in _MOST.items()}
    spare = movable if "train" in present else movable - 1
    scale = min(1, spare / max(1, sum(sizes.values())))
    return {split: int(size * scale) for split, size in sizes.items() if size * scale >= 1}


def _is_usable(entry: Entry, index: Index, counts_pending: bool) -> bool:
    captioned = (photo for photo in entry.photos if photo.caption_length is not None)
    return any(
        each.path in index.files.digests or (counts_pending and index.is_pending(each)) for each in captioned
    )


def _fixed_splits(entry: Entry) -> set[str]:
    if entry.is_movable:
        return {photo.split for photo in entry.photos if photo.has_own_split}
    return {photo.split for photo in entry.photos} or {entry.split or "train"}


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
