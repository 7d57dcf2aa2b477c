"""The file that a cell names, though it was typed on another system, or is only a name."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from tell.common.errors import DataError
from tell.common.files import caseless, typed_path
from tell.common.fingerprints import file_state
from tell.data.corpus import is_corpus_folder
from tell.data.images import PHOTO_SUFFIXES

_ABSOLUTE = re.compile(r"[/~]|[A-Za-z]:/")
_LEVELS_BESIDE = 4  # a table may lie in a home folder, all of which is not worth a search


class AmbiguousFileError(DataError):
    """Two different files fit a name."""


def walk_folder(top: Path, levels: int | None = None) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with the names of its files, in a fixed order, without hidden ones and corpora."""
    for root, folders, names in os.walk(top, followlinks=True):
        folder = Path(root)
        depth = len(folder.parts) - len(top.parts)
        shown = [name for name in sorted(folders) if not name.startswith(".") and name != "__MACOSX"]
        folders[:] = [name for name in shown if depth != levels and _may_enter(folder / name, top)]
        # Excel keeps a `~$` file beside a workbook that is open.
        yield folder, sorted(name for name in names if not name.startswith((".", "~$")))


def _may_enter(folder: Path, top: Path) -> bool:
    # Links are followed only from the top and never upwards, so that there is no circle.
    if folder.is_symlink() and (folder.parent != top or top.resolve().is_relative_to(folder.resolve())):
        return False
    return os.access(folder, os.X_OK) and not is_corpus_folder(folder)


class PhotoFolder:
    """`is_given` means that the user named it as the place of the files. It is searched to any depth."""

    def __init__(self, path: Path, is_given: bool = True) -> None:
        self.path, self._is_given = path, is_given

    def exactly(self, cell: str) -> list[Path]:
        path = self.path / os.path.expanduser(_slashed(cell))  # noqa: PTH111 (Path's raises for `~name`)
        return [path] if os.path.isfile(path) else []

    def search(self, cell: str) -> list[Path]:
        """The files whose paths end most like `cell`, in any letter case, and a photo without its suffix."""
        slashed = _slashed(cell)
        parts = [caseless(part) for part in slashed.split("/") if part not in ("", ".", "..")]
        is_absolute = bool(_ABSOLUTE.match(slashed))
        for start in range(len(parts)):
            ending = parts[start:]
            found = self._by_ending.get("/".join(ending), [])
            # 2019/a.jpg is never 2020/a.jpg, but the folders above the one that holds the files may be gone.
            if start and not (is_absolute and len(ending) > 1):
                may_have_moved = is_absolute or self._is_given
                found = [each for each in found if may_have_moved and each.count("/") < len(ending)]
            if found:
                return [self.path / each for each in found]
        return []

    @cached_property
    def files(self) -> list[str]:
        """From this folder."""
        folders = walk_folder(self.path, None if self._is_given else _LEVELS_BESIDE)
        inside = ((folder.relative_to(self.path).parts, names) for folder, names in folders)
        return ["/".join((*parts, name)) for parts, names in inside for name in names]

    @cached_property
    def _by_ending(self) -> dict[str, list[str]]:
        found, top = defaultdict(list), self.path.resolve().name
        for file in self.files:
            stem, dot, suffix = (whole := caseless(f"{top}/{file}")).rpartition(".")
            for spelling in (whole, stem) if dot + suffix in PHOTO_SUFFIXES else (whole,):
                parts = spelling.split("/")
                for start in range(len(parts)):
                    found["/".join(parts[start:])].append(file)
        return found


class Finder:
    """Looks in `images` first, then beside the table and in the `given` folders.

    Last come the `shared` folders, which were given too, but seem to be another table's.
    """

    def __init__(self, images: Path | None, given: Sequence[Path] = (), shared: Sequence[Path] = ()) -> None:
        self._images = images and PhotoFolder(images)
        self._given, self._shared = list(map(PhotoFolder, given)), list(map(PhotoFolder, shared))
        self._beside = cache(partial(PhotoFolder, is_given=False))
        self._found: dict[tuple[str, Path], Path | None] = {}

    def find(self, cell: str, beside: Path) -> Path | None:
        """`beside` is the table's folder. Raises AmbiguousFileError if two different files fit."""
        if (cell, beside) not in self._found:
            files = sorted(next(filter(None, self._matches(cell, self._beside(beside))), []))
            if other := next((each for each in files[1:] if not are_same(files[0], each)), None):
                advice = "Give its path in the table, or its folder with --images"
                raise AmbiguousFileError(f"'{cell}' may be {files[0]} or {other}. {advice}")
            self._found[cell, beside] = files[0] if files else None
        return self._found[cell, beside]

    def find_inside(self, cell: str, beside: Path) -> Path | None:
        """For a data set, whose paths are exact where they lead to a file, and never leave the folders."""
        if not stays_inside(cell):
            cell = _slashed(cell).rpartition("/")[2]
        elif os.path.isfile(file := typed_path(cell, beside)):
            self._found[cell, beside] = file
        return self.find(cell, beside)

    def photos_not_found(self, folder: Path) -> list[str]:
        """Those in a folder that `find` never gave."""
        found = {file_state(file) for file in self._found.values() if file}  # however its path is spelled
        photos = (each for each in PhotoFolder(folder).files if Path(each).suffix.lower() in PHOTO_SUFFIXES)
        return [each for each in photos if file_state(folder / each) not in found]

    def _matches(self, cell: str, beside: PhotoFolder) -> Iterator[list[Path]]:
        """The best first."""
        if self._images:
            yield self._images.exactly(cell)
        # A path says where its file is. A bare name does not, so its namesakes count as much.
        if has_folders(cell):
            yield beside.exactly(cell)
        if self._images:
            yield self._images.search(cell)
        for folders in ([beside, *self._given], self._shared):
            if has_folders(cell):
                yield [file for folder in folders for file in folder.exactly(cell)]
            yield _as_spelled(cell, [file for folder in folders for file in folder.search(cell)])
        yield beside.exactly(cell)  # a hidden file


def _as_spelled(cell: str, files: list[Path]) -> list[Path]:
    """Where a.jpg and A.JPG are two files, the cell's spelling decides."""
    if len(files) < 2:
        return files
    name = _slashed(cell).rpartition("/")[2]
    folders = {file.parent for file in files if file.name == name}
    return [file for file in set(files) if file.name == name or file.parent not in folders]


def has_folders(cell: str) -> bool:
    return "/" in _slashed(cell)


def stays_inside(path: str) -> bool:
    """A downloaded data set must not draw the user's other files into the corpus."""
    parsed = PureWindowsPath(_slashed(path))  # which knows drives too
    return not parsed.anchor and ".." not in parsed.parts and not re.search(r"^\"?~|\0", path)


def are_same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    except OSError:
        return False


def _slashed(cell: str) -> str:
    cell = cell.strip('"')  # Windows copies a path with quotes round it
    if cell.lower().startswith("file://"):
        cell = unquote(cell[len("file://") :]).replace("\0", "")
    return cell.replace("\\", "/")
