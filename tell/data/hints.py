"""Hints are what an editor knows of a photo: who is in it, and where and when it was taken.

This module also reviews a finished caption against its hints and its article.
"""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError, suggest
from tell.common.files import composed
from tell.common.limits import HINT_CHARACTERS
from tell.data.article import Article, Photo
from tell.text.names import Grounds, Tagger, name_spans
from tell.text.words import MONTHS, WORD, one_paragraph

logger = logging.getLogger(__name__)

HINTS = -2
"""Stands for `Hints.line`, where a position in the body is expected."""
HINT_KEYS = ("names", "place", "date")

# With a capital, "Over" and "Above" more often begin a place's name.
_PREPOSITION = re.compile(r"\A(?:(?i:in|at|on|near|outside|inside|off|aboard|during)|over|above) ")
_LAST_OF_A_LIST = re.compile(r"\A(?:and|&) ")
_BETWEEN_NAMES = re.compile(r",(?! ?(?:[JS]n?r|I{2,3}|IV|Ph\.?D|M\.?[DP])\b)| and | & ")
_BETWEEN_ENTRIES = re.compile(r"[;|\n]")
_ISO_DATE = re.compile(r"(\d{4})-(0[1-9]|1[0-2])(?:-([0-3]\d)(?:[T ]\d[\d:.+Z-]*)?)?")
_LETTER = r"[^\W\u2e80-\ud7ff]"  # of a script that puts spaces round a name, unlike Chinese


@dataclass(frozen=True)
class Hints:
    """Blank ones are dropped, and the rest are kept as typed. False if there are none.

    The order of `names` says who is who, so a caption must keep it.
    """

    names: Sequence[str] = ()
    place: str | None = None
    date: str | None = None

    def __post_init__(self) -> None:
        names = self.names if isinstance(self.names, list | tuple) else [self.names]
        cleaned = (_LAST_OF_A_LIST.sub("", _clean(name, "each name") or "") for name in names)
        object.__setattr__(self, "names", tuple(dict.fromkeys(filter(None, cleaned))))
        object.__setattr__(self, "place", _clean(self.place, "the place"))
        object.__setattr__(self, "date", _clean(self.date, "the date"))
        HINT_CHARACTERS.check(len(self.line), "the line of names, place and date")

    def __bool__(self) -> bool:
        return bool(self.names or self.place or self.date)

    @staticmethod
    def split(text: str) -> list[str]:
        """The names in "A, B, and C". Where `;` or `|` parts them, a comma is part of a name: "Lee, Ann"."""
        entries = _BETWEEN_ENTRIES.split(text.strip())
        names = entries if len(entries) > 1 else _BETWEEN_NAMES.split(one_paragraph(text))
        return [_LAST_OF_A_LIST.sub("", name) for name in map(one_paragraph, names) if WORD.search(name)]

    @property
    def line(self) -> str:
        """All of them, as a caption: "Ann Lee and Bo Chen in Leeds, 3 May 2024." """
        *others, last = self.names or [""]
        text = f"{', '.join(others)} and {last}" if others else last
        if self.place and text:
            place = _in_mid_sentence(self.place)
            text += f" {place}" if _PREPOSITION.match(place) else f" in {place}"
        elif self.place:
            text = _PREPOSITION.sub(lambda word: word[0].capitalize(), self.place)
        if self.date:
            text = f"{text}, {_in_mid_sentence(self.date)}" if text else self.date
        return text and text + "." * (not text.endswith((".", "!", "?")))

    def listed(self) -> tuple[str, ...]:
        return tuple(filter(None, (*self.names, self.place, self.date)))

    def over(self, others: "Hints") -> "Hints":
        """These, with each blank field taken from `others`."""
        return Hints(self.names or others.names, self.place or others.place, self.date or others.date)

    def missing_from(self, text: str) -> "Hints":
        """Those that the text lacks, or has out of order. A date's words may come in any order."""
        text, names, start = composed(text), [], 0
        for name in self.names:
            if found := _find(name, text, start):
                start = found.end()
            else:
                names.append(name)
        place, date = (_PREPOSITION.sub("", each or "") for each in (self.place, self.date))
        has_date = _find(date, text) or all(_find(word, text) for word in WORD.findall(date))
        return Hints(names, None if _find(place, text) else self.place, None if has_date else self.date)

    def shortfall(self, text: str) -> tuple[int, int]:
        """Sorts texts: first by the names that they lack, then by the place, then by the date."""
        missing = self.missing_from(text)
        return len(missing.names), 2 * bool(missing.place) + bool(missing.date)

    def are_subject_of(self, text: str) -> bool:
        """Whether the text is about them: it has all the names or, if there are none, the place.

        "Ann Lee's brother" and "Ann Lee Harper" are other people.
        """
        for name in self.names:
            goes_on = r"['’]s\b| [A-Z][a-z]" if " " in name else r"['’]s\b"
            text = re.sub(rf"(?i:{re.escape(name)})(?={goes_on})", "", text)
        missing = self.missing_from(text)
        return not (missing.names if self.names else missing.place if self.place else missing.date)


