"""Parses word vectors in GloVe's or word2vec's text format: plain, gzipped or zipped."""

import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import chain, takewhile
from pathlib import Path
from typing import IO, Any

import numpy as np

from tell.common.errors import TellError, summary_of
from tell.common.files import wide_encoding
from tell.common.limits import VECTOR_LINE
from tell.common.progress import Progress

_MEGABYTE = 10**6
_LINES_BETWEEN_REPORTS = 10_000
# Each way of packing has errors of its own, and a zip's damaged index fails as a seek or as a number.
_DAMAGE = (EOFError, OSError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def read_vectors(path: Path, width: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each word with its vector, in the file's order."""
    megabytes, reported = path.stat().st_size // _MEGABYTE + 1, 0
    with path.open("rb") as raw, Progress("Reading word vectors", megabytes, "MB") as progress:
        try:
            for count, entry in enumerate(_entries(_text(_unpack(raw, path, width)), path, width), start=1):
                yield entry
                if count % _LINES_BETWEEN_REPORTS == 0:
                    done = raw.tell() // _MEGABYTE
                    progress.advance(done - reported)
                    reported = done
        except _DAMAGE as error:
            raise TellError(
                f"{path}: this is damaged or cut off ({summary_of(error)}). Get it again."
            ) from error


def _unpack(raw: IO[bytes], path: Path, width: int) -> Any:
    magic = raw.read(4)
    raw.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.open(raw)
    if magic != b"PK\x03\x04":
        return raw
    # glove.6B.zip holds a file for each of four widths.
    archive = zipfile.ZipFile(raw)
    names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
    widths = {name: _width_of(next(_lines(_text(archive.open(name)), path), (0, ""))[1]) for name in names}
    fitting = [name for name in names if widths[name] == width]
    if len(fitting) != 1:
        held = ", ".join(f"{name} ({each} wide)" for name, each in widths.items() if each) or "no vectors"
        raise TellError(
            f"{path}: expected one file of {width}-wide vectors, but it holds {held}. "
            "Set `width`, or unzip it and name one file."
        )
    return archive.open(fitting[0])


def _text(stream: Any) -> IO[str]:
    if encoding := wide_encoding(stream.peek(4)[:4]):
        return io.TextIOWrapper(stream, encoding)
    return io.TextIOWrapper(stream, "utf-8-sig", errors="surrogateescape")


def _lines(text: IO[str], path: Path) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(partial(text.readline, VECTOR_LINE.most + 1), ""), start=1):
        if len(line) > VECTOR_LINE.most:
            raise VECTOR_LINE.refusal(f"{path}:{number}: the line")
        # Only these are trimmed: other white space, such as U+0085, is a word in some files.
        if line := line.replace("\t", " ").rstrip(" \n"):
            yield number, line


def _entries(text: IO[str], path: Path, width: int) -> Iterator[tuple[str, np.ndarray]]:
    lines = _lines(text, path)
    first = next(lines, (1, ""))
    found, header = _width_of(first[1]), _header(first[1])
    if not found:
        raise TellError(f"{path}:{first[0]}: expected a word and its numbers. Give a GloVe text file.")
    if found != width:
        raise TellError(f"{path}: its vectors are {found} wide, not {width}. Set `width` to {found}.")
    count = 0
    for number, line in lines if header else chain([first], lines):
        word, *numbers = line.rsplit(" ", width)  # from the right, since glove.840B has words with spaces
        vector = _vector(numbers)
        if vector is None or len(vector) != width:
            raise TellError(
                f"{path}:{number}: expected a word and {width} finite numbers. The file is cut off, "
                "damaged or binary. Get it again, as text."
            )
        count += 1
        yield _repaired(word), vector
    if header and (count < header[0] or not count):
        raise TellError(
            f"{path}: it has {count:,} words, but its first line says {header[0]:,}. Get it again."
        )


def _header(line: str) -> tuple[int, int] | None:
    """word2vec's first line: the number of words, and their width."""
    fields = line.split()
    return (int(fields[0]), int(fields[1])) if len(fields) == 2 and all(map(str.isdecimal, fields)) else None


def _width_of(first_line: str) -> int:
    if header := _header(first_line):
        return header[1]
    return len(list(takewhile(lambda field: _vector([field]) is not None, first_line.split(" ")[:0:-1])))


def _vector(numbers: list[str]) -> np.ndarray | None:
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers, dtype=np.float32)
    except ValueError:
        return None
    return vector if np.isfinite(vector).all() else None


def _repaired(word: str) -> str:
    """A word that is not UTF-8 is taken as Windows-1252."""
    raw = word.encode("utf-8", "surrogateescape")
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("cp1252", "replace")
