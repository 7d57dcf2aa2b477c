"""Caption the photos of a page, a sheet, a folder or a corpus, or a photo with its article."""

import argparse
import logging
import os
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.captioning import (
    MODEL_HELP,
    add_captioning_options,
    answer_all,
    model_files,
    request_maker,
)
from tell.common.errors import DataError, TellError
from tell.common.limits import ARTICLE_BYTES, read_stream
from tell.common.logs import one_line

if TYPE_CHECKING:
    from tell.api.requests import Pending, RequestMaker
    from tell.api.writers import Destination

logger = logging.getLogger(__name__)

_WITH_PHOTOS = ("xmp", "embed")
_SETTINGS = ("name", "place", "date", "title", "metadata", "split", "skip_captioned")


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
    from tell.api import Hints, Result
    from tell.api.requests import Question
    from tell.api.results import CSV_HEADER, as_csv, as_json, as_text, concerns
    from tell.api.sources import CaptionSources
    from tell.api.writers import Printer

    def show(line: str, results: list[Result]) -> None:
        for result in results:
            if is_single and result.error:
                raise DataError(result.error)
            if arguments.json:
                printer.write(as_json(result))
            elif prints and is_single and form == "text":  # only the caption, for a script to take
                for concern in concerns(result):
                    logger.warning("%s%s.", concern[0].upper(), concern[1:])
                printer.write("\n".join(map(one_line, [result.text, *filter(None, [result.alt_text])])))
            elif prints:
                printer.write(line)

    form, is_single = _checked_format(arguments), len(arguments.image) == 1
    with request_maker(arguments, Hints(arguments.name, arguments.place, arguments.date)) as maker:
        photos = _photos(arguments, maker)
        form = form or ("jsonl" if isinstance(photos, CaptionSources) and photos.has_corpus else "text")
        if not (total := sum(1 for _ in photos)) and not arguments.skip_captioned:
            split = f"in the split '{arguments.split}' " if arguments.split else ""
            raise DataError(f"{', '.join(arguments.sources)}: there is no photo {split}to caption.")
        if arguments.attention and form != "jsonl" and not arguments.json:
            raise TellError("--attention comes only in JSON. Add --json, or --format jsonl.")
        header = CSV_HEADER if form == "csv" else None
        destination = _destination(arguments, photos, header)
        prints = arguments.json or not destination
        names = [each if "://" in each else os.path.realpath(each) for each in _named(arguments)]
        render = {"csv": as_csv, "jsonl": as_json}.get(form, as_text)
        with Printer(arguments.stdout, header, arguments.json) as printer:
            answer_all(
                arguments,
                (Question([each]) for each in photos),
                total=None if total == 1 or (prints and arguments.stdout.isatty()) else total,
                render=lambda _, results: render(results[0]),
                show=show,
                destination=destination,
                settings=[form, names, [vars(arguments)[key] for key in _SETTINGS]],
            )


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


def _photos(arguments: argparse.Namespace, maker: "RequestMaker") -> "Iterable[Pending]":
    """They can be gone through more than once."""
    from tell.api.sources import CaptionSources
    from tell.ingest import Options
    from tell.ingest.stories import parse_story
    from tell.ingest.urls import is_url

    if arguments.sources:
        options = Options(
            columns=arguments.columns,
            images=arguments.images,
            date_order=arguments.date_order,
            download=arguments.download,
            allow_hosts=arguments.allow_host,
            uncaptioned=True,
        )
        copies = arguments.output if arguments.format == "embed" else None
        return CaptionSources(
            arguments.sources, maker, options, arguments.split, arguments.skip_captioned, copies
        )
    story = arguments.article
    if story == "-":
        content = read_stream(sys.stdin.buffer, ARTICLE_BYTES, "standard input")
        story = parse_story(content, Path("standard input"), arguments.title)
    elif story is not None and not is_url(story):
        story = Path(story)
    return maker.for_images(story, arguments.image, arguments.title)


def _destination(
    arguments: argparse.Namespace, photos: "Iterable[Pending]", header: str | None
) -> "Destination | None":
    from tell.api.embedding import CaptionedCopies, Sidecars
    from tell.api.writers import LineFile, PhotoFiles

    def photo_files() -> Iterable[Path]:
        return (Path(each.photo.path) for each in photos if each.photo.path)

    named = list(map(Path, _named(arguments)))
    inputs = chain(named, model_files(arguments), photo_files())
    if arguments.format not in _WITH_PHOTOS:
        return LineFile(arguments.output, header, inputs, arguments.recover) if arguments.output else None
    # The output is laid out as the folder that was named, or else as the one that has all the photos.
    folders = {os.path.abspath(each.parent) for each in photo_files()}
    root = named[0] if len(named) == 1 and named[0].is_dir() else Path(os.path.commonpath(folders or ["."]))
    kind = Sidecars if arguments.format == "xmp" else CaptionedCopies
    return PhotoFiles(kind(root, arguments.output, inputs), arguments.recover)


def _named(arguments: argparse.Namespace) -> list[str]:
    return list(filter(None, (*arguments.sources, *arguments.image, arguments.article)))
