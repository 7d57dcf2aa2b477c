"""The day on which a page was published."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, datetime

from dateutil import parser

from tell.ingest.pages.metadata import Metadata, text_in
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, text_of

_PUBLISHED = re.compile(
    r"(.*[:._-])?(published?[_-]?(time|date|at)?|date[._]?(published|issued|created)|pub[_-]?date|pdate"
    r"|(original)?publication[_-]?date|issued)|(dc\.|dcterms\.|sailthru\.)?date"
)
_YEAR_FIRST = re.compile(r"(?<!\d)([12]\d{3})(?:[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)|(\d\d)(\d\d)(?:\d{6})?\b)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_SPELLED = re.compile(rf"\b(?:{_MONTH} {_DAY}|{_DAY} {_MONTH}),? [12]\d{{3}}\b", re.I)
_IN_ADDRESS = re.compile(r"[/-]([12]\d{3}[/-]\d\d?[/-]\d\d?)(?:[/-]|$)")
_NEAR_HEADLINE = 1500


def published(metadata: Metadata, story: Node, headline: Node | None) -> str | None:
    """As YYYY-MM-DD. A date such as 01/02/2024 is ambiguous, and passed over."""
    return next(filter(None, map(_day, _candidates(metadata, story, headline))), None)


def _candidates(metadata: Metadata, story: Node, headline: Node | None) -> Iterator[str]:
    yield text_in(metadata.story.get("datePublished"))
    yield metadata.tags.get("article:published_time", "")
    yield from (value for name, value in metadata.tags.items() if _PUBLISHED.fullmatch(name[:60]))
    top = (headline or story).before
    shown = [
        node
        for node in story.walk(lambda node: node.has(Role.COMMENTS) or node.tag in ("aside", "nav"))
        if (node.has(Role.DATE | Role.SOURCE) and node.size < 150)
        and -200 < node.before - top < _NEAR_HEADLINE
    ]
    for node in sorted(shown[:50], key=lambda node: bool(re.search("updated|modified", node.get("class")))):
        yield from (node.get("datetime"), node.get("content"), text_of(node))
    yield from _IN_ADDRESS.findall(metadata.url or "")
    yield text_in(metadata.story.get("dateCreated"))


def _day(text: str) -> str | None:
    with suppress(ValueError, OverflowError):
        if found := _YEAR_FIRST.search(text[:200]):
            return date(*(int(part) for part in found.groups() if part)).isoformat()
        if found := _SPELLED.search(text[:200]):
            return parser.parse(found[0], default=datetime(2000, 1, 1)).date().isoformat()
    return None
