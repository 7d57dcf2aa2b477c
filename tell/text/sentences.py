"""Splits a paragraph into sentences, by rule: no model is needed."""

from functools import cache
from typing import Any


def split_sentences(text: str) -> list[str]:
    return [sentence.text.strip() for sentence in _splitter()(text).sents if sentence.text.strip()]


@cache
def _splitter() -> Any:
    import spacy

    pipeline = spacy.blank("en")
    pipeline.add_pipe("sentencizer")
    pipeline.max_length = 10**8  # spaCy's limit guards the memory of models, which this has none of
    return pipeline
