"""A page as a tree of nodes, with the role that each one's names suggest."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntFlag, auto
from functools import lru_cache
from itertools import islice, pairwise

from lxml import etree

from tell.common.errors import DataError
from tell.common.files import composed
from tell.common.limits import PAGE_NESTING, PAGE_PARTS
from tell.ingest.urls import LONGEST_ADDRESS


class Role(IntFlag):
    """What an element's tag and names suggest. Names are matched as words, so no site needs a rule."""

    NONE = 0
    CAPTION = auto()
    CREDIT = auto()
    SOURCE = auto()  # a credit, if it stands with a photo
    FRAME = auto()  # may hold a photo with its caption
    PLAYER = auto()
    FOREIGN = auto()  # neither its text nor its photos are the article's
    FURNITURE = auto()  # its text is not the article's, but its photos may be
    COMMENTS = auto()
    HIDDEN = auto()
    SPOKEN = auto()  # for screen readers only
    VARIANT = auto()  # for some screen sizes only
    BODY = auto()
    STANDFIRST = auto()
    HEADLINE = auto()
    DATE = auto()


NAMING_ATTRIBUTES = ("class", "id", "itemprop", "role", "data-testid", "data-component", "data-qa", "slot")
TEXT = "#text"
HEADINGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})

_WORDS = {
    Role.CAPTION: r"\w*captions?|captiontext|cutline|legende?|leyenda|didascalia|bildunterschrift|bildtext"
    r"|(image|img|photo|pic|picture|media|figure) ?(desc|description|cap|cptn|legend)|pie ?(de )?foto",
    Role.CREDIT: r"(photo|image|img|media)?credits?(?! cards?)|creditos?|copyright|photographer",
    Role.SOURCE: r"attribution|source|byline|author|owner|provider|agency|courtesy|rights|cred",
    Role.FRAME: r"images?|img|photos?|foto|pictures?|pic|figure|media|slide|thumb|thumbinner",
    Role.PLAYER: r"videos?|youtube|vimeo|brightcove|jw|vjs|play (button|icon|btn)"
    r"|(?<!audio )\w*player(?! (photo|image|headshot|card|name))",
    Role.FOREIGN: r"related(?! (media|image|photo)$)\w*|recirc\w*|recommend\w*|promos?|promotion"
    r"|teasers?(?! content)|tease|trending|popular|audio|podcast|cloned|slide duplicate|columnist"
    r"|most (read|viewed)|more (stories|news|from|on|articles|coverage)|(read|see) (also|next)|also read"
    r"|(next|prev|previous) (article|story|post)|up next|ads?|advert\w*|dfp|sponsor(ed)?|outbrain|taboola"
    r"|newsletters?|sign ?up|subscribe|sidebar|rail|nav|navbar|navigation|menu|footer|contentinfo"
    r"|authors?|byline|bio|avatar|contributors?|logo|cookies?|consent|complementary|donate|donation"
    r"|rich link|bookmark card|twitter tweet|instagram media|tiktok embed",
    Role.FURNITURE: r"share|sharing|sharedaddy|social|tags|topics|breadcrumbs?|toolbar|tools|meta|metadata"
    r"|timestamp|date|pull ?quote|standfirst|dek|deck|subtitle|sub ?headline|kicker|summary|excerpt"
    r"|key ?points|highlights|disclaimer|disclosure|correction|tagline|trust|pagination|modal|popup|dialog"
    r"|cta|counter|controls?|buttons?|btn|toc|feedback|callout|fact ?box|info ?box|notice",
    Role.COMMENTS: r"comments?|commentlist|disqus|replies|respond",
    Role.SPOKEN: r"sr only|visually ?hidden|screen ?reader\w*|off ?screen|element invisible|show for sr"
    r"|assistive|a11y hidden",
    Role.VARIANT: r"mobile|desktop|tablet|(hidden|visible|hide|show) (xs|sm|md|lg|for)|d (\w\w )?none",
    Role.STANDFIRST: r"sub ?(head|heading|title|hed)|description|chapo|strap(line)?|blurb",
    Role.BODY: r"(article|story|entry|post) ?(body|content|text)",
    Role.HEADLINE: r"headline|title|hed",
    Role.DATE: r"(pub|post)?date|dateline|timestamp|published|posted|time",
}
_PATTERNS = {role: re.compile(rf"\b({words})\b") for role, words in _WORDS.items()}
_TAGS = {
    **dict.fromkeys(("figcaption", "caption"), Role.CAPTION),
    "figure": Role.FRAME,
    "cite": Role.SOURCE,
    "time": Role.DATE | Role.FURNITURE,
    **dict.fromkeys(("nav", "footer"), Role.FOREIGN),
    **dict.fromkeys(("aside", "address", "dialog", "form", "label"), Role.FURNITURE),
    **dict.fromkeys(("video", "iframe"), Role.PLAYER),
}
# "has-video" and "layout-with-sidebar" tell of a neighbour, and "tag-video" of the story's subject.
_STATE = re.compile(r"\b(has|hasnt|with|without|no|non|not|and)\b.*|^(tag|category|format|topic) .*")
_WORD = re.compile(r"[A-Z]?[a-z][a-z0-9]*|[A-Z]+(?![a-z])")
# Build tools add random letters to names, as in "Text-sc-QJwZK", and two of them may spell "ad" or "jw".
# "sc-caption" and "Story__Title" are names all the same.
_GENERATED = re.compile(
    r"(?<![^-_])(?:sc|css|jsx|svelte|emotion|astro)-(?![a-z]{3,}(?![^-_]))[^-_]*"
    r"|__(?![A-Z][a-z]{4}$)(?=.*[A-Z\d])[\w-]{5}$"
)
_HASH = re.compile(r"(?=[a-z]+[A-Z][a-z]*[A-Z])[a-zA-Z]{5,7}")
_UNSEEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_BLOCK_TAG = re.compile(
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
_BOX_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)"
    r"|<(?P<end>/)?(?P<box>div|section|article|main|aside|figure|figcaption|form|nav|[uo]l)(?=[\s>])",
    re.I | re.S,
)
# A button's label, up to the next block, where no end tag comes before the next button.
_OPEN_BUTTON = re.compile(
    r"<button\b(?=(?:(?!</?button\b).)*+(?!</))(?:(?!<button\b).)*?(?=<(?:p|div|br|h[1-6]|figure|[uo]l)\b)",
    re.I | re.S,
)
_SHORTEST_PARAGRAPH = 40
_MOST_FIGURE_PARTS = 200  # up to its caption. Open figures nest, and each would search the rest of the page
_NO_END = "data-end-tag-missing"
# These are asked about once for each thing inside their element, and no real one is longer than an address.
_ASKED_OFTEN = frozenset({*NAMING_ATTRIBUTES, "href", "itemtype"})


