"""Tables as a source: which files of a folder are tables, their splits, and where their photos are."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.imports import MissingExtraError
from tell.data.article import SPLITS, normal_split
from tell.data.corpus import is_corpus_file
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.dates import AmbiguousDateError
from tell.ingest.source import Found, Job, Options, Rejection, Source
from tell.ingest.stories import names_a_file
from tell.ingest.tables.columns import Columns, Header, HeaderError, Row
from tell.ingest.tables.finder import Finder, PhotoFolder, are_same, has_folders, walk_folder
from tell.ingest.tables.grids import HEADER_ROWS, Cells, is_shard, read_grids
from tell.ingest.tables.rows import PHOTO_URL, RowReader
from tell.ingest.urls import upload_names

logger = logging.getLogger(__name__)

_SHEET_SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (*_SHEET_SUFFIXES, ".parquet")
# Of files that are tables only if they have a table's header. Excel's Unicode Text is a .txt.
_LOOSE_SUFFIXES = (".txt", ".json", "")
_IMAGE_FOLDER_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_DATASET_LEVELS = 3  # as in data/en/train/metadata.csv


class Table:
    """One file, or one of the folders that img2dataset writes."""

    def __init__(self, path: Path, columns: Columns) -> None:
        self.path, self.folder = path, path if path.is_dir() else path.parent
        self.is_parquet = path.suffix.lower() == ".parquet"
        is_dataset = path.is_dir() or self.is_parquet or path.name in _IMAGE_FOLDER_TABLES
        self.columns = replace(columns, is_dataset=is_dataset and not columns.is_sheet)

    def has_header(self) -> bool:
        with suppress(TellError, OSError):
            self.check_header(HEADER_ROWS)
            return True
        return False

    def check_header(self, limit: int | None = None) -> None:
        """Raises TellError unless some sheet has one. `limit` is how many records to look at."""
        errors = []
        for name, grid in read_grids(self.path, self.columns.score, limit):
            try:
                Header.find(name, grid, self.columns)
                return
            except HeaderError as error:
                errors.append(error)
        raise max(errors, key=lambda each: each.found, default=DataError(f"{self.path} shows no sheet."))

    def rows(self) -> Iterator[Header | Row | Rejection]:
        """Each sheet's header comes before its rows."""
        for name, grid in read_grids(self.path, self.columns.score):
            try:
                header = Header.find(name, grid, self.columns)
            except HeaderError as error:
                if error.found >= 0:
                    detail = str(error).removeprefix(name).partition(" ")[2]
                    yield Rejection(name, "sheet not understood", detail)
                continue
            yield header
            for cells in grid:
                yield from header.rows(cells) if isinstance(cells, Cells) else [cells]

    @cached_property
    def split(self) -> str | None:
        """The one in its own name, as in train-00000-of-00001.parquet, or in its folder's."""
        parent = self.path.absolute().parent
        by_name, by_folder = _split_in(self.path.stem), _split_of_folder(parent)
        if self.columns.is_dataset:
            return by_name or by_folder
        # Anyone may call a table or a folder `test`, so here it takes a second split beside it.
        with suppress(OSError):
            siblings = (each.stem for each in parent.iterdir() if each.suffix == self.path.suffix)
            if by_name and set(map(_split_in, siblings)) - {None, by_name}:
                return by_name
            if by_folder and set(map(_split_of_folder, parent.parent.iterdir())) - {None, by_folder}:
                return by_folder
        return None


def _split_in(name: str) -> str | None:
    """By the words that the hub's library goes by."""
    words = [re.sub(r"^eval(uation)?$", "test", word) for word in re.split(r"[-._ \d]+", name.lower())]
    found = set(map(normal_split, words)) & set(SPLITS)
    return found.pop() if len(found) == 1 else None


def _split_of_folder(folder: Path) -> str | None:
    return _split_in(folder.name) if re.fullmatch(r"[A-Za-z]+[-_]?\d*", folder.name) else None


