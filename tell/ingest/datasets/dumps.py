"""The paper's MongoDB dumps, through the converter that the `nytimes` and `goodnews` readers use."""

import contextlib
import gzip
import hashlib
import os
import sqlite3
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tell.common.errors import DataError
from tell.data.article import article_from_json
from tell.data.dumps.conversion import View, check_database, read_source
from tell.data.dumps.layouts import LAYOUTS, DatabaseLayout, Staging
from tell.data.dumps.mongo import GZIP_MAGIC, MAGIC, Dump, decode_bson
from tell.ingest.datasets.release_images import ReleaseSource
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source

_BSON = (".bson", ".bson.gz")
_ARCHIVES = (".gz", ".archive", ".agz")
_ENTRIES_LOOKED_AT = 100
_SERVERS_OWN = {"", "admin", "config", "local"}


@Source.register("mongodump")
class DumpSource(ReleaseSource):
    description = "a MongoDB dump of NYTimes800k or GoodNews"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        dumps = _dumps_at(Path(location))
        self._news = [each for path in dumps for each in _news_in(path)]
        if not self._news:
            held = ", ".join(sorted({name for path in dumps for name in _collections(path)})) or "nothing"
            raise DataError(
                f"{location} holds no news: it is a MongoDB dump of {held}. Give the dump of NYTimes800k or "
                "GoodNews, which has the collection 'articles', or export your own data as JSON Lines."
            )
        for dump, layout in self._news:
            check_database(dump, dump.survey(), layout, dump.database)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return bool(_dumps_at(Path(location)))

    def read(self) -> Iterator[Item]:
        for dump, layout in self._news:
            survey = dump.survey()
            state = f"{dump.database} {survey.identity}"
            work = self.job.scratch / f"dump-{hashlib.sha256(state.encode()).hexdigest()[:16]}"
            work.mkdir(exist_ok=True)
            try:
                with Staging(work) as staging:
                    read_source(dump, survey, layout, staging, report=False)
                    yield from self._items(dump, layout, staging, work)
            except sqlite3.Error as error:
                raise DataError(f"{work}: the conversion cannot go on ({error}). Free some disk.") from error

    def _items(self, dump: Dump, layout: DatabaseLayout, staging: Staging, work: Path) -> Iterator[Item]:
        near = [dump.path] if dump.path.is_dir() else []
        for parent in (dump.path.absolute().parent, Path(self.location).absolute().parent):
            near += [parent / each for each in (layout.name, f"data/{layout.name}", "")]
        view = View(str(self.image_folder(near).absolute()), eval_limit=None)
        self.total = staging.count("articles")
        for record in view.apply(layout.articles(staging), ()):
            del record["names"]
            yield Found(article_from_json(record, work), f"{dump.name} articles '{record['id']}'")
        for what, reason, detail in staging.values("left_out"):
            yield Rejection(f"{dump.name} {what}", reason, detail)


def _dumps_at(path: Path) -> list[Path]:
    """Archives, and folders of one database's collections. A lone collection stands for itself."""
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises for a long URL)
        return [path] if path.name.endswith(_BSON) or _is_archive(path) else []
    entries = _some_entries(path)
    folders = (each for each in (path, *entries) if any(f.name.endswith(_BSON) for f in _some_entries(each)))
    archives = (each for each in entries if each.suffix in _ARCHIVES and each.is_file() and _is_archive(each))
    return [*folders, *archives]


def _some_entries(folder: Path) -> list[Path]:
    """Not all, since it may be a folder of a million photos."""
    with contextlib.suppress(OSError, ValueError), os.scandir(folder) as entries:
        return sorted(folder / entry.name for entry in islice(entries, _ENTRIES_LOOKED_AT))
    return []


def _is_archive(path: Path) -> bool:
    with contextlib.suppress(OSError, EOFError, zlib.error), path.open("rb") as stream:
        is_gzipped = stream.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        return (gzip.GzipFile(fileobj=stream) if is_gzipped else stream).read(len(MAGIC)) == MAGIC
    return False


def _databases(path: Path) -> dict[str, set[str]]:
    if path.name.endswith(_BSON) and path.is_file():
        return {path.absolute().parent.name: {path.name.partition(".bson")[0]}}
    if path.is_dir():
        name = path.resolve().name
        return {name: Dump(path, name, ()).survey().databases.get(name, set())}
    return Dump(path, "", ()).survey().databases


def _collections(path: Path) -> Iterator[str]:
    for database, names in _databases(path).items():
        yield from (f"{database}.{name}" for name in names if database not in _SERVERS_OWN)


def _news_in(path: Path) -> Iterator[tuple[Dump, DatabaseLayout]]:
    """A database under another name is known by its first article."""
    for database, names in sorted(_databases(path).items()):
        if "articles" in names:
            place = path.parent if path.name.endswith(_BSON) else path
            fitting = [each for each in LAYOUTS if each.name == database]
            if not fitting:
                first = next(Dump(place, database, ["articles"]).documents({"articles": 0}), None)
                fitting = [
                    each for each in LAYOUTS if first and each.telltale in decode_bson(first.raw, path)
                ]
            yield from ((Dump(place, database, (*each.required, "objects")), each) for each in fitting[:1])
