"""Pairs what each run wrote for the same photo, and finds that photo's article again."""

import contextlib
import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import TellError
from tell.common.files import composed
from tell.config import build
from tell.config.registry import without_imports
from tell.config.trust import read_run_config
from tell.data import DatasetReader
from tell.data.article import Article, Paragraph
from tell.data.corpus import ARTICLES, Corpus
from tell.evaluation.generations import Generation, articles_of, describe_photo, read_records
from tell.evaluation.statistics import PhotoKey, PhotoName, photo_key, rows_by_photo
from tell.reporting.runs import EvaluatedRun

logger = logging.getLogger(__name__)


class Origin(NamedTuple):
    article: Article
    position: int | None
    """Of the photo in the article's body, if that is known."""
    image: Path | None


@dataclass
class PairedPhoto:
    """One photo with its reference, and each run's line for it."""

    rows: dict[int, int] = field(default_factory=dict)
    """The row of each run that captioned it, by the run's number."""
    lines: list[Generation] = field(default_factory=list)
    keys: list[PhotoKey] = field(default_factory=list)
    origin: Origin | None = None

    @property
    def image(self) -> Path | None:
        """The corpus knows best: it may have moved, and `--shuffle-images` writes another photo's path."""
        if self.origin and self.origin.position is not None:
            return self.origin.image
        return next((line.image for line in self.lines if line.image), None)


def pair(runs: Sequence[EvaluatedRun]) -> list[PairedPhoto]:
    """Every photo of any run, in the order of first appearance."""
    keys = [list(map(photo_key, run.generations)) for run in runs]
    paired_by, tables = rows_by_photo(keys)
    photos: defaultdict[tuple[PhotoName, str], PairedPhoto] = defaultdict(PairedPhoto)
    for number, (run, table) in enumerate(zip(runs, tables, strict=True)):
        for name, row in table.items():
            key = keys[number][row]
            photo = photos[name, key.reference]
            photo.rows[number] = row
            photo.lines.append(run.generations[row])
            photo.keys.append(key)

    if paired_by == "reference" and len(runs) > 1:
        logger.warning('Runs are paired by the text of the reference, since some lines have no "id".')
    if clashes := len(photos) - len({name for name, _ in photos}):
        logger.warning(
            "Runs have different references for the same photo (%s of them). Each is shown by itself.",
            f"{clashes:,}",
        )
    for run in runs:
        if len(run.generations) < len(photos):
            share = f"{len(run.generations):,} of the {len(photos):,} photos"
            logger.warning("%s has captions for %s, and its scores are for those alone.", run.name, share)
    return list(photos.values())


def find_origins(
    photos: Sequence[PairedPhoto], runs: Sequence[EvaluatedRun], given: Sequence[Corpus]
) -> list[str]:
    """Gives each photo its `origin` where that can be found. Returns why corpora could not be read."""
    problems: list[str] = []
    searched = set()
    for corpus in _corpora(runs, given, problems):
        if corpus.file.resolve() not in searched:
            searched.add(corpus.file.resolve())
            _search(corpus, [photo for photo in photos if not photo.origin])
        if all(photo.origin for photo in photos):
            return problems
    _use_contexts([photo for photo in photos if not photo.origin], runs)
    return problems


def _corpora(runs: Sequence[EvaluatedRun], given: Sequence[Corpus], problems: list[str]) -> Iterator[Corpus]:
    """Lazily, and the cheapest first, since a reader may take long."""
    yield from given
    # A baseline has no config, and a run may have been evaluated on other data than its config's.
    images = [image for run in runs if (image := run.generations[0].image)]
    folders = [folder for image in images for folder in image.parents]
    readers = [{"path": str(each)} for each in folders if os.path.isfile(each / ARTICLES)]
    for run in runs:
        with contextlib.suppress(TellError, KeyError):
            readers.append(read_run_config(run.folder)["dataset_reader"])
    if path := os.environ.get("TELL_CORPUS"):
        readers.append({"path": path})
    for number, reader in enumerate(readers):
        if reader not in readers[:number]:
            try:
                with without_imports():
                    corpus = build(DatasetReader, reader, "dataset_reader").corpus()
            except (TellError, OSError) as error:
                problems.append(str(error))
            else:
                yield corpus


def _search(corpus: Corpus, photos: Sequence[PairedPhoto]) -> None:
    references = {photo.lines[0].reference.strip() for photo in photos}
    found: defaultdict[tuple[str, ...], list[Origin]] = defaultdict(list)
    for article in articles_of(corpus, "Finding the articles"):
        for position, item in article.photos():
            if item.caption is not None and (caption := composed(item.caption.strip())) in references:
                key = photo_key(Generation(caption, "", describe_photo(article, position)))
                for handle in {*_handles(key), (key.reference,)}:
                    found[handle].append(Origin(article, position, item.path))
    for photo in photos:
        handles = [handle for key in photo.keys for handle in _handles(key)] or [(photo.keys[0].reference,)]
        # Where two photos answer to a handle, either might be the wrong one.
        photo.origin = next((found[handle][0] for handle in handles if len(found[handle]) == 1), None)


def _handles(key: PhotoKey) -> list[tuple[str, ...]]:
    """What a photo is known by, the surest first. Each has the reference, since ids can be used again."""
    handles = [("id", key.article, key.id), ("id", "", key.id)] if key.id else []
    handles += [("image", "", key.image), ("image", "", key.image.rpartition(" ")[2])] if key.image else []
    return [(*handle, key.reference) for handle in handles]


def _use_contexts(photos: Sequence[PairedPhoto], runs: Sequence[EvaluatedRun]) -> None:
    """The original's lines hold the text that the model read, which stands in for the article."""
    articles: dict[str, Article] = {}
    for number, run in enumerate(runs):
        by_row = {photo.rows[number]: photo for photo in photos if number in photo.rows and not photo.origin}
        for row, (record, _) in enumerate(read_records(run.file) if by_row else ()):
            if row in by_row and isinstance(text := record.get("context"), str) and text.strip():
                article = Article([Paragraph(text)], url=str(record.get("web_url") or ""))
                by_row[row].origin = Origin(articles.setdefault(text, article), None, None)
    if articles:
        logger.warning(
            'For %s of the photos, the text shown is the "context" in the generations file, which may be '
            "only a part of the article.",
            f"{sum(bool(photo.origin) for photo in photos):,}",
        )