def _tables_in(top: Path, columns: Columns) -> tuple[list[Table], list[Table]]:
    """A folder's tables, and its files that have a table's suffix and no usable header.

    Of the folders inside it, only those count that are laid out as a data set, or are named for a split.
    """
    tables: list[Table] = []
    others: list[Table] = []
    for folder, names in walk_folder(top, _DATASET_LEVELS):
        if is_shard(folder, names):
            tables.append(Table(folder, columns))
            continue
        is_open = folder == top or (folder.parent == top and _split_of_folder(folder))
        for name in filter(lambda name: name.lower().endswith(TABLE_SUFFIXES), names):
            table = Table(folder / name, columns)
            # img2dataset also lists each folder's downloads in a Parquet file beside it.
            is_list = table.is_parquet and table.path.stem.isdigit() and table.path.with_suffix("").is_dir()
            if (is_open or table.columns.is_dataset) and table.path.is_file() and not is_list:
                (tables if table.has_header() else others).append(table)
    return tables, others


def _columns_of(options: Options) -> Columns:
    return Columns(options.columns, needs_captions=not options.uncaptioned)


@Source.register("table")
class TableSource(Source):
    precedence = 30
    description = "a table (CSV, TSV, Excel, JSON Lines or Parquet)"
    replaces_photos = True

    def __init__(self, location: str, job: Job, columns: Columns | None = None) -> None:
        super().__init__(location, job)
        path, self._columns = Path(location), columns or _columns_of(job.options)
        self._is_folder = path.is_dir()
        self._beside = path if self._is_folder else path.parent
        # `_others` have a table's suffix and no usable header.
        found = _tables_in(path, self._columns) if self._is_folder else ([Table(path, self._columns)], [])
        self.tables, self._others = found
        if not (self._is_folder and self.tables):
            for table in self.tables or self._others:
                table.check_header()
        if not self.tables:
            raise DataError(f"{path} has no table with columns for an article, an image and a caption.")
        self.mappings: dict[str, dict[str, str]] = {}
        """For each table that was read, the name of each role's column."""
        self._given: list[Path] = []
        self._shared: list[Path] = []
        self._is_taken: dict[Path, bool] = {}

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path, columns = Path(location), _columns_of(options)
        if os.path.isdir(path):
            tables, others = _tables_in(path, columns)
            return bool(tables) or any(each.is_parquet for each in others)
        suffix = path.suffix.lower() if os.path.isfile(path) else None
        return suffix in TABLE_SUFFIXES or (suffix in _LOOSE_SUFFIXES and Table(path, columns).has_header())

    def takes(self, other: str) -> bool:
        """A folder with a file that some row names, or the photos in one, as from `photos/*`.

        A folder that has other tables is still a source of its own.
        """
        path = Path(other)
        if not path.is_dir() and path.suffix.lower() not in PHOTO_SUFFIXES:
            return False
        folder = path if path.is_dir() else path.parent
        if folder not in self._is_taken:
            if has_files := self._names_a_file_in(folder):
                logger.info("%s: it holds files that %s names.", folder, self.location)
                is_shared = any(map(self._has_other_tables, (folder, folder.resolve().parent)))
                is_inside = folder.resolve().is_relative_to(self._beside.resolve())
                (self._shared if is_shared and not is_inside else self._given).append(folder)
            self._is_taken[folder] = has_files and not (path.is_dir() and self._has_other_tables(folder))
        return self._is_taken[folder]

    def read(self) -> Iterator[Found | Rejection]:
        finder = Finder(self.job.options.images, self._given, self._shared)
        for table in (*self._others, *self.tables):
            try:
                if table in self._others:
                    table.check_header()
                yield from self._read(table, finder)
            except TellError as error:
                if not self._is_folder or isinstance(error, AmbiguousDateError | MissingExtraError):
                    raise
                yield Rejection.of(error, str(table.path), "table not understood")
        for folder in [self._beside] * self._is_folder + self._given:
            if photos := finder.photos_not_found(folder):
                logger.warning(
                    "%s: no usable row of %s names %s of its photos, such as %s. If those have captions of "
                    "their own, run again with --type photos.",
                    *(folder, self.name, f"{len(photos):,}", photos[0]),
                )

    def _read(self, table: Table, finder: Finder) -> Iterator[Found | Rejection]:
        find = partial(finder.find_inside if table.columns.is_dataset else finder.find, beside=table.folder)
        reader = RowReader(find, table.columns, self.job)
        for row in table.rows():
            if isinstance(row, Header):
                self._show(table, row)
            elif rejection := row if isinstance(row, Rejection) else reader.add(self._completed(row, table)):
                yield rejection
        groups = reader.groups()
        self.total = (self.total or 0) + len(groups)
        for group in groups:
            yield from reader.article(group)

    def _show(self, table: Table, header: Header) -> None:
        if (mapping := header.mapping) not in self.mappings.values():
            pairs = ", ".join(f"{role}={name}" for role, name in mapping.items())
            logger.info("%s: its columns are read as %s. --columns changes that.", table.path, pairs)
            if header.extra:
                logger.info("%s: it also keeps %s.", table.path, ", ".join(header.extra.values()))
            if "article" not in mapping:
                logger.warning("%s has no column for the story, so its photos have none.", table.path)
        self.mappings[str(table.path)] = mapping

    def _completed(self, row: Row, table: Table) -> Row:
        """With the split that its table's name gives, and its photo unpacked."""
        top_folder = Path(row.fields.get("image", "")).parts[:-1][:1] if table.columns.is_dataset else ()
        if split := table.split or _split_of_folder(Path(*top_folder)):
            row.fields.setdefault("split", split)
        if row.content is None:
            return row
        file = self.job.scratch / f"unpacked-{hashlib.sha256(row.content).hexdigest()[:32]}"
        file.write_bytes(row.content)
        return row._replace(content=None, file=file)

    def _has_other_tables(self, folder: Path) -> bool:
        ours = {table.path.resolve() for table in self.tables}
        files = (folder / name for _, names in walk_folder(folder, 0) for name in names)
        tables = (file for file in files if file.suffix.lower() in TABLE_SUFFIXES)
        return any(file.resolve() not in ours and Table(file, self._columns).has_header() for file in tables)

    def _names_a_file_in(self, path: Path) -> bool:
        folder, beside = PhotoFolder(path), PhotoFolder(self._beside)
        for cell in self._file_cells():
            # A namesake of a file that lies where the table's path says is none of the table's.
            own: Sequence[Path] = beside.exactly(cell) if has_folders(cell) else []
            if any(are_same(found, *(own or [found])) for found in folder.search(cell)):
                return True
        return False

    def _file_cells(self) -> Iterator[str]:
        for table in (each for each in self.tables if not each.is_parquet):
            with suppress(TellError):  # `read` says what is wrong with it
                for fields in (row.fields for row in table.rows() if isinstance(row, Row)):
                    yield from filter(names_a_file, [fields.get("article", "")])
                    for image in (fields.get("image", ""), fields.get("image_url", "")):
                        yield from upload_names(image) if PHOTO_URL.fullmatch(image) else [image]


def is_sheet(path: Path) -> bool:
    """Whether `read_sheet` is the way to read this file."""
    return path.suffix.lower() in _SHEET_SUFFIXES and path.is_file() and not is_corpus_file(path)


def read_sheet(path: Path, job: Job) -> Iterator[Found | Rejection]:
    """A desk's list of photos to caption, which need neither a caption nor a story.

    Each photo's `path` is the desk's own file. Its `extra` has the row's `hints`, and the `file` as typed.
    Raises TellError if the table cannot be understood.
    """
    columns = Columns(job.options.columns, needs_captions=False, is_sheet=True)
    return TableSource(str(path), job, columns).read()
