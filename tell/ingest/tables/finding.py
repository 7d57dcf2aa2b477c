"""The file that a cell names, though it was typed on another system, or is only a name."""

import filecmp
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from tell.common.errors import DataError
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.folder import is_corpus_folder
from tell.ingest.index import scratch_database
from tell.ingest.texts import caseless

_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")
_LEVELS_BESIDE = 4  # a table may lie in a home folder, all of which is not worth a search
_PARTS_INDEXED = 32
_CELLS_REMEMBERED = 1024
_SCHEMA = """
CREATE TABLE files (whole, inner, path);  -- the first two are `_backwards`, of its full path and of `path`
CREATE INDEX by_whole ON files (whole);
CREATE INDEX by_inner ON files (inner);
"""


class AmbiguousFileError(DataError):
    pass


class Folder:
    """`is_given` means that the user named it as the place of the files. It is searched to any depth."""

    def __init__(self, path: Path, is_given: bool) -> None:
        self.path, self._is_given = path, is_given
        self._names = scratch_database("", _SCHEMA)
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
        parts = [caseless(part) for part in slashed.split("/") if part not in ("", ".", "..")]
        if not parts:
            return None
        if not self._is_listed:
            self._names.executemany("INSERT INTO files VALUES (?, ?, ?)", self._list())
            self._is_listed = True
        is_absolute = bool(_ABSOLUTE.match(slashed))
        fits: dict[int, list[Path]] = {}
        for raw in self._candidates(parts[-_PARTS_INDEXED:], is_absolute):
            inside = Path(os.fsdecode(raw))
            folders = [caseless(part) for part in (self.path.absolute() / inside).parts[:-1]]
            pairs = zip(parts[-2::-1], reversed(folders), strict=False)
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            # 2019/a.jpg is never 2020/a.jpg, but the folders above the one that holds the files may be gone.
            has_moved = (is_absolute or self._is_given) and shared >= len(inside.parts) - 1
            if shared == len(parts) - 1 or has_moved or (is_absolute and shared):
                fits.setdefault(shared, []).append(self.path / inside)
        return _only(cell, fits[max(fits)]) if fits else None

    def files(self) -> Iterator[Path]:
        """From this folder."""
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
                    else:
                        yield path

    def _list(self) -> Iterator[tuple[str, str, bytes]]:
        above = _backwards(self.path.absolute().parts)
        for path in self.files():
            for name in {path.name, path.stem if path.suffix.lower() in PHOTO_SUFFIXES else path.name}:
                inner = _backwards([*path.parts[:-1], name])
                yield inner + above, inner, bytes(path)

    def _candidates(self, parts: list[str], is_absolute: bool) -> set[bytes]:
        """Not every file of that name, since each story's folder may have a `1.jpg`."""
        run, found = self._names.execute, set()
        endings = [_backwards(parts[start:]) for start in range(len(parts))]
        for ending in endings[:-1] if is_absolute and len(endings) > 1 else endings[:1]:
            # "0" is the character after "/".
            query = run("SELECT path FROM files WHERE whole >= ? AND whole < ?", (ending, ending[:-1] + "0"))
            if found := {path for (path,) in query}:
                break
        moved = (run("SELECT path FROM files WHERE inner = ?", (ending,)) for ending in endings)
        return found | {path for rows in moved for (path,) in rows}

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
        self._find = lru_cache(maxsize=_CELLS_REMEMBERED)(self._outcome)
        self._found = scratch_database("", "CREATE TABLE found (file PRIMARY KEY) WITHOUT ROWID;")
        self._folders = [*own, *named, *ours, *theirs]
        exactly, search = Folder.exactly, Folder.search
        self._steps = [(exactly, named), (exactly, own), (search, named), (exactly, ours), (search, ours)]
        self._steps += [(search, own), (exactly, theirs), (search, theirs)]

    def close(self) -> None:
        self._found.close()
        for folder in self._folders:
            folder.close()

    def find(self, cell: str) -> Path | None:
        """Raises AmbiguousFileError."""
        outcome = self._find(cell)
        if isinstance(outcome, str):
            raise AmbiguousFileError(outcome)
        return outcome

    def photos_not_found(self, path: Path) -> Iterator[Path]:
        """Those in a folder that `find` never gave, each from that folder."""
        with closing(Folder(path, is_given=True)) as folder:
            for file in folder.files():
                query = "SELECT 1 FROM found WHERE file = ?", (_identity(path / file),)
                if file.suffix.lower() in PHOTO_SUFFIXES and not self._found.execute(*query).fetchone():
                    yield file

    def _outcome(self, cell: str) -> Path | str | None:
        """A string says why it is ambiguous."""
        try:
            for look, folders in self._steps:
                if found := [path for folder in folders if (path := look(folder, cell))]:
                    file = _only(cell, found)
                    self._found.execute("INSERT OR IGNORE INTO found VALUES (?)", (_identity(file),))
                    return file
        except AmbiguousFileError as error:
            return str(error)
        return None


def _identity(file: Path) -> str:
    """The same however its path is spelled."""
    try:
        status = file.stat()
    except OSError:
        return ""
    return f"{status.st_dev} {status.st_ino}"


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
        cell = unquote(cell[len("file://") :]).replace("\0", "")
    return cell.replace("\\", "/")


def _backwards(parts: Sequence[str]) -> str:
    """So that an index finds paths by their endings."""
    return "".join(f"{caseless(part)}/" for part in reversed(parts))
