"""Score any system's captions."""

import argparse
from pathlib import Path

from tell.commands.options import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "generations",
        type=Path,
        metavar="GENERATIONS",
        help='JSON Lines with "caption" (the reference) and "generation"',
    )
    add_scoring_options(parser, "-c", "--counters")
    add_report_options(parser)
    add(
        "--against",
        type=Path,
        metavar="OTHER",
        help="a paired test of every score against another system's generations for the same photos",
    )
    add(
        "--spacy-model",
        metavar="NAME",
        help="tag with this (default: the file's own tags, else en_core_web_lg)",
    )
    add(
        "--use_processed",
        "--use-processed",
        action="store_true",
        help='score "caption" and "processed_caption_names", where a file has a "raw_caption" too',
    )


def add_scoring_options(
    parser: argparse.ArgumentParser, *names_spellings: str, default_names: str = "as evaluated"
) -> None:
    parser.add_argument(
        "--protocol",
        choices=("tell", "loose"),
        help="how entities match: as in the paper (tell, the default), or ignoring case, accents and labels, "
        "as in VACNIC and MERGE (loose)",
    )
    parser.add_argument(
        "--names",
        *names_spellings,
        type=Path,
        metavar="FILE",
        help="the names that are not rare: counters as JSON or the original's pickle, or a corpus "
        f"(default: {default_names})",
    )


def add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="KEY",
        help="also score each value of this key of the articles, such as source (can be repeated)",
    )
    parser.add_argument("--intervals", action="store_true", help="add 95%% bootstrap intervals")


def run(arguments: argparse.Namespace) -> Result:
    from tell.evaluation.generations import read_generations
    from tell.evaluation.scoring import Scorer, report
    from tell.evaluation.statistics import group_rows, paired_test, warn_of_mismatches
    from tell.evaluation.tagging import load_names
    from tell.reporting.tables import format_scores
    from tell.text.names import DEFAULT_SPACY_MODEL

    paths = [arguments.generations, *filter(None, [arguments.against])]
    files = [read_generations(path, arguments.use_processed) for path in paths]
    for generations in files:
        for key in arguments.by:
            group_rows([each.details for each in generations], key)  # a wrong key fails before the slow part
    names = arguments.names and load_names(arguments.names, arguments.spacy_model or DEFAULT_SPACY_MODEL)
    with Scorer(arguments.protocol, names, arguments.spacy_model) as scorer:
        measured = list(map(scorer.measure_file, paths, files))
    reports = [report(*each, arguments.by, arguments.intervals) for each in zip(measured, files, strict=True)]
    if not arguments.against:
        return Result(reports[0], format_scores({paths[0].name: reports[0]}))

    labels = str(paths[0]), f"against {paths[1]}"
    warn_of_mismatches(dict(zip(map(str, paths), measured, strict=True)))
    tests = paired_test(measured[:1], measured[1:], (str(paths[0]), str(paths[1])))
    differences = {key: test._asdict() for key, test in tests.items()}
    text = format_scores(dict(zip(labels, reports, strict=True)), differences)
    return Result(reports[0] | {"against": reports[1], "differences": differences}, text)
