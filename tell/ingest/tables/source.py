"""A table, or a folder of tables, as a source."""

import logging
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import lru_cache, partial
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.limits import TABLE_JSON_BYTES, LimitError
from tell.data.images import PHOTO_SUFFIXES
from tell.ingest.dates import AmbiguousDateError, DateColumn
from tell.ingest.options import Options
from tell.ingest.source import OVER_A_LIMIT, Item, Job, Rejection, Source
from tell.ingest.tables.articles import URL, Assembler, Find, RowError, article_text, names_text_file
from tell.ingest.tables.columns import Columns
from tell.ingest.tables.finding import AmbiguousFileError, Finder, Folder, are_same
from tell.ingest.tables.grid import Row
from tell.ingest.tables.grouping import Groups
from tell.ingest.tables.table import LOOSE_SUFFIXES, SUFFIXES, check_header, has_header, read_rows
from tell.ingest.web.fetcher import run_fetcher

logger = logging.getLogger(__name__)

_NOT_UNDERSTOOD = "table not understood"
_TEXTS_REMEMBERED = 4


@Source.register("table")
class TableSource(Source):
    precedence = 30
    description = "a table (CSV, TSV, xlsx or JSON Lines)"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        path, self._columns = Path(location), columns_of(job.options)
        self._tables, self._others = _tables_in(path, self._columns) if path.is_dir() else ([path], [])
        if not self._tables:
            raise DataError(f"{path} has no table with columns for an article, an image and a caption.")
        for table in self._tables:
            check_header(table, self._columns)
        self._beside, self._is_folder = self._tables[0].parent, path.is_dir()
        self._given: list[Path] = []
        self._shared: list[Path] = []
        self._is_taken: dict[Path, bool] = {}

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path, columns = Path(location), columns_of(options)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises for a long URL)
            return bool(_tables_in(path, columns)[0])
        if not os.path.isfile(path):  # noqa: PTH113
            return False
        suffix = path.suffix.lower()
        # Reading it then says that it is too large.
        is_large_json = suffix == ".json" and path.stat().st_size > TABLE_JSON_BYTES.most
        return suffix in SUFFIXES or is_large_json or (suffix in LOOSE_SUFFIXES and has_header(path, columns))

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

    def read(self) -> Iterator[Item]:
        for other in self._others:
            try:
                check_header(other, self._columns)
            except DataError as error:
                yield Rejection.of(error, str(other), _NOT_UNDERSTOOD)
        with closing(Finder(self._beside, self.job.options.images, self._given, self._shared)) as finder:
            for table in self._tables:
                try:
                    yield from self._read(table, finder.find)
                except TellError as error:
                    if not self._is_folder or isinstance(error, AmbiguousDateError):
                        raise
                    yield Rejection.of(error, str(table), _NOT_UNDERSTOOD)
            for folder in [self._beside] * self._is_folder + self._given:
                self._mention_photos_left_out(folder, finder)

    def _mention_photos_left_out(self, folder: Path, finder: Finder) -> None:
        photos = finder.photos_not_found(folder)
        if first := next(photos, None):
            logger.warning(
                "%s: no usable row of %s names %s of its photos, such as %s. If those have captions of their "
                "own, run again with --type photos.",
                *(folder, self.name, f"{1 + sum(1 for _ in photos):,}", first),
            )

    def _read(self, table: Path, find: Find) -> Iterator[Item]:
        dates = DateColumn(self.job.options.date_order)
        text_of = lru_cache(maxsize=_TEXTS_REMEMBERED)(partial(article_text, find=find))
        with closing(Groups(self.job.scratch / "rows.sqlite")) as groups:
            for row in read_rows(table, self._columns):
                if isinstance(row, Rejection):
                    yield row
                    continue
                try:
                    row.fields["article"] = text_of(row.fields.get("article", ""))
                except (RowError, LimitError) as error:
                    yield Rejection.of(error, row.where, getattr(error, "reason", OVER_A_LIMIT))
                    continue
                if "date" in row.fields:
                    dates.see(row.fields["date"], row.where)
                self._trust(row)
                groups.add(row)
            dates.check()
            self.total = (self.total or 0) + groups.finish()
            if shared := groups.shared_ids():
                logger.warning(
                    "%s: rows with one id have different texts (%s), so each text is an article of its own.",
                    *(table, ", ".join(f"'{each}'" for each in shared)),
                )
            assembler = Assembler(find, dates, self.job.options.uncaptioned, groups.ids_are_of_rows)
            for text, rows in groups:
                yield from assembler.items(text, rows)

    def _trust(self, row: Row) -> None:
        """The user gave these addresses, so they may be on the newsroom's own network."""
        for cell in (row.fields.get("image"), row.fields.get("image_url")):
            if cell and URL.fullmatch(cell) and self.job.options.download:
                self.job.shared(run_fetcher).trust(cell)

    def _has_other_tables(self, folder: Path) -> bool:
        ours = {table.resolve() for table in self._tables}
        return any(table.resolve() not in ours for table in _tables_in(folder, self._columns)[0])

    def _names_a_file_in(self, path: Path) -> bool:
        with closing(Folder(path, is_given=True)) as folder, closing(Folder(self._beside, False)) as beside:
            for cell in self._file_cells():
                try:
                    found = folder.search(cell)
                    # A namesake of a file that lies where the table says is none of the table's.
                    if found and are_same(found, beside.exactly(cell) or found):
                        return True
                except AmbiguousFileError:
                    return True
        return False

    def _file_cells(self) -> Iterator[str]:
        for table in self._tables:
            with suppress(TellError):  # `read` says what is wrong with it
                for row in read_rows(table, self._columns):
                    if isinstance(row, Row):
                        if names_text_file(row.fields.get("article", "")):
                            yield row.fields["article"]
                        if not URL.fullmatch(image := row.fields.get("image", "")):
                            yield image


def columns_of(options: Options) -> Columns:
    return Columns(options.columns, needs_captions=not options.uncaptioned)


def _tables_in(folder: Path, columns: Columns) -> tuple[list[Path], list[Path]]:
    """Those that have a table's header, and those that only have a table's suffix."""
    found: list[Path] = []
    with suppress(OSError), os.scandir(folder) as entries:
        # Excel keeps a `~$` file beside a workbook that is open.
        names = (
            entry.name for entry in entries if not entry.name.startswith((".", "~$")) and entry.is_file()
        )
        found = sorted(folder / name for name in names if name.lower().endswith(SUFFIXES))
    tables = [file for file in found if has_header(file, columns)]
    return tables, [file for file in found if file not in tables]
