"""Caption the photos of a page, a sheet, a folder or a corpus, or a photo with its article."""

import argparse
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.captioning import (
    MODEL_HELP,
    Tally,
    add_captioning_options,
    answers,
    loaded,
    model_files,
    request_maker,
)
from tell.common.errors import DataError, TellError
from tell.common.limits import ARTICLE_BYTES, read_stream
from tell.common.logs import one_line

if TYPE_CHECKING:
    from tell.api import LoadedModel, Result
    from tell.api.embedding import CaptionedCopies, Sidecars
    from tell.api.requests import Pending, RequestMaker
    from tell.api.writers import LineFile

    Photos = Callable[[], Iterable[Pending]]
    """Gives them anew at each call, so that a corpus is never held in memory."""

logger = logging.getLogger(__name__)

_WITH_PHOTOS = ("xmp", "embed")
# Besides the model, what a run must have again to go on with a stopped one.
_SETTINGS = ("name", "place", "date", "title", "metadata", "alt_text", "attention", "split", "skip_captioned")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a URL, a saved page, a sheet, a corpus, a folder or a photo",
    )
    add("--model", metavar="MODEL", default="default", help=MODEL_HELP)
    add("--image", action="append", default=[], metavar="FILE", help="a photo or its URL (can be repeated)")
    add("--article", metavar="FILE", help="its article: a text file, a saved page, a URL, or - for stdin")
    add("--title", metavar="TEXT", help="that article's headline, if it is not the first line")
    add("--name", action="append", default=[], help="someone in the photo (can be repeated, in their order)")
    add("--place", help="where the photo was taken")
    add("--date", help="when it was taken, as the caption should say it")
    add(
        "--format",
        choices=("text", "jsonl", "csv", *_WITH_PHOTOS),
        help="xmp writes sidecars, and embed copies of the photos with the caption inside (default: by "
        "--output's ending, jsonl for a corpus, else text)",
    )
    add("--output", type=Path, metavar="PATH", help="a .jsonl or .csv file, or a folder for xmp and embed")
    add("-r", "--recover", action="store_true", help="go on with the --output or sidecars of a stopped run")
    add("--split", help="only this split of a corpus")
    add("--skip-captioned", action="store_true", help="leave out photos that have a caption already")
    add("--columns", action="append", metavar="MAP", help="a sheet's column names, as in article=Story")
    add("--images", type=Path, metavar="DIR", help="the folder of the photos that a sheet names")
    add("--date-order", choices=("dmy", "mdy", "ymd"), help="how to read a date such as 01/02/2024")
    add_captioning_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tell.api import Hints
    from tell.ingest.stories import StoryReader

    form, hints = _checked_format(arguments), Hints(arguments.name, arguments.place, arguments.date)
    with ExitStack() as stack:
        stories = stack.enter_context(StoryReader(arguments.download, arguments.allow_host))
        photos, usual_form = _photos(arguments, request_maker(arguments, stories, hints))
        total, form = sum(1 for _ in photos()), form or usual_form
        if not total and not arguments.skip_captioned:
            split = f"in the split '{arguments.split}' " if arguments.split else ""
            raise DataError(f"{', '.join(arguments.sources)}: there is no photo {split}to caption.")
        if arguments.attention and form != "jsonl" and not arguments.json:
            raise TellError("--attention comes only in JSON. Add --json, or --format jsonl.")

        tally = stack.enter_context(Tally())
        if writer := _photo_writer(arguments, photos) if form in _WITH_PHOTOS else None:
            stack.enter_context(writer)
        file = (
            stack.enter_context(_line_file(arguments, form, photos))
            if arguments.output and not writer
            else None
        )
        if file and file.is_finished():
            logger.warning(
                "%s is finished, and stays as it is. Leave out -r to caption again.", arguments.output
            )
            return
        model = stack.enter_context(loaded(arguments))
        model.pipeline.check_options(None, arguments.alt_text)
        if file:
            names = [each if "://" in each else os.path.realpath(each) for each in _named(arguments)]
            file.begin([model.identity(), form, names, [vars(arguments)[key] for key in _SETTINGS]])
        prints_here = arguments.stdout.isatty() and (arguments.json or not (file or writer))
        tally.show_progress(stack, None if total == 1 or prints_here else total, "photos")
        _caption(model, photos(), form, file, writer, tally, arguments)


def _checked_format(arguments: argparse.Namespace) -> str | None:
    """The format, if the flags decide it."""
    from tell.api.writers import SUFFIXES

    if arguments.article is not None and not arguments.image:
        raise TellError("--image and --article go together. Give both, or only a page or a corpus.")
    if bool(arguments.image) == bool(arguments.sources):
        raise TellError(
            "Give either a page, a sheet, a folder or a corpus, or --image FILE with --article FILE."
        )
    if arguments.title and not arguments.image:
        raise TellError("--title is the headline of --article. A page or a corpus has its own.")
    output, form = arguments.output, arguments.format
    if form == "embed" and not output:
        raise TellError("--format embed writes copies, and never changes a photo. Add --output FOLDER.")
    if form in _WITH_PHOTOS:
        if output and (output.is_file() or output.suffix.lower() in (".xmp", ".jpg", ".jpeg", *SUFFIXES)):
            raise TellError(
                f"{output}: with --format {form}, --output is a folder. Each photo gets a file in it."
            )
    elif output:
        form = form or SUFFIXES.get(output.suffix.lower())
        if form not in SUFFIXES.values():
            raise TellError(
                f"{output}: end its name with .jsonl or .csv, or give --format jsonl, csv, xmp or embed."
            )
    elif arguments.recover:
        raise TellError("-r goes on with a file. Give the --output of the run that stopped.")
    elif form and arguments.json:
        raise TellError("--json and --format both say what to print. Leave one out, or add --output FILE.")
    return form


