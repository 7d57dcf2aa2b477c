"""Caption a split, and score it beside the extractive captioner."""

import argparse
import hashlib
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from tell.commands.options import (
    Result,
    add_config_options,
    add_device_option,
    check_writable,
    device_name,
    positive_int,
)
from tell.commands.score import add_report_options, add_scoring_options
from tell.common.errors import TellError

if TYPE_CHECKING:
    from tell.captioner import Captioner
    from tell.data import DatasetReader
    from tell.data.corpus import Corpus
    from tell.evaluation.names import NameCounters
    from tell.loading import TrainedModel

logger = logging.getLogger(__name__)

_CAPTIONS_SHOWN = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        metavar="MODEL",
        help="a run folder, a model.tar.gz, a config, or a built-in name such as extractive",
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
        help="where to write (default: in the run folder, else here)",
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
    add("--spacy-model", default="en_core_web_lg", metavar="NAME", help="finds names (default: %(default)s)")
    add_scoring_options(parser, default_names="the model's training split")
    add_report_options(parser)
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    from tell.common.files import write_json
    from tell.data.article import normal_split
    from tell.data.dataset import ALL, Scan
    from tell.data.windows import LeadWindow
    from tell.evaluating import caption_beside_baseline, check_keys
    from tell.evaluation.captioning import format_captions, spread
    from tell.evaluation.generations import write_generations
    from tell.evaluation.scoring import Scorer, report
    from tell.evaluation.shuffling import ShuffledPhotos
    from tell.evaluation.statistics import save_statistics
    from tell.evaluation.tables import format_scores
    from tell.loading import TrainedModel
    from tell.text.tagger import Tagger
    from tell.training.hardware import explain_out_of_memory, pick_device

    device = pick_device(device_name(arguments))
    system, reader = _load(arguments)
    model, corpus = system if isinstance(system, TrainedModel) else None, reader.corpus()

    # Never by default for a model's own corpus, where photos without a split were trained on.
    is_whole = (arguments.data or not model) and not corpus.has_splits()
    split = normal_split(arguments.split or (ALL if is_whole else "test"))
    captions_file, scores_file = _output_files(model, arguments, split)
    scan = Scan(corpus, model.experiment.window if model else LeadWindow(), [split])
    dataset = ShuffledPhotos(scan.require(split)) if arguments.shuffle_images else scan.require(split)
    check_keys(dataset, arguments.by)

    with Scorer(arguments.protocol) as scorer:
        scorer.meteor.start()
        tagger = Tagger(arguments.spacy_model)
        scorer.names = _names(model, corpus, arguments)
        with explain_out_of_memory("Lower --batch-size."):
            captions = caption_beside_baseline(
                system, dataset, device, tagger, arguments.batch_size, reader.synthetic
            )
        if not isinstance(scorer.names, str):
            scorer.names.mark(captions[0])
        write_generations(captions_file, captions[0])  # first, since they may have taken hours
        labels = ["model" if model else arguments.model, "extractive"][: len(captions)]
        statistics = list(map(scorer.measure, captions, labels))
    reports = {
        label: report(measured, generations, arguments.by, arguments.intervals)
        for label, measured, generations in zip(labels, statistics, captions, strict=True)
    }
    baseline = {label: reports[label] for label in labels[1:]}
    result = reports[labels[0]] | baseline | {"split": split, "skipped": dict(scan.skips.counts)}
    save_statistics(
        captions_file, statistics[0], model.config["dataset_reader"]["type"] if model else "corpus"
    )
    write_json(scores_file, result)
    logger.info("Wrote %s and %s.\n", captions_file, scores_file)

    samples = [captions[0][index] for index in spread(len(dataset), _CAPTIONS_SHOWN)]
    heading = f"{len(dataset):,} photos of the split '{split}'{', synthetic data' * reader.synthetic}"
    heading += ", each with another's image" * arguments.shuffle_images
    return Result(result, f"{heading}\n\n{format_captions(samples)}\n\n{format_scores(reports)}")


def _load(arguments: argparse.Namespace) -> "tuple[TrainedModel | Captioner, DatasetReader]":
    from tell.captioner import Captioner
    from tell.config import build, import_plugins
    from tell.config.files import override
    from tell.data.readers.corpus import CorpusReader
    from tell.loading import load_model

    import_plugins(arguments.include_package)
    if arguments.model in Captioner.list_available():
        captioner = build(Captioner, override({"type": arguments.model}, arguments.overrides))
        return captioner, CorpusReader(_corpus_for_builtin(arguments))
    model = load_model(Path(arguments.model), arguments.weights_file, arguments.overrides, arguments.data)
    reader = model.experiment.dataset_reader
    if isinstance(reader, CorpusReader) and not arguments.data and not reader.path.exists():
        raise TellError(
            f"{reader.path}: the model's corpus is not here. If it has moved, add "
            """-o '{"dataset_reader.path": "NEW/PLACE"}'. To score another, give it as DATA."""
        )
    return model, reader


def _names(
    model: "TrainedModel | None", corpus: "Corpus", arguments: argparse.Namespace
) -> "NameCounters | str":
    from tell.evaluating import training_corpora, training_names
    from tell.evaluation.names import load_names

    if arguments.names:
        return load_names(arguments.names, arguments.spacy_model)
    if model is None:
        return training_names([lambda: corpus] if corpus.has_splits() else [], arguments.spacy_model)
    return training_names(training_corpora(model, corpus), arguments.spacy_model)


def _suffix(text: str) -> str:
    if "/" in text or os.sep in text:
        raise argparse.ArgumentTypeError("this is part of a file's name. Give a folder with --output-dir")
    return text


def _output_files(
    model: "TrainedModel | None", arguments: argparse.Namespace, split: str
) -> tuple[Path, Path]:
    folder = arguments.output_dir or _default_folder(model, arguments, split)
    captions = arguments.predictions_output_file or folder / f"generations{arguments.eval_suffix}.jsonl"
    scores = arguments.output_file or folder / f"scores{arguments.eval_suffix}.json"
    for file in (captions, scores):
        check_writable(file, "Give a writable folder with --output-dir.")
    return captions, scores


def _corpus_for_builtin(arguments: argparse.Namespace) -> Path:
    if arguments.weights_file:
        raise TellError(f"{arguments.model} has no weights. Leave out -m.")
    corpus = arguments.data or os.environ.get("TELL_CORPUS")
    if not corpus:
        raise TellError(f"{arguments.model} needs a corpus: tell evaluate {arguments.model} DATA")
    return Path(corpus)


def _default_folder(model: "TrainedModel | None", arguments: argparse.Namespace, split: str) -> Path:
    """A run's own generations.jsonl is kept for its own weights and settings, on its own test split."""
    if model is None or model.run is None:
        return Path()
    if arguments.eval_suffix:
        return model.run.path
    settings = "\n".join(model.changed_settings)
    changes = [
        arguments.data and arguments.data.resolve().stem,
        arguments.weights_file and arguments.weights_file.stem,
        settings and hashlib.sha256(os.fsencode(settings)).hexdigest()[:8],
        arguments.shuffle_images and "shuffled",
    ]
    name = "-".join(filter(None, [*changes, split]))
    return model.run.path if name == "test" else model.run.path / "evaluations" / name
