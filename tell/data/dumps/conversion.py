"""Converts a database that the paper's authors released to a corpus, once.

One pass stages its documents, which is to keep them on disk by key. They are then joined into articles.
"""

import hashlib
import heapq
import json
import logging
import reprlib
import shutil
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path, PurePath
from typing import NamedTuple

from tell.common.errors import DataError
from tell.common.files import atomic, leftovers, read_json_object, write_json
from tell.common.fingerprints import file_digest
from tell.common.formats import NAME_COUNTERS, check_stamp, stamp
from tell.common.locks import locked
from tell.common.output import Output
from tell.common.progress import Progress
from tell.data.article import UNUSED
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.data.dataset import Skips
from tell.data.dumps.layouts import LAYOUTS, WIDTHS, DatabaseLayout, Json, MalformedError, Staging
from tell.data.dumps.mongo import DocumentSource, Survey, UnavailableError, decode_bson

logger = logging.getLogger(__name__)

_CONVERTER = 1  # raise this when a change to the code changes the corpus
_FILES = (ARTICLES, NAME_COUNTERS, *(f"{name}.npy" for name in WIDTHS))
_OTHER_VIEWS = f"articles-{'[0-9a-f]' * 12}.jsonl"
_SECONDS_BETWEEN_COMMITS = 20  # the most work that a kill can lose
_MEGABYTE = 10**6


class View(NamedTuple):
    """The reader's settings that can change without converting again."""

    image_dir: str
    eval_limit: int | None

    def apply(self, articles: Iterable[Json], photos: Iterable[Json]) -> Iterator[Json]:
        """Works on staged articles, and on those of another view. `photos` are all those in the articles."""
        kept = None
        if self.eval_limit:
            kept = set(heapq.nsmallest(self.eval_limit, (each["id"] for each in filter(_validates, photos))))
        for article in articles:
            for item in article["body"]:
                if "path" in item:
                    item["path"] = str(PurePath(self.image_dir, PurePath(item["path"]).name))
                if _validates(item):
                    item["split"] = "valid" if kept is None or item["id"] in kept else UNUSED
            yield article


def _validates(item: Json) -> bool:
    """Only GoodNews's photos have ids, and only the limit makes one of them unused."""
    return "id" in item and item.get("split") in ("valid", UNUSED)


def check_database(source: DocumentSource, survey: Survey, layout: DatabaseLayout, database: str) -> None:
    """Raises unless the source has the layout's collections."""
    if database not in survey.databases:
        found = sorted(survey.databases.keys() - {"", "admin", "config", "local"})
        problem = f"{source.name} has no database '{database}'"
        others = [each for each in LAYOUTS if each.name in found and each.name != layout.name]
        remedy = f"Set dataset_reader.path to the {layout.title} dump, or restore that dump to the server."
        if others:
            problem += f": it holds {others[0].title}, and not {layout.title}"
        elif found:
            problem += f" (it has {', '.join(found)})"
            remedy = f"Correct dataset_reader.database. {remedy}"
        # An identity means an archive, which is there and is wrong. Elsewhere, the database may have gone.
        raise DataError(f"{problem}. {remedy}") if survey.identity else UnavailableError(problem, remedy)
    missing = [name for name in layout.required if name not in survey.databases[database]]
    if missing:
        alike = [each for each in LAYOUTS if survey.databases[database].issuperset(each.required)]
        hint = f" It looks like {alike[0].title}, whose reader is '{alike[0].name}'." if alike else ""
        raise DataError(
            f"{source.name}: the database '{database}' has no collection '{missing[0]}', so it is not the "
            f"whole of {layout.title}.{hint} Correct dataset_reader, or dump the whole database."
        )


