"""Splits a paragraph into sentences, by rule: no model is needed."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from tell.text.words import break_long_words, cut_at_spaces

# Punkt's trained English model is a download. Its rules need only to be told what ends no sentence.
_ABBREVIATIONS = """
    mr mrs ms dr prof rev jr sr st gov sen rep gen col lt maj sgt capt adm inc corp co ltd ave mt ft vs
    jan feb aug sept oct nov dec a.m p.m u.s u.n u.k d.c n.y n.j n.c n.h n.m n.d s.c r.i w.va ala ariz
    calif colo conn fla ga ill kan ky mich minn nev okla ore pa tenn va vt wash wis
"""

_LONGEST_SENTENCE = 5000  # characters. A text without full stops must not become one caption.
_SPLIT_AT_ONCE = 200_000  # characters. NLTK gives up on a text that takes it five seconds.
# What follows a dateline's abbreviation, as in "RIVERTON, La. (AP) — The court opened".
_AFTER_A_DATELINE = re.compile(r"(?:\(\w+\) ?)?(?:[—–]|--?) ?\w")
_LONGEST_DATELINE = 50  # characters
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends, without the space around it."""
    spans: list[tuple[int, int]] = []
    for sentence in _by_punkt(break_long_words(text).translate(_STRAIGHT_QUOTES)):
        for start, end in cut_at_spaces(text, _LONGEST_SENTENCE, *sentence):
            if words := text[start:end].strip():
                start = text.index(words[0], start)
                end = start + len(words)
                if len(spans) == 1 and start <= _LONGEST_DATELINE and _AFTER_A_DATELINE.match(words):
                    start = spans.pop()[0]
                spans.append((start, end))
    return spans


def _by_punkt(text: str) -> Iterator[tuple[int, int]]:
    for first, last in cut_at_spaces(text, _SPLIT_AT_ONCE):
        yield from ((first + start, first + end) for start, end in punkt().span_tokenize(text[first:last]))


@cache
def punkt() -> Any:
    from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

    parameters = PunktParameters()
    parameters.abbrev_types = set(_ABBREVIATIONS.split())
    return PunktSentenceTokenizer(parameters)
