from collections.abc import Iterator
from pathlib import Path

from tell.common.errors import DataError
from tell.config import Missing
from tell.data.article import Article
from tell.data.corpus import ARTICLES, Corpus
from tell.data.readers.reader import DatasetReader


@DatasetReader.register("corpus")
class CorpusReader(DatasetReader):
    """Reads a corpus where it lies.

    Args:
        path: Its folder, or its JSON Lines file.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def missing_inputs(self) -> list[Missing]:
        if self.path.is_file() or (self.path / ARTICLES).is_file():
            return []
        remedy = f"Give a folder that has an {ARTICLES}. `tell ingest` makes one."
        return [Missing(f"{self.path}: there is no corpus here", remedy)]

    def corpus(self) -> Corpus:
        return Corpus(self.path)

    def read(self) -> Iterator[Article]:
        corpus = self.corpus()
        for line in corpus.lines():
            try:
                yield corpus.parse(line.raw)
            except DataError as error:
                raise DataError(f"{corpus.file}:{line.number}: {str(error).rstrip('.')}.") from error
