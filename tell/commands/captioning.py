"""What `caption`, `predict` and `serve` share."""

import argparse
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tell.commands.options import (
    add_config_options,
    add_device_option,
    add_prompt_options,
    check_writable,
    device_name,
    positive_int,
)
from tell.common.errors import TellError
from tell.common.logs import log_usage

if TYPE_CHECKING:
    from tell.api import LoadedModel, Result

logger = logging.getLogger(__name__)

MODEL_HELP = (
    "default (which comes with tell), chat:NAME, vlm:NAME, a model.tar.gz, a run folder, a config, a name on "
    "the hub, or extractive"
)
_FAILURES_SHOWN = 20


def add_captioning_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--attention", action="store_true", help="add to the JSON what each word was drawn from")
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


def check_output(file: Path, inputs: list[Path]) -> None:
    from tell.api.inputs import is_image_name
    from tell.data.corpus import ARTICLES

    check_writable(file, "Name a file in a writable folder.")
    is_input = file.exists() and any(each.exists() and file.samefile(each) for each in inputs)
    if is_input or is_image_name(file) or (file.name == ARTICLES and file.exists()):
        raise TellError(
            f"{file} would replace an input, a corpus or a photo. Name another file for the captions."
        )


@contextmanager
def streaming(arguments: argparse.Namespace) -> Iterator[None]:
    """For a block that prints results as they come."""
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), arguments.stdout.fileno())


class Tally:
    """Shows progress and failures. If every photo fails, so does the command."""

    def __init__(self, total: int | None, unit: str, shows_progress: bool) -> None:
        from tell.common.progress import Progress

        self._progress = Progress("Captioning", total, unit) if total and shows_progress else None
        self._photos = self._failed = 0

    def __enter__(self) -> Self:
        if self._progress:
            self._progress.__enter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._progress:
            self._progress.__exit__()
        hidden = " --verbose gives every reason." * (self._failed > _FAILURES_SHOWN)
        if error or not self._failed:
            return
        if self._failed == self._photos:
            raise TellError(f"No photo got a caption, for the reasons above.{hidden}")
        logger.warning("%s of %s photos got no caption.%s", f"{self._failed:,}", f"{self._photos:,}", hidden)

    def skip(self) -> None:
        """For a photo that an earlier run did."""
        self._photos += 1
        if self._progress:
            self._progress.advance(1)

    def add(self, results: "list[Result]", where: str | None = None) -> None:
        """One unit of progress."""
        for result in results:
            self._photos += 1
            if result.error:
                self._failed += 1
                place = (
                    where or result.id or (result.image if (result.image or "") not in result.error else "")
                )
                level = logging.WARNING if self._failed <= _FAILURES_SHOWN else logging.DEBUG
                logger.log(level, "%s%s", f"{place}: " if place else "", result.error)
        if self._progress:
            self._progress.advance(1)
