"""NYTimes800k and GoodNews, as the paper's authors released them."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from tell.common.errors import ConfigurationError, DataError
from tell.common.files import cache_dir
from tell.config import Missing
from tell.config.schema import PositiveInt, Range
from tell.data.article import Article
from tell.data.corpus import Corpus
from tell.data.mongo.dump import Dump
from tell.data.mongo.source import Source
from tell.data.readers.corpus import CorpusReader
from tell.data.readers.reader import DatasetReader
from tell.data.release.folder import ConvertedFolder
from tell.data.release.layouts import GoodNews, Layout, NYTimes
from tell.data.release.view import View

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

    layout: Layout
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

    def _source(self) -> Source:
        collections = (*self.layout.required, "objects")
        if self.path is not None:
            return Dump(Path(self.path).resolve(), self.database, collections)
        from tell.data.mongo.server import Server  # pymongo is slow to import

        return Server(self._host, self._port, self.database, collections)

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
