"""A page's text, cut into the blocks that a reader sees."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import HEADINGS, TEXT, Node, common_ancestor, tidy

_SENTENCE_END = re.compile(r"[.!?…:。！？؟।][\"'”’»“)\]」]*( ?\[\d+\])?$")
_SET_APART, _BOLD = 1, 2
_STYLES = {
    "em": _SET_APART,
    "i": _SET_APART,
    "small": _SET_APART,
    "sub": _SET_APART,
    "b": _BOLD,
    "strong": _BOLD,
}


@dataclass(frozen=True, eq=False)
class Block:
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


def find_blocks(nodes: list[Node], left_out: Collection[Node]) -> list[Block]:
    blocks: list[Block] = []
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
            blocks.append(Block(text, element, holder, shown, linked, set_apart, bold))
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
