"""The `tell` program. Subcommands import the library only when they run, so that --help is instant."""

import argparse
import importlib
import io
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

from tell import __version__
from tell.commands.completion import answer_shell
from tell.common.errors import NO_ROOM, TellError
from tell.common.imports import explain_import
from tell.common.logs import log_to_stderr, printable
from tell.common.processes import exit_status, interrupt_on_sigterm, is_main_process

_COMMANDS = (
    "demo ingest stats train prepare evaluate score table report caption predict serve convert "
    "doctor completion"
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description="Caption news photos with the right people, places and dates."
    )
    parser.add_argument("--version", action="version", version=f"tell {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMANDS.split():
        command = importlib.import_module(f"{__name__}.{name}")
        subparser = subparsers.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result as one JSON value")
        subparser.add_argument("-q", "--quiet", action="store_true", help="log only warnings")
        subparser.add_argument(
            "--verbose", action="store_true", help="log every skipped item, and tracebacks"
        )
        subparser.add_argument(
            "-g", "--file-friendly-logging", action="store_true", help="plain lines, not progress bars"
        )
        subparser.set_defaults(run=command.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = build_parser()
    answer_shell(parser)
    arguments = parser.parse_args(argv)
    level = logging.DEBUG if arguments.verbose else logging.WARNING if arguments.quiet else logging.INFO
    log_to_stderr(level if is_main_process() else logging.ERROR)
    if arguments.file_friendly_logging:
        os.environ["FILE_FRIENDLY_LOGGING"] = "true"
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not become "Wa??sa" in a redirected file
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    try:
        # What a library or a plugin prints must not get into the result.
        with redirect_stdout(sys.stderr), interrupt_on_sigterm():
            result = arguments.run(arguments)
        if result and is_main_process():  # a command that streams has printed its own
            _print_result(json.dumps(result.value, indent=2) if arguments.json else result.text)
        return 0
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        _drop_stdout()
        return 128 + signal.SIGPIPE
    except (TellError, OSError, ModuleNotFoundError) as error:
        if arguments.verbose:
            traceback.print_exc()
        print(f"error: {printable(_describe(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print("Interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return exit_status(interrupt)


def _print_result(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        _drop_stdout()
        error.filename = "standard output"
        raise


def _drop_stdout() -> None:
    """Else the flush at exit would fail again, with a traceback."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return str(explain_import(error))
    if not isinstance(error, OSError) or not error.strerror:
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror}. {_remedy(error)}".strip()


def _remedy(error: OSError) -> str:
    from tell.common.files import cache_dir  # here, since `tell doctor` must start without any library

    is_named = isinstance(error.filename, str | Path)
    in_cache = is_named and Path(error.filename).absolute().is_relative_to(cache_dir())
    if error.errno in NO_ROOM:
        where = ", or set TELL_CACHE to a larger one" if in_cache else ""
        return f"What was there is whole. Free some disk{where}, then run the command again (train: with -r)."
    if in_cache or (is_named and Path(error.filename) in cache_dir().parents):
        return "That is tell's cache. Set TELL_CACHE to a folder that you can write in."
    return "Check the path and its permissions." if error.filename else ""
