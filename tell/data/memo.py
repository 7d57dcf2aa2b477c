"""Remembers the result of a pass over a corpus, until a file that the pass read changes.

That only saves time, so an unusable cache is ignored.
"""

import contextlib
import functools
import hashlib
import io
import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tell import __version__
from tell.common.files import atomic, cache_dir
from tell.common.locks import locked
from tell.config.schema import section_of

Arrays = dict[str, np.ndarray]

# A file this young could change again without its timestamps showing it.
SETTLING_NANOSECONDS = 2 * 10**9

_VERSION = 1


class Watch:
    """The files that a pass depends on. Add each before reading it, whether or not it exists."""

    def __init__(self) -> None:
        self.paths, self.states, self.is_reliable = io.BytesIO(), hashlib.sha256(), True
        self._last: Path | None = None

    def add(self, path: Path) -> None:
        if path == self._last:  # a file that many photos share
            return
        self._last, name = path, str(path.absolute())
        state, changed = _state(name)
        self.paths.write(name.encode(errors="surrogatepass") + b"\n")
        self.states.update(state)
        if time.time_ns() - changed <= SETTLING_NANOSECONDS:
            self.is_reliable = False


def key_digest(key: Any) -> str | None:
    """Objects in `key` count by their settings and their classes' code. None if some cannot count."""
    try:
        text = json.dumps([__version__, _VERSION, key], sort_keys=True, default=_settings)
    except (TypeError, ValueError):
        return None
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def memo_file(name: str) -> Path:
    return cache_dir() / "passes" / name


def remember(
    key: Any, compute: Callable[[Watch], Arrays], still_holds: Callable[[Arrays], bool] = lambda _: True
) -> Arrays:
    """`key` is all that the result depends on, besides the files that `compute` watches."""
    if (digest := key_digest(key)) is None:
        return compute(Watch())
    file = memo_file(f"{digest}.npz")
    if (known := recall(file)) and still_holds(known):
        return known
    with contextlib.ExitStack() as stack:
        # Of a run's processes, one makes the pass, and the others read its result.
        with contextlib.suppress(OSError, NotImplementedError):
            stack.enter_context(locked(file.with_suffix(".lock"), "reading the corpus"))
        if not (known := recall(file)) or not still_holds(known):
            known = compute(watch := Watch())
            save(file, known, watch)
        return known


def save(file: Path, result: Arrays, watch: Watch) -> None:
    if watch.is_reliable:
        watched = {"_paths": watch.paths.getvalue(), "_states": watch.states.digest()}
        arrays = result | {name: np.frombuffer(each, np.uint8) for name, each in watched.items()}
        with contextlib.suppress(OSError), atomic(file) as temporary, temporary.open("wb") as stream:
            np.savez(stream, **arrays)  # type: ignore[arg-type]


def recall(file: Path) -> Arrays | None:
    """What was saved, unless it is damaged or a watched file has changed."""
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            known = dict(stored)
        paths, states = known.pop("_paths"), known.pop("_states")
    except Exception:  # missing, or damaged in any of many ways, which the zip's checksums find
        return None
    return known if _states(io.BytesIO(paths.data)) == states.tobytes() else None


def wait_until_settled(path: Path) -> None:
    """For a file that was just written, whose first pass could otherwise not be remembered."""
    age = time.time_ns() - path.stat().st_ctime_ns
    if 0 <= age <= SETTLING_NANOSECONDS:
        time.sleep((SETTLING_NANOSECONDS - age) / 1e9 + 0.01)


def _states(lines: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for line in lines:
        digest.update(_state(line[:-1].decode(errors="surrogatepass"))[0])
    return digest.digest()


def _state(name: str) -> tuple[bytes, int]:
    """What shows a change to the file, and when it last changed."""
    try:
        status = os.stat(name)  # noqa: PTH116 (pathlib would double the time)
    except (OSError, ValueError) as error:
        return type(error).__name__.encode(), 0
    changed = status.st_ctime_ns
    return b"%d %d %d %d," % (status.st_ino, status.st_size, status.st_mtime_ns, changed), changed


def _settings(part: object) -> Any:
    if isinstance(part, Path):
        return str(part)
    if isinstance(part, type):
        return [part.__module__, part.__qualname__, [_code(each.__module__) for each in part.__mro__]]
    section = section_of(part)  # which covers whatever a constructor keeps privately
    settings = {
        name: value
        for name, value in vars(part).items()
        if not name.startswith("_") or (section is None and isinstance(value, str | int | float | Path))
    }
    return [type(part), section, settings]


@functools.cache
def _code(module: str) -> str:
    """A digest of the module's file, so that nothing outlives an edit to a plugin."""
    try:
        return hashlib.sha256(Path(sys.modules[module].__file__ or "").read_bytes()).hexdigest()
    except (KeyError, AttributeError, OSError):  # built in, or typed at a prompt
        return ""
