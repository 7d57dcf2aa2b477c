"""Print the ablation table of evaluated runs."""

import argparse
import logging
from pathlib import Path

from tell.commands.options import CommandResult, add_package_option
from tell.commands.score import add_scoring_options

logger = logging.getLogger(__name__)


def add_runs_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        type=Path,
        metavar="RUN",
        help="an evaluated run or experiment, a folder of seed-N runs, or a generations file",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_runs_argument(parser)
    add("--paper", action="store_true", help="show the paper's figures beside ours")
    add(
        "--paper-dataset",
        choices=("nytimes", "goodnews"),
        help="whose figures to show beside runs on other corpora (default: nytimes); implies --paper",
    )
    add("--format", choices=("md", "csv", "latex"), default="md", help="(default: %(default)s)")
    add(
        "--columns",
        metavar="NAMES",
        help="table3, table5, table6, table7, all, or columns such as cider,people-r "
        "(default: table3, or cider for tests, and those of plugins and of --metric)",
    )
    add("--intervals", action="store_true", help="add 95%% bootstrap intervals")
    tests = parser.add_mutually_exclusive_group()
    tests.add_argument(
        "--against", metavar="ROW", help="instead, test every row against the row of this name"
    )
    tests.add_argument(
        "--orderings", action="store_true", help="instead, test which of the paper's orderings of rows hold"
    )
    add_scoring_options(parser)
    add_package_option(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.config import import_plugins
    from tell.reporting.markup import FORMATS
    from tell.reporting.tables import make_table

    import_plugins(arguments.include_package)
    names = ("columns", "metrics", "protocol", "names", "paper", "paper_dataset", "against", "orderings")
    flags = {name: getattr(arguments, name) for name in names}
    table, rows = make_table(arguments.runs, with_intervals=arguments.intervals, **flags)
    if arguments.format == "csv":  # which has no place for them
        for note in table.notes:
            logger.info("%s", note)
    return CommandResult({"rows": rows, "notes": table.notes}, FORMATS[arguments.format](table))
