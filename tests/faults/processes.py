"""Runs a command in a process of its own, which can be killed or limited. A fork spares it the imports."""

import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from tell.commands import main

_PATIENCE_SECONDS = 300


class Ended(NamedTuple):
    code: int
    """Below zero, the signal that ended it."""
    said: str
    """Its standard output and error."""


def run_forked(arguments: Sequence[object], folder: Path, first: Callable[[], None] = lambda: None) -> Ended:
    """Runs `tell` in `folder`, with its cache there. The new process calls `first` before the command."""
    folder.mkdir(parents=True, exist_ok=True)
    reading, writing = os.pipe()  # which, unlike a file, no limit on disk applies to
    sys.stdout.flush()
    sys.stderr.flush()
    if not (child := os.fork()):
        code = 70
        try:
            _settle(folder.absolute(), writing)
            first()
            code = main([str(each) for each in arguments])
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)
    os.close(writing)
    with os.fdopen(reading, errors="replace") as stream:
        said = stream.read()
    return Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said)


def _settle(folder: Path, output: int) -> None:
    sys.stdout = sys.stderr = os.fdopen(output, "w", buffering=1)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    signal.alarm(_PATIENCE_SECONDS)
    torch.set_num_threads(1)  # the parent's threads are not here
    os.chdir(folder)
    # With no PATH there is no Java, and so no METEOR, which takes seconds to start.
    os.environ.update(TELL_CACHE=str(folder / "cache"), PATH="", JAVA_HOME="")
