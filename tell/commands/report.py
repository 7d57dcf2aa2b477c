"""Write a page with the scores, loss curves and captions of evaluated runs, side by side."""

import argparse
from pathlib import Path

from tell.commands.options import CommandResult, add_package_option, count_or_all
from tell.commands.score import add_scoring_options
from tell.commands.table import add_runs_argument
from tell.common.errors import TellError

_USUAL = "table3"  # to which plugins' scores are added


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_runs_argument(parser)
    add("-o", "--output", required=True, type=Path, metavar="FILE.html", help="the page to write")
    add(
        "--corpus",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="where the articles and photos are, if they have moved since the evaluation (can be repeated)",
    )
    add(
        "--photos",
        type=count_or_all,
        default=500,
        metavar="N",
        help="embed at most so many photos, or all, with every article whole (default: %(default)s)",
    )
    add("--columns", default=_USUAL, metavar="NAMES", help="as in `tell table` (default: %(default)s)")
    add_scoring_options(parser)
    add_package_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.common.output import Output
    from tell.common.progress import format_bytes
    from tell.config import import_plugins
    from tell.reporting.report import make_report
    from tell.resolver import open_data

    file = arguments.output
    # Any other file may be an input that is found only later, such as a run's captions or a corpus's photo.
    if file.is_file() and file.suffix.lower() not in (".html", ".htm"):
        raise TellError(f"{file} exists, and is not a page, so it is left alone. Give FILE.html with -o.")
    import_plugins(arguments.include_package)
    corpora = [open_data(path).corpus for path in arguments.corpus]
    given = [*arguments.runs, *arguments.corpus, arguments.names]
    with Output(file, inputs=[path for path in given if path and path.is_file()]) as output:
        columns = None if arguments.columns == _USUAL else arguments.columns
        flags = {name: getattr(arguments, name) for name in ("photos", "protocol", "names", "metrics")}
        page, summary = make_report(arguments.runs, corpora, columns=columns, **flags)
        output.write(file, content := page.encode())
    counts = f"Examples: {summary['examples']:,}. Photos embedded: {summary['photos']:,}."
    text = f"Wrote {file} ({format_bytes(len(content))}). Runs: {len(summary['runs'])}. {counts}"
    return CommandResult({"file": str(file), **summary, "bytes": len(content)}, text)
