"""What several subcommands share."""

import argparse
from pathlib import Path
from typing import Any, NamedTuple


class CommandResult(NamedTuple):
    value: Any
    """What --json prints."""
    text: str


def add_config_options(parser: argparse.ArgumentParser, short_flag: bool = True) -> None:
    parser.add_argument(
        *(["-o"] if short_flag else []),
        "--overrides",
        default="",
        metavar="JSON",
        help="""changes to the config, in JSON or Jsonnet, such as '{"trainer.num_epochs": 1}'""",
    )
    add_package_option(parser)


def add_package_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--include-package",
        action="append",
        default=[],
        metavar="PACKAGE",
        help="import a package that registers further parts (can be repeated)",
    )


def add_prompt_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("language models").add_argument
    add("--base-url", metavar="URL", help="the server of chat:NAME (default: $OPENAI_BASE_URL)")
    add("--style", metavar="STYLE", help="plain, ap, or a text file of the desk's own words")
    add("--language", metavar="NAME", help="of the captions, such as German (default: the article's)")
    add("--examples", type=Path, metavar="CORPUS", help="show the model a few of its training captions")


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cuda-device",
        type=int,
        metavar="N",
        help="a GPU's number, or -1 for the CPU (default: the best there is)",
    )


def device_name(arguments: argparse.Namespace) -> str:
    gpu = arguments.cuda_device
    return "auto" if gpu is None else "cpu" if gpu < 0 else f"cuda:{gpu}"


def count_or_all(text: str) -> int | None:
    """None stands for all."""
    if text.lower() != "all" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number or 'all', but got '{text}'")
    return int(text) if text.isdecimal() else None


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, but got '{text}'")
    return int(text)
