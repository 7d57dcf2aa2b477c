"""Reading text as people save it, comparing names, and writing files whole or not at all."""

import glob
import json
import os
import re
import unicodedata
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import platformdirs

from tell.common.errors import NO_ROOM, TellError, summary_of
from tell.common.limits import Limit, parse_json, read_bytes

_SURROGATE = re.compile("[\ud800-\udfff]")
_MANY_MARKS = re.compile(r"([^\w\s\x00-\x7f]{100})")  # Python sorts a run of accents in quadratic time
_MOST_SINGLE_FLUSHES = 1000
_NO_LETTERS = re.compile(r"[\W_]+")
_ASCII_MARKS = bytes(each for each in range(128) if not chr(each).isalnum())
_UNICODE = (
    "ascii",
    "utf-8",
    "utf-8-sig",
    *(f"utf-{bits}{end}" for bits in (16, 32) for end in ("", "-le", "-be")),
)
# What Windows and macOS save. With DOS's and mainframes' encodings too, "£5" is taken for Greek.
_LEGACY = (
    *("cp1252", "mac_roman", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256"),
    *("cp932", "gb18030", "cp949", "big5hkscs"),
)


def cache_dir() -> Path:
    return Path(os.environ.get("TELL_CACHE") or platformdirs.user_cache_dir("tell")).expanduser().absolute()


def decode(raw: bytes, declared: str | None = None) -> str:
    """The text of a user's file, in whichever encoding it was saved. Raises UnicodeDecodeError.

    `declared` is the encoding that a web server named. It counts unless the bytes are plainly Unicode.
    """
    import chardet
    from chardet.registry import lookup_encoding

    named = lookup_encoding(declared or "")
    encodings = (*_UNICODE, *([named] if named and named not in _UNICODE else _LEGACY))
    found = chardet.detect(
        raw,
        max_bytes=len(raw) + 1,
        include_encodings=encodings,
        no_match_encoding=encodings[len(_UNICODE)],
        prefer_superset=True,
    )
    return raw.decode(found["encoding"] or "utf-8")


def well_formed(text: str) -> str:
    """Replaces half an emoji, which JSON can spell but no tokeniser accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def composed(text: str) -> str:
    """Well formed, with each accent joined to its letter, which macOS may store apart."""
    if text.isascii() or unicodedata.is_normalized("NFC", text := well_formed(text)):
        return text
    return "".join(unicodedata.normalize("NFC", piece) for piece in _MANY_MARKS.split(text))


def caseless(name: str) -> str:
    """For comparing names as the file systems of Windows and macOS do."""
    return composed(name).casefold()


def letters(text: str) -> str:
    """For comparing texts whatever their case, spacing and punctuation."""
    if text.isascii():  # ten times as fast
        return text.lower().encode().translate(None, _ASCII_MARKS).decode()
    return _NO_LETTERS.sub("", caseless(text))


def typed_path(text: str, folder: Path = Path()) -> Path:
    """The path that someone meant, whichever system's separators and accents they typed."""
    slashed = text.replace("\\", "/")
    spellings = (text, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed))
    paths = [folder / each for each in dict.fromkeys(spellings)]
    return next(filter(os.path.exists, paths), folder / slashed)


def read_text(path: Path, limit: Limit | None = None) -> str:
    try:
        raw = read_bytes(path, limit) if limit else path.read_bytes()
        return decode(raw).replace("\r\n", "\n").replace("\r", "\n")
    except OSError as error:
        raise TellError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TellError(f"{path}:{line}: this is not valid text. Save the file as UTF-8.") from error


def read_json_object(path: Path) -> dict[str, Any]:
    """One of our own files, which are UTF-8."""
    try:
        value = parse_json(path.read_text(encoding="utf-8-sig"), path)
    except OSError as error:
        raise TellError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    except json.JSONDecodeError as error:
        raise TellError(f"{path}:{error.lineno}: not valid JSON ({error.msg}). Restore the file.") from error
    except ValueError as error:  # not UTF-8, or a number of thousands of digits
        raise TellError(f"{path}: not valid JSON ({summary_of(error)}). Restore the file.") from error
    if not isinstance(value, dict):
        raise TellError(f"{path}: expected a JSON object. Restore the file.")
    return value


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in the error of a full disk, which the system gives with no name."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:
            error.filename = str(path)
        raise


def flush(paths: Sequence[Path]) -> None:
    """Waits until these files, or these folders' lists of names, would outlast a power cut."""
    if len(paths) > _MOST_SINGLE_FLUSHES and hasattr(os, "sync"):
        os.sync()
        return
    for path in paths:
        is_folder = path.is_dir()
        # Not every system can flush a folder.
        with suppress(OSError) if is_folder else writing(path):
            descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def replace_with(path: Path, draft: Path) -> None:
    """Renames `draft`, so that even after a power cut `path` is the old file or the whole new one."""
    flush([draft])
    draft.replace(path)
    flush([path.parent])


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a temporary name, which becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with writing(temporary):
            temporary.touch()
            mode = (path if path.is_file() else temporary).stat().st_mode
            yield temporary
            # A private file stays private. A new one is not, though safetensors makes it so.
            temporary.chmod(mode)
            replace_with(path, temporary)
    except OSError as error:
        if error.filename == str(temporary):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def leftovers(folder: Path, name: str | None = None) -> Iterator[Path]:
    """The temporary files of `atomic` writes that are under way, or were killed: all, or those of `name`."""
    return folder.glob(f".{glob.escape(name) if name else '*'}.{'[0-9a-f]' * 8}.tmp")


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
