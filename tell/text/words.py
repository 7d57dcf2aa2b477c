"""Words and runs of capitalised words, found by rule. Quick enough to ask at every step of a search."""

import re
import unicodedata
from functools import cache

_LETTER = r"[\w\u0300-\u036f]"  # with combining accents
WORD = re.compile(rf"{_LETTER}+")
# Keeps O'Shea, Guo-Liang, U.S. and the initial in John F. Kennedy whole, and leaves out a possessive.
NAME_WORD = re.compile(rf"(?:[A-Z]\.)+|{_LETTER}+(?:(?:-|['’](?!s\b)){_LETTER}+)*")
_SMALL_WORD_WEIGHT = 0.2


def fold(word: str) -> str:
    """The same for every letter case, and for either way of writing an accent."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFKC", word).casefold()


def weight(word: str) -> float:
    """How much a folded word says, without counting any corpus: "the" says less than "harbour"."""
    return _SMALL_WORD_WEIGHT if word in small_words() else 1.0


@cache
def small_words() -> frozenset[str]:
    from spacy.lang.en.stop_words import STOP_WORDS

    return frozenset(STOP_WORDS | {"s", "t", "said", "says"})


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
