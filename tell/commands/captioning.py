"""What `caption`, `predict` and `serve` share."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
    from tell.api.writers import Destination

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


def model_files(arguments: argparse.Namespace) -> list[Path]:
    """What `loaded` may read."""
    names = (arguments.model, arguments.weights_file, arguments.style, arguments.examples)
    return [Path(name) for name in names if name]


@contextmanager
def request_maker(arguments: argparse.Namespace, hints: "Hints") -> "Iterator[RequestMaker]":
    from tell.api.requests import RequestMaker
    from tell.ingest.photos.metadata import MetadataReader
    from tell.ingest.stories import StoryReader

    metadata = MetadataReader(getattr(arguments, "date_order", None)) if arguments.metadata else None
    with StoryReader(arguments.download, arguments.allow_host) as stories:
        yield RequestMaker(stories, hints, arguments.attention, None, arguments.alt_text, metadata)


def answer_all(
    arguments: argparse.Namespace,
    questions: "Iterable[Question]",
    *,
    total: int | None,
    unit: str = "photos",
    render: "Callable[[Question, list[Result]], str]",
    show: "Callable[[str, list[Result]], object]",
    destination: "Destination | None",
    settings: Any,
) -> None:
    """Loads the model, and gives each question a line. If every photo fails, so does the command.

    Args:
        total: How many questions there are, if progress is to be shown.
        render: Makes the line of a question's results.
        show: Takes each line once it is saved, with its results. A line of a stopped run has none.
        settings: What a run must have again, besides its model, to go on with a stopped one.
    """
    from tell.common.progress import Progress

    photos = failures = 0
    with ExitStack() as stack:
        if destination and stack.enter_context(destination).is_finished():
            logger.warning("The output is finished, and stays as it is. Leave out -r to caption again.")
            return
        model = stack.enter_context(loaded(arguments))
        model.pipeline.check_options(None, arguments.alt_text)
        if destination:
            destination.begin([model.identity(), arguments.attention, arguments.alt_text, settings])
        progress = stack.enter_context(Progress("Captioning", total, unit)) if total else None
        # The model works a batch ahead of the lines.
        asked, ahead = tee(_with_earlier_line(each, destination) for each in questions)
        fresh = model.stream(photo for each, _, line in ahead if line is None for photo in each.photos)
        for question, key, earlier in asked:
            results = list(islice(fresh, len(question.photos))) if earlier is None else []
            line = render(question, results) if earlier is None else earlier
            results = destination.save(key, line, results) if destination else results
            show(line, results)
            photos += len(question.photos)
            for result in (each for each in results if each.error):
                failures += 1
                _log_failure(result, question.where, is_shown=failures <= _FAILURES_SHOWN)
            if progress:
                progress.advance(1)
    hidden = " --verbose gives every reason." if failures > _FAILURES_SHOWN else ""
    if failures and failures == photos:
        raise TellError(f"No photo got a caption, for the reasons above.{hidden}")
    if failures:
        logger.warning("%s of %s photos got no caption.%s", f"{failures:,}", f"{photos:,}", hidden)


def _with_earlier_line(
    question: "Question", destination: "Destination | None"
) -> "tuple[Question, str, str | None]":
    """With its key in the journal, and the line of a stopped run, whose captions count as taken."""
    key = destination.key(question) if destination else ""
    if not (earlier := destination and destination.earlier(question, key)):
        return question, key, None
    for photo, caption in zip(question.photos, earlier.captions, strict=False):
        if photo.request.taken is not None:
            photo.request.taken.add(caption)
    return question, key, earlier.line


def _log_failure(result: "Result", where: str | None, is_shown: bool) -> None:
    name = result.file or result.image or result.id or ""
    place = where or (name if name not in str(result.error) else "")
    logger.log(logging.WARNING if is_shown else logging.DEBUG, "%s%s", place and f"{place}: ", result.error)
