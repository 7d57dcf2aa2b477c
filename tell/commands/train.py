"""Train a model from a config, or several that share their encoders' work."""

import argparse
from pathlib import Path
from typing import Any

from tell.commands.options import CommandResult, add_config_options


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


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.config import import_plugins
    from tell.training.workflow import plan, train_all

    import_plugins(arguments.include_package)
    jobs = plan(arguments.configs, arguments.serialization_dir, arguments.overrides, arguments.dry_run)
    values = train_all(jobs, recover=arguments.recover, force=arguments.force, dry_run=arguments.dry_run)
    results = {
        job.name: _describe_sizes(each) if arguments.dry_run else _describe_run(each, job.folder)
        for job, each in zip(jobs, values, strict=True)
    }
    if len(jobs) == 1:
        return results[""]
    return CommandResult(
        {row: each.value for row, each in results.items()},
        "\n".join(f"{row}: {each.text}" for row, each in results.items()),
    )


def _describe_sizes(sizes: dict[str, Any]) -> CommandResult:
    contexts = ", ".join(f"{name} ({width} wide)" for name, width in sizes["contexts"].items())
    return CommandResult(
        sizes, f"{sizes['trainable_parameters']:,} trainable parameters\nContexts: {contexts}"
    )


def _describe_run(metrics: dict[str, Any], folder: Path) -> CommandResult:
    loss = metrics["best_validation_loss"]
    quality = "" if loss is None else f", with a validation loss of {loss:.3f} bits per token"
    return CommandResult(
        metrics, f"Kept epoch {metrics['best_epoch'] + 1}{quality}. To score it: tell evaluate {folder}"
    )