def role_of(tag: str, attributes: Mapping[str, str]) -> Role:
    role = _TAGS.get(tag, Role.NONE)
    if not attributes and "-" not in tag:
        return role
    names = [name for key in NAMING_ATTRIBUTES for name in attributes.get(key, "").split()]
    if sum(len(name) <= 2 for name in names) > 2:  # generated in order: "ab", "ac", "ad"
        names = [name for name in names if len(name) > 2]
    for name in [*names, tag] if "-" in tag else names:
        role |= _role_of_name(name[:100])
    hidden_at_every_width = "hidden" in names and not any(":" in name for name in names)
    if hidden_at_every_width or "hidden" in attributes or _UNSEEN_STYLE.search(attributes.get("style", "")):
        role |= Role.HIDDEN
    if attributes.get("role") == "tooltip":
        role |= Role.HIDDEN | Role.FOREIGN
    is_play_button = attributes.get("aria-label", "").lower() in ("play", "play video")
    if is_play_button or "VideoObject" in attributes.get("itemtype", ""):
        role |= Role.PLAYER
    return role


def _is_random(part: str) -> bool:
    """Whether its capitals and digits cut it into scraps, unlike "adSlot"."""
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", part)
    is_scraps = len(pieces) > 2 and sum(len(piece) <= 2 for piece in pieces) > 1
    return len(part) <= 8 and (is_scraps or part[0].isdigit())


