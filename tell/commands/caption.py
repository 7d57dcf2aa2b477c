"""Caption the photos of a page or a corpus, or a photo with its article."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.captioning import (
    MODEL_HELP,
    Tally,
    add_captioning_options,
    check_output,
    loaded,
    streaming,
)
from tell.common.errors import DataError, TellError
from tell.common.limits import ARTICLE_BYTES, read_stream
from tell.common.logs import one_line

if TYPE_CHECKING:
    from tell.api import Hints, LoadedModel, Result
    from tell.api.inputs import Inputs
    from tell.api.outputs import Output
    from tell.api.wishes import Wish

logger = logging.getLogger(__name__)

_SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", metavar="SOURCE", help="a URL, a saved page, a corpus or a folder of photos")
    add("--model", metavar="MODEL", default="default", help=MODEL_HELP)
    add("--image", action="append", default=[], metavar="FILE", help="a photo or its URL (can be repeated)")
    add("--article", metavar="FILE", help="its article: a text file, a saved page, a URL, or - for stdin")
    add("--title", metavar="TEXT", help="that article's headline, if it is not the first line")
    add("--name", action="append", default=[], help="someone who is in the photo (can be repeated)")
    add("--place", help="where the photo was taken")
    add("--date", help="when it was taken, as the caption should say it")
    add(
        "--format",
        choices=("text", "jsonl", "csv", "xmp"),
        help="xmp writes sidecars (default: by --output's ending, jsonl for a corpus, else text)",
    )
    add("--output", type=Path, metavar="PATH", help="a .jsonl or .csv file, or a folder for xmp")
    add("-r", "--recover", action="store_true", help="go on with the --output or sidecars of a stopped run")
    add("--split", help="only this split of a corpus")
    add("--skip-captioned", action="store_true", help="leave out photos that have a caption already")
    add_captioning_options(parser)


def run(arguments: argparse.Namespace) -> None:
    form = _check(arguments)

    from tell.api import Hints
    from tell.api.inputs import Inputs
    from tell.api.sources import Sources

    hints = Hints(arguments.name, arguments.place, arguments.date)
    with streaming(arguments), Inputs(arguments.download, arguments.allow_host) as inputs:
        wishes: Callable[[], Iterable[Wish]]
        if arguments.image:
            wishes, corpora = partial(list, _photos_apart(arguments, inputs, hints)), []
        else:
            sources = Sources(arguments.sources, inputs, hints, arguments.attention)
            wishes, corpora = (
                partial(sources.select, arguments.split, arguments.skip_captioned),
                sources.corpora,
            )
        total = sum(1 for _ in wishes())
        if not total and not arguments.skip_captioned:
            raise DataError(
                f"{', '.join(arguments.sources)}: there is no photo {_in_split(arguments)}to caption."
            )
        form = form or ("jsonl" if corpora else "text")
        if arguments.attention and form != "jsonl" and not arguments.json:
            raise TellError("--attention comes only in JSON. Add --json, or --format jsonl.")
        first = Path([*arguments.image, *arguments.sources][0])
        saved = _saved_output(arguments, form, corpora[0].folder if corpora else first.parent)
        with loaded(arguments) as model:
            _caption(model, wishes, total, saved, form, arguments)


def _check(arguments: argparse.Namespace) -> str | None:
    """Returns the format, if the flags decide it."""
    if bool(arguments.image) != (arguments.article is not None):
        raise TellError("--image and --article go together. Give both, or only a page or a corpus.")
    if bool(arguments.image) == bool(arguments.sources):
        raise TellError("Give either a URL, a saved page or a corpus, or --image FILE with --article FILE.")
    if arguments.title and not arguments.image:
        raise TellError("--title is the headline of --article. A page or a corpus has its own.")
    output, form = arguments.output, arguments.format
    if output and form != "xmp":
        form = form or _SUFFIXES.get(output.suffix.lower())
        if form not in _SUFFIXES.values():
            raise TellError(
                f"{output}: end its name with .jsonl or .csv, or give --format jsonl, csv or xmp."
            )
    elif form != "xmp" and arguments.recover:
        raise TellError("-r goes on with a file. Give the --output of the run that stopped.")
    elif form not in (None, "xmp") and arguments.json:
        raise TellError("--json and --format both say what to print. Leave one out, or add --output FILE.")
    return form


def _in_split(arguments: argparse.Namespace) -> str:
    return f"in the split '{arguments.split}' " if arguments.split else ""


def _photos_apart(arguments: argparse.Namespace, inputs: "Inputs", hints: "Hints") -> "list[Wish]":
    from tell.api.inputs import parse_article
    from tell.api.wishes import wish_for_photo
    from tell.ingest.web.connections import is_url

    given = arguments.article
    if given == "-":
        content = read_stream(sys.stdin.buffer, ARTICLE_BYTES, "standard input")
        given = parse_article(content, Path("standard input"), arguments.title)
    elif not is_url(given):
        given = Path(given)
    article = inputs.article(given, arguments.title)
    return [
        wish_for_photo(inputs, article, each, None, hints, arguments.attention) for each in arguments.image
    ]


def _saved_output(arguments: argparse.Namespace, form: str, root: Path) -> "Output | None":
    from tell.api.outputs import FORMATS, LineFile
    from tell.api.sidecars import Sidecars

    output = arguments.output
    if form == "xmp":
        if output and (output.is_file() or output.suffix.lower() == ".xmp"):
            raise TellError(
                f"{output}: with --format xmp, --output is a folder. Each photo gets a file in it."
            )
        return Sidecars(root, output, arguments.recover)
    if output:
        names = [
            *arguments.sources,
            *arguments.image,
            arguments.article,
            arguments.model,
            arguments.style,
            arguments.examples,
        ]
        check_output(output, [Path(name) for name in names if name])
    return output and LineFile(output, FORMATS[form], arguments.recover)


def _caption(
    model: "LoadedModel",
    wishes: "Callable[[], Iterable[Wish]]",
    total: int,
    saved: "Output | None",
    form: str,
    arguments: argparse.Namespace,
) -> None:
    from tell.api.loaded import stream
    from tell.api.outputs import FORMATS, Format, Printer, concerns

    is_single, printer = len(arguments.image) == 1, None
    if arguments.json:
        printer = Printer(arguments.stdout, None)
    elif not saved:
        printer = Printer(arguments.stdout, Format(_alone) if is_single and form == "text" else FORMATS[form])
    shows_progress = total > 1 and not (printer and arguments.stdout.isatty())
    with Tally(total, "photos", shows_progress) as tally, ExitStack() as outputs:
        for output in filter(None, (printer, saved)):
            outputs.enter_context(output)

        def is_new(wish: "Wish") -> bool:
            is_done = saved is not None and saved.has(wish.request)
            if is_done:
                tally.skip()
            return not is_done

        for result in stream(model, filter(is_new, wishes())):
            if is_single and result.error:
                raise DataError(result.error)
            try:
                if saved:
                    saved.write(result)
            except DataError as error:
                result = replace(result, error=f"{str(error).rstrip('.')}.")
            if printer:
                printer.write(result)
            for concern in concerns(result) if form == "xmp" else ():  # a sidecar has no place for them
                logger.warning("%s: %s.", result.image or result.id, concern)
            tally.add([result])


def _alone(result: "Result") -> str:
    """One photo's caption is all that is printed, for a script to take."""
    from tell.api.outputs import concerns

    for concern in concerns(result):
        logger.warning("%s%s.", concern[0].upper(), concern[1:])
    return one_line(result.text)
