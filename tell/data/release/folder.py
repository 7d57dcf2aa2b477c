"""A converted corpus's folder: when it is current, who may write it, and how it is replaced.

A conversion works in a folder of its own inside, and moves its files out when all are whole. The manifest
moves last, so a corpus that has one is complete.
"""

import hashlib
import json
import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import date
from pathlib import Path
from typing import Any

from tell.common.errors import DataError
from tell.common.files import leftovers, read_json_object, write_json
from tell.common.formats import NAME_COUNTERS, check_stamp, stamp
from tell.common.locks import locked
from tell.data.corpus import ARTICLES, MANIFEST, Corpus
from tell.data.mongo.source import Source, Survey, UnavailableError
from tell.data.release.conversion import (
    check_database,
    read_source,
    write_articles,
    write_corpus,
)
from tell.data.release.layouts import Json, Layout
from tell.data.release.staging import DATABASE, WIDTHS, Staging
from tell.data.release.view import View

logger = logging.getLogger(__name__)

_CONVERTER = 1  # raise this when a change to the code changes the corpus
_FILES = (ARTICLES, NAME_COUNTERS, *(f"{name}.npy" for name in WIDTHS))


class ConvertedFolder:
    def __init__(self, path: Path, source: Source, layout: Layout, database: str) -> None:
        self.path, self._source, self._layout, self._database = path, source, layout, database
        self._work, self._lock = path / ".converting", path / ".lock"

    def corpus(self, view: View) -> Corpus:
        """Converts first, unless the folder has the source's present content."""
        try:
            survey = self._source.survey()
            check_database(self._source, survey, self._layout, self._database)
        except UnavailableError as error:
            made = self._without_source(error)
        else:
            made = self._current(survey) or self._convert_once(survey, view)
        for note in made["notes"]:
            logger.warning("%s: %s", made["source"], note)
        return Corpus(self.path if View(*made["view"]) == view else self._other_view(view))

    def _recipe(self) -> dict[str, Any]:
        return {"converter": _CONVERTER, "data_set": self._layout.name, "database": self._database}

    def _finished(self) -> dict[str, Any] | None:
        """What the manifest says of the conversion, if that is ours and all its files are there."""
        made = _conversion_in(self.path)
        if made is None or any(made.get(key) != value for key, value in self._recipe().items()):
            return None
        return made if _sizes(self.path) == made["files"] else None

    def _current(self, survey: Survey) -> dict[str, Any] | None:
        made = self._finished()
        return made if made and made["identity"] == survey.identity else None

    def _without_source(self, error: UnavailableError) -> dict[str, Any]:
        made = self._finished()
        if made is None or made["source"] != self._source.name:
            raise error
        logger.warning(
            "%s. Using the corpus that was converted from it on %s, in %s.",
            error.problem,
            made["date"],
            self.path,
        )
        return made

    def _convert_once(self, survey: Survey, view: View) -> dict[str, Any]:
        self._check_ours()
        with self._locked():
            if made := self._current(survey):  # by the process that held the lock
                return made
            self._prepare_work(survey)
            try:
                if not (self._work / MANIFEST).exists():
                    self._convert(survey, view)
            except sqlite3.Error as error:
                raise DataError(
                    f"{self._work}: the conversion cannot go on ({error}). Free some disk, or set "
                    "dataset_reader.corpus_dir to another. If there is room, delete this folder."
                ) from error
            except KeyboardInterrupt as interrupt:
                interrupt.add_note("What was converted is kept. Run the command again to go on.")
                raise
            return self._publish()

    def _check_ours(self) -> None:
        mend = "Set dataset_reader.corpus_dir to a new folder."
        if self.path.is_file():
            raise DataError(f"{self.path} is a file. {mend}")
        # Listed before the looks below, so that another process's first or last step can't fall between.
        is_empty = not self.path.exists() or not set(self.path.iterdir()) - {self._lock}
        is_under_way, made = self._work.is_dir(), _conversion_in(self.path)
        if made and made.get("data_set") != self._layout.name:
            raise DataError(f"{self.path} holds the corpus of '{made.get('data_set')}'. {mend}")
        if not (is_empty or is_under_way or made):
            raise DataError(f"{self.path} holds files that no conversion wrote, so it is left alone. {mend}")

    def _prepare_work(self, survey: Survey) -> None:
        """Keeps earlier work only if it is on the same content."""
        marker, wanted = self._work / "source.json", self._recipe() | {"identity": survey.identity}
        if not (marker.is_file() and read_json_object(marker) == wanted):
            marker.unlink(missing_ok=True)
            for file in self._work.glob("*"):
                file.unlink()
            write_json(marker, wanted)
        for leftover in leftovers(self._work):
            leftover.unlink()

    def _convert(self, survey: Survey, view: View) -> None:
        source, layout = self._source, self._layout
        again = "It, or the corpus, has changed" if _conversion_in(self.path) else "This is done once"
        logger.info("Converting %s to a corpus in %s. %s.", source.name, self.path, again)
        with Staging(self._work) as staging:
            read_source(source, survey, layout, staging)
            notes = write_corpus(self._work, source, layout, staging, view)
        made = self._recipe() | {
            "source": source.name,
            "identity": survey.identity,
            "date": date.today().isoformat(),
            "view": view,
            "notes": notes,
            "files": _sizes(self._work),
        }
        write_json(self._work / MANIFEST, stamp("corpus") | {"conversion": made})

    def _publish(self) -> dict[str, Any]:
        """Can be repeated after a kill at any point."""
        made = read_json_object(self._work / MANIFEST)["conversion"]
        (self._work / DATABASE).unlink(missing_ok=True)
        (self.path / MANIFEST).unlink(missing_ok=True)
        for old in [*self.path.glob(f"articles-{'[0-9a-f]' * 12}.jsonl"), *leftovers(self.path)]:
            old.unlink()
        for name in _FILES:
            if name not in made["files"]:
                (self.path / name).unlink(missing_ok=True)
            elif (self._work / name).exists():
                (self._work / name).replace(self.path / name)
        (self._work / MANIFEST).rename(self.path / MANIFEST)
        shutil.rmtree(self._work)
        return made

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


def _conversion_in(folder: Path) -> dict[str, Any] | None:
    if not (folder / MANIFEST).is_file():
        return None
    manifest = read_json_object(folder / MANIFEST)
    check_stamp("corpus", manifest, folder / MANIFEST)
    return manifest.get("conversion")


def _sizes(folder: Path) -> dict[str, int]:
    return {name: (folder / name).stat().st_size for name in _FILES if (folder / name).is_file()}
