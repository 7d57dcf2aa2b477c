"""A dump, which is an archive or a folder."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tell.data.mongo.archive import Archive
from tell.data.mongo.folder import DumpFolder
from tell.data.mongo.source import Document, Source, Survey, UnavailableError


class Dump:
    def __init__(self, path: Path, database: str, collections: Sequence[str]) -> None:
        self.path, self.database, self.collections, self.name = path, database, collections, str(path)

    def survey(self) -> Survey:
        return self._form().survey()

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        return self._form().documents(skip)

    def _form(self) -> Source:
        if self.path.is_dir():
            return DumpFolder(self.path, self.database, self.collections)
        if self.path.is_file():
            return Archive(self.path, self.database)
        raise UnavailableError(
            f"{self.path} does not exist", "Set dataset_reader.path to a mongodump archive or folder."
        )
