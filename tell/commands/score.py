"""Score any system's captions."""

import argparse
from pathlib import Path

from tell.commands.options import Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "generations",
        type=Path,
        metavar="GENERATIONS",
        help='JSON Lines with "caption" (the reference) and "generation"',
    )
    parser.add_argument(
        "--spacy-model",
        metavar="NAME",
        help="tag with this (default: the file's own tags, else en_core_web_lg)",
    )


def run(arguments: argparse.Namespace) -> Result:
    from tell.evaluation.generations import read_generations
    from tell.evaluation.scoring import score
    from tell.evaluation.tables import format_scores

    scores = score(read_generations(arguments.generations), arguments.spacy_model)
    return Result(scores, format_scores({arguments.generations.name: scores}))
