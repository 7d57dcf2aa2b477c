"""File locks, by which processes take turns or share work. The system frees those of a process that dies."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

logger = logging.getLogger(__name__)


@contextmanager
def locked(path: Path, doing: str | None = None) -> Iterator[None]:
    """Waits for its turn. If it has to, it says that another process is `doing` something."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        if doing:
            logger.info("Waiting for another process, which is %s.", doing)
        held = lock.acquire()
    with held:
        yield


def share_work(
    locks: Mapping[int, Path], work: Callable[[list[int]], None], doing: str, at_once: int = 1
) -> None:
    """Calls `work` with up to `at_once` parts, whose locks it holds, until it has had every part.

    Parts that are free come first, so processes work side by side. `work` must pass over what another
    process has finished. The locks only save work, so a part whose lock cannot be made goes without.
    """
    left, has_waited = list(locks), False
    while left:
        with ExitStack() as held:
            parts: list[int] = []
            for part in left:
                if len(parts) < at_once and _take(locks[part], held):
                    parts.append(part)
            if not parts:
                held.enter_context(locked(locks[left[0]], None if has_waited else doing))
                parts, has_waited = left[:1], True
            work(parts)
        left = [part for part in left if part not in parts]


def _take(path: Path, held: ExitStack) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held.enter_context(FileLock(path).acquire(timeout=0))
    except Timeout:
        return False
    except (OSError, NotImplementedError):
        logger.debug("Going on without the lock %s, which cannot be made.", path)
    return True
