"""Splits plain text into paragraphs, sentences, words and likely names, by rule and with no model."""

import re
import runpy
import unicodedata
from collections.abc import Iterator
from functools import cache
from importlib.metadata import distribution
from itertools import pairwise
from typing import Any

from tell.common.files import composed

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

PHOTO_MARK = "[photo]"
"""A line that says where the photo stands."""

_ENDS = re.compile(r"""[.!?:…。！？]["”’')]*$""")
_MARKED_TITLE = re.compile(r"\A\s*(?:#+ |(?:title|headline):)(.*)", re.IGNORECASE)
_NO_TITLE_ENDS = re.compile(r"""[.,:;…。]["”’')]*$""")
_LONGEST_TITLE = 150
_LINES_PER_WRAP = 4  # in wrapped text, at least one line in so many breaks before a small letter
_FULL_LINE = 0.9  # of the longest
_INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\ufeff]")  # with a terminal's colour codes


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


def one_paragraph(text: str) -> str:
    return " ".join(_INVISIBLE.sub("", composed(text)).split())


def paragraphs(text: str) -> list[str]:
    """A line ends one, unless the next goes on with its sentence, as where text was wrapped at a width."""
    lines = list(map(one_paragraph, text.splitlines()))
    pairs = [(line, following) for line, following in pairwise(lines) if line and following]
    wraps = sum(not _ENDS.search(line) and following[0].islower() for line, following in pairs)
    is_wrapped = wraps * _LINES_PER_WRAP >= max(1, len(pairs))
    width = max(map(len, lines), default=0)
    blocks: list[list[str]] = []
    for before, line in pairwise(["", *lines]):
        if not line:
            continue
        goes_on = line[0].islower() or len(before) + len(line.split()[0]) >= width * _FULL_LINE
        if is_wrapped and before and goes_on and not is_photo_mark(line):
            blocks[-1].append(line)
        else:
            blocks.append([line])
    return [" ".join(each) for each in blocks]


def marked_title(text: str) -> tuple[str | None, str]:
    """The title on a first line that starts with `#`, `Title:` or `Headline:`, and the rest of the text."""
    marked = _MARKED_TITLE.match(text)
    return (one_paragraph(marked[1]), text[marked.end() :]) if marked else (None, text)


def is_like_a_title(block: str) -> bool:
    return len(block) <= _LONGEST_TITLE and not is_photo_mark(block) and not _NO_TITLE_ENDS.search(block)


def is_photo_mark(block: str) -> bool:
    return block.lower() == PHOTO_MARK
