"""Make a model archive of an original config.yaml and its best.th."""

import argparse
from pathlib import Path

from tell.commands.options import CommandResult, add_config_options
from tell.common.errors import TellError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, metavar="CONFIG", help="the config that trained WEIGHTS")
    parser.add_argument("weights", type=Path, metavar="WEIGHTS", help="such as serialization/best.th")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="FILE", help="the archive to write"
    )
    parser.add_argument(
        "-f", "--force", action="store_true", help="write FILE even if it exists, and keep the earlier one"
    )
    add_config_options(parser, short_flag=False)


def run(arguments: argparse.Namespace) -> CommandResult:
    file = arguments.output
    if str(file).lstrip().startswith("{"):
        raise TellError("Here -o is the archive to write. Give changes to the config with --overrides.")

    from tell.common.output import Output
    from tell.config import files_read, import_plugins, resolve
    from tell.models.archive import write_archive
    from tell.resolver import load_model
    from tell.training.experiment import Experiment

    import_plugins(arguments.include_package)
    with files_read() as configs:
        loaded = load_model(arguments.config, arguments.weights, arguments.overrides)
    given = [path for path in (arguments.config, *configs) if path.is_file()]
    with Output(file, inputs=[*given, *loaded.files()]) as output:
        if file.is_file() and not arguments.force:
            raise TellError(f"{file} exists. Write anew with -f, or give another file with -o.")
        config, model = resolve(Experiment, loaded.config), loaded.model
        with output.publish(file) as temporary:
            write_archive(temporary, config, model, loaded.saved.pretrained, photos=loaded.saved.photos)
    return CommandResult({"archive": str(file)}, f"Wrote {file}. To score it: tell evaluate {file}")
