"""Judges the names in captions: right, wrong or missed."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tell.data.article import Article
from tell.data.grounding import Grounds
from tell.evaluation.generations import Generation

# By exclusion, since a file may have another tagger's labels, such as PER.
_DATES_AND_NUMBERS = {"DATE", "TIME", "PERCENT", "MONEY", "QUANTITY", "ORDINAL", "CARDINAL"}


class NameSpan(NamedTuple):
    text: str
    start: int
    end: int


def names_in(text: str, entities: Sequence[dict[str, str]]) -> list[NameSpan]:
    """Lines keep entities in order, but not their places. One that is not in the text is left out."""
    names, cursor = [], 0
    for entity in entities:
        start = next(_occurrences(text, entity["text"], cursor), None)
        if start is not None:
            cursor = start + len(entity["text"])
            if entity["label"].upper() not in _DATES_AND_NUMBERS:
                names.append(NameSpan(entity["text"], start, cursor))
    return names


def _occurrences(text: str, words: str, cursor: int) -> Iterator[int]:
    while words.strip() and (start := text.find(words, cursor)) >= 0:
        end, cursor = start + len(words), start + 1
        runs_on = (words[0].isalnum() and text[start - 1 : start].isalnum()) or (
            words[-1].isalnum() and text[end : end + 1].isalnum()
        )
        if not runs_on:
            yield start


class Reference:
    """Names are sought in the other caption's words. Its tags would add the tagger's slips."""

    def __init__(self, line: Generation) -> None:
        self.names = names_in(line.reference, line.details.get("caption_entities", ()))
        self._grounds = Grounds(Article([], line.reference))

    def judge(self, line: Generation) -> dict[str, Any]:
        """`names` are [start, end, is right], in characters. `missed` are indices of the reference's."""
        own = Grounds(Article([], line.text))
        names = names_in(line.text, line.details.get("generated_entities", ()))
        sources = line.details.get("generated_sources", ())
        return {
            "names": [[name.start, name.end, int(bool(self._grounds.find(name.text)))] for name in names],
            "missed": [index for index, name in enumerate(self.names) if not own.find(name.text)],
            "unsupported": list(dict.fromkeys(str(e.get("name")) for e in sources if not e.get("place"))),
        }
