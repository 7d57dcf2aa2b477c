"""What a page declares about itself, in meta tags and JSON-LD."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from tell.common.files import well_formed
from tell.common.limits import ARTICLE_PHOTOS, LimitError, parse_json
from tell.ingest.pages.captions import plain
from tell.ingest.pages.tree import Node
from tell.ingest.urls import web_address

_SAVED_FROM = re.compile(r"<!--\s*saved from url=\(\d+\)(\S+)")
_ARTICLE_TYPE = re.compile(r"Article|Posting|Report")


class DeclaredImage(NamedTuple):
    url: str
    caption: str = ""
    credit: str = ""


@dataclass(frozen=True)
class Metadata:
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


def read_metadata(nodes: list[Node], html: str, url: str | None) -> Metadata:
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
    titles = [text_in(story.get("headline")), *map(tags.get, ("og:title", "twitter:title", "<title>"))]
    saved_from = _SAVED_FROM.search(html[:2000])
    location = web_address(url) or web_address(saved_from[1] if saved_from else None)
    canonical = _canonical(tags, location)
    base = web_address(tags.get("<base>"), location or canonical) or location or canonical
    images = list(_images(story, records))
    images += [DeclaredImage(tags[name]) for name in ("og:image", "twitter:image") if name in tags]
    titles_given = [text for title in titles if (text := plain(title or ""))]
    return Metadata(tags, story, titles_given, canonical or url, base, _language(tags, story), images)


def text_in(value: Any) -> str:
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
    for value in [*declared, text_in(story.get("inLanguage"))]:
        if code := re.match(r"([a-z]{2,3})((?:[-_][a-z0-9]{2,8})*)(?!\w)", value, re.I):
            return code[1].lower() + code[2].replace("_", "-")
    return None


def _images(story: dict[str, Any], records: list[dict[str, Any]]) -> Iterator[DeclaredImage]:
    by_id = {text_in(record["@id"]): record for record in records if text_in(record.get("@id"))}
    images = [*_listed(story.get("image")), *_listed(story.get("associatedMedia"))]
    ARTICLE_PHOTOS.check(len(images), "the page's JSON-LD")
    for image in images:
        if isinstance(image, str):
            yield DeclaredImage(text_in(image))
        elif isinstance(image, dict) and "Video" not in str(image.get("@type")):
            image = image if "url" in image else by_id.get(text_in(image.get("@id")), image)
            if url := text_in(image.get("contentUrl") or image.get("url")):
                credit = image.get("creditText") or image.get("author") or image.get("copyrightHolder")
                yield DeclaredImage(url, plain(text_in(image.get("caption"))), plain(text_in(credit)))
