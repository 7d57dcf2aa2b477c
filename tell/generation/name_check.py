"""Checks the names of a finished caption, which shows faults that no rule on single tokens can."""

import re
from itertools import combinations

from tell.config import Configurable
from tell.data.grounding import Grounds
from tell.text.tagger import DEFAULT_SPACY_MODEL, NAME_LABELS, Tagger
from tell.text.words import WORD, capitalised_runs

_ASIDE = re.compile(r"\([^()]*\)")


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
