"""This process's place among those that torchrun or `accelerate launch` started."""

import os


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
