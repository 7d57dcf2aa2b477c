"""Type-token ratio and Flesch reading ease, as the original's libraries gave them. Nothing is downloaded."""

import math
import re
import string
from functools import cache
from typing import Any

from tell.text.words import punkt

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SENTENCE_BREAK = re.compile(r"""[.?!]['")\]]*[ |\n](?=[A-Z])""")
_FULL_STOP = re.compile(r"""(?<=[^.])\.(?=[])}>"'»”’\s]*$)""")
_QUOTE = re.compile("[«»“”‘’„]|`+")


def type_token_ratio(text: str) -> float:
    """Distinct words over all words, with case kept. Curly quotes and long dashes count as words."""
    sentences, words = punkt(), _word_tokenizer()
    # Today's word_tokenize also splits at dashes and asterisks, which NLTK 3.4.5 left inside words.
    spaced = (_QUOTE.sub(r" \g<0> ", _FULL_STOP.sub("", each)) for each in sentences.tokenize(text))
    tokens = [token for each in spaced for token in words.tokenize(each) if token not in string.punctuation]
    return len(set(tokens)) / len(tokens) if tokens else 0.0


def reading_ease(text: str) -> float:
    """Flesch's score, with the counting and rounding of textstat 0.6.0."""
    words = _count_words(text)
    sentences = max(1, sum(_count_words(part) > 2 for part in _SENTENCE_BREAK.split(text)))
    fields = text.lower().translate(_NO_PUNCTUATION).split(" ")
    syllables = sum(len(_hyphenator().positions(field)) + 1 for field in fields)
    word_length = _round(syllables / words, 1) if words else 0.0
    return _round(206.835 - 1.015 * _round(words / sentences, 1) - 84.6 * word_length, 2)


def _count_words(text: str) -> int:
    return len(text.translate(_NO_PUNCTUATION).split())


def _round(number: float, places: int) -> float:
    """Halves go away from zero. Like textstat, this takes a negative number a step too far at times."""
    return math.floor(number * 10**places + math.copysign(0.5, number)) / 10**places


@cache
def _word_tokenizer() -> Any:
    from nltk.tokenize.treebank import TreebankWordTokenizer

    return TreebankWordTokenizer()


@cache
def _hyphenator() -> Any:
    import pyphen

    return pyphen.Pyphen(lang="en_US")
