"""Make a model archive of an original config.yaml and its best.th."""

import argparse
from pathlib import Path

from tell.commands.options import Result, add_config_options, check_writable
from tell.common.errors import TellError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the config that trained WEIGHTS")
    parser.add_argument("weights", type=Path, metavar="WEIGHTS", help="such as serialization/best.th")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the archive to write"
    )
    parser.add_argument("-f", "--force", action="store_true", help="replace FILE if it exists")
    add_config_options(parser, short_flag=False)


def run(arguments: argparse.Namespace) -> Result:
    output = arguments.output
    if str(output).lstrip().startswith("{"):
        raise TellError("Here -o is the archive to write. Give changes to the config with --overrides.")
    check_writable(output, "Give another file with -o.")
    if output.resolve() in (arguments.config.resolve(), arguments.weights.resolve()):
        raise TellError(f"{output} is one of the inputs. Give another file with -o.")
    if output.exists() and not arguments.force:
        raise TellError(f"{output} exists. Replace it with -f, or give another file with -o.")

    from tell.config import import_plugins, resolve
    from tell.models.archive import write_archive
    from tell.resolver import load_model
    from tell.training.experiment import Experiment

    import_plugins(arguments.include_package)
    loaded = load_model(arguments.config, arguments.weights, arguments.overrides)
    write_archive(output, resolve(Experiment, loaded.config), loaded.model, loaded.saved.pretrained)
    return Result({"archive": str(output)}, f"Wrote {output}. To score it: tell evaluate {output}")
