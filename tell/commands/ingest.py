"""Build a corpus from pages, spreadsheets, photos, dumps and public data sets, or add to one."""

import argparse
from pathlib import Path

from tell.commands.options import Result, add_package_option
from tell.ingest.options import Options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", nargs="+", metavar="SOURCE", help="a file, a folder, a URL, or months such as nyt:2019-05"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the corpus folder")
    parser.add_argument(
        "--type", metavar="KIND", help="the kind of source, where it is mistaken, such as table"
    )
    Options.add_flags(parser)
    add_package_option(parser)


def run(arguments: argparse.Namespace) -> Result:
    from tell.config import import_plugins
    from tell.ingest.ingesting import describe, ingest

    import_plugins(arguments.include_package)
    summary = ingest(arguments.sources, arguments.output, Options.from_flags(arguments), arguments.type)
    return Result(summary, describe(summary))
