"""The articles that a report embeds: whole while there is room, and then only the text around each photo."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tell.common.errors import DataError
from tell.data.article import Article, Paragraph
from tell.evaluation.generations import read_records
from tell.reporting.report.locating import Origin
from tell.reporting.report.pairing import Case
from tell.reporting.report.systems import System

logger = logging.getLogger(__name__)

WHOLE_CHARACTERS = 8_000_000
"""Room for about 1,300 articles of NYTimes800k's length."""
_EXCERPT_CHARACTERS = 200  # on each side of the photo


class Placing(NamedTuple):
    article: int
    paragraph: int | None
    """How many paragraphs stand before the photo, if that is known."""


class Articles:
    """`records` are for the page, and `placings` lead to them from the cases' numbers."""

    def __init__(self, room: float) -> None:
        self.records: list[dict[str, Any]] = []
        self.placings: dict[int, Placing] = {}
        self._whole: dict[object, int] = {}
        self._room = room

    def add(self, case: int, identity: object, article: Article, position: int | None) -> None:
        before, after = (
            _paragraphs(part) for part in (article.body[: position or 0], article.body[position or 0 :])
        )
        record = {"title": article.title, "date": article.date, "url": article.url}
        if identity not in self._whole and self._room > 0:
            self._whole[identity] = len(self.records)
            self.records.append(record | {"paragraphs": before + after})
            self._room -= sum(map(len, before + after))
        number = self._whole.get(identity, len(self.records))
        if identity not in self._whole:
            room = _EXCERPT_CHARACTERS * (1 if before and after else 2)
            before, after = [_end(each, room) for each in before[-1:]], [_start(e, room) for e in after[:1]]
            self.records.append(record | {"paragraphs": before + after, "excerpt": True})
        self.placings[case] = Placing(number, None if position is None else len(before))


def collect_articles(
    cases: Sequence[Case],
    order: Sequence[int],
    origins: Mapping[int, Origin],
    systems: Sequence[System],
    all_whole: bool,
) -> Articles:
    """Cases early in `order` get their whole article."""
    articles = Articles(math.inf if all_whole else WHOLE_CHARACTERS)
    contexts = _contexts(cases, [number for number in order if number not in origins], systems)
    for number in order:
        if origin := origins.get(number):
            try:
                article = origin.corpus.parse(origin.corpus.line_at(origin.offset))
            except DataError as error:
                raise DataError(
                    f"{origin.corpus.file} changed while in use. Run the command again."
                ) from error
            articles.add(number, (origin.corpus.file, origin.offset), article, origin.position)
        elif text := contexts.get(number):
            articles.add(number, text, Article([Paragraph(text)], url=cases[number].detail("web_url")), None)
    if contexts:
        logger.warning(
            'For %s of the photos, the text shown is the "context" in the generations file, which may be '
            "only a part of the article.",
            f"{len(contexts):,}",
        )
    return articles


def _contexts(cases: Sequence[Case], numbers: Sequence[int], systems: Sequence[System]) -> dict[int, str]:
    """The original's lines hold the text that the model read."""
    contexts: dict[int, str] = {}
    for index, system in enumerate(systems):
        rows = {cases[n].rows[index]: n for n in numbers if n not in contexts and index in cases[n].rows}
        for row, (record, _) in enumerate(read_records(system.run.file) if rows else ()):
            if row in rows and isinstance(text := record.get("context"), str) and text.strip():
                contexts[rows[row]] = text
    return contexts


def _paragraphs(items: Sequence[object]) -> list[str]:
    """GoodNews has a whole article in one paragraph, with line breaks."""
    lines = (line for item in items if isinstance(item, Paragraph) for line in item.text.split("\n"))
    return [line.strip() for line in lines if line.strip()]


def _start(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room].rsplit(' ', 1)[0]} …"


def _end(text: str, room: int) -> str:
    return text if len(text) <= room else f"… {text[-room:].split(' ', 1)[-1]}"
