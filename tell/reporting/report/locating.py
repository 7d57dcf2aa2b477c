"""Finds each photo's article again, in whichever corpus still has it."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import composed
from tell.common.progress import Progress
from tell.config import build
from tell.config.registry import without_imports
from tell.config.trust import read_run_config
from tell.data import DatasetReader
from tell.data.corpus import ARTICLES, Corpus, Line
from tell.evaluation.generations import Generation
from tell.evaluation.photos import PhotoKey, photo_key
from tell.reporting.report.pairing import Case
from tell.reporting.report.systems import System

_MEGABYTE = 10**6


class Origin(NamedTuple):
    corpus: Corpus
    offset: int
    """Of the article's line."""
    position: int
    image: Path | None


def locate(
    cases: Sequence[Case], systems: Sequence[System], given: Sequence[Corpus]
) -> tuple[dict[int, Origin], list[str]]:
    """The origin of each case that has one, by the case's number, and why corpora could not be read."""
    origins: dict[int, Origin] = {}
    problems: list[str] = []
    searched = set()
    for corpus in _corpora(systems, given, problems):
        if corpus.file.resolve() not in searched:
            searched.add(corpus.file.resolve())
            origins |= _search(corpus, {n: case for n, case in enumerate(cases) if n not in origins})
        if len(origins) == len(cases):
            break
    return origins, problems


def _corpora(systems: Sequence[System], given: Sequence[Corpus], problems: list[str]) -> Iterator[Corpus]:
    """Lazily, and the cheapest first, since a reader may take long."""
    yield from given
    readers = [*map(_folder_of_images, systems), *map(_reader_of, systems)]
    if os.environ.get("TELL_CORPUS"):
        readers.append({"path": os.environ["TELL_CORPUS"]})
    for number, reader in enumerate(readers):
        if reader and reader not in readers[:number]:
            try:
                with without_imports():
                    corpus = build(DatasetReader, reader, "dataset_reader").corpus()
            except (TellError, OSError) as error:
                problems.append(str(error))
            else:
                yield corpus


def _folder_of_images(system: System) -> dict[str, str] | None:
    """A baseline has no config, and a run may have been evaluated on other data than its config's."""
    image = system.generations[0].details.get("image_path")
    folders = Path(image).parents if isinstance(image, str) else ()
    # Unlike Path.is_file, this takes a name that is too long, or is forbidden, for no file.
    return next(({"path": str(each)} for each in folders if os.path.isfile(each / ARTICLES)), None)  # noqa: PTH113


def _reader_of(system: System) -> Any:
    with contextlib.suppress(TellError):
        return read_run_config(system.folder).get("dataset_reader")
    return None


def _handles(key: PhotoKey) -> list[tuple[str, ...]]:
    """What a photo is known by, the surest first. Each has the reference, since ids can be used again."""
    handles = [("id", key.article, key.id), ("id", "", key.id)] if key.id else []
    handles += [("image", "", key.image), ("image", "", key.image.rpartition(" ")[2])] if key.image else []
    return [(*handle, key.reference) for handle in handles]


def _search(corpus: Corpus, cases: dict[int, Case]) -> dict[int, Origin]:
    sought = {
        number: [handle for key in case.keys for handle in _handles(key)] or [(case.keys[0].reference,)]
        for number, case in cases.items()
    }
    references = {case.reference.strip() for case in cases.values()}
    found: defaultdict[tuple[str, ...], list[Origin]] = defaultdict(list)
    with Progress("Finding the articles", corpus.file.stat().st_size // _MEGABYTE + 1, "MB") as progress:
        shown = 0
        for line in corpus.lines():
            for key, origin in _photos(corpus, line, references):
                for handle in {*_handles(key), (key.reference,)}:
                    found[handle].append(origin)
            if line.offset // _MEGABYTE > shown:
                progress.advance(line.offset // _MEGABYTE - shown)
                shown = line.offset // _MEGABYTE
    # Where two photos answer to a handle, either might be the wrong one.
    sure = {number: [found[h][0] for h in each if len(found[h]) == 1] for number, each in sought.items()}
    return {number: origins[0] for number, origins in sure.items() if origins}


def _photos(corpus: Corpus, line: Line, references: set[str]) -> Iterator[tuple[PhotoKey, Origin]]:
    """Those with one of these captions, under the keys that `tell evaluate` gives them."""
    try:
        article = corpus.parse(line.raw)
    except DataError:
        return  # evaluation skipped it too, and said so
    name = article.id or f"line-{line.number}"
    for position, photo in article.photos():
        if photo.caption is not None and (caption := composed(photo.caption.strip())) in references:
            keys = {"id": photo.id or f"{name}_{position}", "article_id": name}
            keys |= {"web_url": article.url or "", "image_path": str(photo.path or "")}
            origin = Origin(corpus, line.offset, position, photo.path)
            yield photo_key(Generation(caption, "", keys)), origin
