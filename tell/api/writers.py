"""Where a command's results go: standard output, a file of lines, or the photos' own files."""

import json
import logging
import os
import textwrap
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

from tell.api.embedding import PhotoWriter
from tell.api.requests import Question
from tell.api.results import Result, concerns, sentence
from tell.common.cache import Journal
from tell.common.errors import DataError, TellError
from tell.common.files import well_formed, writing
from tell.common.fingerprints import file_state, settings_digest
from tell.common.output import Output, is_stream
from tell.data import Article
from tell.data.article import article_to_json
from tell.data.corpus import ARTICLES
from tell.ingest.stories import is_image_name

logger = logging.getLogger(__name__)

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}

_BEGUN = "begun"  # a journal's first entry, which shows whose the unfinished work is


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


class Answer(NamedTuple):
    """A question's line of output, and its photos' captions."""

    line: str
    captions: Sequence[str] = ()


class Destination(ExitStack):
    """Saves results, and keeps a journal of them until the run is finished.

    The journal has each answer under all that decided it, so a run that goes on after a stop keeps only the
    answers that it would give itself.

    Args:
        work: What holds a stopped run's results, for messages.
        recover: Whether to go on with a stopped run, as -r asks. None goes on if it can, or starts anew.
    """

    def __init__(self, work: Path, journal_folder: Path | None, recover: bool | None) -> None:
        super().__init__()
        self._work, self._journal_folder, self._recover = work, journal_folder, recover
        self._was_stopped = False
        self._story: tuple[Article | None, str | None] = None, None

    def is_finished(self) -> bool:
        """Whether -r has nothing to go on with."""
        return False

    def begin(self, job: Any) -> None:
        """`job` is all that decides the answers, besides their questions."""
        self._journal = Journal(job, self._journal_folder)
        is_same_job = self._was_stopped and _BEGUN in self._journal
        if self._was_stopped and self._recover and not is_same_job:
            raise TellError(
                f"{self._work} was begun with another model, other photos or other options. Give the "
                "arguments that began it, or start anew without -r."
            )
        self._open(is_same_job)
        if not is_same_job or self._recover is False:
            self._journal.delete()
            self._journal.add(_BEGUN, True)
        self.push(self._end)

    def key(self, question: Question) -> str:
        """It changes with the story, the hints or the photo's file."""
        facts: list[Any] = [question.where, question.id]
        for each in question.photos:
            request, path = each.request, each.photo.path
            if request.article is not self._story[0]:  # a story's photos come in a row
                self._story = request.article, settings_digest(article_to_json(request.article))
            hints = request.hints, each.get_metadata(path)
            facts.append([self._story[1], request.position, repr(hints), path and file_state(path)])
        return settings_digest(facts) or ""

    def earlier(self, question: Question, key: str) -> Answer | None:
        """What a stopped run answered."""
        return Answer(*self._journal[key]) if key in self._journal else None

    def save(self, key: str, line: str, results: list[Result]) -> list[Result]:
        """An earlier answer has no results. One with an error is left for a later run to try again."""
        if key and results and not any(each.error for each in results):
            self._journal.add(key, Answer(line, [each.text for each in results]))
        return results

    def _open(self, is_same_job: bool) -> None:
        """Called once the run may begin."""

    def _close(self, is_whole: bool) -> None:
        """Called if there is nothing left to go on with."""

    def _end(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and len(self._journal) > 1 and self._journal_folder:
            how = "Run this again" if self._recover is None else "Add -r"
            logger.warning("The captions so far are in %s. %s to go on from there.", self._work, how)
        else:
            self._close(is_whole=not error)
            self._journal.delete()


class LineFile(Destination):
    """A line for each question. It grows as FILE.partial, and gets its name when it is whole."""

    def __init__(self, path: Path, header: str | None, inputs: Iterable[Path], recover: bool | None) -> None:
        if is_image_name(path) or (path.name == ARTICLES and path.exists()):
            raise TellError(f"{path} would replace a corpus or a photo. Name another file for the captions.")
        if is_stream(path):
            super().__init__(path, None, recover)
        else:
            super().__init__(Path(f"{path}.partial"), path.parent / f".{path.name}.journal", recover)
        if path.suffix.lower() in SUFFIXES:  # of a folder's files of this kind, only a corpus's is read
            inputs = (each / ARTICLES if os.path.isdir(each) else each for each in inputs)
        self._path, self._header, self._output = path, header, Output(path, inputs=inputs)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self._output)
            self._was_stopped = self._work != self._path and self._work.is_file()
            if self._was_stopped and self._recover is False:
                raise TellError(
                    f"{self._work} holds the captions of a run that has not finished. Add -r to go on "
                    "with it, or delete it."
                )
            self.push(stack.pop_all())
        return self

    def is_finished(self) -> bool:
        return bool(self._recover) and not self._was_stopped and self._path.is_file()

    def save(self, key: str, line: str, results: list[Result]) -> list[Result]:
        super().save(key, line, results)
        with writing(self._work):
            self._file.write(f"{well_formed(line)}\n".encode())
            self._file.flush()
        return results

    def _open(self, is_same_job: bool) -> None:
        if self._was_stopped and not is_same_job:
            self._output.write(self._work, b"")  # which keeps the other run's lines under another name
        self.enter_context(writing(self._work))
        # Opening /dev/stdout anew would empty a file that the shell is appending to.
        self._file = self.enter_context(self._work.open("ab" if self._work == self._path else "wb"))
        if self._header:
            self._file.write(f"{self._header}\n".encode("utf-8-sig"))  # Excel needs the mark to read UTF-8

    def _close(self, is_whole: bool) -> None:
        if self._work == self._path:
            return
        if is_whole:
            self._file.flush()
            with self._work.open("rb") as lines:
                self._output.write(self._path, lines)
            logger.info("Wrote %s.", self._path)
        self._work.unlink(missing_ok=True)


class PhotoFiles(Destination):
    """Sidecars or captioned copies. Each question is one photo."""

    def __init__(self, writer: PhotoWriter, recover: bool) -> None:
        folder = writer.locked_folder
        super().__init__(folder or Path(), folder and folder / ".tell.journal", recover)
        self._writer = writer

    def __enter__(self) -> Self:
        self.enter_context(self._writer)
        self._was_stopped = bool(self._journal_folder and self._journal_folder.is_dir())
        return self

    def earlier(self, question: Question, key: str) -> Answer | None:
        """After a stop, only the journal tells this run's captions from those that it was renewing."""
        photo = question.photos[0].photo
        name = str(photo.extra.get("original_file") or "")
        if not (self._recover and photo.path and self._writer.has(Path(photo.path), name)):
            return None
        return super().earlier(question, key) if self._was_stopped else Answer("")

    def save(self, key: str, line: str, results: list[Result]) -> list[Result]:
        return super().save(key, line, [each if each.error else self._written(each) for each in results])

    def _written(self, result: Result) -> Result:
        photo = Path(result.image or "")
        try:
            is_written = self._writer.write(photo, result.text, result.alt_text, name=result.file)
        except DataError as error:
            return replace(result, error=sentence(error))
        for concern in concerns(result) if is_written else ():  # a photo's file has no place for them
            logger.warning("%s: %s.", result.image, concern)
        return result
