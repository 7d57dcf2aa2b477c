"""Pairs what each run wrote for the same photo, and finds that photo's article again."""

import contextlib
import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import composed
from tell.common.progress import Progress
from tell.config import build
from tell.config.registry import without_imports
from tell.config.trust import read_run_config
from tell.data import DatasetReader
from tell.data.article import Article, Paragraph
from tell.data.corpus import ARTICLES, Corpus, Line
from tell.evaluation.generations import Generation, describe_photo, read_generations, read_records
from tell.evaluation.scoring import Scorer
from tell.evaluation.statistics import PhotoKey, PhotoName, photo_key, rows_by_photo
from tell.reporting.runs import EvaluatedRun, SeedGroup, find_generations, group_seeds, load_run

logger = logging.getLogger(__name__)

_MB = 10**6
WHOLE_CHARACTERS = 8_000_000
"""Room for about 1,300 articles of NYTimes800k's length."""
_EXCERPT_CHARACTERS = 200  # on each side of the photo


@dataclass
class ReportedRun:
    name: str
    run: EvaluatedRun
    generations: list[Generation]
    row: int
    """Its place in the table of scores, which its other seeds share."""

    @property
    def folder(self) -> Path:
        """Where the run's config and logs are, if it has any."""
        own = self.run.file.absolute().parent
        return own.parent.parent if own.parent.name == "evaluations" else own


def load_reported_runs(paths: Sequence[Path], scorer: Scorer) -> tuple[list[SeedGroup], list[ReportedRun]]:
    """The rows that `tell table` would print, and every run in them."""
    generations = {file: read_generations(file) for file in find_generations(paths)}
    rows = group_seeds([load_run(file, scorer, lines) for file, lines in generations.items()])
    return rows, [
        ReportedRun(_name(run, row), run, generations[run.file], number)
        for number, row in enumerate(rows)
        for run in row.runs
    ]


def _name(run: EvaluatedRun, row: SeedGroup) -> str:
    """The row's, with what tells this seed's path from the others'."""
    if len(row.runs) == 1:
        return row.name
    shared = os.path.commonpath([each.file.absolute() for each in row.runs])
    parts = run.file.absolute().relative_to(shared).parts
    own = "/".join(part for part in parts if part not in ("serialization", "generations.jsonl"))
    return own if row.name in own or own in row.name.split(", ") else f"{row.name}/{own}".rstrip("/")


@dataclass
class Case:
    """One photo with its reference."""

    rows: dict[int, int] = field(default_factory=dict)
    """The row of each system that captioned it, by the system's number."""
    lines: list[Generation] = field(default_factory=list)
    keys: list[PhotoKey] = field(default_factory=list)

    @property
    def reference(self) -> str:
        return self.lines[0].reference

    def detail(self, *path: str) -> str:
        """The text under these nested keys, in the first line that has one."""
        for line in self.lines:
            value: object = line.details
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if value and isinstance(value, str):
                return value
        return ""


def pair(systems: Sequence[ReportedRun]) -> list[Case]:
    """Every photo of any system, in the order of first appearance."""
    keys = [list(map(photo_key, system.generations)) for system in systems]
    paired_by, tables = rows_by_photo(keys)
    cases: dict[tuple[PhotoName, str], Case] = {}
    for number, (system, table) in enumerate(zip(systems, tables, strict=True)):
        for name, row in table.items():
            key = keys[number][row]
            case = cases.setdefault((name, key.reference), Case())
            case.rows[number] = row
            case.lines.append(system.generations[row])
            case.keys.append(key)

    if paired_by == "reference" and len(systems) > 1:
        logger.warning('Runs are paired by the text of the reference, since some lines have no "id".')
    if clashes := len(cases) - len({name for name, _ in cases}):
        logger.warning(
            "Runs have different references for the same photo (%s of them). Each is shown by itself.",
            f"{clashes:,}",
        )
    for system in systems:
        if len(system.generations) < len(cases):
            logger.warning(
                "%s has captions for %s of the %s photos, and its scores are for those alone.",
                *(system.name, f"{len(system.generations):,}", f"{len(cases):,}"),
            )
    return list(cases.values())


class Origin(NamedTuple):
    corpus: Corpus
    offset: int
    """Of the article's line."""
    position: int
    image: Path | None


