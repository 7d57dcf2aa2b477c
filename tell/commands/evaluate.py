"""Caption a split, and score it beside the extractive captioner."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from tell.commands.options import (
    CommandResult,
    add_config_options,
    add_device_option,
    add_prompt_options,
    device_name,
    positive_int,
)
from tell.commands.score import add_report_options, add_scoring_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a run folder, a model.tar.gz, a config, chat:NAME, vlm:NAME, or a name such as extractive",
    )
    add(
        "data",
        nargs="?",
        type=Path,
        metavar="DATA",
        help="a corpus (default: the one that MODEL was trained on)",
    )
    add("--split", help="train, valid, test or all (default: test, or all for DATA without splits)")
    add(
        "--include-trained",
        action="store_true",
        help="also score photos that MODEL was trained on, as --split train and --split all do",
    )
    add("-m", "--weights-file", "--model-path", type=Path, metavar="WEIGHTS", help="use these weights")
    add(
        "--output-dir",
        "-e",
        "--expt-dir",
        type=Path,
        metavar="DIR",
        help="where to write (default: in the run folder, else here); earlier files are kept",
    )
    add("--output-file", type=Path, metavar="FILE", help="write the scores here, not to DIR/scores.json")
    add(
        "--predictions-output-file",
        type=Path,
        metavar="FILE",
        help="write the captions here, not to DIR/generations.jsonl",
    )
    add(
        "-s",
        "--eval-suffix",
        default="",
        metavar="TEXT",
        help="write generations<TEXT>.jsonl and scores<TEXT>.json",
    )
    add(
        "--shuffle-images",
        action="store_true",
        help="give each caption another photo, to see what photos add",
    )
    add("--batch-size", type=positive_int, metavar="N", help="photos to caption at once")
    add_device_option(parser)
    add(
        "--spacy-model",
        default="en_core_web_lg",
        metavar="NAME",
        help="finds names, or none to leave their scores out (default: %(default)s)",
    )
    add_scoring_options(parser, default_names="the model's training split")
    add_report_options(parser)
    add_prompt_options(parser)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> CommandResult | None:
    from tell.evaluation.evaluate import EvaluationOptions, run_evaluation
    from tell.reporting.tables import format_scores

    flags: dict[str, Any] = vars(arguments) | {"device": device_name(arguments)}
    options = EvaluationOptions(**{each.name: flags[each.name] for each in fields(EvaluationOptions)})
    if not (evaluated := run_evaluation(arguments.model, arguments.data, options)):
        return None
    scores, label, preface = evaluated
    systems = {label: scores} | ({"extractive": scores["extractive"]} if "extractive" in scores else {})
    return CommandResult(scores, f"{preface}\n\n{format_scores(systems)}")
