"""Divides a page's text into blocks, and finds where among them the article is."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from itertools import islice

from tell.ingest.pages.tree import HEADINGS, TEXT, Node, Role, between, common_ancestor, tidy, within

_LARGEST_BOX = 500
_NOT_PHOTOS = Role.FOREIGN | Role.COMMENTS | Role.PLAYER
_NOT_TEXT = _NOT_PHOTOS | Role.FURNITURE | Role.HIDDEN | Role.CREDIT
# A node's trust says how far its text counts towards being the article, from 0 to 1.
# Class names mislead, so they alone rule nothing out.
_NEVER, _DOUBTFUL, _REDEEMED = 0.0, 0.15, 0.6
_FEW_CHARACTERS = 500
_NAMES = ("class", "data-testid", "data-component", "itemprop", "id")
_INTRODUCTION = re.compile(r"\b(intro|introduction|lead|lede)\b")
_SENTENCE_END = re.compile(r"[.!?…:。！？؟।][\"'”’»“)\]」]*( ?\[\d+\])?$")
_SET_APART, _BOLD = 1, 2
_STYLES = dict.fromkeys(("em", "i", "small", "sub"), _SET_APART) | dict.fromkeys(("b", "strong"), _BOLD)


@dataclass(frozen=True, eq=False)
class TextBlock:
    text: str
    element: Node
    """The paragraph, heading or other block element that it is in."""
    holder: Node
    """The innermost element around all of its text."""
    runs: list[Node]
    linked: float
    """The share of its text that links to other pages."""
    set_apart: bool
    """In italics or small print throughout."""
    bold: bool

    @property
    def start(self) -> int:
        return self.runs[0].start

    @property
    def kind(self) -> str:
        return kind(self.element)

    @property
    def is_heading(self) -> bool:
        return self.element.tag in HEADINGS

    @property
    def is_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.text[-12:]))

    @property
    def is_prose(self) -> bool:
        if self.is_heading or self.linked > (0.9 if self.is_sentence else 0.5):
            return False
        return self.is_sentence or len(self.text) >= 80


@dataclass(frozen=True)
class PageLayout:
    blocks: list[TextBlock]
    headline: Node | None
    body: Node
    story: Node
    """Holds the headline and the body."""
    core: set[TextBlock]
    """The paragraphs that are marked up as most of the article's are."""
    usual_kind: str
    """The commonest `kind` among them."""
    not_text: set[Node]
    not_photos: set[Node]
    """These two hold the nodes whose text, and whose photos, are not the article's."""
    teasers: set[Node]
    """Boxes that advertise other stories."""


def find_blocks(nodes: list[Node], left_out: Collection[Node]) -> list[TextBlock]:
    blocks: list[TextBlock] = []
    runs: list[Node] = []
    element = nodes[0]
    context = {nodes[0]: (nodes[0], 0)}  # each element's block and styles
    breaks = 0

    def finish() -> None:
        shown = [run for run in runs if run.size]
        if shown:
            text = tidy("".join(run.text or " " for run in runs))
            holder = common_ancestor(shown[0].parent or element, shown[-1])
            linked = sum(run.size for run in shown if run.link) / sum(run.size for run in shown)
            styles = [context[run][1] for run in shown if any(map(str.isalnum, run.text))] or [0]
            set_apart, bold = (all(each & style for each in styles) for style in (_SET_APART, _BOLD))
            blocks.append(TextBlock(text, element, holder, shown, linked, set_apart, bold))
        runs.clear()

    for node in nodes[0].walk(lambda each: each.silent or each in left_out or _is_hidden_phrase(each)):
        block, style = context[node.parent or node]
        if node.tag == TEXT:
            if node.size:
                if block is not element or breaks > (element.tag == "p" or not _ends_sentence(runs)):
                    finish()
                element, breaks = block, 0
            runs.append(node)
        elif node.tag == "br":
            breaks += 1
            runs.append(node)
        elif node.is_block:
            finish()
        context[node] = (node if node.is_block else block, style | _STYLES.get(node.tag, 0))
    finish()
    return blocks


def _is_hidden_phrase(node: Node) -> bool:
    return node.has(Role.HIDDEN) and not node.is_block


def _ends_sentence(runs: list[Node]) -> bool:
    last = next((run.text for run in reversed(runs) if run.size), "")
    return bool(_SENTENCE_END.search(last.rstrip()[-12:]))


