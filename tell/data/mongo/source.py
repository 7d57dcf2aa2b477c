"""What a server, an archive and a dump folder have in common."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import bson
from bson.codec_options import CodecOptions, DatetimeConversion

from tell.common.errors import DataError

_LENIENT: CodecOptions[dict[str, Any]] = CodecOptions(
    unicode_decode_error_handler="replace", datetime_conversion=DatetimeConversion.DATETIME_AUTO
)


class UnavailableError(DataError):
    """The source is not there at all, as opposed to there and wrong."""

    def __init__(self, problem: str, mend: str) -> None:
        super().__init__(f"{problem}. {mend}")
        self.problem = problem


class Survey(NamedTuple):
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


class Source(Protocol):
    name: str
    """Where it is. Safe to show and to store."""

    def survey(self) -> Survey:
        """Takes seconds at most."""

    def documents(self, skip: Mapping[str, int]) -> Iterator[Document]:
        """Those of the collections in `skip`, after so many of each. The order is the same each time."""


def decode(raw: bytes, where: object) -> dict[str, Any]:
    try:
        return bson.decode(raw, _LENIENT)
    except (bson.errors.BSONError, RecursionError) as error:
        raise damaged(where, "a document is not valid BSON") from error


def damaged(where: object, detail: str) -> DataError:
    return DataError(f"{where} is damaged: {detail}. Download or dump it again.")


def truncated(where: object, detail: str) -> DataError:
    return DataError(f"{where} is truncated: {detail}. Download or dump it again.")
