"""A text file line by line, so that its size doesn't matter."""

from collections.abc import Iterator
from pathlib import Path

from tell.common.errors import DataError
from tell.common.files import decode, wide_encoding

NOT_TEXT = "this is not valid text. Save the file as UTF-8"


class DamagedLine(str):
    """Its bad bytes are replaced, so that a reader can find the end of its record, and reject that."""


def text_lines(file: Path) -> Iterator[str]:
    """Each ends in a line feed, whatever ended it in the file. Raises DataError."""
    try:
        with file.open("rb") as stream:
            encoding = wide_encoding(stream.read(4))
        # Latin-1 passes bytes through untouched, while text mode mends the line ends.
        with file.open(encoding=encoding or "latin-1") as text:
            for line in text:
                line = line if encoding or line.isascii() else _decoded(line.encode("latin-1"))
                yield line if line.endswith("\n") else type(line)(line + "\n")
    except UnicodeError as error:
        raise DataError(f"{file}: {NOT_TEXT}.") from error
    except OSError as error:
        raise DataError(f"{file}: cannot be read ({error.strerror}). Check the path.") from error


def _decoded(raw: bytes) -> str:
    try:
        return decode(raw)
    except UnicodeDecodeError:
        return DamagedLine(raw.decode(errors="replace"))
