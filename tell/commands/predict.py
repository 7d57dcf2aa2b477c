"""Caption photos as AllenNLP predicts: a line of JSON in, and a line out."""

import argparse
import json
import logging
from contextlib import ExitStack
from pathlib import Path

from tell.commands.captioning import (
    MODEL_HELP,
    Tally,
    add_captioning_options,
    check_output,
    loaded,
    streaming,
)
from tell.common.errors import DataError, TellError

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL_HELP)
    add(
        "input",
        metavar="INPUT",
        help='lines such as {"article": "...", "image": "a.jpg"}, or a corpus\'s articles, or - for stdin',
    )
    add("--output-file", type=Path, metavar="FILE", help="write the lines here too")
    add("--silent", action="store_true", help="do not print the lines")
    add("--use-dataset-reader", action="store_true", help="read INPUT as the model's training data was read")
    add("--predictor", metavar="NAME", help="accepted for AllenNLP's sake: every model has the same one")
    add_captioning_options(parser)


def run(arguments: argparse.Namespace) -> None:
    from tell.api.inputs import Inputs
    from tell.api.lines import QuestionReader, answers
    from tell.api.outputs import FORMATS, Printer
    from tell.common.files import atomic

    if arguments.silent and not arguments.output_file:
        raise TellError("With --silent and no --output-file, the captions would go nowhere. Change either.")
    if arguments.predictor:
        logger.warning("--predictor changes nothing, since every model has the same one.")
    if arguments.output_file:
        check_output(arguments.output_file, [Path(arguments.input), Path(arguments.model)])
    with streaming(arguments), Inputs(arguments.download, arguments.allow_host) as inputs:
        questions = QuestionReader(_input(arguments), inputs, arguments.attention)
        if (total := questions.count()) is None:
            arguments.batch_size = arguments.batch_size or 1  # a pipe's writer may wait for each answer
        elif not total:
            raise DataError(f"{arguments.input} is empty. Give a line of JSON for each photo.")
        prints = arguments.json or not arguments.silent
        with (
            loaded(arguments) as model,
            Tally(total, "lines", not (prints and arguments.stdout.isatty())) as tally,
            ExitStack() as outputs,
        ):
            printer = outputs.enter_context(
                Printer(arguments.stdout, None if arguments.json else FORMATS["jsonl"])
            )
            file = None
            if arguments.output_file:
                temporary = outputs.enter_context(atomic(arguments.output_file))
                file = outputs.enter_context(temporary.open("w", encoding="utf-8"))
            for where, line, results in answers(model, questions):
                if file:
                    print(json.dumps(line), file=file)
                if prints:
                    printer.write_json(line)
                tally.add(results, where)


def _input(arguments: argparse.Namespace) -> Path | None:
    from tell.config import import_plugins
    from tell.resolver import ModelOptions, resolve_model

    if arguments.input == "-":
        if arguments.use_dataset_reader:
            raise TellError("--use-dataset-reader needs a path, and cannot read standard input.")
        return None
    path = Path(arguments.input)
    import_plugins(arguments.include_package)
    if not arguments.use_dataset_reader:
        return path
    options = ModelOptions(arguments.overrides, arguments.weights_file, base_url=arguments.base_url)
    trained = resolve_model(arguments.model, options, data=path).trained
    return trained.recipe.dataset_reader.corpus().file if trained else path
