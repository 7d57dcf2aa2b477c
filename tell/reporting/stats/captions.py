"""What captions are made of: their parts of speech, their entities and their people."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tell.reporting.stats.census import share
from tell.text.tagger import Entity, Word

_PARTS_OF_SPEECH = {
    "nouns": "NOUN",
    "pronouns": "PRON",
    "proper_nouns": "PROPN",
    "verbs": "VERB",
    "adjectives": "ADJ",
}
PERSON = "PERSON"


class CaptionCounts:
    def __init__(self) -> None:
        self.captions = self._with_entities = 0
        self.people: Counter[int] = Counter()
        """How many captions name so many people. A name that is repeated counts once."""
        self.entity_types: Counter[str] = Counter()
        self._parts: Counter[str] = Counter()
        self._labels: Counter[str] = Counter()

    def add(self, words: Sequence[Word], entities: Sequence[Entity]) -> None:
        self.captions += 1
        self._with_entities += bool(entities)
        self.people[len({entity.text for entity in entities if entity.label == PERSON})] += 1
        self.entity_types.update(entity.label for entity in entities)
        self._parts.update(word.part_of_speech for word in words)
        self._labels.update(word.label for word in words if word.label)

    def figures(self) -> dict[str, Any]:
        """The lower half of the paper's Table 1, as fractions."""
        words = {name: self._parts[tag] for name, tag in _PARTS_OF_SPEECH.items()}
        words |= {"entities": self._labels.total(), "people": self._labels[PERSON]}
        captions = {"entities": self._with_entities, "people": self.captions - self.people[0]}
        return {
            "caption_words": {name: share(count, self._parts.total()) for name, count in words.items()},
            "captions_with": {name: share(count, self.captions) for name, count in captions.items()},
        }
