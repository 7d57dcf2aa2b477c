"""Evaluates Jsonnet, which includes JSON, within the limits on its time and memory."""

import importlib.util
import json
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tell.common.errors import ConfigurationError, TellError
from tell.common.files import well_formed
from tell.common.limits import CONFIG_EXPANDED, CONFIG_NESTING, JSONNET_BYTES, JSONNET_SECONDS, parse_json
from tell.config.slips import InvalidTextError, UnsetVariableError

Importer = Callable[[str, str], tuple[str, str]]
"""Maps an importing folder and a relative name to a path and its text."""

_PROGRAM = Path(__file__).with_name("jsonnet_process.py")
_UNSET = re.compile(r"external variable is not defined: (\w+)")


def parse_jsonnet(
    text: str, source: str, variables: Mapping[str, str], importer: Importer, is_file: bool = True
) -> Any:
    """`source` is the text's absolute path, or else only a name for it."""
    task = {"source": well_formed(source), "text": well_formed(text), "is_file": is_file}
    outcome = _evaluate(task | {"variables": dict(variables)}, importer)
    if "error" not in outcome:
        return _value(outcome["rendered"], source)
    problem = outcome["error"].strip()
    if unset := _UNSET.search(problem):
        raise UnsetVariableError(source, unset[1])
    if problem.startswith(("stack overflow", "infinite recursion")):
        raise ConfigurationError(
            f"{source}: it recurses without end, or files import each other in a circle. Remove one link.\n"
            + "\n".join(problem.splitlines()[1:4])
        )
    raise InvalidTextError(source, "Jsonnet", problem)


def _value(rendered: str, source: str) -> Any:
    if len(rendered) > CONFIG_EXPANDED.most:
        raise CONFIG_EXPANDED.refusal(f"{source}: its value")
    try:
        return parse_json(rendered, source, CONFIG_NESTING)
    except ValueError as error:  # Jsonnet writes 1e999 as `inf`
        raise InvalidTextError(source, "Jsonnet", "a number is too large to be held.") from error


def _evaluate(task: dict[str, Any], importer: Importer) -> dict[str, str]:
    library = importlib.util.find_spec("rjsonnet")
    assert library and library.origin
    settings = {
        "library": str(Path(library.origin).parent.parent),
        "seconds": JSONNET_SECONDS.most,
        "bytes": JSONNET_BYTES.most,
        "characters": CONFIG_EXPANDED.most,
    }
    command, pipe = [sys.executable, "-P", "-S", str(_PROGRAM)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as process:
        assert process.stdin and process.stdout
        message: Any = task | settings
        try:
            while True:
                process.stdin.write(json.dumps(message).encode() + b"\n")
                process.stdin.flush()
                if not (line := process.stdout.readline()).endswith(b"\n"):
                    raise _why_it_died(process.wait(), task["source"])
                if "imports" not in (reply := json.loads(line)):
                    return reply
                message = importer(*reply["imports"])
        finally:
            process.kill()


def _why_it_died(status: int, source: str) -> TellError:
    cause = signal.Signals(-status).name if status < 0 else ""
    if cause in ("SIGXCPU", "SIGKILL"):
        return JSONNET_SECONDS.refusal(f"{source}: evaluating it")
    if cause in ("SIGSEGV", "SIGBUS"):
        return CONFIG_NESTING.refusal(source)
    if cause == "SIGABRT":  # what Rust does when it is refused memory
        return JSONNET_BYTES.refusal(f"{source}: evaluating it")
    return ConfigurationError(
        f"{source}: Jsonnet's evaluator stopped with status {status}. Install rjsonnet again, or write YAML."
    )
