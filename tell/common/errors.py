"""Errors that the user can fix. Commands print them without a traceback."""

import difflib
import errno
from collections.abc import Iterable

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class TellError(Exception):
    """The message says what is wrong, where, and what to do."""


class ConfigurationError(TellError):
    """A config, an override or a plugin is wrong."""


class DataError(TellError):
    """A corpus, an image or a generations file is wrong."""


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """Names the nearest valid choice, then all of them."""
    choices = sorted(valid)
    if not choices:
        return "Nothing is valid here."
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(wrong.lower(), by_lower_case, n=1, cutoff=0.5)
    hint = f"Did you mean '{by_lower_case[nearest[0]]}'? " if nearest else ""
    return f"{hint}Valid: {', '.join(choices)}."


def summary_of(error: BaseException) -> str:
    """The first line of a library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
