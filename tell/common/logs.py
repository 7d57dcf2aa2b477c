"""Logs go to standard error, and to a run's out.log."""

import logging
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_logger = logging.getLogger("tell")


def printable(text: str) -> str:
    """Text from a corpus or a model must not be able to drive the terminal."""
    return _CONTROL.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def log_usage(usage: Mapping[str, int] | None) -> None:
    """What a chat server was asked for, if anything."""
    if usage and any(usage.values()):
        line = "Tokens used: {prompt_tokens:,} in and {completion_tokens:,} out. "
        line += "Replies: {requests:,} new, {cached:,} cached."
        _logger.info("%s", line.format_map(usage))


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        # Looked up at each call, since a progress bar swaps sys.stderr to keep lines above itself.
        print(prefix + printable(record.getMessage()), file=sys.stderr, flush=True)


def log_to_stderr(level: int) -> None:
    _logger.handlers = [_StandardError(level)]
    _logger.setLevel(logging.DEBUG)
    _logger.propagate = False


@contextmanager
def shown() -> Iterator[None]:
    """For calls from Python. They log as the commands do, unless the program has set logging up itself."""
    level, handler = _logger.level, _StandardError(logging.INFO)
    if not _logger.hasHandlers():
        _logger.addHandler(handler)
    if level == logging.NOTSET:
        _logger.setLevel(min(logging.INFO, _logger.getEffectiveLevel()))
    try:
        yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)


def is_quiet() -> bool:
    return any(isinstance(each, _StandardError) and each.level > logging.INFO for each in _logger.handlers)


class _Backlog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


class _File(logging.FileHandler):
    """A log that cannot be written stops no work, which may yet save a checkpoint."""

    _has_warned = False

    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        if not isinstance(error, OSError):
            super().handleError(record)
        elif not self._has_warned:
            self._has_warned = True
            _logger.warning(
                "%s: %s, so it may lack lines. Free some disk.", self.baseFilename, error.strerror
            )

    def close(self) -> None:
        with suppress(OSError):  # of the lines that were warned of
            super().close()


class LogFile:
    """Holds records until `open`, so that what is said before a run folder exists reaches its log."""

    def __init__(self) -> None:
        self._backlog = _Backlog()
        self._handler: logging.Handler = self._backlog

    def open(self, path: Path) -> None:
        _logger.removeHandler(self._handler)
        self._handler = _File(path, encoding="utf-8", errors="backslashreplace")
        self._handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        for record in self._backlog.records:
            self._handler.handle(record)
        _logger.addHandler(self._handler)

    @contextmanager
    def recording(self) -> Iterator["LogFile"]:
        _logger.addHandler(self._handler)
        try:
            yield self
        finally:
            _logger.removeHandler(self._handler)
            self._handler.close()
