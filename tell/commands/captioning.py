"""What `caption`, `predict` and `serve` share."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tell.commands.options import (
    add_config_options,
    add_device_option,
    add_prompt_options,
    device_name,
    positive_int,
)
from tell.common.errors import TellError
from tell.common.logs import log_usage

if TYPE_CHECKING:
    from tell.api import Hints, LoadedModel, Result
    from tell.api.requests import Question, RequestMaker
    from tell.api.writers import LineFile
    from tell.ingest.stories import StoryReader

logger = logging.getLogger(__name__)

MODEL_HELP = (
    "default (which comes with tell), chat:NAME, vlm:NAME, a model.tar.gz, a run folder, a config, a name on "
    "the hub, or extractive"
)
_FAILURES_SHOWN = 20


def add_captioning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--attention", action="store_true", help="add to the JSON what each word was drawn from")
    add("--alt-text", action="store_true", help="also say what is visible, with a language model")
    add(
        "--ignore-metadata",
        dest="metadata",
        action="store_false",
        help="take no names, place or date from the photos' files",
    )
    add("--no-download", dest="download", action="store_false", help="fetch no page or photo")
    add(
        "--allow-host",
        action="append",
        default=[],
        metavar="HOST",
        help="a host outside the public internet that photos may be fetched from (can be repeated)",
    )
    add_model_options(parser)
    parser.set_defaults(stdout=sys.stdout)  # while a command runs, sys.stdout is standard error


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """Those that `loaded` reads."""
    add = parser.add_argument
    add("--weights-file", type=Path, metavar="WEIGHTS", help="use these weights")
    add("--batch-size", type=positive_int, metavar="N", help="photos to caption at once")
    add_device_option(parser)
    add_prompt_options(parser)
    add_config_options(parser)


@contextmanager
def loaded(arguments: argparse.Namespace) -> "Iterator[LoadedModel]":
    """However the block ends, it says what tokens a chat model has used."""
    from tell.api import load

    model = load(
        arguments.model,
        overrides=arguments.overrides,
        weights=arguments.weights_file,
        include_package=arguments.include_package,
        device=device_name(arguments),
        batch_size=arguments.batch_size,
        style=arguments.style,
        language=arguments.language,
        examples=arguments.examples,
        base_url=arguments.base_url,
    )
    try:
        yield model
    finally:
        log_usage(model.usage)


def request_maker(arguments: argparse.Namespace, stories: "StoryReader", hints: "Hints") -> "RequestMaker":
    from tell.api.requests import RequestMaker
    from tell.ingest.photos.metadata import MetadataReader

    metadata = MetadataReader(getattr(arguments, "date_order", None)) if arguments.metadata else None
    return RequestMaker(stories, hints, arguments.attention, None, arguments.alt_text, metadata)


def model_files(arguments: argparse.Namespace) -> list[Path]:
    """What `loaded` may read."""
    names = (arguments.model, arguments.weights_file, arguments.style, arguments.examples)
    return [Path(name) for name in names if name]


def answers(
    model: "LoadedModel",
    questions: "Iterable[Question]",
    render: "Callable[[Question, list[Result]], str]",
    file: "LineFile | None",
) -> "Iterator[tuple[Question, str, list[Result]]]":
    """Each question with its line, which is also written to `file`, and its photos' results.

    A question that a stopped run answered has that run's line, and no results.
    """

    def look_up(question: "Question") -> "tuple[Question, str, str | None]":
        key = file.key(question) if file else ""
        line, captions = (file and file.earlier(key)) or (None, [])
        for photo, caption in zip(question.photos, captions, strict=False):
            if photo.request.taken is not None:
                photo.request.taken.add(caption)
        return question, key, line

    asked, ahead = tee(map(look_up, questions))
    results = model.stream(photo for question, _, line in ahead if line is None for photo in question.photos)
    for question, key, earlier in asked:
        own = [] if earlier else list(islice(results, len(question.photos)))
        line = earlier or render(question, own)
        if file:
            file.write(line, "" if earlier else key, own)
        yield question, line, own


class Tally:
    """Shows progress and failures. If every photo fails, so does the command, once its outputs are closed."""

    def __init__(self) -> None:
        self._advance: Callable[[int], object] = int
        self._photos = self._failed = 0

    def __enter__(self) -> Self:
        return self

    def show_progress(self, stack: ExitStack, total: int | None, unit: str) -> None:
        from tell.common.progress import Progress

        if total:
            self._advance = stack.enter_context(Progress("Captioning", total, unit)).advance

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        hidden = " --verbose gives every reason." * (self._failed > _FAILURES_SHOWN)
        if error or not self._failed:
            return
        if self._failed == self._photos:
            raise TellError(f"No photo got a caption, for the reasons above.{hidden}")
        logger.warning("%s of %s photos got no caption.%s", f"{self._failed:,}", f"{self._photos:,}", hidden)

    def add(self, results: "list[Result]", where: str | None = None) -> None:
        """One unit of progress. It has no results if an earlier run did it."""
        self._photos += not results
        for result in results:
            self._photos += 1
            if result.error:
                self._failed += 1
                name = result.file or result.image or result.id or ""
                place = where or (name if name not in result.error else "")
                level = logging.WARNING if self._failed <= _FAILURES_SHOWN else logging.DEBUG
                logger.log(level, "%s%s", f"{place}: " if place else "", result.error)
        self._advance(1)
