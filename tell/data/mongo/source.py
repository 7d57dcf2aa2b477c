"""What a server, an archive and a dump folder have in common."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, Protocol

from tell.common.errors import DataError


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


@cache
def _lenient() -> Any:
    from bson.codec_options import CodecOptions, DatetimeConversion

    return CodecOptions(
        unicode_decode_error_handler="replace", datetime_conversion=DatetimeConversion.DATETIME_AUTO
    )


def decode(raw: bytes, where: object) -> dict[str, Any]:
    import bson  # of the extra [mongo], and every reader imports this file

    try:
        return bson.decode(raw, _lenient())
    except (bson.errors.BSONError, RecursionError) as error:
        raise damaged(where, "a document is not valid BSON") from error


def damaged(where: object, detail: str) -> DataError:
    return DataError(f"{where} is damaged: {detail}. Download or dump it again.")


def truncated(where: object, detail: str) -> DataError:
    return DataError(f"{where} is truncated: {detail}. Download or dump it again.")
