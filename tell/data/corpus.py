"""A corpus on disk: `articles.jsonl` and the images that it names."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import atomic, cache_dir, decode, read_json_object, read_text
from tell.common.fingerprints import file_digest
from tell.common.formats import check_stamp
from tell.common.limits import LINE_BYTES, check_line, parse_json, read_lines
from tell.data.article import Article, article_from_json

ARTICLES = "articles.jsonl"
MANIFEST = "corpus.json"
WORK = ".ingest"
"""Where `tell ingest` works, inside the corpus that it writes."""

_LARGE_BYTES = 20 * 10**6
_LINES_TRIED = 20
_CHUNK = 2**20
_BLANK = re.compile(rb"(?:\xef\xbb\xbf)?\s*")
_PACKED = (b"\x1f\x8b", b"PK\x03\x04", b"7z\xbc\xaf", b"\x6d\xe2\x99\x81")  # gzip, zip, 7z, mongodump


class Line(NamedTuple):
    number: int
    offset: int
    raw: bytes
    """Cut short if it is past the limit."""


class Corpus:
    """Reads line by line, or by byte offset, so that its size doesn't matter. Never writes in its folder."""

    def __init__(self, path: Path) -> None:
        self.file = path / ARTICLES if path.is_dir() else path
        self.folder = self.file.parent
        if (manifest := self.folder / MANIFEST).is_file():
            check_stamp("corpus", read_json_object(manifest), manifest)
        if not self.file.is_file():
            raise DataError(f"{path}: there is no corpus here. Give a folder that has an {ARTICLES}.")
        self._seekable = _seekable_copy(self.file)
        self.is_large = self.file.stat().st_size >= _LARGE_BYTES
        """Whether passes over it take long enough to be worth remembering."""

    def lines(self, with_blank: bool = False) -> Iterator[Line]:
        """`with_blank` is for copying the file, so a line that would be cut short is then an error."""
        with self._seekable.open("rb") as stream:
            for number, raw in enumerate(read_lines(stream), start=1):
                if with_blank:
                    check_line(raw, f"{self.file}:{number}: the line")
                if with_blank or not is_blank(raw):
                    yield Line(number, stream.tell() - len(raw), raw)

    def has_splits(self) -> bool:
        for line in self.lines():
            with contextlib.suppress(DataError):
                if self.parse(line.raw).has_split():
                    return True
        return False

    def line_at(self, offset: int) -> bytes:
        with self._seekable.open("rb") as stream:
            stream.seek(offset)
            return next(read_lines(stream), b"")

    def parse(self, raw: bytes, folder: Path | None = None) -> Article:
        """Raises DataError, to which the caller adds the line's place. `folder` replaces the corpus's own."""
        record = parse_line(raw, "Each line must be one whole article", _stored_text)
        return article_from_json(record, folder or self.folder)


def is_corpus_folder(folder: Path) -> bool:
    """Whether tell wrote it or is writing it. A source that walks folders keeps out of these."""
    return (folder / MANIFEST).is_file() or (folder / WORK).is_dir()


def is_corpus_file(file: Path) -> bool:
    """Whether it is JSON Lines of articles. In a table's, `body` would be text, or a list of texts."""
    if file.suffix.lower() not in (".jsonl", ".ndjson") or not file.is_file():
        return False
    with contextlib.suppress(TellError, OSError), _seekable_copy(file).open("rb") as stream:
        for raw in islice(read_lines(stream), _LINES_TRIED):
            with contextlib.suppress(DataError, KeyError, TypeError):
                body = parse_line(raw, "", _stored_text)["body"]
                if isinstance(body, list) and any(isinstance(item, dict) for item in body):
                    return True
    return False


def is_blank(raw: bytes) -> bool:
    return len(raw) <= LINE_BYTES.most and bool(_BLANK.fullmatch(raw))


def parse_line(raw: bytes, form: str, to_text: Callable[[bytes], str] = decode) -> Any:
    """One line of JSON Lines. Raises DataError, with `form` as the remedy for what is not JSON."""
    check_line(raw)
    try:
        return parse_json(to_text(raw).strip(), "the line")
    except UnicodeDecodeError as error:
        raise DataError(f"byte {error.start + 1} is not valid text. Save the file as UTF-8") from error
    except json.JSONDecodeError as error:
        raise DataError(f"not valid JSON ({error.msg}: column {error.colno}). {form}") from error
    except ValueError as error:
        raise DataError(f"a number has thousands of digits. {form}") from error


def _stored_text(raw: bytes) -> str:
    """Version 1 of the format allows a line in Windows-1252, even among the UTF-8 ones that ingest adds.

    One whole UTF-8 character shows which it is, so that a damaged line is refused and not garbled.
    """
    return raw.decode("cp1252" if raw.decode("utf-8", "ignore").isascii() else "utf-8-sig")


def _seekable_copy(file: Path) -> Path:
    """The file itself, unless its lines can't be found by looking for the byte 0x0A, as in UTF-16."""
    with file.open("rb") as stream:
        start = stream.read(_CHUNK)
    if start.startswith(_PACKED):
        raise DataError(
            f"{file} is compressed, or is a database dump, so it is no corpus. Unpack a corpus first. The "
            "paper's dumps need dataset_reader.type nytimes or goodnews, which an override of the whole "
            'section drops: give "dataset_reader.path" alone.'
        )
    is_wide = b"\0" in start[:4] and any(start[:4])
    if not is_wide and (b"\n" in start or b"\r" not in start):
        return file
    copy = cache_dir() / "corpora" / file_digest(file).hex()[:24] / ARTICLES
    if not copy.is_file():
        with atomic(copy) as temporary:
            temporary.write_bytes(read_text(file).encode())
    return copy
