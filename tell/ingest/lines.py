"""Text files: a story whole, and a table or a list line by line, so that its size doesn't matter."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import decode, read_text, wide_encoding
from tell.common.limits import ARTICLE_BYTES, ARTICLE_CHARACTERS, LINE_BYTES

_NOT_TEXT = "this is not valid text. Save the file as UTF-8"
_KEPT_OF_A_LONG_LINE = 100
_CHUNK = 2**20


class TextLine(NamedTuple):
    number: int
    text: str
    """It ends in a line feed, whatever ended it in the file."""
    problem: TellError | None = None
    """Then `text` has its bad bytes replaced, or is only the start, and serves to find the record's end."""


def text_lines(file: Path) -> Iterator[TextLine]:
    """Raises DataError if the whole file cannot be read."""
    try:
        with file.open("rb") as start:
            encoding = wide_encoding(start.read(4))
        # Latin-1 passes bytes through untouched, while text mode mends the line ends.
        with file.open(encoding=encoding or "latin-1") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(LINE_BYTES.most + 1), ""), start=1):
                is_long = len(line) > LINE_BYTES.most
                kept = line[:_KEPT_OF_A_LONG_LINE] if is_long else line.removesuffix("\n")
                text, problem = (kept, None) if encoding or kept.isascii() else _decoded(kept)
                yield TextLine(number, f"{text}\n", LINE_BYTES.refusal("the line") if is_long else problem)
                while is_long and line and not line.endswith("\n"):
                    line = stream.readline(_CHUNK)
    except UnicodeError as error:
        raise DataError(f"{file}: {_NOT_TEXT}.") from error
    except OSError as error:
        raise DataError(f"{file}: cannot be read ({error.strerror}). Check the path.") from error


def first_text(file: Path) -> str:
    """The first line that is not blank, stripped."""
    return next(filter(None, (line.text.lstrip("\ufeff").strip() for line in text_lines(file))), "")


def read_story(file: Path) -> str:
    """An article's text file. Raises TellError."""
    text = read_text(file, ARTICLE_BYTES)
    ARTICLE_CHARACTERS.check(len(text), file)
    return text


def _decoded(line: str) -> tuple[str, DataError | None]:
    raw = line.encode("latin-1")
    try:
        return decode(raw), None
    except UnicodeDecodeError:
        return raw.decode("utf-8-sig", "replace"), DataError(_NOT_TEXT)
