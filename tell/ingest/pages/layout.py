"""Finds where on the page the article is, and which parts in and around it are something else."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce

from tell.ingest.pages.blocks import Block
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, any_within, between, common_ancestor

_NOT_PHOTOS = Role.FOREIGN | Role.COMMENTS | Role.PLAYER
_NOT_TEXT = _NOT_PHOTOS | Role.FURNITURE | Role.HIDDEN | Role.CREDIT
_LONGEST_TEASER = 500
_LISTS = ("li", "ul", "ol", "blockquote")


@dataclass(frozen=True)
class Layout:
    body: Node
    story: Node
    """Holds the headline and the body."""
    core: set[Block]
    """The paragraphs that are marked up as most of the article's are."""
    not_text: set[Node]
    not_photos: set[Node]
    teasers: list[Node]


def find_layout(nodes: list[Node], blocks: list[Block], headline: Node | None) -> Layout:
    """The article is the weightiest group of paragraphs that have the same path from the root."""
    teasers = _teasers(blocks, headline)
    trusted = set(headline.lineage()) if headline else set()
    trusted.update(node for node in nodes if node.tag in ("html", "body", "main"))
    doubts = _doubts(nodes, trusted, set(teasers), headline)
    paths = _paths(nodes)
    weights = {block: _weight(block, doubts, headline) for block in blocks if block.is_prose}
    groups: dict[tuple[int, str], list[Block]] = {}
    for block in weights:
        groups.setdefault((paths[_container(block)], block.element.tag), []).append(block)
    core = max(groups.values(), key=lambda group: sum(weights[block] for block in group), default=[])
    if core:
        body = reduce(common_ancestor, map(_container, core))
        body = _widened(body, core, blocks, doubts, headline)
    else:
        body = _story(headline or nodes[0], None)
    for container in {body, *map(_container, core)}:
        trusted.update(container.lineage())
    not_text = _within(nodes, _NOT_TEXT, trusted, set(teasers))
    not_photos = _within(nodes, _NOT_PHOTOS, trusted, set(teasers))
    return Layout(body, _story(body, headline), set(core), not_text, not_photos, teasers)


def _container(block: Block) -> Node:
    """Text that only line breaks divide lies in its container directly."""
    element = block.element
    is_divided = element.tag != "p" and element.size > 1.5 * len(block.text)
    return element if is_divided else element.parent or element


def _story(body: Node, headline: Node | None) -> Node:
    both = common_ancestor(body, headline) if headline else body
    around = list(both.lineage())
    return next((node for tag in ("article", "main") for node in around if node.tag == tag), both)


def _teasers(blocks: list[Block], headline: Node | None) -> list[Node]:
    """The small boxes around headings that link to other pages."""
    headings = [block.element for block in blocks if block.is_heading]
    teasers = []
    for block in blocks:
        if block.is_heading and block.linked > 0.9 and block.element is not headline:
            box = block.element
            while (
                (outer := box.parent)
                and outer.size <= _LONGEST_TEASER
                and len(between(headings, outer.start, outer.end)) == 1
                and outer.tag not in ("body", "main")
                and not outer.has(Role.BODY)
                and box.tag not in ("li", "article")
            ):
                box = outer
            teasers.append(box)
    return teasers


def _doubts(nodes: list[Node], trusted: set[Node], teasers: set[Node], headline: Node | None) -> list[float]:
    """For each node, from 1 down to 0, how far its text counts. Names mislead, so none rules it out."""
    headlines = [node for node in nodes if node.tag == "h1" and node.size]
    doubts = [1.0] * len(nodes)
    for node in nodes[1:]:
        doubt = doubts[node.parent.start] if node.parent else 1
        if node.size and node not in trusted:
            is_other_story = headline and node.tag == "article" and any_within(headlines, node)
            if node.has(Role.COMMENTS) or node in teasers or is_other_story:
                doubt = min(doubt, 0.02)
            elif node.has(Role.BODY) and not node.has(_NOT_TEXT):
                doubt = max(doubt, 0.6) if doubt > 0.1 else doubt
            elif node.has(_NOT_TEXT):
                doubt = min(doubt, 0.05 if node.tag in ("aside", "nav", "footer") else 0.15)
        doubts[node.start] = doubt
    return doubts


def _paths(nodes: list[Node]) -> dict[Node, int]:
    numbers: dict[tuple[int, str, str | int], int] = {}
    paths = {nodes[0]: -1}
    for node in nodes:
        if node.parent and node.size and node.children:
            step = (paths[node.parent], node.tag, node.start if node.tag == "article" else _kind(node))
            paths[node] = numbers.setdefault(step, len(numbers))
    return paths


def _kind(node: Node) -> str:
    return re.sub(r"\d+", "", node.get("class") or node.get("id"))


def _weight(block: Block, doubts: list[float], headline: Node | None) -> float:
    weight = min(len(block.text), 600) * (1 - block.linked) * doubts[block.holder.start]
    if headline and block.start < headline.start:
        weight *= 0.2
    elif headline:  # an article starts near its headline, and a long page may go on to other things
        weight /= (
            1
            + (_container(block).before - headline.before > 0)
            * (block.element.before - headline.before)
            / 5000
        )
    return weight * (0.5 if block.element.tag in ("li", "td", "dd") else 1)


def _widened(
    body: Node, core: list[Block], blocks: list[Block], doubts: list[float], headline: Node | None
) -> Node:
    """Takes in the other parts of an article that adverts or a paywall divide."""
    limit = _story(body, headline)
    usual = Counter(_kind(block.element) for block in core).most_common(1)[0][0]
    container = _kind(_container(core[0]))
    least = doubts[_container(core[0]).start]
    starts = [block.runs[0] for block in blocks]

    def size(found: list[Block]) -> int:
        return sum(len(block.text) for block in found)

    def clean(start: int, end: int) -> list[Block]:
        inside = (blocks[place] for place in between(starts, start, end))
        return [block for block in inside if doubts[block.holder.start] >= min(least, 0.6)]

    held = size([block for block in clean(body.start, body.end) if block.is_prose])
    prose: list[Block] = []
    other: list[Block] = []
    inner = body
    while inner is not limit and (outer := inner.parent):
        added = clean(outer.start, inner.start) + clean(inner.end, outer.end)
        added = [block for block in added if not headline or block.start > headline.start]
        prose += [block for block in added if block.is_prose and block.element.tag in ("p", *_LISTS)]
        other += [block for block in added if not block.is_prose]
        has_twin = any(
            (usual and _kind(block.element) == usual) or (container and _kind(_container(block)) == container)
            for block in added
            if block.is_prose and block.element.tag == core[0].element.tag
        )
        is_body = outer.has(Role.BODY) and not (headline and outer.holds(headline))
        is_more = len(prose) > 1 and size(prose) > max(0.3 * held, 3 * size(other))
        if added and (has_twin or is_more or (is_body and prose)):
            body, held, prose, other = outer, held + size(prose), [], []
        inner = outer
    return body


def _within(nodes: list[Node], roles: Role, trusted: set[Node], teasers: set[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in nodes:
        if node not in trusted and (node.parent in found or node.has(roles) or node in teasers):
            found.add(node)
    return found
