"""The output of `mongodump --archive`.

After a magic number comes a prelude that lists the collections. Then blocks of documents follow, each
from one collection, in any order. A last, empty block closes each collection and has its checksum.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from fastcrc import crc64

from tell.common.errors import DataError
from tell.data.mongo.dump_file import GZIP_MAGIC, TERMINATOR, DumpFile, file_identity
from tell.data.mongo.source import Document, Survey, damaged, decode, truncated

MAGIC = b"\x6d\xe2\x99\x81"

Namespace = tuple[str, str]
"""A database and a collection."""


class Archive:
    def __init__(self, path: Path, database: str) -> None:
        self.path, self.database, self.name = path, database, str(path)

    def survey(self) -> Survey:
        databases = defaultdict(set)
        with self._open() as file:
            for database, collection in self._prelude(file):
                databases[database].add(collection)
        return Survey(dict(databases), file_identity(self.path), self.path.stat().st_size)

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        """Reads every byte, skipped or not, so a pass that ends has checked the whole archive."""
        seen: Counter[Namespace] = Counter()
        checksums: dict[Namespace, int] = defaultdict(int)
        with self._open() as file:
            unfinished = self._prelude(file)
            while raw := file.next():
                header = decode(raw, self.path)
                database, collection = namespace = self._namespace(header)
                is_wanted = database == self.database and collection in skip
                for document in self._block(file):
                    checksums[namespace] = crc64.xz(document, checksums[namespace])
                    seen[namespace] += 1
                    if is_wanted and seen[namespace] > skip[collection]:
                        yield Document(collection, document, file.bytes_read)
                if header.get("EOF"):
                    stored = header.get("CRC")
                    if not isinstance(stored, int) or stored % 2**64 != checksums[namespace]:
                        raise damaged(self.path, f"the checksum of {database}.{collection} is wrong")
                    # The prelude lists a time series under the name of its view.
                    unfinished -= {namespace, (database, collection.removeprefix("system.buckets."))}
        if unfinished:
            names = ", ".join(sorted(".".join(each) for each in unfinished))
            raise truncated(self.path, f"it ends before the end of {names}")

    def _open(self) -> DumpFile:
        with self.path.open("rb") as stream:
            return DumpFile(self.path, gzipped=GZIP_MAGIC.startswith(stream.read(len(GZIP_MAGIC))))

    def _prelude(self, file: DumpFile) -> set[Namespace]:
        if not MAGIC.startswith(file.read(len(MAGIC))):
            raise DataError(
                f"{self.path} is not a mongodump archive. Give the file that `mongodump --archive` wrote, "
                "or a dump's folder. Unpack a tar or zip file first."
            )
        listed = (decode(raw, self.path) for raw in self._block(file))
        return {self._namespace(each) for each in islice(listed, 1, None)}

    def _block(self, file: DumpFile) -> Iterator[bytes]:
        while (raw := file.next()) != TERMINATOR:
            if not raw:
                raise truncated(self.path, f"it ends inside a block, at byte {file.bytes_read:,}")
            yield raw

    def _namespace(self, header: dict[str, Any]) -> Namespace:
        database, collection = header.get("db"), header.get("collection")
        if type(database) is not str or type(collection) is not str:  # BSON's code is a str too
            raise damaged(self.path, "a header names no collection")
        return database, collection