@lru_cache(maxsize=8192)
def _role_of_name(name: str) -> Role:
    if ":" in name or "[" in name:  # a utility class, which names a style
        return Role.VARIANT if name.endswith((":hidden", ":block")) else Role.NONE
    if _HASH.fullmatch(name):
        return Role.NONE
    name = re.sub(r"[^-_]+", lambda part: "" if _is_random(part[0]) else part[0], _GENERATED.sub("", name))
    words = " ".join(_STATE.sub("", " ".join(_WORD.findall(part)).lower()) for part in name.split("__"))
    return Role(sum(role for role, pattern in _PATTERNS.items() if pattern.search(words)))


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
    lacks_end: bool = False
    link: str | None = None
    """The other page that a click on it opens."""
    before: int = 0
    """Characters of shown text before it."""
    size: int = 0
    """Characters of shown text in it."""
    children: list["Node"] = field(default_factory=list)

    @property
    def after(self) -> int:
        """Characters of shown text up to its end."""
        return self.before + self.size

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

    def closest(self, *tags: str) -> "Node | None":
        """Itself or the nearest ancestor with one of these tags."""
        return next((node for node in self.lineage() if node.tag in tags), None)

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


def within(nodes: Sequence[Node], outer: Node) -> range:
    return between(nodes, outer.start, outer.end)


def tidy(text: str) -> str:
    return composed(" ".join(_INVISIBLE.sub("", text).split()))


def text_of(top: Node) -> str:
    nodes = top.walk(lambda node: node.silent or node.has(Role.HIDDEN))
    return tidy("".join(" " if node.is_block or node.tag == "br" else node.text for node in nodes))


def parse(html: str) -> list[Node]:
    """Every node in page order. The first is the root."""
    parser = etree.HTMLParser(target=_Builder(), encoding="utf-8", huge_tree=True, no_network=True)
    html = _EARLY_END.sub("", html).replace("\x00", "")
    html = _with_end_tags(_OPEN_BUTTON.sub(r"\g<0></button>", html))
    try:
        nodes = etree.fromstring(html.encode(), parser)
    except etree.LxmlError as error:
        raise DataError(f"the HTML cannot be parsed ({error}). Save it again") from error
    lower = html.lower()
    unclosed_inline = [tag for tag in ("a", "span") if lower.count(f"<{tag} ") > lower.count(f"</{tag}>")]
    for box in reversed(nodes):
        if box.parent and (rest := _run_on(box, box.parent) or _swallowed(box, box.parent, unclosed_inline)):
            _release(box, box.parent, rest[0])
    return nodes


def _with_end_tags(html: str) -> str:
    """Ends open boxes where the box around them ends, as a browser does and libxml2 does not.

    Each box that is left without an end tag of its own gets the attribute `_NO_END`.
    """
    opened: list[tuple[str, int]] = []
    unclosed: set[int] = set()
    end_tags: dict[int, str] = defaultdict(str)
    for found in _BOX_TAG.finditer(html):
        tag, place = (found["box"] or "").lower(), found.start()
        if tag and not found["end"] and len(opened) < PAGE_NESTING.most:
            opened.append((tag, place))
        elif found["end"] and any(tag == each for each, _ in reversed(opened)):
            while (inner := opened.pop())[0] != tag:
                end_tags[place] += f"</{inner[0]}>"
                unclosed.add(inner[1])
    marks = dict.fromkeys(unclosed.union(place for _, place in opened), f" {_NO_END}")
    return _BOX_TAG.sub(lambda tag: end_tags[tag.start()] + tag[0] + marks.get(tag.start(), ""), html)


