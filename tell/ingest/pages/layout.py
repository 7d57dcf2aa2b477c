"""Finds where on the page the article is, and which parts in and around it are something else."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce

from tell.ingest.pages.blocks import Block
from tell.ingest.pages.insets import find_forms, find_teasers, other_stories
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, between, common_ancestor

_NOT_PHOTOS = Role.FOREIGN | Role.COMMENTS | Role.PLAYER
_NOT_TEXT = _NOT_PHOTOS | Role.FURNITURE | Role.HIDDEN | Role.CREDIT
# How far text counts towards being the article. Class names mislead, so they alone rule nothing out.
_NEVER, _DOUBTFUL, _REDEEMED = 0.0, 0.15, 0.6
_FEW_CHARACTERS = 500
_NAMES = ("class", "data-testid", "data-component", "itemprop", "id")


@dataclass(frozen=True)
class Layout:
    body: Node
    story: Node
    """Holds the headline and the body."""
    core: set[Block]
    """The paragraphs that are marked up as most of the article's are."""
    usual_kind: str
    """The commonest `kind` among them."""
    not_text: set[Node]
    not_photos: set[Node]
    teasers: set[Node]


def find_layout(nodes: list[Node], blocks: list[Block], headline: Node | None) -> Layout:
    """The article is the weightiest group of paragraphs that have the same path from the root."""
    trusted = set(headline.lineage()) if headline else set()
    trusted.update(node for node in nodes if node.tag in ("html", "body", "main"))
    paths = _paths(nodes)
    teasers = find_teasers(blocks, headline)
    strangers = teasers | other_stories(nodes, headline)
    trust = _trust(nodes, trusted, strangers)
    core = _core(blocks, paths, trust, headline)
    usual = Counter(kind(block.element) for block in core).most_common(1)[0][0] if core else ""
    body = _widened(core, usual, blocks, trust, headline) if core else _story(headline or nodes[0], None)
    around = reduce(common_ancestor, (block.holder for block in core)) if len(core) > 1 else body
    for container in {body, around, *map(_container, core)}:
        trusted.update(container.lineage())
    trusted.update(block.element for block in core if usual and kind(block.element) == usual)
    strangers |= find_forms(nodes, trusted)
    not_text = _within(nodes, _NOT_TEXT, trusted, strangers)
    not_photos = _within(nodes, _NOT_PHOTOS, trusted, strangers)
    return Layout(body, _story(body, headline), set(core), usual, not_text, not_photos, teasers)


def kind(node: Node) -> str:
    """What elements made from one template share."""
    return re.sub(r"\d+", "", next(filter(None, map(node.get, _NAMES)), ""))


def _container(block: Block) -> Node:
    """Text that only line breaks divide lies in its container directly."""
    element = block.element
    is_divided = element.tag != "p" and element.size > 1.5 * len(block.text)
    return element if is_divided else element.parent or element


def _story(body: Node, headline: Node | None) -> Node:
    both = common_ancestor(body, headline) if headline else body
    return _landmark(both, "article") or _landmark(both, "main") or both


def _landmark(node: Node, tag: str) -> Node | None:
    return next((each for each in node.lineage() if each.tag == tag), None)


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
    blocks: list[Block], paths: dict[Node, int], trust: list[float], headline: Node | None
) -> list[Block]:
    prose = [block for block in blocks if block.is_prose and trust[block.holder.start]]
    groups: dict[tuple[int, str], list[Block]] = {}
    for block in prose:
        groups.setdefault((paths[_container(block)], block.element.tag), []).append(block)
    opening = [block for block in prose if not headline or block.start > headline.start][:3]
    home = headline and (_landmark(headline, "main") or _landmark(headline, "article"))

    def weight(group: list[Block]) -> float:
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


def _weight(block: Block, headline: Node | None) -> float:
    weight = min(len(block.text), 1000) * (1 - block.linked)
    if headline:  # an article starts near its headline, and a long page may go on to other things
        distance = block.runs[0].before - headline.before
        weight *= 0.2 if distance < 0 else 1 / (1 + distance / 5000)
    return weight * (0.5 if block.element.tag in ("li", "dd") else 1)


def _widened(
    core: list[Block], usual: str, blocks: list[Block], trust: list[float], headline: Node | None
) -> Node:
    """The element around the core, and around the other parts of an article that adverts divide."""
    body = inner = reduce(common_ancestor, map(_container, core))
    limit = _story(body, headline)
    container = _container(core[0])
    least = min(trust[container.start], _REDEEMED)
    eligible = [
        block
        for block in blocks
        if trust[block.holder.start] >= least and (not headline or block.start > headline.start)
    ]
    starts = [block.runs[0] for block in eligible]

    def is_twin(block: Block) -> bool:
        is_alike = usual and kind(block.element) == usual
        return bool(is_alike or (kind(container) and kind(_container(block)) == kind(container)))

    held = sum(len(block.text) for block in core)
    prose = other = 0
    while inner is not limit and (outer := inner.parent):
        places = (*between(starts, outer.start, inner.start), *between(starts, inner.end, outer.end))
        added = [eligible[place] for place in places]
        found = [
            block for block in added if block.is_prose and block.element.tag in ("p", core[0].element.tag)
        ]
        prose += sum(len(block.text) for block in found)
        other += sum(len(block.text) for block in added if not block.is_prose)
        is_named = outer.has(Role.BODY) and not (headline and outer.holds(headline))
        is_run = len(set(map(_container, found))) < len(found)  # unlike a biography, or comments
        is_opening = sum(block.start < inner.start for block in found) > 2  # unlike a standfirst
        is_more = (is_run or is_opening) and prose > max(0.3 * held, 3 * other)
        if found and (is_named or is_more or any(map(is_twin, found))):
            body, held, prose, other = outer, held + prose, 0, 0
        inner = outer
    return body


def _within(nodes: list[Node], roles: Role, trusted: set[Node], others: set[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in nodes:
        if node not in trusted and (node.parent in found or node.has(roles) or node in others):
            found.add(node)
    return found
