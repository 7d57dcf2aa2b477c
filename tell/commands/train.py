"""Train a model from a config."""

import argparse
from pathlib import Path

from tell.commands.options import Result, add_config_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="a YAML or Jsonnet file")
    parser.add_argument(
        "-s",
        "--serialization-dir",
        "-e",
        "--expt-dir",
        type=Path,
        metavar="DIR",
        help="the run folder (default: serialization/ beside CONFIG)",
    )
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("-r", "--recover", action="store_true", help="go on from the run's last checkpoint")
    existing.add_argument("-f", "--force", action="store_true", help="replace the run that is in DIR")
    parser.add_argument(
        "--dry-run", action="store_true", help="check the config and count parameters; needs no data"
    )
    add_config_options(parser)


def run(arguments: argparse.Namespace) -> Result:
    from tell.config.files import find_config
    from tell.config.plugins import import_plugins
    from tell.finetuning import load_training_config
    from tell.training.hardware import explain_out_of_memory
    from tell.training.workflow import dry_run, train

    path = find_config(arguments.config)
    import_plugins(arguments.include_package)
    config, start = load_training_config(path, arguments.overrides, allow_unset=arguments.dry_run)

    if arguments.dry_run:
        sizes = dry_run(config)
        contexts = ", ".join(f"{name} ({width} wide)" for name, width in sizes["contexts"].items())
        return Result(sizes, f"{sizes['trainable_parameters']:,} trainable parameters\nContexts: {contexts}")

    folder = arguments.serialization_dir or path.parent / "serialization"
    try:
        with explain_out_of_memory("Lower data_loader.micro_batch_size, and go on with -r."):
            metrics = train(
                config, folder, recover=arguments.recover, force=arguments.force, inputs=[path], start=start
            )
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            "To go on from the last checkpoint, run the command again with -r, and without -f."
        )
        raise
    loss = metrics["best_validation_loss"]
    quality = "" if loss is None else f", with a validation loss of {loss:.3f} bits per token"
    return Result(
        metrics, f"Kept epoch {metrics['best_epoch'] + 1}{quality}. To score it: tell evaluate {folder}"
    )
