"""A running MongoDB, which is only read."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bson.raw_bson import RawBSONDocument
from pymongo import MongoClient
from pymongo.database import Database
from pymongo.errors import ConnectionFailure, OperationFailure, PyMongoError

from tell.common.errors import ConfigurationError, DataError
from tell.data.dumps.mongo import Document, Survey, UnavailableError

PASSWORD_VARIABLE = "TELL_MONGO_PASSWORD"

_WAIT_MILLISECONDS = 3000
_LARGEST_HASHED = 500 * 10**6  # a server hashes this in a second or two
_NOT_ALLOWED = (13, 18)  # the codes for Unauthorized and AuthenticationFailed
_URI = re.compile(
    r"mongodb(?:\+srv)?://(?:(?P<user>[^:@/?]*)@)?"
    r"(?P<hosts>(?:(?:[\w.%-]+|\[[\w:.%]+\])(?::\d{1,5})?,?)(?:,[\w.%:\[\]-]+)*)(?:[/?][^@]*)?"
)
_BAD_HOST = (
    "mongo_host must be a host's name, or a URI such as mongodb://user@host:27017/?authSource=admin. "
    "Percent-encode any of @ : / ? % in a user's name."
)


class MongoServer:
    def __init__(self, host: str, port: int, database: str, collections: Sequence[str]) -> None:
        self.database, self.collections = database, collections
        # Checked here, since pymongo's errors quote parts of a malformed URI.
        self._uri, self._port = host if "://" in host else f"mongodb://{host}", port
        if not (parts := _URI.fullmatch(self._uri)):
            raise ConfigurationError(_BAD_HOST)
        self._user, hosts = parts.group("user", "hosts")
        has_port = re.search(r":\d+$", hosts) or "+srv" in self._uri.partition(":")[0]
        self.name = f"MongoDB at {hosts}" if has_port else f"MongoDB at {hosts}:{port}"

    def survey(self) -> Survey:
        with self._connect() as database:
            listed = {each["name"]: each for each in database.list_collections()}
            if not listed:
                return Survey(_other_databases(database.client), "", 0)
            wanted = sorted(listed.keys() & self.collections)
            marks, size = [], 0
            for name in wanted:
                for shard in database[name].aggregate([{"$collStats": {"storageStats": {}}}]):
                    stats, uuid = shard["storageStats"], listed[name].get("info", {}).get("uuid", b"")
                    marks.append(f"{name} {uuid.hex()} {stats['count']} {stats['size']}")
                    size += int(stats["size"])
            if wanted and size <= _LARGEST_HASHED:
                with contextlib.suppress(OperationFailure):  # hosted services withhold this command
                    marks.append(database.command("dbHash", collections=wanted)["md5"])
            return Survey({self.database: set(listed)}, ", ".join(sorted(marks)), size)

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        bytes_read = 0
        with self._connect() as database:
            options = database.codec_options.with_options(document_class=RawBSONDocument)
            for name, done in skip.items():
                with database.get_collection(name, options).find(sort=[("_id", 1)], skip=done) as cursor:
                    for document in cursor:
                        bytes_read += len(document.raw)
                        yield Document(name, bytes(document.raw), bytes_read)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[Database[Any]]:
        """Raises `from None`, so that --verbose cannot show the URI in a cause."""
        try:
            with self._client() as client:
                yield client[self.database]
        except ConnectionFailure as error:
            raise UnavailableError(
                f"{self.name} cannot be reached ({_quote(error)})",
                "Start the server, or correct dataset_reader.mongo_host and mongo_port. Or set "
                "dataset_reader.path to the dump, which needs no server.",
            ) from None
        except PyMongoError as error:
            remedy = "Check the server, or set dataset_reader.path to the dump, which needs no server."
            if isinstance(error, OperationFailure) and error.code in _NOT_ALLOWED:
                remedy = (
                    f"Give mongo_host as mongodb://USER@HOST with a user who may read '{self.database}', "
                    f"and the password in {PASSWORD_VARIABLE}."
                )
            raise DataError(f"{self.name} refused ({_quote(error)}). {remedy}") from None

    def _client(self) -> MongoClient[Any]:
        options: dict[str, Any] = {
            name: _WAIT_MILLISECONDS
            for name in ("serverSelectionTimeoutMS", "connectTimeoutMS")
            if name.lower() not in self._uri.lower()
        }
        if self._user and PASSWORD_VARIABLE in os.environ:
            options["password"] = os.environ[PASSWORD_VARIABLE]
        try:
            with warnings.catch_warnings(action="error", category=UserWarning):  # about unknown options
                return MongoClient(self._uri, self._port, **options)
        except (PyMongoError, ValueError, UserWarning):
            raise ConfigurationError(
                f"{_BAD_HOST} Check its options too, and give a user's password in {PASSWORD_VARIABLE}."
            ) from None


def _quote(error: PyMongoError) -> str:
    return re.split(r", Timeout:|, full error:| \(configured", str(error))[0].rstrip(".")


def _other_databases(client: MongoClient[Any]) -> dict[str, set[str]]:
    try:
        return {name: set() for name in client.list_database_names()}
    except OperationFailure:
        return {}
