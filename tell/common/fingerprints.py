"""Short values that change when a file, or a part's settings or code, does."""

import functools
import hashlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

from tell import __version__

BUILT_FROM = "_config_section"
"""The attribute in which a part has the config section that it was built from."""

# A file this young could change again without its timestamps showing it.
SETTLING_NANOSECONDS = 2 * 10**9


class FileState(NamedTuple):
    """What shows a change to a file without reading it. A missing file has zeros."""

    inode: int = 0
    size: int = 0
    modified: int = 0
    changed: int = 0

    def is_settled(self) -> bool:
        """Whether a later change is sure to show. Cache nothing by a state that is not."""
        return time.time_ns() - self.changed > SETTLING_NANOSECONDS

    def __bytes__(self) -> bytes:
        return b"%d %d %d %d," % self


def file_state(path: Path | str) -> FileState:
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the time)
    except (OSError, ValueError):
        return FileState()
    return FileState(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def file_digest(path: Path) -> bytes:
    """The SHA-256 of its content, which stays the same when it is copied or moved."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def settings_digest(value: Any) -> str | None:
    """Of anything that JSON can hold, and of paths, classes and parts, for this release of tell.

    A part counts by its settings and its class's code. None if something in `value` cannot count.
    """
    try:
        text = json.dumps([__version__, value], sort_keys=True, default=_settings)
    except (TypeError, ValueError):
        return None
    return hashlib.sha256(text.encode()).hexdigest()[:24]


@functools.cache
def code_digest(module: str) -> str:
    """Of the module's file, so that no result outlives an edit to a plugin."""
    try:
        return file_digest(Path(sys.modules[module].__file__ or "")).hex()
    except (KeyError, AttributeError, OSError):  # built in, or typed at a prompt
        return ""


def _settings(part: object) -> Any:
    if isinstance(part, Path):
        return str(part)
    if isinstance(part, bytes):
        return part.hex()
    if isinstance(part, type):
        return [part.__module__, part.__qualname__, [code_digest(each.__module__) for each in part.__mro__]]
    section = vars(part).get(BUILT_FROM)  # which covers whatever a constructor keeps privately
    settings = {
        name: value
        for name, value in vars(part).items()
        if not name.startswith("_") or (section is None and isinstance(value, str | int | float | Path))
    }
    return [type(part), section, settings]
