"""Finds the code, links and headings of the README and of docs/."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt
from markdown_it.token import Token

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHELLS = ("sh", "bash", "console")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


class Block(NamedTuple):
    where: str
    language: str
    text: str

    @property
    def file_name(self) -> str | None:
        """A first line such as `# colours.py` says that the block is that file."""
        found = re.match(r"(?:#|//) ([\w./-]+\.\w+)\n", self.text)
        return found and found[1]

    @property
    def script(self) -> str:
        """A console's commands are the lines after a prompt, with those that continue them."""
        if self.language != "console":
            return self.text
        return "\n".join(re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)", self.text))


class Link(NamedTuple):
    target: str
    code: str
    """The link's text, if it is all code."""


@cache
def _tokens(page: Path) -> list[Token]:
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def blocks(page: Path) -> list[Block]:
    found = (token for token in _tokens(page) if token.type in ("fence", "code_block"))
    return [Block(f"{page.name}:{each.map[0] + 1}", each.info.strip(), each.content) for each in found]


def _inline(page: Path) -> list[Token]:
    return [child for token in _tokens(page) for child in token.children or ()]


def code_spans(page: Path) -> list[str]:
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page: Path) -> list[Link]:
    tokens, found = _inline(page), []
    for index, token in enumerate(tokens):
        if token.type == "image":
            found.append(Link(token.attrs["src"], ""))
        elif token.type == "link_open":
            text, after = tokens[index + 1 : index + 3]
            is_code = text.type == "code_inline" and after.type == "link_close"
            found.append(Link(token.attrs["href"], text.content * is_code))
    return found


def anchors(page: Path) -> set[str]:
    """As GitHub makes them from headings."""
    tokens, seen, found = _tokens(page), Counter(), set()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{slug}-{seen[slug]}" if seen[slug] else slug)
            seen[slug] += 1
    return found
