"""The outcome of a check."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from tell.common.errors import summary_of


class Finding(NamedTuple):
    topic: str
    name: str
    status: Literal["ok", "missing", "problem"]
    """Only some work needs what is missing. A problem stops most."""
    found: str
    mend: str | None = None

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"


def unchecked(topic: str, name: str, reason: str) -> Finding:
    mend = "Mend what is reported under Packages. Failing that, install tell in a new virtual environment."
    return Finding(topic, name, "problem", f"Cannot be checked: {reason}", mend)


def guarded(topic: str, name: str, check: Callable[[], Finding | Iterable[Finding]]) -> list[Finding]:
    """A check that fails is a finding too."""
    try:
        found = check()
        return [found] if isinstance(found, Finding) else list(found)
    except Exception as error:  # a broken library can raise anything
        return [unchecked(topic, name, summary_of(error))]
