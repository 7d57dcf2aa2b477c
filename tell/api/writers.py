"""Results as text, CSV and JSON, and the file of them that a stopped command can go on with."""

import csv
import io
import json
import logging
import os
import textwrap
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TextIO

from tell.api.requests import Question
from tell.api.results import Result
from tell.common.cache import Journal
from tell.common.errors import TellError
from tell.common.files import well_formed, writing
from tell.common.fingerprints import file_state, settings_digest
from tell.common.logs import one_line
from tell.common.output import Output, is_stream
from tell.data import Article
from tell.data.article import article_to_json
from tell.data.corpus import ARTICLES
from tell.data.hints import Hints
from tell.ingest.stories import is_image_name

logger = logging.getLogger(__name__)

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}

_COLUMNS: dict[str, Callable[[Result], str | None]] = {
    "image": lambda result: result.image,
    "caption": lambda result: result.text,
    "unsupported_names": lambda result: "; ".join(_unsupported(result)),
    "alternatives": lambda result: " | ".join(result.alternatives),
    "error": lambda result: result.error,
    "id": lambda result: result.id,
    "article_id": lambda result: result.article_id,
    "missing_hints": lambda result: "; ".join(result.missing_hints),
    "alt_text": lambda result: result.alt_text,
    "file": lambda result: result.file,
}
CSV_HEADER = ",".join(_COLUMNS)
_BEGUN = "begun"  # the journal's first entry, which shows whose the unfinished file is


def _unsupported(result: Result) -> list[str]:
    return list(dict.fromkeys(name.text for name in result.names if not name.supported))


def concerns(result: Result) -> list[str]:
    """Its flags, in words."""
    absent = [each for each in result.missing_hints if Hints(each).missing_from(result.text)]
    found = {
        "not in the article": _unsupported(result),
        "left out of the caption": absent,
        "out of the editor's order": [each for each in result.missing_hints if each not in absent],
    }
    return [f"{label}: {', '.join(items)}" for label, items in found.items() if items]


def as_text(result: Result) -> str:
    lines = [result.file or result.image or result.id or result.article_id or "Photo"]
    lines += [f"no caption: {result.error}" if result.error else result.text, *concerns(result)]
    lines += [f"or: {each}" for each in result.alternatives]
    lines += [f"alt text: {result.alt_text}"] if result.alt_text else []
    return "\n  ".join(map(one_line, lines))


def as_csv(result: Result) -> str:
    return csv_line(value(result) for value in _COLUMNS.values())


