"""`tell predict`'s input and output: a JSON object a line in, and one out."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any, NamedTuple

from tell.api.inputs import Inputs, locate, names_a_file
from tell.api.loaded import LoadedModel, stream
from tell.api.results import Result
from tell.api.wishes import Wish, failed_wish, wish_for_photo, wishes_for_article
from tell.common.errors import DataError, TellError
from tell.common.files import typed_path
from tell.common.limits import read_lines
from tell.data import Article
from tell.data.article import article_from_json
from tell.data.corpus import Corpus, is_blank, parse_line
from tell.data.hints import HINT_KEYS, Hints, hints_from_json
from tell.ingest.web.connections import is_url

logger = logging.getLogger(__name__)

_KEYS = ("article", "url", "image", "title", "id", *HINT_KEYS)
_FORM = 'Each line must be an object, such as {"article": "The text.", "image": "photo.jpg"}'


class Question(NamedTuple):
    """One line."""

    where: str
    wishes: list[Wish]
    is_whole_article: bool = False
    id: Any = None


class QuestionReader:
    """`source` is a file, a corpus's folder, or None for standard input."""

    def __init__(self, source: Path | None, inputs: Inputs, attention: bool) -> None:
        if source and not source.exists():
            raise DataError(f"{source}: there is no such file. {_FORM}.")
        self._corpus = Corpus(source) if source and (source.is_file() or source.is_dir()) else None
        self._source = self._corpus.file if self._corpus else source
        self._folder = self._corpus.folder if self._corpus else Path()
        self._inputs, self._attention = inputs, attention
        self._strange_keys: set[str] = set()

    def count(self) -> int | None:
        return sum(1 for _ in self._corpus.lines()) if self._corpus else None

    def __iter__(self) -> Iterator[Question]:
        for number, raw in self._lines():
            where = f"{self._source or 'standard input'}:{number}"
            given_id = None
            try:
                record = parse_line(raw, _FORM)
                given_id = _id_to_echo(record)
                yield Question(where, *self._wishes(record, number), given_id)
            except TellError as error:
                yield Question(where, [failed_wish(error)], id=given_id)

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        if self._corpus:
            yield from ((line.number, line.raw) for line in self._corpus.lines())
            return
        with self._source.open("rb") if self._source else nullcontext(sys.stdin.buffer) as pipe:
            yield from (each for each in enumerate(read_lines(pipe), start=1) if not is_blank(each[1]))

    def _wishes(self, record: Any, number: int) -> tuple[list[Wish], bool]:
        if not isinstance(record, dict) or all(record.get(key) is None for key in ("body", "article", "url")):
            raise DataError(f'it has no "article". {_FORM}')
        if "body" in record:
            article, hints = article_from_json(record, self._folder), Hints()
            article = replace(article, id=article.id or f"line-{number}")
        else:
            article, hints = self._article(record)
            if image := record.get("image"):
                image = image if is_url(image) else typed_path(str(locate(image, self._folder)))
                return [wish_for_photo(self._inputs, article, image, None, hints, self._attention)], False
        wishes = wishes_for_article(self._inputs, article, hints, self._attention)
        return wishes or [failed_wish("the article has no photo", article.id)], True

    def _article(self, record: dict[str, Any]) -> tuple[Article, Hints]:
        for key in sorted(record.keys() - {*_KEYS, *self._strange_keys}):
            logger.warning("The key '%s' is not read. These are: %s.", key, ", ".join(_KEYS))
            self._strange_keys.add(key)
        for key in ("url", "image", "title"):
            if not isinstance(record.get(key), str | None):
                raise DataError(f'"{key}" must be text in quotes')
        hints = hints_from_json({key: record.get(key) for key in HINT_KEYS}, Hints())
        given: Any = record.get("article")
        if given is None and not is_url(given := record["url"]):
            raise DataError('"url" must begin with http:// or https://')
        if isinstance(given, dict):
            given = article_from_json(given, self._folder)
        elif isinstance(given, str) and not is_url(given) and names_a_file(given, self._folder):
            given = locate(given, self._folder)
        return self._inputs.article(given, record.get("title")), hints


def _id_to_echo(record: Any) -> Any:
    """A corpus's line has an article's id instead. NaN, as pandas writes for none, is not JSON."""
    given = record.get("id") if isinstance(record, dict) and "body" not in record else None
    return json.loads(json.dumps(given), parse_constant=lambda name: None)


def answers(
    model: LoadedModel, questions: Iterable[Question]
) -> Iterator[tuple[str, dict[str, Any], list[Result]]]:
    """For each question, where it stands, the line to write, and its photos' results."""
    asked, ahead = tee(questions)
    results = stream(model, chain.from_iterable(question.wishes for question in ahead))
    for question in asked:
        own = list(islice(results, len(question.wishes)))
        line = own[0].to_json() | ({} if question.id is None else {"id": question.id})
        photos = {"photos": [each.to_json() for each in own]} if question.is_whole_article else {}
        yield question.where, line | photos, own