def find_layout(nodes: list[Node], blocks: list[TextBlock], headline: Node | None) -> PageLayout:
    """The article is the weightiest group of paragraphs that have the same path from the root."""
    # A trusted node holds the article, so what its class names suggest is ignored.
    trusted = set(headline.lineage()) if headline else set()
    trusted.update(node for node in nodes if node.tag in ("html", "body", "main"))
    paths = _paths(nodes)
    teasers = _find_teasers(blocks, headline)
    strangers = teasers | (_other_stories(nodes, headline) if headline else set())
    trust = _trust(nodes, trusted, strangers)
    core = _core(blocks, paths, trust, headline)
    usual = Counter(block.kind for block in core).most_common(1)[0][0] if core else ""
    body = _widened(core, usual, blocks, trust, headline) if core else _story(headline or nodes[0], None)
    around = reduce(common_ancestor, (block.holder for block in core)) if len(core) > 1 else body
    for container in {body, around, *map(_container, core)}:
        trusted.update(container.lineage())
    trusted.update(block.element for block in core if usual and block.kind == usual)
    strangers |= _find_forms(nodes, trusted)
    not_text = _covered(nodes, _NOT_TEXT, trusted, strangers)
    not_photos = _covered(nodes, _NOT_PHOTOS, trusted, strangers)
    story = _story(body, headline)
    return PageLayout(blocks, headline, body, story, set(core), usual, not_text, not_photos, teasers)


def kind(node: Node) -> str:
    """What elements made from one template share."""
    return re.sub(r"\d+", "", next(filter(None, map(node.get, _NAMES)), ""))


def _container(block: TextBlock) -> Node:
    """Text that only line breaks divide lies in its container directly."""
    element = block.element
    is_divided = element.tag != "p" and element.size > 1.5 * len(block.text)
    return element if is_divided else element.parent or element


def _story(body: Node, headline: Node | None) -> Node:
    both = common_ancestor(body, headline) if headline else body
    return both.closest("article") or both.closest("main") or both


def _paths(nodes: list[Node]) -> dict[Node, int]:
    """A number for each element with text, equal for those with like ancestors."""
    numbers: dict[tuple[int, str, str | int], int] = {}
    paths = {nodes[0]: -1}
    for node in nodes:
        if node.parent and node.size and node.children:
            is_unique = node.tag == "article" or (node.parent.tag == "body" and not kind(node))
            step = (paths[node.parent], node.tag, node.start if is_unique else kind(node))
            paths[node] = numbers.setdefault(step, len(numbers))
    return paths


def _trust(nodes: list[Node], trusted: set[Node], strangers: set[Node]) -> list[float]:
    """By each node's `start`. `strangers` are the nodes that belong to other stories."""
    trust = [1.0] * len(nodes)
    for node in nodes:
        level = trust[node.parent.start] if node.parent else 1
        if level and node.size and node not in trusted:
            if node in strangers or node.tag in ("nav", "footer", "dialog"):
                level = _NEVER
            elif node.has(Role.BODY) and level >= _DOUBTFUL:
                level = max(level, _REDEEMED)
            elif node.has(Role.COMMENTS) or node.tag == "aside":
                level = min(level, _DOUBTFUL / 8)
            elif node.has(_NOT_TEXT):
                level = min(level, _DOUBTFUL)
        trust[node.start] = level
    return trust


def _core(
    blocks: list[TextBlock], paths: dict[Node, int], trust: list[float], headline: Node | None
) -> list[TextBlock]:
    prose = [block for block in blocks if block.is_prose and trust[block.holder.start]]
    groups: dict[tuple[int, str], list[TextBlock]] = {}
    for block in prose:
        groups.setdefault((paths[_container(block)], block.element.tag), []).append(block)
    opening = [block for block in prose if not headline or block.start > headline.start][:3]
    home = headline and (headline.closest("main") or headline.closest("article"))

    def weight(group: list[TextBlock]) -> float:
        size = sum(len(block.text) for block in group)
        is_away = home and not home.holds(group[-1].element)
        is_doubted = trust[group[0].holder.start] <= _DOUBTFUL
        opens = len(group) > 1 and group[0] in opening
        # Where the article is missing, a footer's or a notice's few lines must not stand in for it.
        if size < _FEW_CHARACTERS and (is_away or (is_doubted and not (opens and len(group) > 2))):
            return 0
        total = sum(_weight(block, headline) * trust[block.holder.start] for block in group)
        return total * (2 if opens else 1) * (0.3 if is_away else 1)

    best = max(groups.values(), key=weight, default=[])
    return best if best and weight(best) else []


def _weight(block: TextBlock, headline: Node | None) -> float:
    weight = min(len(block.text), 1000) * (1 - block.linked)
    if headline:  # an article starts near its headline, and a long page may go on to other things
        distance = block.runs[0].before - headline.before
        weight *= 0.2 if distance < 0 else 1 / (1 + distance / 5000)
    return weight * (0.5 if block.element.tag in ("li", "dd") else 1)


