"""Describe a corpus, in the tables and plots that the paper has for its data sets."""

import argparse
import logging
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.options import CommandResult, add_config_options, count_or_all
from tell.common.errors import TellError
from tell.common.imports import require

if TYPE_CHECKING:
    from tell.common.output import Output

logger = logging.getLogger(__name__)

_PLOTS = Path("stats")
_PLOT_NAMES = ("faces-and-names", "entity-types", "names-in-windows")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "corpus",
        type=Path,
        metavar="CORPUS",
        help="a corpus, a config, a run folder, or a dump of NYTimes800k or GoodNews",
    )
    add(
        "--sample",
        type=count_or_all,
        default=1000,
        metavar="N",
        help="tag so many captions, chosen at random, or all (default: %(default)s)",
    )
    add(
        "--faces",
        type=count_or_all,
        default=200,
        metavar="N",
        help="detect faces in so many photos, or all, unless the corpus stores them (default: %(default)s)",
    )
    add("--output-dir", type=Path, metavar="DIR", help=f"where to write the plots (default: {_PLOTS})")
    add("--plots", choices=("png", "pdf", "svg", "none"), default="png", help="(default: %(default)s)")
    add("--format", choices=("md", "latex"), default="md", help="of the tables (default: %(default)s)")
    add("--paper", action="store_true", help="show the paper's figures beside ours")
    add("--spacy-model", default="en_core_web_lg", metavar="NAME", help="tags words (default: %(default)s)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.config import import_plugins
    from tell.reporting.markup import FORMATS
    from tell.reporting.stats import measure
    from tell.reporting.stats_tables import stats_tables
    from tell.resolver import corpus_files, open_data

    import_plugins(arguments.include_package)
    subject = open_data(arguments.corpus, arguments.overrides)
    with ExitStack() as stack:
        output = _hold_plots(arguments, corpus_files(subject.corpus), stack)
        figures = measure(subject, arguments.sample, arguments.faces, arguments.spacy_model)
        plots = []
        if output:
            from tell.reporting.plots import write_plots

            folder = arguments.output_dir or _PLOTS
            plots = [str(file) for file in write_plots(figures, folder, arguments.plots, output)]
    if plots:
        logger.info("Wrote %s.\n", ", ".join(plots))
    heading = "## {}\n\n" if arguments.format == "md" else "% {}\n"
    tables = stats_tables(figures, arguments.paper).items()
    text = "\n\n".join(heading.format(title) + FORMATS[arguments.format](table) for title, table in tables)
    return CommandResult(figures | {"plots": plots}, text)


def _hold_plots(arguments: argparse.Namespace, inputs: list[Path], stack: ExitStack) -> "Output | None":
    """In a read-only folder, or without matplotlib, the tables are still worth having."""
    from tell.common.output import Output

    if arguments.plots == "none":
        return None
    files = [(arguments.output_dir or _PLOTS) / f"{name}.{arguments.plots}" for name in _PLOT_NAMES]
    try:
        require("plots")
        return stack.enter_context(Output(*files, inputs=inputs))
    except TellError as error:
        if arguments.output_dir:
            raise
        logger.warning("No plots are drawn. %s", error)
        return None
