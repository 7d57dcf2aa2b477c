"""Progress with rate and time left: a bar on a terminal, plain lines elsewhere."""

import logging
import os
import sys
import time
from typing import Self

from rich import progress as bars
from rich.console import Console

from tell.common.logs import is_quiet

logger = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 20


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"


def format_bytes(size: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size / 1e3:.0f} kB"


def _wants_bar() -> bool:
    plain = os.environ.get("FILE_FRIENDLY_LOGGING", "").lower() == "true"
    return sys.stderr.isatty() and not plain and not is_quiet()


class Progress:
    """A context manager for work of `total` units, of which `done` were finished by an earlier process."""

    def __init__(self, title: str, total: int, unit: str = "examples", done: int = 0) -> None:
        self._title, self._total, self._unit = title, total, unit
        self._done = self._done_before = done
        self._started = self._last_line = time.monotonic()
        self._bar = bars.Progress(
            bars.TextColumn(title, markup=False),
            bars.BarColumn(bar_width=20),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, soft_wrap=True),
            transient=True,
            redirect_stdout=False,
            disable=not _wants_bar(),
        )
        self._task = self._bar.add_task("", total=total, completed=done)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    @property
    def elapsed(self) -> float:
        return max(time.monotonic() - self._started, 1e-9)

    @property
    def rate(self) -> float:
        return (self._done - self._done_before) / self.elapsed

    @property
    def seconds_left(self) -> float:
        return (self._total - self._done) / max(self.rate, 1e-9)

    def advance(self, units: int, note: str = "") -> None:
        self._done += units
        status = (
            f"{self._done:,}/{self._total:,} {self._unit}, {self.rate:,.1f}/s, "
            f"{format_duration(self.seconds_left)} left{note and ', '}{note}"
        )
        self._bar.update(self._task, completed=self._done, description=status)
        if time.monotonic() - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            logger.log(logging.INFO if self._bar.disable else logging.DEBUG, "%s: %s", self._title, status)