def _photos(arguments: argparse.Namespace, maker: "RequestMaker") -> "tuple[Photos, str]":
    """The photos, and the format that suits them."""
    from tell.ingest.stories import parse_story
    from tell.ingest.urls import is_url

    if arguments.sources:
        from tell.api.sources import CaptionSources
        from tell.ingest.options import Options

        options = Options(columns=arguments.columns, images=arguments.images, date_order=arguments.date_order)
        sources = CaptionSources(arguments.sources, maker, options)

        def photos() -> "Iterable[Pending]":
            selected = sources.select(arguments.split, arguments.skip_captioned)
            return (each for each in selected if not _is_earlier_copy(each.photo.path, arguments))

        return photos, "jsonl" if sources.has_corpus else "text"
    story = arguments.article
    if story == "-":
        content = read_stream(sys.stdin.buffer, ARTICLE_BYTES, "standard input")
        story = parse_story(content, Path("standard input"), arguments.title)
    elif story is not None and not is_url(story):
        story = Path(story)
    return maker.for_images(story, arguments.image, arguments.title).copy, "text"


def _is_earlier_copy(photo: Path | None, arguments: argparse.Namespace) -> bool:
    """Such as today/done/a.jpg, with `today --output today/done`, if there is a today/a.jpg."""
    output = arguments.output
    if not (photo and arguments.format == "embed" and photo.resolve().is_relative_to(output.resolve())):
        return False
    name = re.sub(r"\.old-\d+(?=\.\w+$)", "", str(photo.resolve().relative_to(output.resolve())))
    originals = (Path(source, name) for source in arguments.sources)
    return any(each.is_file() and not each.resolve().is_relative_to(output.resolve()) for each in originals)


def _named(arguments: argparse.Namespace) -> list[str]:
    return list(filter(None, (*arguments.sources, *arguments.image, arguments.article)))


def _photo_files(photos: "Photos") -> Iterable[Path]:
    return (Path(each.photo.path) for each in photos() if each.photo.path)


def _line_file(arguments: argparse.Namespace, form: str, photos: "Photos") -> "LineFile":
    from tell.api.writers import CSV_HEADER, LineFile

    inputs = chain(map(Path, _named(arguments)), model_files(arguments), _photo_files(photos))
    return LineFile(arguments.output, CSV_HEADER if form == "csv" else None, inputs, arguments.recover)


def _photo_writer(arguments: argparse.Namespace, photos: "Photos") -> "Sidecars | CaptionedCopies":
    """Its folder is laid out as the one that was named, or else as the one that has all the photos."""
    from tell.api.embedding import CaptionedCopies, Sidecars

    named = list(map(Path, _named(arguments)))
    folders = {os.path.abspath(each.parent) for each in _photo_files(photos)}  # noqa: PTH100 (keeps links)
    root = named[0] if len(named) == 1 and named[0].is_dir() else Path(os.path.commonpath(folders or ["."]))
    kind = Sidecars if arguments.format == "xmp" else CaptionedCopies
    return kind(root, arguments.output, chain(named, model_files(arguments), _photo_files(photos)))


def _caption(
    model: "LoadedModel",
    photos: "Iterable[Pending]",
    form: str,
    file: "LineFile | None",
    writer: "Sidecars | CaptionedCopies | None",
    tally: Tally,
    arguments: argparse.Namespace,
) -> None:
    from tell.api.requests import Question
    from tell.api.writers import CSV_HEADER, Printer, as_csv, as_json, as_text

    def is_new(each: "Pending") -> bool:
        name = str(each.photo.extra.get("original_file") or "")
        is_done = writer and arguments.recover and each.photo.path and writer.has(Path(each.photo.path), name)
        if is_done:
            tally.add([])
        return not is_done

    is_single = len(arguments.image) == 1
    render = {"csv": as_csv, "jsonl": as_json}.get(form, as_text)
    questions = (Question([each]) for each in photos if is_new(each))
    with Printer(arguments.stdout, CSV_HEADER if form == "csv" else None, arguments.json) as printer:
        for _, line, results in answers(model, questions, lambda _, own: render(own[0]), file):
            results = [_saved(each, writer) if writer and not each.error else each for each in results]
            for result in results:
                if is_single and result.error:
                    raise DataError(result.error)
                if arguments.json:
                    printer.write(as_json(result))
                elif not (file or writer):
                    printer.write(_alone(result) if is_single and form == "text" else line)
            tally.add(results)


def _saved(result: "Result", writer: "Sidecars | CaptionedCopies") -> "Result":
    from tell.api.writers import concerns

    try:
        is_written = writer.write(Path(result.image or ""), result.text, result.alt_text, name=result.file)
    except DataError as error:
        return replace(result, error=f"{str(error).rstrip('.')}.")
    for concern in concerns(result) if is_written else ():  # a photo's file has no place for them
        logger.warning("%s: %s.", result.image, concern)
    return result


def _alone(result: "Result") -> str:
    """Only the caption is printed, for a script to take. Any alt text is a second line."""
    from tell.api.writers import concerns

    for concern in concerns(result):
        logger.warning("%s%s.", concern[0].upper(), concern[1:])
    return "\n".join(map(one_line, [result.text, *filter(None, [result.alt_text])]))
