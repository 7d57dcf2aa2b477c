"""What an editor already knows about a photo: who is in it, and where and when it was taken."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tell.common.errors import DataError, suggest
from tell.common.limits import HINT_CHARACTERS
from tell.text.plain import one_paragraph
from tell.text.words import WORD, fold

HINTS = -2
"""Stands for `Hints.line`, where a position in the body is expected."""
HINT_KEYS = ("names", "place", "date")

_PREPOSITION = re.compile(r"(?:in|at|on|near|outside|inside|off|aboard|over|above|during) ")


@dataclass(frozen=True)
class Hints:
    """Blank ones are dropped, and the rest are kept as typed. False if there are none."""

    names: Sequence[str] = ()
    place: str | None = None
    date: str | None = None

    def __post_init__(self) -> None:
        names = self.names if isinstance(self.names, list | tuple) else [self.names]
        cleaned = (_clean(name, "each name") for name in names)
        object.__setattr__(self, "names", tuple(dict.fromkeys(filter(None, cleaned))))
        object.__setattr__(self, "place", _clean(self.place, "the place"))
        object.__setattr__(self, "date", _clean(self.date, "the date"))
        HINT_CHARACTERS.check(len(self.line), "the line of names, place and date")

    def __bool__(self) -> bool:
        return bool(self.line)

    @property
    def line(self) -> str:
        """All of them, as a caption would begin: "Ann Lee and Bo Chen in Leeds, 3 May 2024." """
        *others, last = self.names or [""]
        text = f"{', '.join(others)} and {last}" if others else last
        if self.place and _PREPOSITION.match(self.place):
            text = f"{text} {self.place}" if text else self.place[0].upper() + self.place[1:]
        elif self.place:
            text = f"{text} in {self.place}" if text else self.place
        text = ", ".join(filter(None, (text, self.date)))
        return text and text + "." * (not text.endswith("."))

    def listed(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.names, self.place, self.date)))

    def missing_from(self, text: str) -> "Hints":
        """Those whose words the text does not have in a row. Case and punctuation do not count."""
        words = _words(text)

        def keep(hint: str | None) -> str | None:
            return hint if hint and _words(hint) not in words else None

        place = self.place and keep(_PREPOSITION.sub("", self.place, count=1)) and self.place
        return Hints([name for name in self.names if keep(name)], place, keep(self.date))

    def shortfall(self, text: str) -> tuple[int, int]:
        """Sorts texts: first by the names that they lack, then by the rest."""
        missing = self.missing_from(text)
        return len(missing.names), bool(missing.place) + bool(missing.date)


def hints_from_json(record: Any, others: Hints) -> Hints:
    """What the record lacks comes from `others`. Raises DataError."""
    if not isinstance(record, dict):
        raise DataError('"hints" must be an object, such as {"names": ["Ann Lee"], "place": "Leeds"}')
    for key in record.keys() - set(HINT_KEYS):
        raise DataError(f"\"hints\" has no key '{key}'. {suggest(key, HINT_KEYS)}")
    own = Hints(**record)
    return Hints(own.names or others.names, own.place or others.place, own.date or others.date)


def _clean(hint: object, what: str) -> str | None:
    if hint is not None and not isinstance(hint, str):
        raise DataError(f"{what} must be text in quotes, and not {hint!r:.40}.")
    text = one_paragraph(hint or "")
    return text if WORD.search(text) else None


def _words(text: str) -> str:
    return f" {' '.join(map(fold, WORD.findall(text)))} "
