"""Where an experiment's articles come from: a corpus, or one of the paper's two data sets."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

from tell.common.errors import ConfigurationError, DataError
from tell.common.files import cache_dir
from tell.config import Missing, Registrable
from tell.config.schema import PositiveInt, Range
from tell.data.article import Article
from tell.data.corpus import ARTICLES, Corpus, cache_corpus
from tell.data.dumps.conversion import ConvertedFolder, View
from tell.data.dumps.layouts import DatabaseLayout, GoodNews, NYTimes
from tell.data.dumps.mongo import DocumentSource, Dump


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


Port = Annotated[int, Range(lambda port: 0 < port < 2**16, "1 to 65535")]

_PASSWORD = re.compile(r":(?!//).*@|password=", re.IGNORECASE)


class ReleaseReader(DatasetReader):
    """
    Args:
        database: Its name in the dump or on the server.
        image_dir: The folder of `.jpg` files.
        path: A mongodump archive or folder, gzipped or not. With it, no server is used.
        mongo_host: A host's name, or a mongodb:// URI.
        mongo_port: For a host that gives none.
        corpus_dir: Where the converted corpus is kept. By default, in the cache.
    """

    layout: DatabaseLayout
    eval_limit: int | None = None
    needs_images = True
    """Whether a missing image folder is an error. What only counts the data does without one."""

    def __init__(
        self,
        database: str,
        image_dir: Path,
        path: Path | None = None,
        mongo_host: str = "localhost",
        mongo_port: Port = 27017,
        corpus_dir: Path | None = None,
    ) -> None:
        if _PASSWORD.search(mongo_host):
            raise ConfigurationError(
                "mongo_host has a password, which would be saved in the run and its model archive. "
                "Give mongodb://USER@HOST, and the password in TELL_MONGO_PASSWORD."
            )
        self.database, self.image_dir, self.path, self.corpus_dir = database, image_dir, path, corpus_dir
        self._host, self._port = mongo_host, mongo_port
        self._corpus: Corpus | None = None

    def missing_inputs(self) -> list[Missing]:
        try:
            self._check_images(Path(self.image_dir))
        except DataError as error:
            return [Missing(*str(error).split(". ", 1))]
        return []

    def corpus(self) -> Corpus:
        if self._corpus is None:
            image_dir = Path(self.image_dir).resolve()
            if self.needs_images:
                self._check_images(image_dir)
            source = self._source()
            place = hashlib.sha256(os.fsencode(f"{source.name} {self.database}")).hexdigest()[:16]
            path = Path(self.corpus_dir or cache_dir() / "converted" / f"{self.layout.name}-{place}")
            folder = ConvertedFolder(path, source, self.layout, self.database)
            self._corpus = folder.corpus(View(str(image_dir), self.eval_limit))
        return self._corpus

    def read(self) -> Iterator[Article]:
        return CorpusReader(self.corpus().file).read()

    def _source(self) -> DocumentSource:
        collections = (*self.layout.required, "objects")
        if self.path is not None:
            return Dump(Path(self.path).resolve(), self.database, collections)
        from tell.data.dumps.mongo_server import MongoServer  # pymongo is slow to import

        return MongoServer(self._host, self._port, self.database, collections)

    def _check_images(self, folder: Path) -> None:
        mend = (
            f"Unpack {self.layout.title}'s images_processed.tar.gz there, or set dataset_reader.image_dir "
            "to the folder that holds its .jpg files."
        )
        if not folder.is_dir():
            raise DataError(f"The image folder {folder} does not exist. {mend}")
        with os.scandir(folder) as entries:  # lazily, since there are 800,000
            if not any(entry.name.endswith(".jpg") for entry in entries):
                raise DataError(f"The image folder {folder} has no .jpg file. {mend}")


@DatasetReader.register("nytimes")
class NYTimesReader(ReleaseReader):
    """NYTimes800k, from the authors' dump or a MongoDB server."""

    layout = NYTimes()

    def __init__(
        self,
        database: str = "nytimes",
        image_dir: Path = Path("data/nytimes/images_processed"),
        **source: Any,
    ) -> None:
        super().__init__(database, image_dir, **source)


@DatasetReader.register("goodnews")
class GoodNewsReader(ReleaseReader):
    """GoodNews, from the authors' dump or a MongoDB server.

    Args:
        eval_limit: Validates on this many photos, those with the lowest ids. Null takes all.
    """

    layout = GoodNews()

    def __init__(
        self,
        database: str = "goodnews",
        image_dir: Path = Path("data/goodnews/images_processed"),
        eval_limit: PositiveInt | None = 5120,
        **source: Any,
    ) -> None:
        super().__init__(database, image_dir, **source)
        self.eval_limit = eval_limit


DatasetReader = DatasetReader