def _widened(
    core: list[TextBlock], usual: str, blocks: list[TextBlock], trust: list[float], headline: Node | None
) -> Node:
    """The element around the core, and around the other parts of an article that adverts divide."""
    body = inner = reduce(common_ancestor, map(_container, core))
    limit = _story(body, headline)
    container = _container(core[0])
    least = min(trust[container.start], _REDEEMED)
    below = (block for block in blocks if not headline or block.start > headline.start)
    eligible = [block for block in below if trust[block.holder.start] >= least]
    starts = [block.runs[0] for block in eligible]
    is_in_parts = len(set(map(_container, core))) > 1

    def is_twin(block: TextBlock) -> bool:
        is_alike = usual and block.kind == usual
        return bool(is_alike or (kind(container) and kind(_container(block)) == kind(container)))

    def adjoins(block: TextBlock, outer: Node) -> bool:
        """Whether it introduces the rest, or closes a run of slides or updates."""
        around = list(islice(block.element.lineage(), 3))
        is_usual = block.element.tag == "p" and block.kind == usual
        if not (is_usual and block.is_sentence) or any(node.has(Role.STANDFIRST) for node in around):
            return False
        # A standfirst is set with the headline, and an introduction with the text under it.
        is_with_text = bool(headline and not outer.holds(headline))
        if block.start > inner.start:
            return is_with_text and is_in_parts
        return is_with_text or bool(_INTRODUCTION.search(kind(_container(block))))

    held = sum(len(block.text) for block in core)
    prose = other = 0
    while inner is not limit and (outer := inner.parent):
        places = (*between(starts, outer.start, inner.start), *between(starts, inner.end, outer.end))
        added = [eligible[place] for place in places]
        found = [each for each in added if each.is_prose and each.element.tag in ("p", core[0].element.tag)]
        prose += sum(len(block.text) for block in found)
        other += sum(len(block.text) for block in added if not block.is_prose)
        is_named = outer.has(Role.BODY) and not (headline and outer.holds(headline))
        is_run = len(set(map(_container, found))) < len(found)  # unlike a biography, or comments
        is_opening = sum(block.start < inner.start for block in found) > 2  # unlike a standfirst
        is_more = (is_run or is_opening) and prose > max(0.3 * held, 3 * other)
        is_adjoined = any(adjoins(block, outer) for block in found)
        if (prose and is_named) or (found and (is_more or is_adjoined or any(map(is_twin, found)))):
            body, held, prose, other = outer, held + prose, 0, 0
        inner = outer
    return body


def _covered(nodes: list[Node], roles: Role, trusted: set[Node], others: set[Node]) -> set[Node]:
    """The nodes that have one of these roles or are among `others`, and all that they hold."""
    found: set[Node] = set()
    for node in nodes:
        if node not in trusted and (node.parent in found or node.has(roles) or node in others):
            found.add(node)
    return found


def _find_teasers(blocks: list[TextBlock], headline: Node | None) -> set[Node]:
    """The small boxes around headings that link to other pages."""
    headings = [block.runs[0] for block in blocks if block.is_heading]
    prose = [block.runs[0] for block in blocks if block.is_prose and block.element.tag == "p"]
    teasers = set()
    for block in blocks:
        if block.is_heading and block.linked > 0.9 and block.element is not headline:
            box = block.element
            while (
                (outer := box.parent)
                and outer.size <= _LARGEST_BOX
                and len(within(headings, outer)) == 1
                and not between(prose, outer.start, block.start)
                and len(between(prose, block.start, outer.end)) <= 2
                and outer.tag not in ("body", "main")
                and not outer.has(Role.BODY)
                and box.tag not in ("li", "article")
            ):
                box = outer
            teasers.add(box)
    return teasers


def _find_forms(nodes: list[Node], trusted: set[Node]) -> set[Node]:
    """The small boxes around fields to fill in, such as an offer of a newsletter."""
    forms = set()
    for box in nodes:
        if box.tag == "input" and box.get("type") in ("email", "password"):
            while (outer := box.parent) and outer.size <= _LARGEST_BOX and outer not in trusted:
                box = outer
            forms.add(box)
    return forms


def _other_stories(nodes: list[Node], headline: Node) -> set[Node]:
    """The articles that an endless page adds, each under a headline set just like the first."""
    stories = set()
    for node in nodes[headline.end + 1 :] if headline.tag == "h1" else ():
        if node.tag == "h1" and _shape(node) == _shape(headline):
            shared = common_ancestor(headline, node)
            branch = next(each for each in node.lineage() if each.parent is shared)
            # A long read may head each of its sections with an h1.
            if branch is not node and branch.tag != "section" and shared.tag != "article":
                stories.add(branch)
    return stories


def _shape(node: Node) -> list[str]:
    return [node.get("class"), *(each.tag for each in node.lineage())]
