"""Checks a finished caption: which of its names have no source, and which of the editor's hints it lacks."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tell.common.errors import TellError
from tell.data.example import Example
from tell.data.grounding import Grounds
from tell.data.hints import Hints
from tell.text.sentences import sentence_spans
from tell.text.tagger import NAME_LABELS, Tagger
from tell.text.words import capitalised_runs

logger = logging.getLogger(__name__)


class Review(NamedTuple):
    unsupported: list[str]
    """Names that neither the article nor the hints have."""
    missing: Hints

    @property
    def penalty(self) -> tuple[int, int]:
        """Sorts captions: first by their wrong or missing names, then by the other hints that they lack."""
        names = len(self.missing.names)
        return len(self.unsupported) + names, len(self.missing.listed()) - names


class Reviewer:
    """A caption's names are those that `tell evaluate` counts, and any that the editor gave."""

    def __init__(self) -> None:
        self._tagger: Tagger | None = None
        try:
            self._tagger = Tagger()
        except TellError as error:
            logger.warning("%s Until then, names are found by their capitals.", error)

    def review(self, caption: str, example: Example) -> Review:
        grounds = Grounds(example.article, example.hints.line)
        names = dict.fromkeys(caption[start:end] for start, end in self.name_spans(caption, example.hints))
        return Review([name for name in names if not grounds.find(name)], example.hints.missing_from(caption))

    def ranked(self, captions: Iterable[str], example: Example) -> list[str]:
        """The soundest first, and otherwise in their order. An empty caption, which has no fault, is last."""
        return sorted(captions, key=lambda each: (not each, self.review(each, example).penalty))

    def name_spans(self, caption: str, hints: Hints) -> list[tuple[int, int]]:
        spans: list[tuple[int, int]] = []
        given = [match.span() for name in hints.names for match in _whole(name).finditer(caption)]
        for start, end in [*given, *self._tagged_spans(caption)]:
            if all(end <= first or last <= start for first, last in spans):
                spans.append((start, end))
        return sorted(spans)

    def _tagged_spans(self, caption: str) -> Iterator[tuple[int, int]]:
        if self._tagger is None:
            for first, last in sentence_spans(caption):
                yield from ((first + a, first + b) for a, b in capitalised_runs(caption[first:last]))
            return
        end = 0
        for entity in next(self._tagger.tag([caption])).entities:
            found = _whole(entity.text).search(caption, end)
            start = found.start() if found else caption.find(entity.text, end)
            end = start + len(entity.text)
            if start >= 0 and entity.label in NAME_LABELS:
                yield start, end


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")
