"""This process: its rank among those that a launcher started, and the signals that stop it."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self


def process_count() -> int:
    """On all machines together."""
    return _number("WORLD_SIZE") or 1


def process_rank() -> int:
    return _number("RANK") if process_count() > 1 else 0


def local_rank() -> int:
    """Among those on this machine."""
    return _number("LOCAL_RANK")


def is_main_process() -> bool:
    return process_rank() == 0


def _number(variable: str) -> int:
    text = os.environ.get(variable, "")
    return int(text) if text.isdecimal() else 0


class Terminated(KeyboardInterrupt):
    """SIGTERM came."""


def interrupt_for(number: int) -> KeyboardInterrupt:
    return Terminated() if number == signal.SIGTERM else KeyboardInterrupt()


def exit_status(interrupt: KeyboardInterrupt) -> int:
    """As a shell gives for a program that the signal ended."""
    return 128 + (signal.SIGTERM if isinstance(interrupt, Terminated) else signal.SIGINT)


@contextmanager
def interrupt_on_sigterm() -> Iterator[None]:
    def interrupt(number: int) -> None:
        raise interrupt_for(number)

    with _handling(signal.SIGTERM, interrupt):
        yield


class DeferredStop(ExitStack):
    """Notes a signal in `number`, for the block to act on. A second Ctrl-C interrupts at once.

    A second SIGTERM does not, since a scheduler and a launcher may each send one.
    """

    number = 0

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM):
            self.enter_context(_handling(number, self._note))
        return self

    def _note(self, number: int) -> None:
        if self.number and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number


@contextmanager
def _handling(number: int, handle: Callable[[int], None]) -> Iterator[None]:
    # Only the main thread may set a handler, and a signal that the parent has us ignore stays ignored.
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(number) == signal.SIG_IGN
    ):
        yield
        return
    before = signal.signal(number, lambda number, _: handle(number))
    try:
        yield
    finally:
        signal.signal(number, before)
