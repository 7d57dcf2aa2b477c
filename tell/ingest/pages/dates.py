"""The day on which a page was published."""

import re
from collections.abc import Iterator
from datetime import date

from tell.ingest.dates import readings
from tell.ingest.pages.metadata import Metadata, text_in
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, text_of

_PUBLISHED = re.compile(
    r"(.*[:._-])?(published?[_-]?(time|date|at)?|date[._]?(published|issued|created)|pub[_-]?date|pdate"
    r"|(original)?publication[_-]?date|issued)|(dc\.|dcterms\.|sailthru\.)?date"
)
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DATE = re.compile(
    rf"(?<!\d)(?:\d{{4}}[-/.年]\d\d?[-/.月]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}}|^\d{{8,14}}"
    rf"|\b[a-z]{{3,9}}\.? {_DAY},? \d{{4}}|{_DAY} [a-z]{{3,9}}\.?,? \d{{4}})(?!\d)",
    re.I,
)
_IN_ADDRESS = re.compile(r"[/-]([12]\d{3}[/-]\d\d?[/-]\d\d?)(?:[/-]|$)")
_UNIVERSAL_TIME = re.compile(r"(Z|\+00:?00)$")
_NEAR_HEADLINE = 1500


def published(metadata: Metadata, story: Node, headline: Node | None) -> str | None:
    """As YYYY-MM-DD. A date such as 01/02/2024 is ambiguous, and passed over."""
    found = [(day, text) for text in _candidates(metadata, story, headline) if (day := _day(text))]
    if not found:
        return None
    # The text says "on Tuesday" by the newsroom's clock, which may be a day from universal time.
    first = date.fromisoformat(found[0][0])
    local = (day for day, text in found if not _UNIVERSAL_TIME.search(text))
    return next((day for day in local if abs(date.fromisoformat(day) - first).days <= 1), found[0][0])


def _candidates(metadata: Metadata, story: Node, headline: Node | None) -> Iterator[str]:
    yield text_in(metadata.story.get("datePublished"))
    yield metadata.tags.get("article:published_time", "")
    yield from (value for name, value in metadata.tags.items() if _PUBLISHED.fullmatch(name[:60]))
    top = (headline or story).before
    near = (
        node
        for node in story.walk(lambda node: node.has(Role.COMMENTS) or node.tag in ("aside", "nav"))
        if -200 < node.before - top < _NEAR_HEADLINE
    )
    shown = [node for node in near if node.has(Role.DATE | Role.SOURCE) and node.size < 150][:50]
    for node in sorted(shown, key=lambda node: bool(re.search("updated|modified", node.get("class")))):
        yield from (node.get("datetime"), node.get("content"), text_of(node))
    yield from _IN_ADDRESS.findall(metadata.url or "")
    yield text_in(metadata.story.get("dateCreated"))


def _day(text: str) -> str | None:
    found = _DATE.search(text[:200])
    days = set(readings(found[0]).values()) if found else set()
    return day if len(days) == 1 and len(day := days.pop()) == len("YYYY-MM-DD") else None
