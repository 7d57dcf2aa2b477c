"""Print the ablation table of evaluated runs."""

import argparse
import logging
from pathlib import Path

from tell.commands.options import Result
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
        "(default: table3, or cider for tests)",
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


def run(arguments: argparse.Namespace) -> Result:
    from tell.evaluation.scoring import Scorer
    from tell.evaluation.statistics import warn_of_mismatches
    from tell.evaluation.tagging import load_names
    from tell.reporting import tables as ablation
    from tell.reporting import tables as comparisons
    from tell.reporting.markup import FORMATS
    from tell.reporting.runs import find_generations, group_seeds, load_run
    from tell.reporting.tables import choose_columns
    from tell.text.names import DEFAULT_SPACY_MODEL

    is_test = arguments.against or arguments.orderings
    paper = bool(arguments.paper or arguments.paper_dataset or arguments.orderings)
    columns = choose_columns((arguments.columns or ("cider" if is_test else "table3")).lower().split(","))
    files = find_generations(arguments.runs)
    names = arguments.names and load_names(arguments.names, DEFAULT_SPACY_MODEL)
    with Scorer(arguments.protocol, names, keys=[column.key for column in columns]) as scorer:
        runs = [load_run(file, scorer, arguments.protocol) for file in files]
    rows = group_seeds(runs)

    lines, notes = [ablation.Line(row.name, row) for row in rows], list[str]()
    if paper:
        lines, notes = ablation.beside_the_paper(rows, arguments.paper_dataset)
    if arguments.orderings:
        table, values = comparisons.comparison_table(comparisons.paper_orderings(lines), columns)
    elif arguments.against:
        table, values = comparisons.comparison_table(
            comparisons.pairs_against(lines, arguments.against), columns
        )
    else:
        table, values = ablation.ablation_table(lines, columns, arguments.intervals)
    notes += ablation.column_notes(rows, columns, paper)
    if arguments.format == "csv":  # which has no place for them
        for note in notes:
            logger.info("%s", note)
    table.notes.extend(notes + warn_of_mismatches({str(each.file): each.statistics for each in runs}))
    signatures = dict.fromkeys(each.statistics.signature() for each in runs)
    table.notes.extend(f"Signature: {signature}" for signature in signatures)
    return Result({"rows": values, "notes": table.notes}, FORMATS[arguments.format](table))
