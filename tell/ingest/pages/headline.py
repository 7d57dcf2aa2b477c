"""The headline as the page displays it."""

import re

from tell.common.files import letters
from tell.ingest.pages.metadata import Metadata
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import HEADINGS, Node, text_of

_LONGEST = 400
_SITE_SEPARATOR = re.compile(r" (?:[|»•·–—-]|::) ")


def find_headline(root: Node, metadata: Metadata) -> Node | None:
    """Pages use h1 for logos and other stories too, so the declared titles choose among the headings."""
    titles = [_words(_without_site(title, metadata)) for title in metadata.titles]
    site = letters(metadata.tags.get("og:site_name", ""))
    best, best_score = None, 0.0
    for node in root.walk(lambda node: not node.size):
        is_heading = node.tag in HEADINGS
        if not (is_heading or node.has(Role.HEADLINE)) or node.size > _LONGEST or node.end - node.start > 200:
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


def title_of(headline: Node | None, metadata: Metadata) -> str | None:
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


def _without_site(title: str, metadata: Metadata) -> str:
    parts = _SITE_SEPARATOR.split(title)
    site = letters(metadata.tags.get("og:site_name", ""))
    if len(parts) > 1 and (letters(parts[-1]) == site or len(parts[-1]) < min(len(parts[0]), 30)):
        return title[: -len(parts[-1])].rstrip(" |»•·–—:-")
    return (
        title[len(parts[0]) :].lstrip(" |»•·–—:-") if len(parts) > 1 and letters(parts[0]) == site else title
    )