def locate(
    cases: Sequence[Case], systems: Sequence[ReportedRun], given: Sequence[Corpus]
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


def _corpora(
    systems: Sequence[ReportedRun], given: Sequence[Corpus], problems: list[str]
) -> Iterator[Corpus]:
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


def _folder_of_images(system: ReportedRun) -> dict[str, str] | None:
    """A baseline has no config, and a run may have been evaluated on other data than its config's."""
    image = system.generations[0].details.get("image_path")
    folders = Path(image).parents if isinstance(image, str) else ()
    # Unlike Path.is_file, this takes a name that is too long, or is forbidden, for no file.
    return next(({"path": str(each)} for each in folders if os.path.isfile(each / ARTICLES)), None)  # noqa: PTH113


def _reader_of(system: ReportedRun) -> Any:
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
    with Progress("Finding the articles", corpus.file.stat().st_size // _MB + 1, "MB") as progress:
        shown = 0
        for line in corpus.lines():
            for key, origin in _photos(corpus, line, references):
                for handle in {*_handles(key), (key.reference,)}:
                    found[handle].append(origin)
            if line.offset // _MB > shown:
                progress.advance(line.offset // _MB - shown)
                shown = line.offset // _MB
    # Where two photos answer to a handle, either might be the wrong one.
    sure = {number: [found[h][0] for h in each if len(found[h]) == 1] for number, each in sought.items()}
    return {number: origins[0] for number, origins in sure.items() if origins}


def _photos(corpus: Corpus, line: Line, references: set[str]) -> Iterator[tuple[PhotoKey, Origin]]:
    """Those with one of these captions, under the keys that `tell evaluate` gives them."""
    try:
        article = corpus.parse(line.raw)
    except DataError:
        return  # evaluation skipped it too, and said so
    article = replace(article, id=article.id or f"line-{line.number}")
    for position, photo in article.photos():
        if photo.caption is not None and (caption := composed(photo.caption.strip())) in references:
            origin = Origin(corpus, line.offset, position, photo.path)
            yield photo_key(Generation(caption, "", describe_photo(article, position))), origin


class Placing(NamedTuple):
    article: int
    paragraph: int | None
    """How many paragraphs stand before the photo, if that is known."""


class EmbeddedArticles:
    """`records` are for the page, and `placings` lead to them from the cases' numbers."""

    def __init__(self, room: float) -> None:
        self.records: list[dict[str, Any]] = []
        self.placings: dict[int, Placing] = {}
        self._room = room

    def add(self, article: Article, positions: Mapping[int, int | None]) -> None:
        """`positions` has the place in its body of each case's photo, by the case's number."""
        parts = [_paragraphs(item) for item in article.body]
        paragraphs, counts = [each for part in parts for each in part], [0, *accumulate(map(len, parts))]
        record = {"title": article.title, "date": article.date, "url": article.url}
        if is_whole := self._room > 0:
            self.records.append(record | {"paragraphs": paragraphs})
            self._room -= sum(map(len, paragraphs))
        for case, position in positions.items():
            place = counts[position or 0]
            if not is_whole:
                room = _EXCERPT_CHARACTERS * (1 if 0 < place < len(paragraphs) else 2)
                before = [_end(each, room) for each in paragraphs[max(place - 1, 0) : place]]
                after = [_start(each, room) for each in paragraphs[place : place + 1]]
                self.records.append(record | {"paragraphs": before + after, "excerpt": True})
                place = len(before)
            self.placings[case] = Placing(len(self.records) - 1, None if position is None else place)


def collect_articles(
    cases: Sequence[Case],
    order: Sequence[int],
    origins: Mapping[int, Origin],
    systems: Sequence[ReportedRun],
    all_whole: bool,
) -> EmbeddedArticles:
    """Cases early in `order` get their whole article."""
    articles = EmbeddedArticles(math.inf if all_whole else WHOLE_CHARACTERS)
    contexts = _contexts(cases, [number for number in order if number not in origins], systems)
    # An article is read once, however many photos it has. Its key is its line in a corpus, or its text.
    groups: defaultdict[tuple[Corpus, int] | str, dict[int, int | None]] = defaultdict(dict)
    for number in order:
        if origin := origins.get(number):
            groups[origin.corpus, origin.offset][number] = origin.position
        elif number in contexts:
            groups[contexts[number]][number] = None
    for key, positions in groups.items():
        if isinstance(key, str):
            article = Article([Paragraph(key)], url=cases[min(positions)].detail("web_url"))
        else:
            corpus, offset = key
            try:
                article = corpus.parse(corpus.line_at(offset))
            except DataError as error:
                raise DataError(f"{corpus.file} changed while in use. Run the command again.") from error
        articles.add(article, positions)
    if contexts:
        logger.warning(
            'For %s of the photos, the text shown is the "context" in the generations file, which may be '
            "only a part of the article.",
            f"{len(contexts):,}",
        )
    return articles


def _contexts(
    cases: Sequence[Case], numbers: Sequence[int], systems: Sequence[ReportedRun]
) -> dict[int, str]:
    """The original's lines hold the text that the model read."""
    contexts: dict[int, str] = {}
    for index, system in enumerate(systems):
        rows = {cases[n].rows[index]: n for n in numbers if n not in contexts and index in cases[n].rows}
        for row, (record, _) in enumerate(read_records(system.run.file) if rows else ()):
            if row in rows and isinstance(text := record.get("context"), str) and text.strip():
                contexts[rows[row]] = text
    return contexts


def _paragraphs(item: object) -> list[str]:
    """GoodNews has a whole article in one paragraph, with line breaks."""
    lines = item.text.split("\n") if isinstance(item, Paragraph) else []
    return [line.strip() for line in lines if line.strip()]


def _start(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room].rsplit(' ', 1)[0]} …"


def _end(text: str, room: int) -> str:
    return text if len(text) <= room else f"… {text[-room:].split(' ', 1)[-1]}"
