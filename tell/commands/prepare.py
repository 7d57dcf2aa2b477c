"""Fill the feature store ahead of training."""

import argparse
from pathlib import Path

from tell.commands.options import CommandResult, add_config_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config",
        type=Path,
        metavar="CONFIG",
        help="a YAML or Jsonnet file, or a shipped experiment such as corpus/best",
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> CommandResult:
    from tell.common.distributed import together
    from tell.common.progress import format_bytes, format_duration
    from tell.common.runtime import explain_out_of_memory
    from tell.config import import_plugins
    from tell.training.experiment import load_training_config
    from tell.training.workflow import prepare

    with (
        together("What was stored is kept. Run the command again to go on."),
        explain_out_of_memory("Free it, or set trainer.device to cpu. What was stored is kept."),
    ):
        import_plugins(arguments.include_package)
        report = prepare(*load_training_config(arguments.config, arguments.overrides))
    examples = ", ".join(f"{count:,} {split}" for split, count in report["examples"].items())
    return CommandResult(
        report,
        f"Prepared {examples} examples in {format_duration(report['seconds'])}, with "
        f"{format_bytes(report['peak_memory_bytes'])} of memory at the peak.\n"
        f"The store at {report['store']} holds {format_bytes(report['store_bytes'])}.",
    )