def hints_from_json(record: Any, others: Hints) -> Hints:
    """What the record lacks comes from `others`. Raises DataError."""
    if not isinstance(record, dict):
        raise DataError('"hints" must be an object, such as {"names": ["Ann Lee"], "place": "Leeds"}')
    for key in record.keys() - set(HINT_KEYS):
        raise DataError(f"\"hints\" has no key '{key}'. {suggest(key, HINT_KEYS)}")
    return Hints(**record).over(others)


def own_hints(photo: Photo) -> Hints:
    """Those that its line of a corpus, or its row of a sheet, gives it. Raises DataError."""
    hints = hints_from_json(photo.extra.get("hints") or {}, Hints())
    return replace(hints, date=date_in_words(hints.date))


def date_in_words(date: str | None) -> str | None:
    """2019-06-01 becomes "June 1, 2019". Any other form stays as it is."""
    if not (parts := _ISO_DATE.fullmatch(date or "")):
        return date
    year, month, day = parts[1], MONTHS[int(parts[2]) - 1], parts[3]
    return f"{month} {int(day)}, {year}" if day else f"{month} {year}"


def _clean(hint: object, what: str) -> str | None:
    if hint is not None and not isinstance(hint, str):
        raise DataError(f"{what} must be text in quotes, and not {hint!r:.40}.")
    text = one_paragraph(hint or "").strip(",; ")
    return text if WORD.search(text) else None


def _in_mid_sentence(hint: str) -> str:
    return _PREPOSITION.sub(lambda word: word[0].lower(), hint)


def _find(hint: str, text: str, start: int = 0) -> re.Match[str] | None:
    """The hint's words in a row. "ANN LEE's" has Ann Lee, but "Ann Lee-Park" has not, nor "at dawn" Dawn."""
    words = r"\W+".join(map(re.escape, WORD.findall(hint)))
    pattern = re.compile(rf"(?<!{_LETTER})(?<!{_LETTER}-){words}(?!-?{_LETTER})", re.IGNORECASE)
    return next(
        (each for each in pattern.finditer(text, start) if hint.islower() or not each[0].islower()), None
    )


class Review(NamedTuple):
    unsupported: list[str]
    """Names that neither the article nor the hints have."""
    missing: Hints

    @property
    def penalty(self) -> tuple[int, int]:
        """Sorts captions: first by their wrong or missing names, then by the other hints that they lack."""
        names = len(self.missing.names)
        return len(self.unsupported) + names, len(self.missing.listed()) - names


class Reviewer:
    """A caption's names are those that `tell evaluate` counts, and any that the editor gave."""

    def review(self, caption: str, article: Article, hints: Hints) -> Review:
        grounds = Grounds(article, hints.line)
        names = dict.fromkeys(caption[start:end] for start, end in self.name_spans(caption, hints))
        return Review([name for name in names if not grounds.find(name)], hints.missing_from(caption))

    def ranked(self, captions: Iterable[str], article: Article, hints: Hints) -> list[str]:
        """The soundest first, and otherwise in their order. An empty caption, which has no fault, is last."""
        return sorted(captions, key=lambda each: (not each, self.review(each, article, hints).penalty))

    def name_spans(self, caption: str, hints: Hints) -> list[tuple[int, int]]:
        return name_spans(caption, hints.names, self._tagger)

    @cached_property
    def _tagger(self) -> Tagger | None:
        try:
            return Tagger()
        except TellError as error:
            logger.warning("%s Until then, names are found by their capitals.", error)
            return None
