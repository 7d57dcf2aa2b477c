"""The output of `mongodump --out`: DATABASE/COLLECTION.bson, each with `.gz` after `--gzip`."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError
from tell.data.mongo.dump_file import DumpFile, file_identity
from tell.data.mongo.source import Document, Survey, truncated

_FILE_NAME = re.compile(r"([^.].*)\.(?:bson|metadata\.json)(?:\.gz)?")


class DumpFolder:
    """`path` is the dump's folder, or the database's own inside it."""

    def __init__(self, path: Path, database: str, collections: Sequence[str]) -> None:
        self.path, self.database, self.collections, self.name = path, database, collections, str(path)

    def survey(self) -> Survey:
        databases = {each.name: names for each in self.path.iterdir() if (names := _collections_in(each))}
        if own := _collections_in(self._folder()):
            databases[self.database] = own
        files = self._files().values()
        identity = ", ".join(f"{file.name} {file_identity(file)}" for file in files)
        return Survey(databases, identity, sum(file.stat().st_size for file in files))

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        before = 0
        for collection, path in self._files().items():
            if collection in skip:
                with DumpFile(path, gzipped=path.suffix == ".gz") as file:
                    for raw in islice(iter(file.next, b""), skip[collection], None):
                        yield Document(collection, raw, before + file.bytes_read)
            before += path.stat().st_size

    def _folder(self) -> Path:
        return self.path / self.database if (self.path / self.database).is_dir() else self.path

    def _files(self) -> dict[str, Path]:
        folder, files = self._folder(), {}
        for collection in sorted(_collections_in(folder).intersection(self.collections)):
            plain, gzipped = folder / f"{collection}.bson", folder / f"{collection}.bson.gz"
            if plain.exists() and gzipped.exists():
                raise DataError(f"{folder} has both {plain.name} and {gzipped.name}. Move the older away.")
            if not plain.exists() and not gzipped.exists():
                raise truncated(folder, f"it has the metadata of '{collection}', but no {plain.name}")
            files[collection] = plain if plain.exists() else gzipped
        return files


def _collections_in(folder: Path) -> set[str]:
    return {match[1] for file in folder.glob("*") if (match := _FILE_NAME.fullmatch(file.name))}
