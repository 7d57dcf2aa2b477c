"""The one pass over a source, and the join that writes the corpus's files."""

import json
import logging
import reprlib
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from tell.common.errors import DataError
from tell.common.files import atomic
from tell.common.formats import NAME_COUNTERS
from tell.common.progress import Progress
from tell.data.corpus import ARTICLES
from tell.data.dataset import Skips
from tell.data.mongo.source import Source, Survey, UnavailableError, decode
from tell.data.release.layouts import LAYOUTS, Json, Layout
from tell.data.release.staging import MalformedError, Staging
from tell.data.release.view import View

logger = logging.getLogger(__name__)


_SECONDS_BETWEEN_COMMITS = 20  # the most work that a kill can lose
_MEGABYTE = 10**6


def check_database(source: Source, survey: Survey, layout: Layout, database: str) -> None:
    """Raises unless the source has the layout's collections."""
    if database not in survey.databases:
        found = sorted(survey.databases.keys() - {"", "admin", "config", "local"})
        problem = f"{source.name} has no database '{database}'"
        others = [each for each in LAYOUTS if each.name in found and each.name != layout.name]
        mend = f"Set dataset_reader.path to the {layout.title} dump, or restore that dump to the server."
        if others:
            problem += f": it holds {others[0].title}, and not {layout.title}"
        elif found:
            problem += f" (it has {', '.join(found)})"
            mend = f"Correct dataset_reader.database. {mend}"
        # An identity means an archive, which is there and is wrong. Elsewhere, the database may have gone.
        raise DataError(f"{problem}. {mend}") if survey.identity else UnavailableError(problem, mend)
    missing = [name for name in layout.required if name not in survey.databases[database]]
    if missing:
        alike = [each for each in LAYOUTS if survey.databases[database].issuperset(each.required)]
        hint = f" It looks like {alike[0].title}, whose reader is '{alike[0].name}'." if alike else ""
        raise DataError(
            f"{source.name}: the database '{database}' has no collection '{missing[0]}', so it is not the "
            f"whole of {layout.title}.{hint} Correct dataset_reader, or dump the whole database."
        )


def read_source(
    source: Source, survey: Survey, layout: Layout, staging: Staging, report: bool = True
) -> None:
    """Stages the documents that an earlier pass has not. With `report`, malformed ones are logged."""
    if staging.get("state", "is_read"):
        return
    skip = {name: staging.documents[name] for name in (*layout.required, "objects")}
    if done := staging.documents.total():
        logger.info("Going on after the %s documents that were converted before.", f"{done:,}")
    skips, shown, committed = Skips(), 0, time.monotonic()
    with Progress(f"Converting {layout.title}", survey.size // _MEGABYTE + 1, "MB") as progress:
        for collection, raw, bytes_read in source.documents(skip):
            document = decode(raw, source.name)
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
    staging.put("state", "is_read", True)
    staging.commit()


def write_corpus(folder: Path, source: Source, layout: Layout, staging: Staging, view: View) -> list[str]:
    """Writes the articles, and the name counters if there are tags. Returns what the user should know."""
    has_tags = has_photos = False

    def articles() -> Iterator[Json]:
        nonlocal has_tags, has_photos
        with Progress("Writing the corpus", staging.count("articles"), "articles") as progress:
            for article in layout.articles(staging):
                for part, names in article.pop("names").items():
                    has_tags |= names is not None
                    staging.add_names(part, names or [])
                has_photos = has_photos or any("caption" in item for item in article["body"])
                yield article
                progress.advance(1)

    write_articles(folder / ARTICLES, view.apply(articles(), staging.values("photos")))
    left_out = ", ".join(f"{reason}: {count:,}" for reason, count in sorted(staging.left_out.items()))
    if not has_photos:
        raise DataError(
            f"{source.name} has no captioned photo of {layout.title} ({left_out or 'it may be truncated'}). "
            "Check that it is the release's whole database."
        )
    if has_tags:
        _write_name_counters(folder / NAME_COUNTERS, staging)
    notes = {
        f"Left out of the corpus ({left_out}).": left_out,
        "It has no `objects`, so a model that reads objects must find them itself.": not staging.documents[
            "objects"
        ],
        "No photo in it has a stored face.": not staging.rows["faces"],
    }
    return [note for note, applies in notes.items() if applies]


def write_articles(path: Path, articles: Iterable[Json]) -> None:
    with atomic(path) as temporary, temporary.open("wb") as stream:
        for article in articles:
            stream.write(json.dumps(article, ensure_ascii=False).encode() + b"\n")


def _stage(source: Source, layout: Layout, collection: str, document: Json, staging: Staging) -> None:
    if collection == "objects":
        layout.stage_objects(document, staging)
        return
    if collection == "articles" and layout.telltale not in document and not staging.documents["articles"]:
        for other in LAYOUTS:
            if other.telltale in document:
                raise _wrong_data_set(source, other, layout)
    layout.stage(collection, document, staging)


def _name_of(document: Json) -> str:
    key = document.get("_id")
    return reprlib.repr(key) if isinstance(key, dict | list) else f"'{key}'"


def _wrong_data_set(source: Source, found: Layout, wanted: Layout) -> DataError:
    return DataError(
        f"{source.name} holds {found.title}, and not {wanted.title}. Give the {wanted.title} dump, or use "
        f"a config whose dataset_reader.type is '{found.name}'."
    )


def _write_name_counters(path: Path, staging: Staging) -> None:
    """Entry by entry, since there are millions."""
    with atomic(path) as temporary, temporary.open("w", encoding="utf-8") as stream:
        for opening, part in (("{", "caption"), (",\n", "context")):
            stream.write(f'{opening}"{part}": {{')
            for index, (name, count) in enumerate(staging.names(part)):
                stream.write(f"{', ' * bool(index)}{json.dumps(name)}: {count}")
            stream.write("}")
        stream.write("}\n")
