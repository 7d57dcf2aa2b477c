"""Finds the names in a text, with spaCy or by their capitals, and traces each to its place in an article."""

import io
import re
import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby, starmap
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tell.common.errors import TellError
from tell.text.words import (
    MONTHS,
    WEEKDAYS,
    WORD,
    break_long_words,
    capitalised_runs,
    cut_at_spaces,
    fold,
    sentence_spans,
)

DEFAULT_SPACY_MODEL = "en_core_web_lg"
# All of spaCy's entities but dates and numbers.
NAME_LABELS = {
    *("PERSON", "NORP", "ORG", "FAC", "GPE", "LOC"),
    *("PRODUCT", "EVENT", "WORK_OF_ART", "LAW", "LANGUAGE"),
}
_CHARACTERS_AT_ONCE = 100_000  # spaCy's memory grows with a text, and with a batch
_TEXTS_AT_ONCE = 256
_ONE_THREAD = threading.Lock()  # spaCy does not promise that threads can share a pipeline
_RANK = re.compile(
    r"(?:(?:Mr|Mrs|Ms|Dr|Prof|Professor|Sir|Mayor|President|Senator|Governor|Judge|Justice|Chief|Coach"
    r"|Captain|General|Councillor|Minister|Prime|Vice|Deputy|Former) )*"
)
_TERM = re.compile(rf"{WORD.pattern}|[,;:()]")  # other marks vary too much between spellings of a name
_CONNECTORS = ("of", "the", "and", "for")  # which only headlines capitalise
_AROUND_A_NAME = re.compile(r"^\W*(?:(?:[Tt]he|[Aa]n?)\s+(?=\S))?|(?:['’]s)?[^\w\u0300-\u036f]*$")


class Entity(NamedTuple):
    text: str
    label: str


class Tags(NamedTuple):
    names: list[str]
    """Every proper-noun token, in order, with repeats."""
    entities: list[Entity]


class TaggedWord(NamedTuple):
    part_of_speech: str
    label: str
    """Of the entity that it is in, else empty."""


class Tagger:
    def __init__(self, model: str = DEFAULT_SPACY_MODEL) -> None:
        self._pipeline = _load(model)
        meta = self._pipeline.meta
        self.name = f"{meta['lang']}_{meta['name']}-{meta['version']}"

    def tag(self, texts: Iterable[str]) -> Iterator[Tags]:
        return starmap(Tags, self._read(texts, _proper_nouns))

    def words(self, texts: Iterable[str]) -> Iterator[tuple[list[TaggedWord], list[Entity]]]:
        """Each text's tokens, less punctuation and space, and the entities that `tag` gives."""
        return self._read(texts, _words)

    def names(self, texts: Iterable[str]) -> Iterator[list[str]]:
        """The names that `tag` gives, without the cost of parsing and of entities."""
        return (names for names, _ in self._read(texts, _proper_nouns, disable=("parser", "ner")))

    def _read(
        self, texts: Iterable[str], words_of: Callable[[Any], Iterable[Any]], disable: tuple[str, ...] = ()
    ) -> Iterator[tuple[list[Any], list[Entity]]]:
        """Each text's words and entities. A very long one is read in pieces."""
        numbered = (each for batch in _batches(texts) for each in self._pipe(batch, disable))
        for _, pieces in groupby(numbered, key=lambda each: each[1]):
            words: list[Any] = []
            entities: list[Entity] = []
            for document, _ in pieces:
                words += words_of(document)
                entities += (Entity(entity.text, entity.label_) for entity in document.ents)
            yield words, entities

    def _pipe(self, batch: list[tuple[str, int]], disable: tuple[str, ...]) -> list[tuple[Any, int]]:
        with _ONE_THREAD:
            return list(self._pipeline.pipe(batch, as_tuples=True, disable=disable, batch_size=len(batch)))


def _batches(texts: Iterable[str]) -> Iterator[list[tuple[str, int]]]:
    """Pieces, each with its text's number."""
    batch: list[tuple[str, int]] = []
    size = 0
    for number, text in enumerate(map(break_long_words, texts)):
        for start, end in cut_at_spaces(text, _CHARACTERS_AT_ONCE):
            if size + end - start > _CHARACTERS_AT_ONCE or len(batch) == _TEXTS_AT_ONCE:
                yield batch
                batch, size = [], 0
            batch.append((text[start:end], number))
            size += end - start
    if batch:
        yield batch


def _proper_nouns(document: Any) -> list[str]:
    return [token.text for token in document if token.pos_ == "PROPN"]


def _words(document: Any) -> list[TaggedWord]:
    return [
        TaggedWord(each.pos_, each.ent_type_) for each in document if not (each.is_punct or each.is_space)
    ]


