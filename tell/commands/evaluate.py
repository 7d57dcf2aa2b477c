"""Caption a split, and score it beside the extractive captioner."""

import argparse
import os
from pathlib import Path
from typing import Any

from tell.commands.options import (
    Result,
    add_config_options,
    add_device_option,
    add_prompt_options,
    check_writable,
    device_name,
    positive_int,
)
from tell.commands.score import add_report_options, add_scoring_options
from tell.common.processes import is_main_process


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
    add("-m", "--weights-file", "--model-path", type=Path, metavar="WEIGHTS", help="use these weights")
    add(
        "--output-dir",
        "-e",
        "--expt-dir",
        type=Path,
        metavar="DIR",
        help="where to write (default: in the run folder, else here, where earlier files are kept)",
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
        type=_suffix,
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


def run(arguments: argparse.Namespace) -> Result | None:
    from tell.common.distributed import together
    from tell.common.runtime import explain_out_of_memory
    from tell.config import import_plugins
    from tell.evaluating.workflow import Evaluation, Request

    flags: dict[str, Any] = vars(arguments) | {"device": device_name(arguments)}
    request = Request(**{name: flags[name] for name in Request._fields})
    with together("Run the command again to go on."), explain_out_of_memory("Lower --batch-size."):
        import_plugins(arguments.include_package)
        evaluation = Evaluation(request)
        for file in (evaluation.outputs.captions, evaluation.outputs.scores) if is_main_process() else ():
            check_writable(file, "Give a writable folder with --output-dir.")
        outcome = evaluation.run()
    return outcome and Result(*outcome)


def _suffix(text: str) -> str:
    if "/" in text or os.sep in text:
        raise argparse.ArgumentTypeError("this is part of a file's name. Give a folder with --output-dir")
    return text
