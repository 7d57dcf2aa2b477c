"""A folder is read as one kind. This says what else it holds."""

import logging
from pathlib import Path

from tell.ingest.options import Options
from tell.ingest.tables.table import TABLE_SUFFIXES, Table, columns_of
from tell.ingest.web.saved import SAVED_SUFFIXES, walk

logger = logging.getLogger(__name__)

KINDS = ("table", "pages", "photos")
"""Those that read the files which people keep together. Each says by itself which photos it leaves out."""


def mention_other_kinds(folder: Path, kind: str, options: Options, read: set[Path]) -> None:
    """`read` has the command's arguments, resolved."""
    pages, tables = [], []
    for file in walk(folder):
        if file.suffix.lower() in SAVED_SUFFIXES:
            pages += [file] * (kind != "pages" and file.resolve() not in read)
        elif file.suffix.lower() in TABLE_SUFFIXES and not (kind == "table" and file.parent == folder):
            is_read = not read.isdisjoint({file.resolve(), file.parent.resolve()} - {folder.resolve()})
            tables += [file] * (
                not is_read and file.is_file() and Table(file, columns_of(options)).has_header()
            )
    for files, noun, mend in (
        (pages, "web pages", "Run again with --type pages"),
        (tables, "tables", "Give each, or its own folder, as a source"),
    ):
        if files:
            logger.warning(
                "%s is read with --type %s, which leaves out %s of its %s, such as %s. %s.",
                *(folder, kind, f"{len(files):,}", noun, files[0].relative_to(folder), mend),
            )
