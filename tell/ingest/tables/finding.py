"""The file that a cell names, though it was typed on another system, or is only a name."""

import filecmp
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from tell.common.errors import DataError
from tell.common.files import composed
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.folder import is_corpus_folder
from tell.ingest.index import scratch_database

_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")
_LEVELS_BESIDE = 4  # a table may lie in a home folder, all of which is not worth a search


class AmbiguousFileError(DataError):
    pass


class Folder:
    """`is_given` means that the user named it as the place of the files. It is searched to any depth."""

    def __init__(self, path: Path, is_given: bool) -> None:
        self.path, self._is_given = path, is_given
        self._names = scratch_database("", "CREATE TABLE files (name, path); CREATE INDEX i ON files (name);")
        self._is_listed = False

    def close(self) -> None:
        self._names.close()

    def exactly(self, cell: str) -> Path | None:
        path = self.path / os.path.expanduser(_slashed(cell))  # noqa: PTH111 (Path's raises for `~name`)
        return path if os.path.isfile(path) else None  # noqa: PTH113 (Path's raises for a long name)

    def search(self, cell: str) -> Path | None:
        """In any letter case, in any folder inside, and for a photo without its suffix.

        Raises AmbiguousFileError if two different files fit equally well.
        """
        slashed = _slashed(cell)
        parts = [_key(part) for part in slashed.split("/") if part not in ("", ".", "..")]
        if not parts:
            return None
        if not self._is_listed:
            self._names.executemany("INSERT INTO files VALUES (?, ?)", self._list())
            self._is_listed = True
        is_absolute = bool(_ABSOLUTE.match(slashed))
        fits: dict[int, list[Path]] = {}
        for (raw,) in self._names.execute("SELECT path FROM files WHERE name = ?", (parts[-1],)):
            inside = Path(os.fsdecode(raw))
            folders = [_key(part) for part in (self.path.absolute() / inside).parts[:-1]]
            pairs = zip(parts[-2::-1], reversed(folders), strict=False)
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            # 2019/a.jpg is never 2020/a.jpg, but the folders above the one that holds the files may be gone.
            has_moved = (is_absolute or self._is_given) and shared >= len(inside.parts) - 1
            if shared == len(parts) - 1 or has_moved or (is_absolute and shared):
                fits.setdefault(shared, []).append(self.path / inside)
        return _only(cell, fits[max(fits)]) if fits else None

    def _list(self) -> Iterator[tuple[str, bytes]]:
        waiting = [Path()]
        while waiting:
            inside = waiting.pop()
            try:
                entries = os.scandir(self.path / inside)
            except OSError:
                continue
            with entries:
                for entry in entries:
                    path = inside / entry.name
                    if entry.name.startswith(".") or entry.name == "__MACOSX":
                        continue
                    if entry.is_dir():
                        waiting += [path] * self._enters(path, entry.is_symlink())
                        continue
                    yield _key(entry.name), bytes(path)
                    if path.suffix.lower() in PHOTO_SUFFIXES:
                        yield _key(path.stem), bytes(path)

    def _enters(self, inside: Path, is_link: bool) -> bool:
        folder = self.path / inside
        if is_link and (len(inside.parts) > 1 or self.path.resolve().is_relative_to(folder.resolve())):
            return False
        is_near = self._is_given or len(inside.parts) <= _LEVELS_BESIDE
        return is_near and os.access(folder, os.X_OK) and not is_corpus_folder(folder)


class Finder:
    """Looks in `images`, at the exact path from the table, in the `given` folders, and then beside the table.

    Last come the `shared` folders, which were given too, but seem to be another table's.
    """

    def __init__(self, beside: Path, images: Path | None, given: list[Path], shared: list[Path]) -> None:
        own = [Folder(beside, is_given=False)]
        named, ours, theirs = (
            [Folder(path, is_given=True) for path in paths if path] for paths in ([images], given, shared)
        )
        self._folders = [*own, *named, *ours, *theirs]
        exactly, search = Folder.exactly, Folder.search
        self._steps = [(exactly, named), (exactly, own), (search, named), (exactly, ours), (search, ours)]
        self._steps += [(search, own), (exactly, theirs), (search, theirs)]

    def close(self) -> None:
        for folder in self._folders:
            folder.close()

    def find(self, cell: str) -> Path | None:
        """Raises AmbiguousFileError."""
        for look, folders in self._steps:
            if found := [path for folder in folders if (path := look(folder, cell))]:
                return _only(cell, found)
        return None


def are_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _only(cell: str, files: list[Path]) -> Path:
    first, *others = sorted(files)
    for other in others:
        if not are_same(first, other):
            raise AmbiguousFileError(f"'{cell}' may be {first} or {other}. Give its path in the table")
    return first


def _slashed(cell: str) -> str:
    cell = cell.strip('"')  # Windows copies a path with quotes round it
    if cell.lower().startswith("file://"):
        cell = unquote(cell[len("file://") :])
    return cell.replace("\\", "/")


def _key(name: str) -> str:
    return composed(name).casefold()
