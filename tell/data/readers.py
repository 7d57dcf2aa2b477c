"""Where an experiment's articles come from: a corpus, or one of the paper's two data sets."""

import filecmp
import hashlib
import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

from tell.common.errors import ConfigurationError, DataError
from tell.common.files import cache_dir, replace_with, write_json, writing
from tell.common.fingerprints import file_digest
from tell.common.formats import stamp
from tell.common.imports import require
from tell.config import Missing, Registrable
from tell.config.schema import PositiveInt, Range
from tell.data.article import Article, Photo, article_to_json
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.data.dumps.conversion import ConvertedFolder, View
from tell.data.dumps.layouts import DatabaseLayout, GoodNews, NYTimes
from tell.data.dumps.mongo import DocumentSource, Dump, UnavailableError

Port = Annotated[int, Range(lambda port: 0 < port < 2**16, "1 to 65535")]

_AUTHORS = "on request from the paper's authors (https://github.com/alasdairtran/transform-and-tell)"
_PASSWORD = re.compile(r":(?!//).*@|password=", re.IGNORECASE)
_DEEPEST_IMAGES = 4  # folders below the one that was named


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


def cache_corpus(articles: Iterable[Article]) -> Corpus:
    """Writes articles to the cache, under a name made from their content. The files they name stay put."""
    root = cache_dir() / "corpora"
    root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=root) as folder, writing(temporary := Path(folder) / ARTICLES):
        with temporary.open("w", encoding="utf-8", newline="\n") as stream:
            for article in articles:
                body = [
                    each.with_absolute_paths() if isinstance(each, Photo) else each for each in article.body
                ]
                print(json.dumps(article_to_json(replace(article, body=body)), default=str), file=stream)
        file = root / file_digest(temporary).hex()[:24] / ARTICLES
        # An unchanged file keeps its timestamps, and so what is cached about it.
        if not (file.is_file() and filecmp.cmp(temporary, file, shallow=False)):
            write_json(file.with_name(MANIFEST), stamp("corpus"))
            replace_with(file, temporary)
    return Corpus(file)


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
        missing = self._missing_images()
        if missing and self.path is None:  # a server takes seconds to fail, and one error is certain
            what = f"{self.layout.title}'s articles need a dump, or else a MongoDB server at {self._host}"
            return [Missing(what, self._dump_remedy), *missing]
        folder = self._converted_folder()
        try:
            if not folder.converted_before():
                folder.survey()
        except UnavailableError as error:
            remedy = self._dump_remedy if self.path else f"Start the server. Or: {self._dump_remedy}"
            missing.insert(0, Missing(error.problem, remedy))
        return missing

    def corpus(self) -> Corpus:
        if self._corpus is None:
            for missing in self._missing_images() if self.needs_images else ():
                raise DataError(str(missing))
            named = Path(self.image_dir).resolve()
            view = View(str(find_image_folder(named) or named), self.eval_limit)
            self._corpus = self._converted_folder().corpus(view)
        return self._corpus

    def read(self) -> Iterator[Article]:
        return CorpusReader(self.corpus().file).read()

    @property
    def _dump_remedy(self) -> str:
        return f"Set dataset_reader.path to {self.layout.name}-2020-04-21.gz, which comes {_AUTHORS}."

    def _missing_images(self) -> list[Missing]:
        folder = Path(self.image_dir).resolve()
        if find_image_folder(folder):
            return []
        problem = "has no .jpg file, nor just one folder of them" if folder.is_dir() else "does not exist"
        remedy = (
            f"Unpack {self.layout.title}'s images_processed.tar.gz there, or set dataset_reader.image_dir "
            f"to the folder that holds its .jpg files. It comes {_AUTHORS}."
        )
        return [Missing(f"The image folder {folder} {problem}", remedy)]

    def _converted_folder(self) -> ConvertedFolder:
        source = self._source()
        place = hashlib.sha256(os.fsencode(f"{source.name} {self.database}")).hexdigest()[:16]
        path = Path(self.corpus_dir or cache_dir() / "converted" / f"{self.layout.name}-{place}")
        return ConvertedFolder(path, source, self.layout, self.database)

    def _source(self) -> DocumentSource:
        collections = (*self.layout.required, "objects")
        if self.path is not None:
            return Dump(Path(self.path).resolve(), self.database, collections)
        require("mongo")
        from tell.data.dumps.mongo_server import MongoServer

        return MongoServer(self._host, self._port, self.database, collections)


def find_image_folder(folder: Path, depth: int = _DEEPEST_IMAGES) -> Path | None:
    """`folder` if it has .jpg files. Otherwise the one below it that has, as after unpacking a tar there."""
    if not folder.is_dir():
        return None
    below = []
    with os.scandir(folder) as entries:  # lazily, since there are 800,000
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                continue
            if entry.name.endswith(".jpg"):
                return folder
            if depth and entry.is_dir():
                below.append(Path(entry))
    found = [images for each in below if (images := find_image_folder(each, depth - 1))]
    # Beside the full-size photos, the crops are what the paper's models read.
    found = [each for each in found if each.name == "images_processed"] or found
    return found[0] if len(found) == 1 else None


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
