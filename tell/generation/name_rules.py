"""Keeps a caption to the article's names: a rule on each token, and a check of the finished caption.

The rule goes by capitals alone. The check and the metric use spaCy's entities, and so catch what it misses.
"""

import re
from functools import lru_cache
from itertools import combinations

from tell.config import Configurable
from tell.text import Tokenizer
from tell.text.names import DEFAULT_SPACY_MODEL, NAME_LABELS, Grounds, Tagger
from tell.text.words import NAME_WORD, WORD, capitalised_runs

_PART_OF_A_LETTER = "\ufffd"
_JOINS = (" ", " of ", " of the ")
_OPENING = re.compile(r"""(?:^|[.!?:)]["”’]?\s+|\s["“‘(])\W*$""")
_NO_NAME = re.compile(r"[A-Z](?:-[A-Z]?)?|I['’]\w+")  # as in "(L-R)" and "I'm"
_NUMBER = re.compile(r"\b\d\w*")
_ASIDE = re.compile(r"\([^()]*\)")


class NameRule:
    """Tells whether a caption's newest name or number can still become one of the article's."""

    def __init__(self, grounds: Grounds, tokenizer: Tokenizer) -> None:
        self._grounds, self._tokenizer = grounds, tokenizer

    def allows(self, ids: list[int]) -> bool:
        """Judges only what the last of `ids` begins, goes on with, or closes."""
        before, text = (self._tokenizer.decode(each).rstrip(_PART_OF_A_LETTER) for each in (ids[:-1], ids))
        open_end = -1 if ids[-1] == self._tokenizer.vocabulary.end_id else len(text)
        for number in _NUMBER.finditer(text):
            is_whole = number.end() != open_end
            is_year = (
                self._grounds.year == number[0] if is_whole else self._grounds.year.startswith(number[0])
            )
            if number.end() >= len(before) and not (is_year or self._grounds.has(number[0], is_whole)):
                return False
        return all(
            self._is_supported(text, run, run[-1].end() != open_end)
            for run in _runs(text)
            if run[-1].end() >= len(before)
        )

    def _is_supported(self, text: str, run: list[re.Match[str]], is_whole: bool) -> bool:
        name = text[run[0].start() : run[-1].end()]
        if _NO_NAME.fullmatch(name) or self._grounds.has(name, is_whole):
            return True
        if not _OPENING.search(text[: run[0].start()]):
            return False
        # A sentence's first word has a capital anyway, so it may be an ordinary one.
        first, first_is_whole = run[0][0].lower(), is_whole or len(run) > 1
        is_ordinary = self._grounds.has(first, first_is_whole) or _is_ordinary(
            self._tokenizer, first, first_is_whole
        )
        return is_ordinary and (
            len(run) == 1 or self._grounds.has(text[run[1].start() : run[-1].end()], is_whole)
        )


def _runs(text: str) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = []
    for word in NAME_WORD.finditer(text):
        if word[0][0].isupper():
            if runs and text[runs[-1][-1].end() : word.start()] in _JOINS:
                runs[-1].append(word)
            else:
                runs.append([word])
    return runs


def _is_ordinary(tokenizer: Tokenizer, word: str, is_whole: bool) -> bool:
    whole, starts = _ordinary_words(tokenizer)
    *others, last = word.split("-")
    return all(each in whole for each in others) and last in (whole if is_whole else starts)


@lru_cache(maxsize=4)
def _ordinary_words(tokenizer: Tokenizer) -> tuple[set[str], set[str]]:
    """The words that are common enough in lower case to be one token, and all their starts."""
    lead = tokenizer.split("a").ids  # a tokeniser may drop the space before a text's first token
    texts = (tokenizer.decode([*lead, each]) for each in range(tokenizer.vocabulary.size))
    words = {found[1] for text in texts if (found := re.fullmatch(r"a ([a-z]+)", text))}
    return words, {word[:end] for word in words for end in range(1, len(word) + 1)}


class NameCheck(Configurable):
    """Fails a caption that has a name twice, or one that the article lacks, as the score finds names.

    Args:
        spacy_model: The tagger, which is loaded at first use.
    """

    def __init__(self, spacy_model: str = DEFAULT_SPACY_MODEL) -> None:
        self.spacy_model = spacy_model

    def passes(self, caption: str, grounds: Grounds) -> bool:
        """Whether the article has every name, and no list in the caption has one twice."""
        (tags,) = Tagger(self.spacy_model).tag([caption])
        names = (entity.text for entity in tags.entities if entity.label in NAME_LABELS)
        return all(map(grounds.find, names)) and not _lists_a_name_twice(caption)


def _lists_a_name_twice(caption: str) -> bool:
    """As in "Ann Lee (l) and Ann Lee": only other names and "and" stand between the two."""
    text = f"by {_ASIDE.sub(',', caption)}"  # so that an opening name is not taken for an ordinary word
    for (start, end), (next_start, next_end) in combinations(capitalised_runs(text), 2):
        between = text[end:next_start]
        is_list = all(word == "and" or word[0].isupper() for word in WORD.findall(between))
        is_place = between == ", " and text[:start].endswith(" in ")  # "in New York, New York"
        if text[start:end] == text[next_start:next_end] and is_list and not is_place and between[0] != ".":
            return True
    return False
