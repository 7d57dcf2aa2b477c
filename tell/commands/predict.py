"""Caption photos as AllenNLP predicts: a line of JSON in, and a line out."""

import argparse
import json
import logging
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.captioning import (
    MODEL_HELP,
    Tally,
    add_captioning_options,
    answers,
    loaded,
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
    from tell.ingest.stories import StoryReader

    if arguments.silent and not arguments.output_file:
        raise TellError("With --silent and no --output-file, the captions would go nowhere. Change either.")
    if arguments.predictor:
        logger.warning("--predictor changes nothing, since every model has the same one.")
    with ExitStack() as stack:
        stories = stack.enter_context(StoryReader(arguments.download, arguments.allow_host))
        questions = QuestionReader(_input(arguments), request_maker(arguments, stories, Hints()))
        if (total := questions.count()) is None:
            arguments.batch_size = arguments.batch_size or 1  # a pipe's writer may wait for each answer
        elif not total:
            raise DataError(f"{arguments.input} is empty. Give a line of JSON for each photo.")
        prints, file = arguments.json or not arguments.silent, None
        tally = stack.enter_context(Tally())
        if arguments.output_file:
            inputs = chain([Path(arguments.input)], model_files(arguments), questions.files())
            file = stack.enter_context(LineFile(arguments.output_file, None, inputs, recover=None))
        model = stack.enter_context(loaded(arguments))
        model.pipeline.check_options(None, arguments.alt_text)
        if file:
            file.begin([model.identity(), arguments.attention, arguments.alt_text])
        tally.show_progress(stack, None if prints and arguments.stdout.isatty() else total, "lines")
        printer = stack.enter_context(Printer(arguments.stdout, as_list=arguments.json))
        for question, line, results in answers(model, questions, _line, file):
            if prints:
                printer.write(line)
            tally.add(results, question.where)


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
