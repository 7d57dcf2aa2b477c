"""Recognises by their shape the parts of a page that are not the article, whatever they are called."""

from tell.ingest.pages.blocks import Block
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, between, common_ancestor

_LARGEST_BOX = 500


def find_teasers(blocks: list[Block], headline: Node | None) -> set[Node]:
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
                and len(between(headings, outer.start, outer.end)) == 1
                and not between(prose, outer.start, block.start)
                and len(between(prose, block.start, outer.end)) <= 2
                and outer.tag not in ("body", "main")
                and not outer.has(Role.BODY)
                and box.tag not in ("li", "article")
            ):
                box = outer
            teasers.add(box)
    return teasers


def find_forms(nodes: list[Node], trusted: set[Node]) -> set[Node]:
    """The small boxes around fields to fill in, such as an offer of a newsletter."""
    forms = set()
    for box in nodes:
        if box.tag == "input" and box.get("type") in ("email", "password"):
            while (outer := box.parent) and outer.size <= _LARGEST_BOX and outer not in trusted:
                box = outer
            forms.add(box)
    return forms


def other_stories(nodes: list[Node], headline: Node | None) -> set[Node]:
    """The articles that an endless page adds, each under a headline set just like the first."""
    if not headline:
        return set()
    shape = _shape(headline)
    stories = set()
    for node in nodes:
        if node.tag == headline.tag == "h1" and node.start > headline.end and _shape(node) == shape:
            shared = common_ancestor(headline, node)
            branch = next(each for each in node.lineage() if each.parent is shared)
            # A long read may head each of its sections with an h1.
            if branch is not node and branch.tag != "section" and shared.tag != "article":
                stories.add(branch)
    return stories


def _shape(node: Node) -> list[str]:
    return [node.get("class"), *(each.tag for each in node.lineage())]
