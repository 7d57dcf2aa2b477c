"""The one way that a command writes for its user, so that no input and no earlier result is lost."""

import filecmp
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from tell.common.errors import TellError
from tell.common.files import atomic, leftovers

logger = logging.getLogger(__name__)

FOLDER_LOCK = ".lock"


class Output(ExitStack):
    """The files, or the folder, that one command will write. Enter it before the slow work.

    Entering refuses a place that the command also reads, and takes locks that keep other commands out.

    Args:
        files: Each may be new or exist. None stands for one that was not asked for.
        folder: For a command that fills a folder. No input may lie in it.
        inputs: What the command reads. A folder stands for all the files that it has now.
    """

    def __init__(
        self, *files: Path | None, folder: Path | None = None, inputs: Iterable[Path | None] = ()
    ) -> None:
        super().__init__()
        self._files = [file for file in files if file and not is_stream(file)]
        self._folder, self._inputs = folder, inputs

    def __enter__(self) -> Self:
        self._check()
        with ExitStack() as locks:
            if self._folder:
                locks.enter_context(_locked(self._folder / FOLDER_LOCK, self._folder))
            for file in self._files:
                real = _real(file)
                locks.enter_context(_locked(real.with_name(f".{real.name}.lock"), file))
                for leftover in leftovers(real.parent, real.name):  # of a killed command
                    leftover.unlink(missing_ok=True)
            self.push(locks.pop_all())
        return self

    @contextmanager
    def publish(self, file: Path, outdates: Sequence[Path] = ()) -> Iterator[Path]:
        """Yields a temporary name, which becomes `file` if the block succeeds.

        An earlier file that differs is kept under another name. So are those in `outdates`, which describe
        it, such as its scores.
        """
        if is_stream(file):
            yield file
            return
        file = _real(file) if file.is_symlink() else file
        with atomic(file) as draft:
            yield draft
            if not (file.is_file() and filecmp.cmp(file, draft, shallow=False)):
                _set_aside(file, outdates)

    def write(
        self, file: Path, content: str | bytes | Iterable[bytes], outdates: Sequence[Path] = ()
    ) -> None:
        """As `publish`. Text is written in UTF-8."""
        content = content.encode() if isinstance(content, str) else content
        with self.publish(file, outdates) as draft, draft.open("wb") as stream:
            stream.writelines([content] if isinstance(content, bytes) else content)

    def refuse_inputs(self, inputs: Iterable[Path | None]) -> None:
        """Raises if an output would replace any of these. Call it for inputs found after entering."""
        existing = [place for place in (*self._files, self._folder) if place and place.exists()]
        for read in filter(os.path.lexists, filter(None, inputs if existing else ())):
            for place in existing:
                if _holds(place, read) or (place.is_file() and _holds(read, place)):
                    overlap = "is" if _same(place, read) else "holds" if place.is_dir() else "is part of"
                    raise TellError(
                        f"{place} {overlap} {read}, which this command reads. Choose another place to write."
                    )

    def _check(self) -> None:
        seen: set[Path] = set()
        for file in self._files:
            if file.is_dir():
                raise TellError(f"{file} is a folder. Give the name of a file to write.")
            if _real(file) in seen:
                raise TellError(f"{file} is named for two outputs. Give each a name of its own.")
            seen.add(_real(file))
        if self._folder and self._folder.exists() and not self._folder.is_dir():
            raise TellError(f"{self._folder} is a file. Give a folder to write in.")
        self.refuse_inputs(self._inputs)


def is_stream(file: Path) -> bool:
    """Whether it is a device or a pipe, such as /dev/null, which is written in place and never renamed."""
    is_descriptor = str(file.absolute()).startswith(("/dev/fd/", "/dev/stdout", "/dev/stderr"))
    return is_descriptor or file.is_char_device() or file.is_fifo()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _same(one: Path, other: Path) -> bool:
    return os.path.exists(other) and one.exists() and one.samefile(other)


def _holds(outer: Path, inner: Path) -> bool:
    """Whether `inner` is `outer` or lies in it, either as it is spelt or where its links lead."""
    spellings = {Path(os.path.abspath(inner)), _real(inner)}
    return any(_same(outer, each) for path in spellings for each in (path, *path.parents))


@contextmanager
def _locked(lock_file: Path, place: Path) -> Iterator[None]:
    """Leaves nothing behind: neither the lock's file, nor the empty folders that were made for it."""
    made = [folder for folder in lock_file.absolute().parents if not os.path.lexists(folder)]
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        held = FileLock(lock_file).acquire(timeout=0)
    except Timeout:
        raise TellError(
            f"{place} is being written by another command. Wait for it, or choose another place."
        ) from None
    except OSError as error:
        raise TellError(f"{place} cannot be written ({error.strerror}). Choose another place.") from error
    with held:
        try:
            yield
        finally:
            with suppress(OSError):
                lock_file.unlink()
                for folder in made:
                    folder.rmdir()


def _set_aside(file: Path, companions: Sequence[Path]) -> None:
    """scores.json becomes scores.old-1.json, with one number for a file and its companions."""

    def renamed(each: Path, number: int) -> Path:
        stem = file.stem if each.name.startswith(f"{file.stem}.") else each.stem
        return each.with_name(f"{stem}.old-{number}{each.name.removeprefix(stem)}")

    # The companions go first, so that no kill leaves them beside a file that they do not describe.
    earlier = [
        each
        for each in dict.fromkeys([*companions, file])
        if not is_stream(each) and each.is_file() and each.stat().st_size
    ]
    number = next(n for n in count(1) if not any(os.path.lexists(renamed(each, n)) for each in earlier))
    kept = [str(each.rename(renamed(each, number))) for each in earlier]
    if kept:
        logger.warning("What was here before is kept as %s.", ", ".join(kept))
