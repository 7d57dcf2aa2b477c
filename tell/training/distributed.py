"""How the processes of one command meet, and how the rest stop when one of them has."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from torch import distributed

from tell.common.errors import TellError, summary_of
from tell.common.processes import process_count, process_rank

T = TypeVar("T")

PATIENCE = timedelta(days=2)
"""The others wait while one converts a dump or counts names. A process that dies is noticed at once."""


@contextmanager
def together(going_on: str, connect: bool = True) -> Iterator[None]:
    """A command's whole work, which its processes finish together. `going_on` is said after any stop.

    Training connects them by itself, since gradients need the GPUs' own transport.
    """
    try:
        if connect and process_count() > 1:
            _connect()
        yield
        if distributed.is_initialized():
            wait_for_all()
            distributed.destroy_process_group()
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(going_on)
        raise
    except RuntimeError as error:
        # gloo's errors have no class of their own, but each names its source file.
        if not (isinstance(error, distributed.DistError) or (process_count() > 1 and "/gloo/" in str(error))):
            raise
        raise TellError(
            f"Process {process_rank()} lost touch with another, which has probably stopped. If that one "
            f"gave no error, it was killed, perhaps for lack of memory. {going_on}"
        ) from error


def gather(value: T) -> list[T]:
    """Every process's value, by rank."""
    if not distributed.is_initialized():
        return [value]
    values: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def wait_for_all() -> None:
    gather(None)


def _connect() -> None:
    try:
        distributed.init_process_group("gloo", timeout=PATIENCE)
    except ValueError as error:
        raise TellError(
            f"WORLD_SIZE is {process_count()}, but the processes cannot meet ({summary_of(error)}). "
            "Start them with torchrun, or unset WORLD_SIZE."
        ) from error
