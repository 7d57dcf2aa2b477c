"""Where results go as they come: a stream, or a file that a later run can go on with."""

import json
import logging
import os
import textwrap
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

from tell.api.pipeline import identify
from tell.api.requests import Request
from tell.api.results import Result
from tell.common.errors import TellError
from tell.common.files import well_formed
from tell.common.logs import one_line
from tell.evaluation.markup import Table, comma_separated

logger = logging.getLogger(__name__)


def unsupported(result: Result) -> list[str]:
    return list(dict.fromkeys(name.text for name in result.names if not name.supported))


def concerns(result: Result) -> list[str]:
    """Its flags, in words."""
    found = {"not in the article": unsupported(result), "left out of the caption": result.missing_hints}
    return [f"{label}: {', '.join(items)}" for label, items in found.items() if items]


def as_text(result: Result) -> str:
    lines = [f"no caption: {result.error}" if result.error else result.text]
    lines += concerns(result)
    lines += [f"or: {each}" for each in result.alternatives]
    return "\n  ".join(map(one_line, [result.image or result.id or result.article_id or "Photo", *lines]))


def as_csv(result: Result) -> list[str]:
    """The header, and the row. Neither has a line break in it."""
    record = {
        "image": result.image,
        "caption": result.text,
        "unsupported_names": "; ".join(unsupported(result)),
        "alternatives": " | ".join(result.alternatives),
        "error": result.error,
        "id": result.id,
        "article_id": result.article_id,
        "missing_hints": "; ".join(result.missing_hints),
        "alt_text": result.alt_text,
    }
    return comma_separated(Table([], [], 0, [record], [])).split("\n")


def to_csv(results: Iterable[Result]) -> str:
    """A header, and a row for each. Save it as `utf-8-sig`, which Excel needs."""
    return "".join(f"{line}\n" for line in [as_csv(Result())[0], *(as_csv(each)[1] for each in results)])


class Format(NamedTuple):
    render: Callable[[Result], str]
    header: str | None = None


FORMATS = {
    "text": Format(as_text),
    "jsonl": Format(lambda result: json.dumps(result.to_json())),
    "csv": Format(lambda result: as_csv(result)[1], as_csv(Result())[0]),
}


class Output:
    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        pass

    def has(self, request: Request) -> bool:
        """Whether an earlier run did this photo. Asked once for each, in order."""
        return False

    def write(self, result: Result) -> None:
        """Raises DataError if only this one cannot be written."""
        raise NotImplementedError


class Printer(Output):
    """Prints values, a line each or as one JSON list. It prints nothing until the first comes."""

    def __init__(self, stream: TextIO, form: Format | None) -> None:
        self._stream, self._form, self._count = stream, form, 0

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._form is None and (self._count or not error):
            self._print("\n]\n" if self._count else "[]\n")

    def write(self, result: Result) -> None:
        if self._form is None:
            self.write_json(result.to_json())
            return
        header = [self._form.header] if self._form.header and not self._count else []
        self._print("\n".join([*header, self._form.render(result), ""]))
        self._count += 1

    def write_json(self, value: Any) -> None:
        if self._form is None:
            self._print(
                (",\n" if self._count else "[\n") + textwrap.indent(json.dumps(value, indent=2), "  ")
            )
        else:
            self._print(f"{json.dumps(value)}\n")
        self._count += 1

    def _print(self, text: str) -> None:
        encoding = self._stream.encoding or "utf-8"
        self._stream.write(text.encode(encoding, "replace").decode(encoding))
        self._stream.flush()


class LineFile(Output):
    """Grows as `path`.partial, which outlasts a stopped run, and gets its name when it is whole."""

    def __init__(self, path: Path, form: Format, recover: bool) -> None:
        self._path, self._form = path, form
        self._partial = path.with_name(f"{path.name}.partial")
        if self._partial.exists() and not recover:
            raise TellError(
                f"{self._partial} holds the captions of a run that has not finished. Add -r to go on with "
                "it, or delete it."
            )

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._partial.open("a+b")
        self._file.seek(0)
        self._file.truncate(sum(len(line) for line in self._file if line.endswith(b"\n")))  # a torn last line
        if self._form.header and not self._file.seek(0, os.SEEK_END):
            self._add(f"\ufeff{self._form.header}")  # Excel needs the mark to read UTF-8
        self._earlier = self._read_earlier(self._file.seek(0, os.SEEK_END))
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with self._file:
            os.fsync(self._file.fileno())
            self._file.seek(0)
            is_empty = error and sum(1 for _ in self._file) <= bool(self._form.header)
        if is_empty:
            self._partial.unlink()
        elif error:
            logger.warning("The captions so far are in %s. Add -r to go on from there.", self._partial)
        elif next(self._earlier, None) is not None:
            raise self._mismatch()
        else:
            self._partial.replace(self._path)
            logger.info("Wrote %s.", self._path)

    def has(self, request: Request) -> bool:
        if (line := next(self._earlier, None)) is None:
            return False
        image = self._form.render(Result(**identify(request))).partition(",")[0]  # every line begins so
        if not line.startswith(well_formed(image).encode()):
            raise self._mismatch()
        return True

    def write(self, result: Result) -> None:
        self._add(self._form.render(result))

    def _add(self, line: str) -> None:
        self._file.write(f"{well_formed(line)}\n".encode())
        self._file.flush()

    def _read_earlier(self, size: int) -> Iterator[bytes]:
        with self._partial.open("rb") as stream:
            if self._form.header:
                stream.readline()
            while stream.tell() < size:
                yield stream.readline()

    def _mismatch(self) -> TellError:
        return TellError(
            f"{self._partial} is of other photos. Give the arguments that began it, or delete it."
        )
