"""Finds proper nouns and named entities with spaCy."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from tell.common.errors import TellError

DEFAULT_SPACY_MODEL = "en_core_web_lg"
# All of spaCy's entities but dates and numbers.
NAME_LABELS = {
    "PERSON",
    "NORP",
    "FAC",
    "ORG",
    "GPE",
    "LOC",
    "PRODUCT",
    "EVENT",
    "WORK_OF_ART",
    "LAW",
    "LANGUAGE",
}


class Entity(NamedTuple):
    text: str
    label: str


class Tags(NamedTuple):
    names: list[str]
    """Every proper-noun token, in order, with repeats."""
    entities: list[Entity]


class Word(NamedTuple):
    part_of_speech: str
    label: str
    """Of the entity that it is in, else empty."""


class Tagger:
    def __init__(self, model: str = DEFAULT_SPACY_MODEL) -> None:
        self._pipeline = _load(model)
        meta = self._pipeline.meta
        self.name = f"{meta['lang']}_{meta['name']}-{meta['version']}"

    def tag(self, texts: Iterable[str]) -> Iterator[Tags]:
        for document in self._pipeline.pipe(texts):
            yield Tags(_names(document), _entities(document))

    def words(self, texts: Iterable[str]) -> Iterator[tuple[list[Word], list[Entity]]]:
        """Each text's tokens, less punctuation and space, and the entities that `tag` gives."""
        for document in self._pipeline.pipe(texts):
            tokens = (token for token in document if not token.is_punct and not token.is_space)
            yield [Word(token.pos_, token.ent_type_) for token in tokens], _entities(document)

    def names(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """The names that `tag` gives, without the cost of parsing and of entities."""
        return map(_names, self._pipeline.pipe(texts, disable=["parser", "ner"], batch_size=64))


def _names(document: Any) -> list[str]:
    return [token.text for token in document if token.pos_ == "PROPN"]


def _entities(document: Any) -> list[Entity]:
    return [Entity(entity.text, entity.label_) for entity in document.ents]


@cache
def _load(model: str) -> Any:
    import spacy

    try:
        # The parser stays: its sentence boundaries limit where entities can run.
        pipeline = spacy.load(model, exclude=["lemmatizer"])
    except (OSError, AttributeError) as error:
        raise TellError(
            f"The spaCy model '{model}', which finds names, is not installed. Run `python -m spacy "
            f"download {model}`, or install spacy-model-{model} from conda-forge."
        ) from error
    if not pipeline.has_pipe("ner"):
        raise TellError(
            f"The spaCy model '{model}' finds no entities. Name one such as {DEFAULT_SPACY_MODEL}."
        )
    pipeline.max_length = 10**8  # one huge paragraph must not stop a pass over a corpus
    return pipeline