def read_source(
    source: DocumentSource, survey: Survey, layout: DatabaseLayout, staging: Staging, report: bool = True
) -> None:
    """Stages the documents that an earlier pass has not. With `report`, malformed ones are logged."""
    if staging.is_complete:
        return
    skip = {name: staging.documents[name] for name in (*layout.required, "objects")}
    if done := staging.documents.total():
        logger.info("Going on after the %s documents that were converted before.", f"{done:,}")
    skips, shown, committed = Skips(), 0, time.monotonic()
    with Progress(f"Converting {layout.title}", survey.size // _MEGABYTE + 1, "MB") as progress:
        for collection, raw, bytes_read in source.documents(skip):
            document = decode_bson(raw, source.name)
            try:
                _stage(source, layout, collection, document, staging)
            except (MalformedError, RecursionError) as error:
                detail = str(error) if isinstance(error, MalformedError) else "it is nested too deeply"
                malformed = "malformed document", f"{collection} {_name_of(document)}", detail
                staging.leave_out(*malformed)
                if report:
                    skips.add(*malformed)
            staging.documents[collection] += 1
            if (megabytes := bytes_read // _MEGABYTE) > shown:
                progress.advance(megabytes - shown)
                shown = megabytes
            if time.monotonic() - committed >= _SECONDS_BETWEEN_COMMITS:
                staging.commit()
                committed = time.monotonic()
    if source.survey().identity != survey.identity:
        raise DataError(f"{source.name} changed while it was read. Run the command again when it is at rest.")
    staging.commit(is_complete=True)


def write_corpus(
    folder: Path, source: DocumentSource, layout: DatabaseLayout, staging: Staging, view: View
) -> list[str]:
    """Writes the articles, and the name counters if there are tags. Returns what the user should know."""
    has_tags = has_photos = False
    counters: dict[str, Counter[str]] = {"caption": Counter(), "context": Counter()}

    def articles() -> Iterator[Json]:
        nonlocal has_tags, has_photos
        with Progress("Writing the corpus", staging.count("articles"), "articles") as progress:
            for article in layout.articles(staging):
                for part, names in article.pop("names").items():
                    has_tags |= names is not None
                    counters[part].update(names or [])
                has_photos = has_photos or any("caption" in item for item in article["body"])
                yield article
                progress.advance(1)

    write_articles(folder / ARTICLES, view.apply(articles(), staging.values("photos")))
    reasons = Counter(reason for _, reason, _ in staging.values("left_out"))
    left_out = ", ".join(f"{reason}: {count:,}" for reason, count in sorted(reasons.items()))
    if not has_photos:
        raise DataError(
            f"{source.name} has no captioned photo of {layout.title} ({left_out or 'it may be truncated'}). "
            "Check that it is the release's whole database."
        )
    (folder / NAME_COUNTERS).unlink(missing_ok=True)
    if has_tags:
        with atomic(folder / NAME_COUNTERS) as temporary:
            temporary.write_text(json.dumps(counters, sort_keys=True), encoding="utf-8")
    has_objects = staging.documents["objects"]
    notes = {
        f"Left out of the corpus ({left_out}).": left_out,
        "It has no `objects`, so a model that reads objects must find them itself.": not has_objects,
        "No photo in it has a stored face.": not staging.rows["faces"],
    }
    return [note for note, applies in notes.items() if applies]


def write_articles(path: Path, articles: Iterable[Json]) -> None:
    with atomic(path) as temporary, temporary.open("wb") as stream:
        for article in articles:
            stream.write(json.dumps(article, ensure_ascii=False).encode() + b"\n")


def _stage(
    source: DocumentSource, layout: DatabaseLayout, collection: str, document: Json, staging: Staging
) -> None:
    if collection == "objects":
        layout.stage_objects(document, staging)
        return
    if collection == "articles" and layout.telltale not in document and not staging.documents["articles"]:
        for other in LAYOUTS:
            if other.telltale in document:
                raise DataError(
                    f"{source.name} holds {other.title}, and not {layout.title}. Give the {layout.title} "
                    f"dump, or use a config whose dataset_reader.type is '{other.name}'."
                )
    layout.stage(collection, document, staging)


def _name_of(document: Json) -> str:
    key = document.get("_id")
    return reprlib.repr(key) if isinstance(key, dict | list) else f"'{key}'"


class ConvertedFolder:
    """A converted corpus's folder.

    A conversion works in a hidden folder inside it, and moves its files out when all are whole. The manifest
    is written last, so a corpus that has one is complete.
    """

    def __init__(self, path: Path, source: DocumentSource, layout: DatabaseLayout, database: str) -> None:
        self.path, self._source, self._layout, self._database = path, source, layout, database
        self._recipe: Json = {"converter": _CONVERTER, "data_set": layout.name, "database": database}
        self._work, self._lock = path / ".converting", path / ".lock"

    def corpus(self, view: View) -> Corpus:
        """Converts first, unless the folder has the source's present content."""
        try:
            survey = self.survey()
        except UnavailableError as error:
            if not (made := self.converted_before()):
                raise
            message = "%s. Using the corpus that was converted from it on %s, in %s."
            logger.warning(message, error.problem, made["date"], self.path)
        else:
            made = self._finished(identity=survey.identity) or self._convert_once(survey, view)
        for note in made["notes"]:
            logger.warning("%s: %s", made["source"], note)
        return Corpus(self.path if View(*made["view"]) == view else self._other_view(view))

    def survey(self) -> Survey:
        survey = self._source.survey()
        check_database(self._source, survey, self._layout, self._database)
        return survey

    def converted_before(self) -> Json | None:
        """The record of a conversion from this source, which can stand in when the source is gone."""
        return self._finished(source=self._source.name)

    def _finished(self, **expected: str) -> Json | None:
        """The manifest's record of the conversion, if it is as expected and all its files are there."""
        made = _conversion_in(self.path) or {}
        is_ours = made.items() >= (self._recipe | expected).items()
        return made if is_ours and _sizes(self.path) == made["files"] else None

    def _convert_once(self, survey: Survey, view: View) -> Json:
        self._check_ours()
        with self._locked():
            if made := self._finished(identity=survey.identity):  # by the process that held the lock
                return made
            try:
                made = self._convert(survey, view)
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("What was converted is kept. Run the command again to go on.")
                raise
            self._publish(made)
            return made

    def _check_ours(self) -> None:
        remedy = "Set dataset_reader.corpus_dir to a new folder."
        if self.path.is_file():
            raise DataError(f"{self.path} is a file. {remedy}")
        # Listed before the checks below, so that another process's first or last step can't fall between.
        is_empty = not self.path.exists() or not set(self.path.iterdir()) - {self._lock}
        is_under_way, made = self._work.is_dir(), _conversion_in(self.path)
        if made and made.get("data_set") != self._layout.name:
            raise DataError(f"{self.path} holds the corpus of '{made.get('data_set')}'. {remedy}")
        if not (is_empty or is_under_way or made):
            raise DataError(
                f"{self.path} holds files that no conversion wrote, so it is left alone. {remedy}"
            )

    def _convert(self, survey: Survey, view: View) -> Json:
        source, layout = self._source, self._layout
        again = "It, or the corpus, has changed" if _conversion_in(self.path) else "This is done once"
        logger.info("Converting %s to a corpus in %s. %s.", source.name, self.path, again)
        self._work.mkdir(exist_ok=True)
        with Staging(self._work, [self._recipe, survey.identity]) as staging:
            read_source(source, survey, layout, staging)
            notes = write_corpus(self._work, source, layout, staging, view)
        return self._recipe | {
            "source": source.name,
            "identity": survey.identity,
            "date": date.today().isoformat(),
            "view": view,
            "notes": notes,
            "files": _sizes(self._work),
            "articles_digest": file_digest(self._work / ARTICLES).hex(),
        }

    def _publish(self, made: Json) -> None:
        """Earlier articles are kept under another name if they have been edited."""
        earlier, articles = _conversion_in(self.path), self.path / ARTICLES
        if earlier and articles.exists() and file_digest(articles).hex() == earlier.get("articles_digest"):
            articles.unlink()
        for old in [self.path / MANIFEST, *self.path.glob(_OTHER_VIEWS), *leftovers(self.path)]:
            old.unlink(missing_ok=True)
        with Output().publish(articles) as temporary:
            (self._work / ARTICLES).replace(temporary)
        for name in _FILES[1:]:
            (self.path / name).unlink(missing_ok=True)
            if name in made["files"]:
                (self._work / name).replace(self.path / name)
        write_json(self.path / MANIFEST, stamp("corpus") | {"conversion": made})
        shutil.rmtree(self._work)

    def _other_view(self, view: View) -> Path:
        """A file of its own, since a run may be reading the first."""
        file = self.path / f"articles-{hashlib.sha256(json.dumps(view).encode()).hexdigest()[:12]}.jsonl"

        def articles() -> Iterator[Json]:
            with (self.path / ARTICLES).open("rb") as lines:
                yield from map(json.loads, lines)

        if not file.exists():
            with self._locked():
                if not file.exists():
                    logger.info("Writing %s, for this image_dir and eval_limit.", file)
                    items = (item for article in articles() for item in article["body"])
                    write_articles(file, view.apply(articles(), items))
        return file

    def _locked(self) -> AbstractContextManager[None]:
        return locked(self._lock, f"writing {self.path}")


def _conversion_in(folder: Path) -> Json | None:
    if not (folder / MANIFEST).is_file():
        return None
    manifest = read_json_object(folder / MANIFEST)
    check_stamp("corpus", manifest, folder / MANIFEST)
    return manifest.get("conversion")


def _sizes(folder: Path) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in _FILES if (folder / name).is_file()}
