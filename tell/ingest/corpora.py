"""Another corpus as a source, which merges it into the output."""

import contextlib
import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError, TellError
from tell.common.limits import parse_json
from tell.data.corpus import ARTICLES, Corpus
from tell.ingest.lines import text_lines
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source

_LINES_TRIED = 20


@Source.register("corpus")
class CorpusSource(Source):
    precedence = 10
    description = "a corpus"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self._corpus = Corpus(Path(location))

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        path = Path(location)
        file = path / ARTICLES if os.path.isdir(path) else path  # noqa: PTH112 (a long URL would raise)
        if file.suffix.lower() in (".jsonl", ".ndjson") and file.is_file():
            with contextlib.suppress(TellError):
                return any(_has_body(line.text) for line in islice(text_lines(file), _LINES_TRIED))
        return False

    def read(self) -> Iterator[Item]:
        self.total = sum(1 for _ in self._corpus.lines())
        for line in self._corpus.lines():
            where = f"{self._corpus.file}:{line.number}"
            try:
                yield Found(self._corpus.parse(line.raw), where)
            except DataError as error:
                yield Rejection.of(error, where, "malformed line")


def _has_body(line: str) -> bool:
    """A table's `body` is text, or a list of texts."""
    try:
        body = parse_json(line)["body"]
    except (ValueError, DataError, KeyError, TypeError):
        return False
    return isinstance(body, list) and any(isinstance(item, dict) for item in body)