def check_installed(model: str) -> None:
    """Without loading it, which takes seconds and half a gigabyte."""
    from spacy.util import is_package

    if not is_package(model) and not Path(model).is_dir():
        raise _not_installed(model)


def _not_installed(model: str) -> TellError:
    return TellError(
        f"The spaCy model '{model}', which finds names, is not installed. Run `python -m spacy "
        f"download {model}`, or install spacy-model-{model} from conda-forge."
    )


@cache
def _load(model: str) -> Any:
    import spacy

    try:
        # The parser stays: its sentence boundaries limit where entities can run.
        pipeline = spacy.load(model, exclude=["lemmatizer"])
    except (OSError, AttributeError) as error:
        raise _not_installed(model) from error
    if not pipeline.has_pipe("ner"):
        raise TellError(
            f"The spaCy model '{model}' finds no entities. Name one such as {DEFAULT_SPACY_MODEL}."
        )
    return pipeline


def name_spans(text: str, known: Iterable[str], tagger: Tagger | None) -> list[tuple[int, int]]:
    """Where the `known` names and any others stand. Without a tagger, others are found by their capitals."""
    spans: list[tuple[int, int]] = []
    given = [match.span() for name in known for match in _whole(name).finditer(text)]
    for start, end in [*given, *(_tagged_spans(text, tagger) if tagger else _capitalised_spans(text))]:
        if all(end <= first or last <= start for first, last in spans):
            spans.append((start, end))
    return sorted(spans)


def _tagged_spans(text: str, tagger: Tagger) -> Iterator[tuple[int, int]]:
    end = 0
    for entity in next(tagger.tag([text])).entities:
        found = _whole(entity.text).search(text, end)
        start = found.start() if found else text.find(entity.text, end)
        end = start + len(entity.text)
        if start >= 0 and entity.label in NAME_LABELS:
            yield start, end


def _capitalised_spans(text: str) -> Iterator[tuple[int, int]]:
    """As a tagger would, this leaves out days, months and the "Mayor" of "Mayor Ann Lee"."""
    for first, last in sentence_spans(text):
        for start, end in capitalised_runs(text[first:last]):
            name = _RANK.sub("", text[first + start : first + end], count=1)
            if name not in (*MONTHS, *WEEKDAYS) and not _RANK.fullmatch(f"{name} "):
                yield first + end - len(name), first + end


def _whole(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")


class _Article(Protocol):
    """What is read of a `tell.data.Article`, which lies a layer above."""

    @property
    def title(self) -> str | None: ...

    @property
    def date(self) -> str | None: ...

    def texts(self) -> tuple[str | None, ...]: ...


class Place(NamedTuple):
    position: int
    """The paragraph's in the body, or -1 for the title."""
    start: int
    end: int


class Grounds:
    """An article's title and paragraphs, ready to be searched for whole words in a row.

    Capitals count only at a word's start, so "OBAMA" supports "Obama", and "may" does not support "May".
    An editor's `hints` count as a last paragraph.
    """

    def __init__(self, article: _Article, hints: str = "") -> None:
        self.year = (article.date or "")[:4]
        self._text, self._starts, self._places = _index(article.title or "", (*article.texts(), hints))

    def find(self, name: str) -> Place | None:
        """Where the name first stands. A "the" before it and a possessive after it are left aside."""
        keys = [_key(term) for term in _TERM.findall(_AROUND_A_NAME.sub("", name))]
        if not keys or (found := self._text.find(f" {' '.join(keys)} ")) < 0:
            return None
        first = bisect_left(self._starts, found)
        position, start = self._places[3 * first : 3 * first + 2]
        return Place(position, start, self._places[3 * (first + len(keys)) - 1])

    def has(self, words: str, is_whole: bool) -> bool:
        """Whether the article has these words or, if the last is not whole, words that begin so."""
        terms = _TERM.findall(words)
        keys = [*map(_key, terms[:-1]), _key(terms[-1], is_whole)]
        return f" {' '.join(keys)}{' ' * is_whole}" in self._text


@lru_cache(maxsize=16)  # an article is asked for once for each of its photos and captions
def _index(title: str, texts: tuple[str | None, ...]) -> tuple[str, "array[int]", "array[int]"]:
    """The terms' keys as one text, where each begins in it, and the three numbers of each one's Place."""
    keys, starts, places = io.StringIO(), array("i"), array("i")
    for position, text in enumerate((title, *texts), start=-1):
        for term in _TERM.finditer(text or ""):
            starts.append(keys.tell())
            places.extend((position, *term.span()))
            keys.write(f" {_key(term[0])}")
        keys.write(" |")
    return keys.getvalue(), starts, places


def _key(term: str, is_whole: bool = True) -> str:
    folded = fold(term)
    return folded.capitalize() if term[0].isupper() and not (is_whole and folded in _CONNECTORS) else folded
