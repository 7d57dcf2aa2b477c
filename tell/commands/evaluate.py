"""Caption a split, and score it beside the extractive captioner."""

import argparse
import hashlib
import logging
import os
from pathlib import Path

from tell.commands.options import Result, add_config_options, positive_int
from tell.common.errors import TellError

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
    add("--batch-size", type=positive_int, metavar="N", help="photos to caption at once")
    add(
        "--cuda-device",
        type=int,
        metavar="N",
        help="a GPU's number, or -1 for the CPU (default: the best there is)",
    )
    add("--spacy-model", default="en_core_web_lg", metavar="NAME", help="finds names (default: %(default)s)")
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    from tell.captioner import Captioner
    from tell.common.files import write_json
    from tell.config import build, import_plugins
    from tell.config.files import override
    from tell.data import DatasetReader
    from tell.data.article import normal_split
    from tell.data.dataset import ALL
    from tell.data.readers.corpus import CorpusReader
    from tell.evaluating import evaluate
    from tell.evaluation.captioning import format_captions, spread
    from tell.evaluation.generations import write_generations
    from tell.evaluation.tables import format_scores
    from tell.loading import TrainedModel, load_model
    from tell.training.hardware import explain_out_of_memory, pick_device

    import_plugins(arguments.include_package)
    gpu = arguments.cuda_device
    device = pick_device("auto" if gpu is None else "cpu" if gpu < 0 else f"cuda:{gpu}")
    system: TrainedModel | Captioner
    reader: DatasetReader
    if arguments.model in Captioner.list_available():
        system = build(Captioner, override({"type": arguments.model}, arguments.overrides))
        name, reader, run_folder = arguments.model, CorpusReader(_corpus_for_builtin(arguments)), None
    else:
        system = load_model(
            Path(arguments.model), arguments.weights_file, arguments.overrides, arguments.data
        )
        name, reader = "model", system.experiment.dataset_reader
        run_folder = system.run.path if system.run else None

    # Never by default for a model's own corpus, where photos without a split were trained on.
    is_whole = (arguments.data or isinstance(system, Captioner)) and not reader.corpus().has_splits()
    split = normal_split(arguments.split or (ALL if is_whole else "test"))
    folder = arguments.output_dir or _default_folder(run_folder, arguments, split)
    captions_file = arguments.predictions_output_file or folder / "generations.jsonl"
    scores_file = arguments.output_file or folder / "scores.json"
    for file in (captions_file, scores_file):
        _check_writable(file)

    with explain_out_of_memory("Lower --batch-size."):
        result = evaluate(system, reader, split, device, arguments.spacy_model, arguments.batch_size)
    baseline = {"extractive": result.baseline} if result.baseline else {}
    report = result.scores | baseline | {"split": split, "skipped": result.skipped}
    write_generations(captions_file, result.generations)
    write_json(scores_file, report)
    logger.info("Wrote %s and %s.\n", captions_file, scores_file)

    samples = [result.generations[index] for index in spread(len(result.generations), _CAPTIONS_SHOWN)]
    heading = (
        f"{len(result.generations):,} photos of the split '{split}'{', synthetic data' * reader.synthetic}"
    )
    table = format_scores({name: result.scores} | baseline)
    return Result(report, f"{heading}\n\n{format_captions(samples)}\n\n{table}")


def _corpus_for_builtin(arguments: argparse.Namespace) -> Path:
    if arguments.weights_file:
        raise TellError(f"{arguments.model} has no weights. Leave out -m.")
    corpus = arguments.data or os.environ.get("TELL_CORPUS")
    if not corpus:
        raise TellError(f"{arguments.model} needs a corpus: tell evaluate {arguments.model} DATA")
    return Path(corpus)


def _default_folder(run_folder: Path | None, arguments: argparse.Namespace, split: str) -> Path:
    """A run's own generations.jsonl is kept for its own weights and settings, on its own test split."""
    if run_folder is None:
        return Path()
    changes = [
        arguments.data and arguments.data.resolve().stem,
        arguments.weights_file and arguments.weights_file.stem,
        arguments.overrides and hashlib.sha256(os.fsencode(arguments.overrides)).hexdigest()[:8],
    ]
    name = "-".join(filter(None, [*changes, split]))
    return run_folder if name == "test" else run_folder / "evaluations" / name


def _check_writable(file: Path) -> None:
    folder = next(parent for parent in file.absolute().parents if parent.exists())
    if file.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        raise TellError(f"{file} cannot be written. Give a writable folder with --output-dir.")
