"""Reads the documents in `mongodump`'s output, an archive or a folder, with no server."""

import gzip
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

from fastcrc import crc64

from tell.common.errors import DataError
from tell.common.fingerprints import file_state
from tell.common.imports import require

MAGIC = b"\x6d\xe2\x99\x81"
GZIP_MAGIC = b"\x1f\x8b\x08"
TERMINATOR = b"\xff\xff\xff\xff"

_LARGEST_DOCUMENT = 17 * 2**20  # MongoDB writes none so large
_FILE_NAME = re.compile(r"([^.].*)\.(?:bson|metadata\.json)(?:\.gz)?")

Namespace = tuple[str, str]
"""A database and a collection."""


class UnavailableError(DataError):
    """The source is not there at all, as opposed to there and wrong."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem}. {remedy}")
        self.problem = problem


class Survey(NamedTuple):
    """What a source holds, found without reading its documents."""

    databases: dict[str, set[str]]
    """Each one's collections."""
    identity: str
    """Changes when the content does."""
    size: int
    """The bytes that a whole pass reads."""


class Document(NamedTuple):
    collection: str
    raw: bytes
    bytes_read: int
    """So far, of the survey's size."""


class DocumentSource(Protocol):
    """A server, an archive or a dump's folder."""

    name: str
    """Where it is. Safe to show and to store."""

    def survey(self) -> Survey:
        """Takes seconds at most."""

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        """Those of the collections in `skip`, after so many of each. The order is the same each time."""


@cache
def _codec_options() -> Any:
    require("mongo")
    from bson.codec_options import CodecOptions, DatetimeConversion

    return CodecOptions(
        unicode_decode_error_handler="replace", datetime_conversion=DatetimeConversion.DATETIME_AUTO
    )


def decode_bson(raw: bytes, where: object) -> dict[str, Any]:
    options = _codec_options()
    import bson  # of the extra [mongo], and every reader imports this file

    try:
        return bson.decode(raw, options)
    except (bson.errors.BSONError, RecursionError) as error:
        raise damaged(where, "a document is not valid BSON") from error


def damaged(where: object, detail: str) -> DataError:
    return DataError(f"{where} is damaged: {detail}. Download or dump it again.")


def truncated(where: object, detail: str) -> DataError:
    return DataError(f"{where} is truncated: {detail}. Download or dump it again.")


class DumpFile:
    """A file of BSON documents, gzipped or not, read once from its start."""

    def __init__(self, path: Path, gzipped: bool) -> None:
        self.path = path
        self._file = path.open("rb")
        self._stream = gzip.GzipFile(fileobj=self._file) if gzipped else self._file
        # gzip would take no bytes for an empty stream, and one for another format.
        if gzipped and path.stat().st_size < len(GZIP_MAGIC):
            self._file.close()
            raise truncated(path, "it ends before its content begins")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._stream.close()
        self._file.close()

    @property
    def bytes_read(self) -> int:
        """Of the file as it lies on disk."""
        return self._file.tell()

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end."""
        try:
            return self._stream.read(size)
        except EOFError as error:
            raise truncated(self.path, f"its gzip stream breaks off at byte {self.bytes_read:,}") from error
        except (gzip.BadGzipFile, zlib.error) as error:
            raise damaged(self.path, f"gzip fails near byte {self.bytes_read:,} ({error})") from error

    def next(self) -> bytes:
        """A whole document, or TERMINATOR, or nothing at the end."""
        start = self.read(4)
        if start in (b"", TERMINATOR):
            return start
        if len(start) == 4:
            size = int.from_bytes(start, "little")
            if not 5 <= size <= _LARGEST_DOCUMENT:
                raise damaged(
                    self.path, f"there is no document where one is due, near byte {self.bytes_read:,}"
                )
            if len(document := start + self.read(size - 4)) == size:
                return document
        raise truncated(self.path, f"it ends inside a document, at byte {self.bytes_read:,}")


class DumpArchive:
    """The output of `mongodump --archive`.

    After a magic number comes a prelude that lists the collections. Then blocks of documents follow, each
    from one collection, in any order. A last, empty block closes each collection and has its checksum.
    """

    def __init__(self, path: Path, database: str) -> None:
        self.path, self.database, self.name = path, database, str(path)

    def survey(self) -> Survey:
        databases = defaultdict(set)
        with self._open() as file:
            for database, collection in self._prelude(file):
                databases[database].add(collection)
        return Survey(dict(databases), str(file_state(self.path)), self.path.stat().st_size)

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        """Reads every byte, skipped or not, so a pass that ends has checked the whole archive."""
        seen: Counter[Namespace] = Counter()
        checksums: dict[Namespace, int] = defaultdict(int)
        with self._open() as file:
            unfinished = self._prelude(file)
            while raw := file.next():
                header = decode_bson(raw, self.path)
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
        listed = (decode_bson(raw, self.path) for raw in self._block(file))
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


class DumpFolder:
    """The output of `mongodump --out`: DATABASE/COLLECTION.bson, each with `.gz` after `--gzip`.

    `path` is the dump's folder, or the database's own inside it.
    """

    def __init__(self, path: Path, database: str, collections: Sequence[str]) -> None:
        self.path, self.database, self.collections, self.name = path, database, collections, str(path)

    def survey(self) -> Survey:
        databases = {each.name: names for each in self.path.iterdir() if (names := _collections_in(each))}
        if own := _collections_in(self._folder()):
            databases[self.database] = own
        files = self._files().values()
        identity = ", ".join(f"{file.name} {file_state(file)}" for file in files)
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


class Dump:
    """An archive or a folder, whichever is at `path`."""

    def __init__(self, path: Path, database: str, collections: Sequence[str]) -> None:
        self.path, self.database, self.collections, self.name = path, database, collections, str(path)

    def survey(self) -> Survey:
        return self._form().survey()

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        return self._form().documents(skip)

    def _form(self) -> DocumentSource:
        if self.path.is_dir():
            return DumpFolder(self.path, self.database, self.collections)
        if self.path.is_file():
            return DumpArchive(self.path, self.database)
        raise UnavailableError(
            f"{self.path} does not exist", "Set dataset_reader.path to a mongodump archive or folder."
        )
