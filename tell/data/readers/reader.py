from collections.abc import Iterable
from typing import ClassVar

from tell.config import Missing, Registrable
from tell.data.article import Article
from tell.data.corpus import Corpus, cache_corpus


class DatasetReader(Registrable):
    """Turns a source into articles. A subclass needs only `read`."""

    default_implementation = "corpus"

    synthetic: ClassVar[bool] = False
    """Whether the data is made up. Scores on it say so."""

    def read(self) -> Iterable[Article]:
        raise NotImplementedError

    def missing_inputs(self) -> list[Missing]:
        """The data that it needs and this machine lacks, found without reading any."""
        return []

    def corpus(self) -> Corpus:
        """The articles in the one form that everything downstream reads."""
        return cache_corpus(self.read())