def csv_line(cells: Iterable[str | None]) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe in front."""
    texts, row = (one_line(well_formed(cell or "")) for cell in cells), io.StringIO()
    csv.writer(row, lineterminator="").writerow("'" * text.startswith(tuple("=+-@")) + text for text in texts)
    return row.getvalue()


def as_json(result: Result) -> str:
    return json.dumps(result.to_json())


def to_csv(results: Iterable[Result]) -> str:
    """A header, and a row for each. Save it as `utf-8-sig`, which Excel needs."""
    return "".join(f"{line}\n" for line in (CSV_HEADER, *map(as_csv, results)))


class Printer:
    """Prints lines as they come, and nothing before the first. `as_list` makes one list of lines of JSON."""

    def __init__(self, stream: TextIO, header: str | None = None, as_list: bool = False) -> None:
        self._stream, self._header, self._as_list, self._count = stream, header, as_list, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._as_list and (self._count or not error):
            self._print("\n]\n" if self._count else "[]\n")

    def write(self, line: str) -> None:
        if self._as_list:
            opening = ",\n" if self._count else "[\n"
            self._print(opening + textwrap.indent(json.dumps(json.loads(line), indent=2), "  "))
        else:
            self._print(f"{self._header}\n{line}\n" if self._header and not self._count else f"{line}\n")
        self._count += 1

    def _print(self, text: str) -> None:
        with writing(Path("standard output")):
            print(well_formed(text), end="", file=self._stream, flush=True)


class LineFile(ExitStack):
    """A line for each question. It grows as FILE.partial, and gets its name when it is whole.

    A journal beside it has each line under all that decided it, so a run that goes on keeps only the lines
    that it would write itself.

    Args:
        inputs: The files and folders that the command reads.
        recover: Whether to go on with a stopped run, as -r asks. None goes on if it can, or starts anew.
    """

    def __init__(self, path: Path, header: str | None, inputs: Iterable[Path], recover: bool | None) -> None:
        super().__init__()
        if is_image_name(path) or (path.name == ARTICLES and path.exists()):
            raise TellError(f"{path} would replace a corpus or a photo. Name another file for the captions.")
        self._path, self._header, self._recover = path, header, recover
        self._partial = path if is_stream(path) else path.parent / f"{path.name}.partial"
        if path.suffix.lower() in SUFFIXES:  # of a folder's files of this kind, only a corpus's is read
            inputs = (each / ARTICLES if os.path.isdir(each) else each for each in inputs)  # noqa: PTH112
        self._output = Output(path, inputs=inputs)
        self._story: tuple[Article | None, str | None] = None, None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._output)
            self._was_stopped = self._partial.is_file() and not is_stream(self._path)
            if self._was_stopped and self._recover is False:
                raise TellError(
                    f"{self._partial} holds the captions of a run that has not finished. Add -r to go on "
                    "with it, or delete it."
                )
            self.push(stack.pop_all())
        return self

    def is_finished(self) -> bool:
        """Whether -r has nothing to go on with."""
        return bool(self._recover) and not self._was_stopped and self._path.is_file()

    def begin(self, job: Any) -> None:
        """`job` is all that decides the lines, besides their questions."""
        folder = None if is_stream(self._path) else self._path.parent / f".{self._path.name}.journal"
        self._journal = Journal(job, folder)
        if not (self._was_stopped and _BEGUN in self._journal):
            if self._was_stopped and self._recover:
                raise TellError(
                    f"{self._partial} was begun with another model, other photos or other options. Give the "
                    "arguments that began it, or delete it."
                )
            if self._was_stopped:
                self._output.write(self._partial, b"")  # which keeps the other run's lines under another name
            self._journal.delete()
            self._journal.add(_BEGUN, True)
        self.push(self._finish)
        self.enter_context(writing(self._partial))
        self._file = self.enter_context(self._partial.open("w", encoding="utf-8", newline=""))
        self._file.write(f"\ufeff{self._header}\n" if self._header else "")  # Excel needs the mark for UTF-8

    def key(self, question: Question) -> str:
        """It changes with the story, the hints or the photo's file."""
        facts: list[Any] = [question.where, question.id]
        for each in question.photos:
            request, path = each.request, each.photo.path
            if request.article is not self._story[0]:
                self._story = request.article, settings_digest(article_to_json(request.article))
            hints = request.hints, each.get_metadata(path)
            facts.append([self._story[1], request.position, repr(hints), path and file_state(path)])
        return settings_digest(facts) or ""

    def earlier(self, key: str) -> tuple[str, list[str]] | None:
        """The line that a stopped run wrote, and its captions."""
        return self._journal.get(key)

    def write(self, line: str, key: str = "", results: Iterable[Result] = ()) -> None:
        """A line with an error is not kept for a later run, which tries it again."""
        if key and not any(each.error for each in results):
            self._journal.add(key, [line, [each.text for each in results]])
        print(well_formed(line), file=self._file, flush=True)

    def _finish(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if is_stream(self._path):
            self._journal.delete()
        elif error and len(self._journal) > 1:
            how = "Run this again" if self._recover is None else "Add -r"
            logger.warning("The captions so far are in %s. %s to go on from there.", self._partial, how)
        else:
            if not error:
                with self._partial.open("rb") as lines:
                    self._output.write(self._path, lines)
                logger.info("Wrote %s.", self._path)
            self._partial.unlink(missing_ok=True)
            self._journal.delete()
