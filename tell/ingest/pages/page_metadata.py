"""What a page says about itself: its meta tags and JSON-LD, its headline, and its day of publication."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from tell.common.files import letters, well_formed
from tell.common.limits import ARTICLE_PHOTOS, LimitError, parse_json
from tell.ingest.dates import readings
from tell.ingest.pages.figures import plain
from tell.ingest.pages.tree import HEADINGS, Node, Role, text_of
from tell.ingest.urls import web_address

_SAVED_FROM = re.compile(r"<!--\s*saved from url=\(\d+\)(\S+)")
_ARTICLE_TYPE = re.compile(r"Article|Posting|Report")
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


class DeclaredImage(NamedTuple):
    url: str
    caption: str = ""
    credit: str = ""


@dataclass(frozen=True)
class PageMetadata:
    tags: dict[str, str]
    """The first value of each meta tag, by its name in lower case."""
    story: dict[str, Any]
    """The article's JSON-LD."""
    titles: list[str]
    url: str | None
    base: str | None
    language: str | None
    images: list[DeclaredImage]

    @property
    def is_article(self) -> bool:
        return bool(self.story) or self.tags.get("og:type", "").lower() == "article"


def read_page_metadata(nodes: list[Node], html: str, url: str | None) -> PageMetadata:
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
    story = next((each for each in records if _ARTICLE_TYPE.search(str(each.get("@type")))), {})
    titles = [_text_in(story.get("headline")), *map(tags.get, ("og:title", "twitter:title", "<title>"))]
    saved_from = _SAVED_FROM.search(html[:2000])
    location = web_address(url) or web_address(saved_from[1] if saved_from else None)
    canonical = _canonical(tags, location)
    base = web_address(tags.get("<base>"), location or canonical) or location or canonical
    images = list(_images(story, records))
    images += [DeclaredImage(tags[name]) for name in ("og:image", "twitter:image") if name in tags]
    titles_given = [text for title in titles if (text := plain(title or ""))]
    return PageMetadata(tags, story, titles_given, canonical or url, base, _language(tags, story), images)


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


def _canonical(tags: dict[str, str], location: str | None) -> str | None:
    declared = (web_address(tags.get(name), location) for name in ("<canonical>", "og:url"))
    # Some sites declare their front page everywhere, which would make all their articles one.
    return next((each for each in declared if each and each.rstrip("/").count("/") > 2), location)


def _language(tags: dict[str, str], story: dict[str, Any]) -> str | None:
    declared = [tags.get(name, "") for name in ("<lang>", "content-language", "og:locale")]
    for value in [*declared, _text_in(story.get("inLanguage"))]:
        if code := re.match(r"([a-z]{2,3})((?:[-_][a-z0-9]{2,8})*)(?!\w)", value, re.I):
            return code[1].lower() + code[2].replace("_", "-")
    return None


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


def find_headline(root: Node, metadata: PageMetadata) -> Node | None:
    """Pages use h1 for logos and other stories too, so the declared titles choose among the headings."""
    titles = [_words(_without_site(title, metadata)) for title in metadata.titles]
    site = letters(metadata.tags.get("og:site_name", ""))
    best, best_score = None, 0.0
    for node in root.walk(lambda node: not node.size):
        is_heading = node.tag in HEADINGS
        if (
            not (is_heading or node.has(Role.HEADLINE))
            or node.size > _LONGEST_HEADLINE
            or node.end - node.start > 200
        ):
            continue
        text = text_of(node)
        words = _words(text)
        if not words or letters(text) == site or _links_home(node):
            continue
        likeness = max((_likeness(words, title) for title in titles), default=0)
        if node.tag == "h1":
            score = 1 + likeness + min(len(text), 30) / 60
        else:
            score = (0.9 + 0.3 * is_heading) * likeness + 0.5 if likeness > 0.6 else 0
        score = score and score + _placement(node)
        if score > best_score:
            best, best_score = node, score
    return best


def title_of(headline: Node | None, metadata: PageMetadata) -> str | None:
    declared = [_without_site(title, metadata) for title in metadata.titles]
    if not headline:
        return next(iter(declared), None)
    whole = text_of(headline)
    parts = [text_of(child) for child in headline.children if child.size]
    # A kicker that only the style sheet puts on a line of its own.
    if len(parts) == 2 and whole == "".join(parts) and len(parts[0]) > 2 and parts[1][:1].isupper():
        return parts[1] if letters(parts[1]) in map(letters, declared) else " ".join(parts)
    return whole


def _likeness(one: set[str], other: set[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared)


def _placement(node: Node) -> float:
    """Sticky bars, menus and lists of stories repeat the headline."""
    around = list(node.lineage())
    in_story = any(each.tag in ("article", "main") for each in around)
    is_elsewhere = any(each.tag in ("nav", "aside", "footer") for each in around)
    is_doubtful = any(each.has(Role.FOREIGN | Role.HIDDEN | Role.PLAYER) for each in around[:3])
    return 0.1 * in_story - 0.6 * is_elsewhere - 0.3 * is_doubtful


def _links_home(node: Node) -> bool:
    links = (each.link for each in node.walk() if each.link)
    return any(re.fullmatch(r"((https?:)?//[^/]+)?/?(index\.\w+)?", link) for link in links)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _without_site(title: str, metadata: PageMetadata) -> str:
    parts = _SITE_SEPARATOR.split(title)
    site = letters(metadata.tags.get("og:site_name", ""))
    if len(parts) > 1 and (letters(parts[-1]) == site or len(parts[-1]) < min(len(parts[0]), 30)):
        return title[: -len(parts[-1])].rstrip(" |»•·–—:-")
    return (
        title[len(parts[0]) :].lstrip(" |»•·–—:-") if len(parts) > 1 and letters(parts[0]) == site else title
    )


def published(metadata: PageMetadata, story: Node, headline: Node | None) -> str | None:
    """As YYYY-MM-DD. A date such as 01/02/2024 is ambiguous, and passed over."""
    found = [(day, text) for text in _candidates(metadata, story, headline) if (day := _day(text))]
    if not found:
        return None
    # The text says "on Tuesday" by the newsroom's clock, which may be a day from universal time.
    first = date.fromisoformat(found[0][0])
    local = (day for day, text in found if not _UNIVERSAL_TIME.search(text))
    return next((day for day in local if abs(date.fromisoformat(day) - first).days <= 1), found[0][0])


def _candidates(metadata: PageMetadata, story: Node, headline: Node | None) -> Iterator[str]:
    yield _text_in(metadata.story.get("datePublished"))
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
    yield _text_in(metadata.story.get("dateCreated"))


def _day(text: str) -> str | None:
    found = _DATE.search(text[:200])
    days = set(readings(found[0]).values()) if found else set()
    return day if len(days) == 1 and len(day := days.pop()) == len("YYYY-MM-DD") else None
