"""Remembers the result of a pass over a large corpus, until a file that the pass read changes.

That only saves time, so an unusable cache is ignored.
"""

import contextlib
import hashlib
import io
import json
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from tell import __version__
from tell.common.files import atomic, cache_dir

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


def remember(
    key: Any, compute: Callable[[Watch], Arrays], still_holds: Callable[[Arrays], bool] = lambda _: True
) -> Arrays:
    """`key` is all else that the result depends on. Objects in it count by class and public attributes."""
    with contextlib.ExitStack() as stack:
        try:
            text = json.dumps([__version__, _VERSION, key], sort_keys=True, default=_settings)
            file = cache_dir() / "passes" / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.npz"
            file.parent.mkdir(parents=True, exist_ok=True)
            # Of a run's processes, one makes the pass, and the others read its result.
            stack.enter_context(FileLock(file.with_suffix(".lock")))
        except (OSError, TypeError, ValueError, NotImplementedError):
            file = None
        if file is None:
            return compute(Watch())
        known = _load(file)
        if known is None:
            return _compute_and_save(file, compute)
    # Outside the lock, so that the processes look at the files side by side.
    paths, states = known.pop("_paths"), known.pop("_states")
    if _states(io.BytesIO(paths.data)) == states.tobytes() and still_holds(known):
        return known
    return _compute_and_save(file, compute)


def wait_until_settled(path: Path) -> None:
    """For a file that was just written, whose first pass could otherwise not be remembered."""
    age = time.time_ns() - path.stat().st_ctime_ns
    if 0 <= age <= SETTLING_NANOSECONDS:
        time.sleep((SETTLING_NANOSECONDS - age) / 1e9 + 0.01)


def _compute_and_save(file: Path, compute: Callable[[Watch], Arrays]) -> Arrays:
    watch = Watch()
    result = compute(watch)
    if watch.is_reliable:
        watched = {"_paths": watch.paths.getvalue(), "_states": watch.states.digest()}
        arrays = result | {name: np.frombuffer(each, np.uint8) for name, each in watched.items()}
        with contextlib.suppress(OSError), atomic(file) as temporary, temporary.open("wb") as stream:
            np.savez(stream, **arrays)  # type: ignore[arg-type]
    return result


def _load(file: Path) -> Arrays | None:
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            return {name: stored[name] for name in {*stored.files, "_paths", "_states"}}
    except Exception:  # missing, or damaged in any of many ways, which the zip's checksums find
        return None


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
    public = {name: value for name, value in vars(part).items() if not name.startswith("_")}
    return [type(part).__module__, type(part).__qualname__, public]
