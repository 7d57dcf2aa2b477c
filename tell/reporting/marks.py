"""Judges the names in captions: right, wrong or missed."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tell.common.files import composed
from tell.evaluation.generations import Generation
from tell.text.words import WORD, capitalised_runs

# By exclusion, since a file may have another tagger's labels, such as PER.
_DATES_AND_NUMBERS = {"DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"}
_AROUND_A_NAME = re.compile(r"^[Tt]he\s+(?=\S)|['’]s$")


class NameSpan(NamedTuple):
    text: str
    start: int
    end: int

    def overlaps(self, others: Sequence["NameSpan"]) -> bool:
        return any(self.start < other.end and other.start < self.end for other in others)


class _Caption:
    """A text with the tagger's names. Two spellings match if `spelling` makes them the same."""

    def __init__(self, text: str, entities: Sequence[dict[str, str]], spelling: Callable[[str], str]) -> None:
        self.text, self._spelling = text, spelling
        self._words = list(WORD.finditer(text))
        self._keys = self._keys_of(text)
        self.names: list[NameSpan] = []
        self.numbers: list[NameSpan] = []
        cursor = 0
        for entity in entities:  # lines keep entities in order, but not their places
            words = entity["text"].strip()
            if words and (found := re.compile(rf"(?<!\w){re.escape(words)}(?!\w)").search(text, cursor)):
                is_name = entity["label"].upper() not in _DATES_AND_NUMBERS
                (self.names if is_name else self.numbers).append(NameSpan(words, *found.span()))
                cursor = found.end()

    def find(self, name: str) -> Iterator[NameSpan]:
        """Wherever the name's words stand, whole and in a row."""
        keys = self._keys_of(_AROUND_A_NAME.sub("", name))
        for first in range(len(self._keys) if keys else 0):
            if self._keys[first : first + len(keys)] == keys:
                start, end = self._words[first].start(), self._words[first + len(keys) - 1].end()
                yield NameSpan(self.text[start:end], start, end)

    def _keys_of(self, text: str) -> list[str]:
        return [self._spelling(composed(word)) for word in WORD.findall(text)]


class ReferenceNames:
    """Names are sought in the other caption's words, since a tagger often cuts the same name in two ways."""

    def __init__(self, line: Generation, spelling: Callable[[str], str] = str) -> None:
        self._spelling = spelling
        self._reference = _Caption(line.reference, line.details.get("caption_entities", ()), spelling)
        self.names = self._reference.names
        # "Lee", after "Ann Lee", must not make "Tom Lee" right.
        self._full_names = [
            name.text
            for name in self.names
            if not any(set(name.text.split()) < set(other.text.split()) for other in self.names)
        ]

    def judge(self, line: Generation) -> dict[str, Any]:
        """`names` are [start, end, is right], in characters. `missed` are indices of the reference's."""
        own = _Caption(line.text, line.details.get("generated_entities", ()), self._spelling)
        shared = [found for name in self._full_names for found in own.find(name)]
        verdicts = {
            name: any(self._reference.find(name.text))
            or any(name.start <= each.start and each.end <= name.end for each in shared)
            for name in own.names
        }
        # The tagger overlooks names, in one caption or in both.
        runs = [NameSpan(own.text[start:end], start, end) for start, end in capitalised_runs(own.text)]
        runs = [run for run in runs if any(self._reference.find(run.text)) and not run.overlaps(own.numbers)]
        for name in sorted([*shared, *runs], key=lambda each: each.start - each.end):
            if not name.overlaps(list(verdicts)):
                verdicts[name] = True
        sources = line.details.get("generated_sources", ())
        return {
            "names": sorted([name.start, name.end, int(is_right)] for name, is_right in verdicts.items()),
            "missed": [index for index, name in enumerate(self.names) if not any(own.find(name.text))],
            "unsupported": list(dict.fromkeys(str(e.get("name")) for e in sources if not e.get("place"))),
        }
