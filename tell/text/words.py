"""Words and runs of capitalised words, found by rule. Quick enough to ask at every step of a search."""

import re
import runpy
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution

_LETTER = r"[\w\u0300-\u036f]"  # with combining accents
WORD = re.compile(rf"{_LETTER}+")
# Keeps O'Shea, Guo-Liang, U.S. and the initial in John F. Kennedy whole, and leaves out a possessive.
NAME_WORD = re.compile(rf"(?:[A-Z]\.)+|{_LETTER}+(?:(?:-|['’](?!s\b)){_LETTER}+)*")
# Written out, since the calendar module's names follow the locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_SMALL_WORD_WEIGHT = 0.2
_LONGEST_WORD = 200
_UNBROKEN = re.compile(rf"(?<!\S)\S{{{_LONGEST_WORD + 1},}}")


def fold(word: str) -> str:
    """The same for every letter case, and for either way of writing an accent."""
    if word.isascii() or len(word) > _LONGEST_WORD:
        return word.lower()
    return unicodedata.normalize("NFKC", word).casefold()


def break_long_words(text: str) -> str:
    """As long as `text`, with spaces for some characters. spaCy and Punkt are quadratic in a word."""

    def broken(run: re.Match[str]) -> str:
        characters = list(run[0])
        for place in range(_LONGEST_WORD, len(characters) - 1, _LONGEST_WORD):
            characters[place] = " "
        return "".join(characters)

    return _UNBROKEN.sub(broken, text)


def cut_at_spaces(
    text: str, longest: int, start: int = 0, end: int | None = None
) -> Iterator[tuple[int, int]]:
    """Spans that cover `text[start:end]`. Each ends after a space, if it has one."""
    end = len(text) if end is None else end
    while end - start > longest:
        cut = text.rfind(" ", start, start + longest) + 1 or start + longest
        yield start, cut
        start = cut
    yield start, end


def weight(word: str) -> float:
    """How much a folded word says, without counting any corpus: "the" says less than "harbour"."""
    return _SMALL_WORD_WEIGHT if word in small_words() else 1.0


@cache
def small_words() -> frozenset[str]:
    """spaCy's English stop words. Their file is run alone, since importing spaCy takes a second."""
    file = distribution("spacy").locate_file("spacy/lang/en/stop_words.py")
    return frozenset(runpy.run_path(str(file))["STOP_WORDS"] | {"s", "t", "said", "says"})


def capitalised_runs(sentence: str) -> list[tuple[int, int]]:
    """The spans of likely names. A first word counts only when another capitalised word follows it."""
    runs: list[tuple[int, int]] = []
    opening = None
    for number, word in enumerate(NAME_WORD.finditer(sentence)):
        start, end = word.span()
        if number == 0:
            opening = (start, end)
        if not word[0][0].isupper() or word[0] == "I" or (number == 0 and fold(word[0]) in small_words()):
            continue
        if runs and sentence[runs[-1][1] : start] == " ":
            start = runs.pop()[0]
        runs.append((start, end))
    return [run for run in runs if run != opening]
