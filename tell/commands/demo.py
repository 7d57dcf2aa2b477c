"""Train and score a small model on a synthetic newsroom, then caption a real photo, in a few minutes."""

import argparse
import itertools
import logging
import shlex
from pathlib import Path
from types import ModuleType
from typing import Any

from tell.commands import evaluate, train
from tell.commands.options import CommandResult, add_config_options
from tell.common.errors import TellError
from tell.common.imports import EXTRAS, install_command, missing_modules

logger = logging.getLogger(__name__)

_FOLDER = Path("runs/demo")
_FURTHER_FILES = (
    "metrics_epoch_*.json",
    "generations.jsonl",
    "generations.statistics.npz",
    "scores.json",
    ".*.tmp",
)
_REAL_PHOTO = "A real photo"
_STORY = """\
Navy's oldest serving officer retires

Grace Hopper, a computer scientist and rear admiral in the Navy, retired on Thursday at the age of 79.

Hopper programmed the Harvard Mark I during the Second World War, and her work on compilers led to COBOL.

The ceremony was held in Boston, aboard the USS Constitution.
"""
_NEXT = (
    ("tell report {run} -o report.html", "this run's captions beside their photos"),
    ("tell caption --image photo.jpg --article story.txt", "a photo of your own, by the default model"),
    ("tell ingest stories.csv photos/ -o corpus", "a corpus of your archive"),
    ("TELL_CORPUS=corpus tell train corpus/vlm", "the best recipe, on that corpus"),
    ("tell doctor", "what this machine has and lacks"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-s",
        "--serialization-dir",
        type=Path,
        metavar="DIR",
        help=f"the run folder, where only an earlier demo is replaced (default: {_FOLDER})",
    )
    parser.add_argument(
        "--no-real-photo",
        dest="real_photo",
        action="store_false",
        help="leave out the last step, whose model is a download of 1 GB",
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.config import import_plugins, load_config, resolve
    from tell.config.experiments import experiments
    from tell.diagnosis import spacy_model
    from tell.training.experiment import Experiment

    import_plugins(arguments.include_package)
    sample, tagger = experiments()["sample"], spacy_model()
    config = resolve(Experiment, load_config(sample, arguments.overrides))
    folder = _choose_folder(arguments.serialization_dir, config)
    try:
        trained = _call(train, "-f", f"-s={folder}", f"--overrides={arguments.overrides}", str(sample))
        scored = _call(evaluate, *([] if tagger.is_ok else ["--spacy-model=none"]), "--", str(folder))
    except KeyboardInterrupt as interrupt:
        interrupt.__notes__ = ["Run `tell demo` to start again."]  # it has no -r
        raise

    left_out = {} if tagger.is_ok else {"Scores of names": f"{tagger.found}. {tagger.mend}"}
    if reason := scored.value.get("unavailable", {}).get("METEOR"):
        left_out["METEOR"] = reason
    try:
        real = _caption_real_photo() if arguments.real_photo else None
    except TellError as error:
        real, left_out[_REAL_PHOTO] = None, str(error)
    value = {"run": str(folder), "training": trained.value, "scores": scored.value, "left_out": left_out}
    shown = (
        f"\n\nThe default model's caption of a real photo, {real['image']}:\n\n    {real['caption']}"
        if real
        else ""
    )
    return CommandResult(value | {"real_photo": real}, f"{scored.text}\n\n{_ending(folder, left_out)}{shown}")


def _caption_real_photo() -> dict[str, Any]:
    """The US Navy's portrait of Grace Hopper, which is in the public domain, and comes with matplotlib."""
    from tell.api import load

    if missing_modules("plots"):
        raise TellError(f"It comes with matplotlib. Run {install_command(EXTRAS['plots'].requirements)}")
    from matplotlib import get_data_path

    return load().caption(_STORY, Path(get_data_path(), "sample_data", "grace_hopper.jpg")).to_json()


def _call(command: ModuleType, *words: str) -> CommandResult:
    parser = argparse.ArgumentParser()
    command.add_arguments(parser)
    return command.run(parser.parse_args(words))


def _choose_folder(given: Path | None, config: dict[str, Any]) -> Path:
    if given:
        if reason := _why_kept(given, config):
            raise TellError(f"{given} {reason}, so it is left alone. Give a new folder with -s.")
        return given
    folder, numbers = _FOLDER, itertools.count(2)
    while reason := _why_kept(folder, config):
        logger.warning("%s %s, so it is left alone.", folder, reason)
        folder = Path(f"{_FOLDER}-{next(numbers)}")
    return folder


def _why_kept(folder: Path, config: dict[str, Any]) -> str | None:
    """None if the folder is new, or holds nothing but what this demo writes."""
    from tell.training.run_folder import RunFolder, folders

    if folder.is_file():
        return "is a file"
    run, items = RunFolder(folder), sorted(folder.iterdir()) if folder.is_dir() else []
    known = {*vars(run).values(), *folders(run.checkpoints)}
    for item in items:
        if item not in known and not any(map(item.match, _FURTHER_FILES)):
            return f"holds {item.name}, which the demo did not write"
    if any(not item.name.startswith(".") for item in items) and (not run.is_run() or run.differences(config)):
        return "holds another run"
    return None


def _ending(folder: Path, left_out: dict[str, str]) -> str:
    run = shlex.quote(str(folder))
    lines = [f"The run is in {folder}. Its data is synthetic, so its model cannot caption real photos."]
    if left_out:
        lines += ["", "Left out:", *(f"  {part}: {reason}" for part, reason in left_out.items())]
    if left_out.keys() - {_REAL_PHOTO}:
        lines += [f"  With that mended, `tell evaluate {run}` gives every score."]
    steps = [(command.format(run=run), gives) for command, gives in _NEXT]
    width = max(len(command) for command, _ in steps)
    return "\n".join([*lines, "", "Next:", *(f"  {command:{width}}  # {gives}" for command, gives in steps)])
