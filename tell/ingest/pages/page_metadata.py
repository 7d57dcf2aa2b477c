"""What a page says about itself: its meta tags and JSON-LD, its headline, and its day of publication."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any, NamedTuple

from tell.common.files import letters, well_formed
from tell.common.limits import ARTICLE_PHOTOS, LimitError, parse_json
from tell.ingest.dates import readings
from tell.ingest.pages.figures import plain
from tell.ingest.pages.tree import HEADINGS, Node, Role, text_of
from tell.ingest.urls import web_address

_SAVED_FROM = re.compile(r"<!--\s*saved from url=\(\d+\)(\S+)")
_ARTICLE_TYPE = re.compile(r"Article|Posting|Report")
_TITLE_TAGS = ("og:title", "twitter:title", "<title>")
_IMAGE_TAGS = ("og:image", "twitter:image")
_LONGEST_HEADLINE = 400
_SITE_SEPARATOR = re.compile(r" (?:[|»•·–—-]|::) ")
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
_HOME_PAGE = re.compile(r"((https?:)?//[^/]+)?/?(index\.\w+)?")
_SEPARATORS = " |»•·–—:-"


class DeclaredImage(NamedTuple):
    url: str
    caption: str = ""
    credit: str = ""


class PageMetadata:
    """`url` is where the page came from, if that is known."""

    def __init__(self, nodes: list[Node], html: str, url: str | None) -> None:
        self.tags, records = _declarations(nodes)
        self.story = next((each for each in records if _ARTICLE_TYPE.search(str(each.get("@type")))), {})
        """The article's JSON-LD."""
        self.is_article = bool(self.story) or self.tags.get("og:type", "").lower() == "article"
        self.language = self._language()
        self.images = list(_images(self.story, records))
        self.images += [DeclaredImage(self.tags[name]) for name in _IMAGE_TAGS if name in self.tags]

        saved_from = _SAVED_FROM.search(html[:2000])
        location = web_address(url) or web_address(saved_from[1] if saved_from else None)
        declared = (web_address(self.tags.get(name), location) for name in ("<canonical>", "og:url"))
        # Some sites declare their front page everywhere, which would make all their articles one.
        canonical = next((each for each in declared if each and each.rstrip("/").count("/") > 2), location)
        self.url = canonical or url
        self.base = web_address(self.tags.get("<base>"), location or canonical) or location or canonical

        titles = [_text_in(self.story.get("headline")), *(self.tags.get(name, "") for name in _TITLE_TAGS)]
        self.titles = list(filter(None, map(plain, titles)))
        site = letters(self.tags.get("og:site_name", ""))
        own_titles = [_without_site(title, site) for title in self.titles]
        self.headline = _find_headline(nodes[0], own_titles, site)
        self.title = _title_of(self.headline, own_titles) if self.headline else next(iter(own_titles), None)

    def published(self, story: Node) -> str | None:
        """As YYYY-MM-DD. A date such as 01/02/2024 is ambiguous, and passed over."""
        found = [(day, text) for text in self._dates(story) if (day := _day(text))]
        if not found:
            return None
        # The text says "on Tuesday" by the newsroom's clock, which may be a day from universal time.
        first = date.fromisoformat(found[0][0])
        local = (day for day, text in found if not _UNIVERSAL_TIME.search(text))
        return next((day for day in local if abs(date.fromisoformat(day) - first).days <= 1), found[0][0])

    def _dates(self, story: Node) -> Iterator[str]:
        """The most trusted first."""
        yield _text_in(self.story.get("datePublished"))
        yield self.tags.get("article:published_time", "")
        yield from (value for name, value in self.tags.items() if _PUBLISHED.fullmatch(name[:60]))
        nodes = story.walk(lambda node: node.has(Role.COMMENTS) or node.tag in ("aside", "nav"))
        near = (
            node for node in nodes if -200 < node.before - (self.headline or story).before < _NEAR_HEADLINE
        )
        shown = [node for node in near if node.has(Role.DATE | Role.SOURCE) and node.size < 150][:50]
        for node in sorted(shown, key=lambda node: bool(re.search("updated|modified", node.get("class")))):
            yield from (node.get("datetime"), node.get("content"), text_of(node))
        yield from _IN_ADDRESS.findall(self.url or "")
        yield _text_in(self.story.get("dateCreated"))

    def _language(self) -> str | None:
        declared = [self.tags.get(name, "") for name in ("<lang>", "content-language", "og:locale")]
        for value in [*declared, _text_in(self.story.get("inLanguage"))]:
            if code := re.match(r"([a-z]{2,3})((?:[-_][a-z0-9]{2,8})*)(?!\w)", value, re.I):
                return code[1].lower() + code[2].replace("_", "-")
        return None


