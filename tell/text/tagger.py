"""Finds proper nouns and named entities with spaCy."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from tell.common.errors import TellError

DEFAULT_SPACY_MODEL = "en_core_web_lg"


class Entity(NamedTuple):
    text: str
    label: str


class Tags(NamedTuple):
    names: list[str]
    """Every proper-noun token, in order, with repeats."""
    entities: list[Entity]


class Tagger:
    def __init__(self, model: str = DEFAULT_SPACY_MODEL) -> None:
        self._pipeline = _load(model)
        meta = self._pipeline.meta
        self.name = f"{meta['lang']}_{meta['name']}-{meta['version']}"

    def tag(self, texts: Iterable[str]) -> Iterator[Tags]:
        for document in self._pipeline.pipe(texts):
            yield Tags(
                names=_names(document),
                entities=[Entity(entity.text, entity.label_) for entity in document.ents],
            )

    def names(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """The names that `tag` gives, without the cost of parsing and of entities."""
        return map(_names, self._pipeline.pipe(texts, disable=["parser", "ner"], batch_size=64))


def _names(document: Any) -> list[str]:
    return [token.text for token in document if token.pos_ == "PROPN"]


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
