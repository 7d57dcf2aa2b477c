"""Counts and reports what could not be used."""

import logging
from collections import Counter

logger = logging.getLogger(__name__)

_SHOWN_PER_REASON = 10


class Skips:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()

    def add(self, reason: str, where: str, detail: str) -> None:
        self.counts[reason] += 1
        level = logging.WARNING if self.counts[reason] <= _SHOWN_PER_REASON else logging.DEBUG
        logger.log(level, "%s: %s: %s.", where, reason, detail.rstrip("."))

    def summary(self) -> str:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.counts.most_common())
        hidden = any(count > _SHOWN_PER_REASON for count in self.counts.values())
        return f"Skipped {self.counts.total():,} ({reasons}).{' --verbose lists them all.' * hidden}"