def _declarations(nodes: list[Node]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    """The first value of each meta tag, by its name in lower case, and the records of JSON-LD."""
    tags: dict[str, str] = {}
    records: list[dict[str, Any]] = []
    for node in nodes:
        if node.tag == "meta" and (value := node.get("content") or node.get("value")):
            for key in ("property", "name", "itemprop", "http-equiv"):
                for name in node.get(key).lower().split():
                    tags.setdefault(name, value)
        elif node.tag == "link" and "canonical" in node.get("rel").lower().split():
            tags.setdefault("<canonical>", node.get("href"))
        elif node.tag == "base" and node.get("href"):
            tags.setdefault("<base>", node.get("href"))
        elif node.tag == "html":
            tags.setdefault("<lang>", node.get("lang") or node.get("xml:lang"))
        elif node.tag == "title" and node.children and node.parent and not node.parent.silent:
            tags.setdefault("<title>", node.children[0].text)
        elif node.tag == "script" and node.children and "ld+json" in node.get("type").lower():
            with suppress(ValueError, LimitError):
                records.extend(_records(parse_json(node.children[0].text)))
    return tags, records


def _text_in(value: Any) -> str:
    """JSON-LD gives a value as text, as an object with a name, or as a list of either."""
    value = value[0] if isinstance(value, list) and value else value
    value = value.get("name") if isinstance(value, dict) else value
    return well_formed(value) if isinstance(value, str) else ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _records(value: Any) -> Iterator[dict[str, Any]]:
    for record in _listed(value):
        if isinstance(record, dict):
            yield record
            yield from _records(record.get("@graph") or record.get("mainEntity"))


def _images(story: dict[str, Any], records: list[dict[str, Any]]) -> Iterator[DeclaredImage]:
    by_id = {_text_in(record["@id"]): record for record in records if _text_in(record.get("@id"))}
    images = [*_listed(story.get("image")), *_listed(story.get("associatedMedia"))]
    ARTICLE_PHOTOS.check(len(images), "the page's JSON-LD")
    for image in images:
        if isinstance(image, str):
            yield DeclaredImage(_text_in(image))
        elif isinstance(image, dict) and "Video" not in str(image.get("@type")):
            image = image if "url" in image else by_id.get(_text_in(image.get("@id")), image)
            if url := _text_in(image.get("contentUrl") or image.get("url")):
                credit = image.get("creditText") or image.get("author") or image.get("copyrightHolder")
                yield DeclaredImage(url, plain(_text_in(image.get("caption"))), plain(_text_in(credit)))


def _find_headline(root: Node, titles: list[str], site: str) -> Node | None:
    """Pages use h1 for logos and other stories too, so the declared titles choose among the headings."""
    declared = list(map(_words, titles))
    best, best_score = None, 0.0
    for node in root.walk(lambda node: not node.size):
        is_heading = node.tag in HEADINGS
        is_short = node.size <= _LONGEST_HEADLINE and node.end - node.start <= 200
        if not (is_short and (is_heading or node.has(Role.HEADLINE))):
            continue
        words = _words(text := text_of(node))
        links_home = any(each.link and _HOME_PAGE.fullmatch(each.link) for each in node.walk())
        if not words or letters(text) == site or links_home:
            continue
        likeness = max((len(words & title) / len(words | title) for title in declared), default=0)
        if node.tag == "h1":
            score = 1 + likeness + min(len(text), 30) / 60
        else:
            score = (0.9 + 0.3 * is_heading) * likeness + 0.5 if likeness > 0.6 else 0
        score = score and score + _placement(node)
        if score > best_score:
            best, best_score = node, score
    return best


def _placement(node: Node) -> float:
    """Sticky bars, menus and lists of stories repeat the headline."""
    in_story, is_elsewhere = node.closest("article", "main"), node.closest("nav", "aside", "footer")
    is_doubtful = any(
        each.has(Role.FOREIGN | Role.HIDDEN | Role.PLAYER) for each in islice(node.lineage(), 3)
    )
    return 0.1 * bool(in_story) - 0.6 * bool(is_elsewhere) - 0.3 * is_doubtful


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _title_of(headline: Node, declared: list[str]) -> str:
    whole = text_of(headline)
    parts = [text_of(child) for child in headline.children if child.size]
    # A kicker that only the style sheet puts on a line of its own.
    if len(parts) == 2 and whole == "".join(parts) and len(parts[0]) > 2 and parts[1][:1].isupper():
        return parts[1] if letters(parts[1]) in map(letters, declared) else " ".join(parts)
    return whole


def _without_site(title: str, site: str) -> str:
    first, *others = _SITE_SEPARATOR.split(title)
    if others and (letters(others[-1]) == site or len(others[-1]) < min(len(first), 30)):
        return title[: -len(others[-1])].rstrip(_SEPARATORS)
    return title[len(first) :].lstrip(_SEPARATORS) if others and letters(first) == site else title


def _day(text: str) -> str | None:
    found = _DATE.search(text[:200])
    days = set(readings(found[0]).values()) if found else set()
    return day if len(days) == 1 and len(day := days.pop()) == len("YYYY-MM-DD") else None