def _run_on(box: Node, parent: Node) -> list[Node]:
    """The children at which the story may go on, in a list or a figure whose end tag is missing."""
    is_last_item = box.tag == "li" and parent.tag in ("ul", "ol") and box.end == parent.end
    if not (parent if is_last_item else box).lacks_end:
        return []
    if box.tag in ("ul", "ol"):
        end = max((each.end for each in box.children if each.tag == "li"), default=box.end)
        return [each for each in box.children if each.start >= end and each.size]
    if box.tag == "figure":
        parts = list(islice(box.walk(), _MOST_FIGURE_PARTS))
        end = max(
            next((part.end for part in parts if part.tag == tag), box.end) for tag in ("img", "figcaption")
        )
        return [each for each in box.children if each.start >= end and (each.tag == "br" or _is_prose(each))]
    figure = box.closest("figure")
    if not (is_last_item or (box.tag == "figcaption" and (not figure or figure.lacks_end))):
        return []
    # Its own words end at a paragraph or a blank line, or else with their line.
    later = [each for each in box.children if box.before < each.before < box.after - _SHORTEST_PARAGRAPH]
    breaks = [each for each in later if each.tag == "br"]
    starts = [first for first, second in pairwise(breaks) if first.before == second.before]
    starts += [each for each in later if each.is_block and _is_prose(each)]
    return sorted(starts, key=lambda node: node.start) or breaks


def _swallowed(box: Node, parent: Node, unclosed_inline: list[str]) -> list[Node]:
    """The paragraphs of the story that an advert or a form holds, because its end tag is missing."""
    inside = list(filter(_is_paragraph, box.children))
    if box.has(Role.CAPTION):
        inside = [each for each in inside if each.before > box.before]
    if not inside or box.has(Role.COMMENTS | Role.SOURCE):
        return []
    # A box without its end tag takes that of the box around it, so it is an outer one that seems to lack it.
    open_box = next((each for each in box.lineage() if each.tag == box.tag and each.lacks_end), None)
    if not (open_box or box.tag in unclosed_inline):
        return []
    outside = list(filter(_is_paragraph, parent.children))
    if not outside:
        return inside if box.lacks_end and parent.lacks_end and not box.has(Role.BODY) else []
    # Many pages lack some div's end, so a div's one paragraph, or any that text follows, may be its own.
    is_last, is_several = box.after == parent.after, len(inside) > 1 or box.tag != "div"
    goes_on = outside[-1].start < box.start and inside[-1].after == box.after
    goes_on &= inside[-1].attributes == outside[-1].attributes
    if is_several:
        return inside if is_last or (goes_on and open_box and box.tag == "div") else []
    return inside if goes_on and open_box and open_box.after == box.after else []


def _is_paragraph(node: Node) -> bool:
    return node.tag == "p" and _is_prose(node)


def _is_prose(node: Node) -> bool:
    return node.size > _SHORTEST_PARAGRAPH and not node.role


def _release(box: Node, parent: Node, first: Node) -> None:
    """Moves the child `first`, and all that follows it, out of the box."""
    cut, place = box.children.index(first), parent.children.index(box) + 1
    box.children, rest = box.children[:cut], box.children[cut:]
    box.end, box.size = first.start, first.before - box.before
    parent.children[place:place] = rest
    for child in rest:
        child.parent = parent
        for node in child.walk(lambda node: node.tag == "a") if box.tag == "a" else ():
            node.link = parent.link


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
        node.lacks_end = values.pop(_NO_END, None) is not None
        node.role = role_of(tag, node.attributes)
        node.is_block = bool(_BLOCK_TAG.fullmatch(tag))
        node.silent |= bool(_NOT_READ.fullmatch(tag)) or node.has(Role.SPOKEN)
        if tag == "figcaption" and node.silent:  # a whole figure may be a button, or stand in for a script
            node.silent = bool(node.closest("template", "video"))
        if tag == "a" and not _NOT_A_PAGE.match(node.get("href")):
            node.link = node.get("href")
        self.open.append(node)

    def data(self, text: str) -> None:
        self.pending.append(text)

    def end(self, tag: str) -> None:
        self._flush()
        if len(self.open) > 1:
            self._finish()

    def close(self) -> list[Node]:
        self._flush()
        while self.open:
            self._finish()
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

    def _finish(self) -> None:
        node = self.open.pop()
        node.end, node.size = len(self.nodes), self.shown - node.before
