"""Splits a paragraph into sentences, by rule: no model is needed."""

from functools import cache
from typing import Any

# Punkt's trained English model is a download. Its rules need only to be told what ends no sentence.
_ABBREVIATIONS = """
    mr mrs ms dr prof rev jr sr st gov sen rep gen col lt maj sgt capt adm inc corp co ltd ave mt ft vs
    jan feb aug sept oct nov dec a.m p.m u.s u.n u.k d.c n.y n.j n.c n.h n.m n.d s.c r.i w.va ala ariz
    calif colo conn fla ga ill kan ky mich minn nev okla ore pa tenn va vt wash wis
"""

_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''")


def sentence_spans(text: str) -> list[tuple[int, int]]:
    """Where each sentence starts and ends, without the space around it."""
    spans = punkt().span_tokenize(text.translate(_STRAIGHT_QUOTES))
    return [(end - len(text[start:end].lstrip()), end) for start, end in spans if text[start:end].strip()]


@cache
def punkt() -> Any:
    from nltk.tokenize.punkt import PunktParameters, PunktSentenceTokenizer

    parameters = PunktParameters()
    parameters.abbrev_types = set(_ABBREVIATIONS.split())
    return PunktSentenceTokenizer(parameters)
