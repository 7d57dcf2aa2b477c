"""Caption photos as AllenNLP predicts: a line of JSON in, and a line out."""

import argparse
import json
import logging
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.captioning import (
    MODEL_HELP,
    add_captioning_options,
    answer_all,
    model_files,
    request_maker,
)
from tell.common.errors import DataError, TellError

if TYPE_CHECKING:
    from tell.api import Result
    from tell.api.requests import Question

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
    from tell.api import Hints
    from tell.api.sources import QuestionReader
    from tell.api.writers import LineFile, Printer

    if arguments.silent and not arguments.output_file:
        raise TellError("With --silent and no --output-file, the captions would go nowhere. Change either.")
    if arguments.predictor:
        logger.warning("--predictor changes nothing, since every model has the same one.")
    with request_maker(arguments, Hints()) as maker:
        questions = QuestionReader(_input(arguments), maker)
        if (total := questions.count()) is None:
            arguments.batch_size = arguments.batch_size or 1  # a pipe's writer may wait for each answer
        elif not total:
            raise DataError(f"{arguments.input} is empty. Give a line of JSON for each photo.")
        prints = arguments.json or not arguments.silent
        inputs = chain([Path(arguments.input)], model_files(arguments), questions.files())
        with Printer(arguments.stdout, as_list=arguments.json) as printer:
            answer_all(
                arguments,
                questions,
                total=None if prints and arguments.stdout.isatty() else total,
                unit="lines",
                render=_line,
                show=lambda line, _: printer.write(line) if prints else None,
                destination=arguments.output_file and LineFile(arguments.output_file, None, inputs, None),
                settings=None,
            )


def _line(question: "Question", results: "list[Result]") -> str:
    echo = {} if question.id is None else {"id": question.id}
    photos = {"photos": [each.to_json() for each in results]} if question.is_whole_article else {}
    return json.dumps(results[0].to_json() | echo | photos)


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
