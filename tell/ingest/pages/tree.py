"""A page as a list of nodes in reading order, where size and containment cost nothing to ask."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from lxml import etree

from tell.common.errors import DataError
from tell.common.files import composed
from tell.common.limits import PAGE_NESTING, PAGE_PARTS
from tell.ingest.pages.names import NAMING_ATTRIBUTES, Role, role_of
from tell.ingest.urls import LONGEST_ADDRESS

TEXT = "#text"
HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})

_BLOCK = re.compile(
    r"html|body|div|p|h[1-6r]|[uod]l|li|d[td]|table|t[rdh]|caption|blockquote|pre|center|form|address"
    r"|article|section|main|aside|header|footer|nav|figure|figcaption|details|summary|dialog"
)
_NOT_READ = re.compile(
    r"script|style|title|svg|template|noscript|button|select|textarea|iframe|video|audio|object|canvas|rt"
)
# A browser reads on past these, and libxml2 may not.
_EARLY_END = re.compile(r"</(body|html)\s*>", re.I)
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u2060\ufeff]")
_NOT_A_PAGE = re.compile(r"$|#|javascript:|.*\.(jpe?g|png|gif|webp|avif)\b", re.I)
# These are asked about once for each thing inside their element, and no real one is longer than an address.
_ASKED_OFTEN = frozenset({*NAMING_ATTRIBUTES, "href", "itemtype"})


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """An element, or a run of text."""

    tag: str
    attributes: Mapping[str, str]
    parent: "Node | None"
    start: int
    end: int
    """It and its descendants are `nodes[start:end]`."""
    role: Role = Role.NONE
    text: str = ""
    is_block: bool = False
    silent: bool = False
    """Its text is not shown to a reader."""
    link: str | None = None
    """The other page that a click on it opens."""
    before: int = 0
    """Characters of shown text before it."""
    size: int = 0
    """Characters of shown text in it."""
    children: list["Node"] = field(default_factory=list)

    def get(self, name: str) -> str:
        return self.attributes.get(name, "")

    def holds(self, other: "Node") -> bool:
        return self.start <= other.start < self.end

    def has(self, role: Role) -> bool:
        return int.__and__(self.role, role) != 0  # several times quicker than the enum's own

    def lineage(self) -> Iterator["Node"]:
        """Itself, then its ancestors."""
        node: Node | None = self
        while node:
            yield node
            node = node.parent

    def walk(self, skip: Callable[["Node"], bool] = lambda node: False) -> Iterator["Node"]:
        """Itself and its descendants, without the branches that `skip` names."""
        stack = [self]
        while stack:
            node = stack.pop()
            yield node
            stack.extend(child for child in reversed(node.children) if not skip(child))


def common_ancestor(first: Node, second: Node) -> Node:
    return next(node for node in first.lineage() if node.holds(second))


def between(nodes: Sequence[Node], start: int, end: int) -> range:
    """The indices of those `nodes`, which are in page order, that begin in this stretch of the page."""
    first, last = (bisect_left(nodes, place, key=lambda node: node.start) for place in (start, end))
    return range(first, last)


def any_within(nodes: Sequence[Node], outer: Node) -> bool:
    return bool(between(nodes, outer.start, outer.end))


def tidy(text: str) -> str:
    return composed(" ".join(_INVISIBLE.sub("", text).split()))


def text_of(top: Node) -> str:
    nodes = top.walk(lambda node: node.silent or node.has(Role.HIDDEN))
    return tidy("".join(" " if node.is_block or node.tag == "br" else node.text for node in nodes))


def parse(html: str) -> list[Node]:
    """Every node in page order. The first is the root."""
    parser = etree.HTMLParser(target=_Builder(), encoding="utf-8", huge_tree=True, no_network=True)
    try:
        return etree.fromstring(_EARLY_END.sub("", html).replace("\x00", "").encode(), parser)
    except etree.LxmlError as error:
        raise DataError(f"the HTML cannot be parsed ({error}). Save it again") from error


class _Builder:
    """Receives lxml's parsing events."""

    def __init__(self) -> None:
        self.nodes = [Node("#root", {}, None, 0, 1, is_block=True)]
        self.open = self.nodes[:]
        self.shown = 0
        self.pending: list[str] = []

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._flush()
        if len(self.open) > PAGE_NESTING.most:
            raise PAGE_NESTING.refusal("the HTML")
        values = {
            name: value.strip()[: LONGEST_ADDRESS if name in _ASKED_OFTEN else None]
            for name, value in attributes.items()
        }
        node = self._add(tag, values)
        node.role = role_of(tag, node.attributes)
        node.is_block = bool(_BLOCK.fullmatch(tag))
        node.silent |= bool(_NOT_READ.fullmatch(tag)) or node.has(Role.SPOKEN)
        if tag == "figcaption" and node.silent:  # a whole figure may be a button, or stand in for a script
            node.silent = any(each.tag in ("template", "video") for each in self.open)
        if tag == "a" and not _NOT_A_PAGE.match(node.get("href")):
            node.link = node.get("href")
        self.open.append(node)

    def data(self, text: str) -> None:
        self.pending.append(text)

    def end(self, tag: str) -> None:
        self._flush()
        if len(self.open) > 1:
            self._finish(self.open.pop())

    def close(self) -> list[Node]:
        self._flush()
        while self.open:
            self._finish(self.open.pop())
        return self.nodes

    def _add(self, tag: str, attributes: Mapping[str, str]) -> Node:
        parent, place = self.open[-1], len(self.nodes)
        if place > PAGE_PARTS.most:
            raise PAGE_PARTS.refusal("the HTML")
        node = Node(tag, attributes, parent, place, place + 1, before=self.shown)
        node.silent, node.link = parent.silent, parent.link
        parent.children.append(node)
        self.nodes.append(node)
        return node

    def _flush(self) -> None:
        text, self.pending = "".join(self.pending), []
        if text and self.open:
            node = self._add(TEXT, {})
            node.text = text
            node.size = 0 if node.silent else len(tidy(text))
            self.shown += node.size

    def _finish(self, node: Node) -> None:
        node.end, node.size = len(self.nodes), self.shown - node.before
