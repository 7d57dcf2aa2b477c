"""Splits for the new articles that came without one: by time where they have dates, else by a hash."""

import logging
from collections import deque
from typing import NamedTuple

from tell.data.article import SPLITS
from tell.ingest.index import Index

logger = logging.getLogger(__name__)

_SHARE = 0.1
_MOST = {"test": 8375, "valid": 2978}  # articles, as in the paper's Table 2
_HASH = "coalesce(words, text)"  # of the text, so that copies of an article stay together

Cut = tuple[str, str, str]
"""The date, hash and id at which a split starts."""


class _Span(NamedTuple):
    articles: int
    first: str
    last: str


def assign_splits(index: Index, counts_pending: bool) -> dict[str, int]:
    """Returns how many new articles got theirs in each way.

    Only articles with a captioned photo count towards a split's size. With `counts_pending`, so do those
    whose photo has yet to be downloaded.
    """
    run = index.database.execute
    run("CREATE TABLE usable (n INTEGER PRIMARY KEY)")
    found = "SELECT DISTINCT n FROM photos WHERE is_captioned AND (digest NOTNULL OR is_pending AND ?)"
    if run(f"INSERT INTO usable {found}", (counts_pending,)).rowcount < len(SPLITS):
        run("INSERT OR IGNORE INTO usable SELECT n FROM articles")

    by_time = 0
    if index.value("SELECT count(DISTINCT date) FROM articles") > 1:
        by_time = _split_by_time(index)
    ends = [f"{int(share * 2**32):08x}" for share in (_SHARE, 2 * _SHARE)]
    by_hash = run(
        f"UPDATE articles SET split = CASE WHEN {_HASH} < ? THEN 'test' WHEN {_HASH} < ? THEN 'valid' "
        "ELSE 'train' END WHERE is_open AND split ISNULL",
        ends,
    ).rowcount
    _fill_empty_splits(index)
    given = index.value("SELECT count(*) FROM articles WHERE offset ISNULL AND NOT is_open")
    return {"given": given, "time": by_time, "hash": by_hash}


def _split_by_time(index: Index) -> int:
    run = index.database.execute
    dated = "FROM articles JOIN usable USING (n) WHERE date NOTNULL AND"
    days = run(f"SELECT date, count(*) {dated} is_open GROUP BY date ORDER BY date DESC").fetchall()
    rows = run(
        f"SELECT coalesce(split, 'train'), count(*), min(date), max(date) {dated} NOT is_open GROUP BY 1"
    )
    spans = {split: _Span(*span) for split, *span in rows if split in SPLITS}
    cuts = _standing_cuts(days, spans)
    if cuts is None:
        if days and spans:
            logger.info("The new articles are split by time among themselves, to keep the splits' sizes.")
        sizes = _sizes(sum(count for _, count in days), {name: each.articles for name, each in spans.items()})
        cuts = _cuts_between_days(days, sizes) or _exact_cuts(index, sizes)

    count = run("UPDATE articles SET split = 'train' WHERE is_open AND date NOTNULL").rowcount
    for split in ("valid", "test"):
        if split in cuts:
            later = f"date NOTNULL AND (date, {_HASH}, id) >= (?, ?, ?)"
            run(f"UPDATE articles SET split = ? WHERE is_open AND {later}", (split, *cuts[split]))
    return count


def _standing_cuts(days: list[tuple[str, int]], spans: dict[str, _Span]) -> dict[str, Cut] | None:
    """The corpus's own dates, if it is split by time, and they leave half of it for training."""
    if len(spans) < len(SPLITS):
        return None
    train, valid, test = (spans[split] for split in SPLITS)
    trained = train.articles + sum(count for day, count in days if day < valid.first)
    total = sum(each.articles for each in spans.values()) + sum(count for _, count in days)
    if train.last > valid.first or valid.last > test.first or 2 * trained < total:
        return None
    return {"test": (test.first, "", ""), "valid": (valid.first, "", "")}


def _sizes(new: int, present: dict[str, int]) -> dict[str, int]:
    """How many of the new articles each held-out split lacks, test first. One that lacks none is left out."""
    total = new + sum(present.values())
    share = max(1, round(_SHARE * total)) if total >= len(SPLITS) else 0
    sizes = {split: max(0, min(share, most) - present.get(split, 0)) for split, most in _MOST.items()}
    spare = new if "train" in present else new - 1
    scale = min(1, spare / max(1, sum(sizes.values())))
    return {split: int(size * scale) for split, size in sizes.items() if size * scale >= 1}


def _cuts_between_days(days: list[tuple[str, int]], sizes: dict[str, int]) -> dict[str, Cut] | None:
    """Keeps one day's stories together, unless that takes half of what training should have."""
    left, cuts = deque(days), {}
    for split, size in sizes.items():
        taken = 0
        while left and (not taken or taken + left[0][1] / 2 < size):
            day, count = left.popleft()
            taken += count
            cuts[split] = (day, "", "")
    due = sum(count for _, count in days) - sum(sizes.values())
    return cuts if len(cuts) == len(sizes) and 2 * sum(count for _, count in left) >= due else None


def _exact_cuts(index: Index, sizes: dict[str, int]) -> dict[str, Cut]:
    query = (
        f"SELECT date, {_HASH}, id FROM articles JOIN usable USING (n) WHERE is_open AND date NOTNULL "
        "ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1 OFFSET ?"
    )
    cuts, taken = {}, 0
    for split, size in sizes.items():
        taken += size
        cuts[split] = index.database.execute(query, (taken - 1,)).fetchone()
    return cuts


def _fill_empty_splits(index: Index) -> None:
    """A hash can leave a small corpus without a split. The largest then gives up one new article."""
    if index.value("SELECT count(*) FROM usable") < len(SPLITS):
        return
    usable = "FROM articles JOIN usable USING (n)"
    for split, order in (("train", "ASC"), ("test", "DESC"), ("valid", "DESC")):
        if index.value("SELECT 1 FROM placed JOIN usable USING (n) WHERE part = ?", split):
            continue
        donor = index.value(
            f"SELECT coalesce(split, 'train') {usable} GROUP BY 1 HAVING count(*) > 1 AND max(is_open) "
            "ORDER BY count(*) DESC, 1"
        )
        chosen = f"SELECT n {usable} WHERE is_open AND split = ? ORDER BY date {order}, {_HASH}, id LIMIT 1"
        index.database.execute(f"UPDATE articles SET split = ? WHERE n = ({chosen})", (split, donor))
