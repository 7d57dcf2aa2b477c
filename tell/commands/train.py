"""Train a model from a config, or several that share their encoders' work."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from tell.commands.options import Result, add_config_options
from tell.common.errors import TellError

_ROW = "{row}"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "configs",
        type=Path,
        nargs="+",
        metavar="CONFIG",
        help="a YAML or Jsonnet file, or a shipped experiment such as corpus/best",
    )
    parser.add_argument(
        "-s",
        "--serialization-dir",
        "-e",
        "--expt-dir",
        type=Path,
        metavar="DIR",
        help="the run folder (default: serialization/ beside CONFIG, or runs/NAME for a shipped one). "
        "Several runs go inside it, unless {row} in it stands for each one's name",
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("-r", "--recover", action="store_true", help="go on from the run's last checkpoint")
    existing.add_argument("-f", "--force", action="store_true", help="replace the run that is in DIR")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the config and count parameters; needs no data"
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    from tell.common.distributed import together
    from tell.common.runtime import explain_out_of_memory
    from tell.config.experiments import default_run_folder, find_config
    from tell.config.plugins import import_plugins
    from tell.training.finetuning import load_training_config
    from tell.training.run import Job
    from tell.training.workflow import dry_run, train_all

    paths = [find_config(each) for each in arguments.configs]
    import_plugins(arguments.include_package)
    jobs, several = [], len(paths) > 1
    for typed, path, row in zip(arguments.configs, paths, _rows(paths), strict=True):
        overrides = _with_row(arguments.overrides, row)
        config, start = load_training_config(path, overrides, allow_unset=arguments.dry_run)
        given = arguments.serialization_dir
        folder = _folder(given, row, several) if given else default_run_folder(typed)
        jobs.append(Job(config, folder, paths, start, row if several else ""))

    if arguments.dry_run:
        results = [_describe_sizes(dry_run(job.config)) for job in jobs]
    else:
        fewer = ", or train fewer at once" * several
        with (
            together("To go on, run the command again with -r, and without -f."),
            explain_out_of_memory(f"Lower data_loader.micro_batch_size{fewer}, and go on with -r."),
        ):
            metrics = train_all(jobs, recover=arguments.recover, force=arguments.force)
        results = [_describe_run(each, job.folder) for each, job in zip(metrics, jobs, strict=True)]
    if not several:
        return results[0]
    named = list(zip((job.name for job in jobs), results, strict=True))
    return Result(
        {row: each.value for row, each in named}, "\n".join(f"{row}: {each.text}" for row, each in named)
    )


def _rows(paths: list[Path]) -> list[str]:
    """A config's name is its file's, or its folder's if the file is called `config`."""
    rows = [path.absolute().parent.name if path.stem == "config" else path.stem for path in paths]
    if twice := [row for row in rows if rows.count(row) > 1]:
        raise TellError(
            f"Two of the configs are called '{twice[0]}'. Train them separately, or extend one in a file "
            "of another name."
        )
    return rows


def _with_row(overrides: str, row: str) -> str:
    # Only where it is used, since it shifts the columns that an error names.
    return f"local row = {json.dumps(row)}; {overrides}" if re.search(r"\brow\b", overrides) else overrides


def _folder(given: Path, row: str, several: bool) -> Path:
    if _ROW in str(given):
        return Path(str(given).replace(_ROW, row))
    return given / row if several else given


def _describe_sizes(sizes: dict[str, Any]) -> Result:
    contexts = ", ".join(f"{name} ({width} wide)" for name, width in sizes["contexts"].items())
    return Result(sizes, f"{sizes['trainable_parameters']:,} trainable parameters\nContexts: {contexts}")


def _describe_run(metrics: dict[str, Any], folder: Path) -> Result:
    loss = metrics["best_validation_loss"]
    quality = "" if loss is None else f", with a validation loss of {loss:.3f} bits per token"
    return Result(
        metrics, f"Kept epoch {metrics['best_epoch'] + 1}{quality}. To score it: tell evaluate {folder}"
    )
