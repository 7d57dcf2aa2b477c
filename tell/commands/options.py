"""What several subcommands share."""

import argparse
import os
from typing import Any, NamedTuple


class Result(NamedTuple):
    value: Any
    """What --json prints."""
    text: str


def is_main_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def add_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--overrides",
        default="",
        metavar="JSON",
        help="""changes to the config, in JSON or Jsonnet, such as '{"trainer.num_epochs": 1}'""",
    )
    parser.add_argument(
        "--include-package",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="import a package that registers further parts (can be repeated)",
    )


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but got '{text}'")
    return int(text)
