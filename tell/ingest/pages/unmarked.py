"""Reads the captions that no tag or class name marks, by where they stand and how they look."""

from itertools import islice

from tell.common.files import letters
from tell.ingest.credits import is_credit, is_names, split_credit
from tell.ingest.pages.blocks import Block
from tell.ingest.pages.captions import Wording, attribute_wording, is_control, read_wording
from tell.ingest.pages.figures import Figure
from tell.ingest.pages.layout import Layout, kind
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, between

_LONGEST = 600


class UnmarkedCaptions:
    def __init__(
        self, figures: list[Figure], blocks: list[Block], layout: Layout, headline: Node | None
    ) -> None:
        self.blocks, self.layout, self.headline = blocks, layout, headline
        self.starts = [block.runs[0] for block in blocks]
        self.images = [figure.picture.node for figure in figures]

    def read(self, figure: Figure, is_lead: bool) -> None:
        """Gives the figure what wording it finds, and the text that this takes from the paragraphs."""
        self._read_box(figure, is_lead)
        if not figure.wording.caption:
            _add(figure, attribute_wording(figure.frame.walk()), [])
        if not figure.wording.caption and (block := self._next_block(figure)):
            caption, credit = split_credit(block.text)
            _add(figure, Wording(caption or None, credit), [block])

    def _read_box(self, figure: Figure, is_lead: bool) -> None:
        taken: set[Block] = set()
        for box in islice(figure.frame.lineage(), 8):
            is_shared = len(between(self.images, box.start, box.end)) > 1
            has_story = box.holds(self.layout.body) or (self.headline and box.holds(self.headline))
            if is_shared or has_story or box.size > _LONGEST:
                return
            inside = [self.blocks[place] for place in between(self.starts, box.start, box.end)]
            inside = [block for block in inside if block not in taken and not is_control(block.text)]
            if inside and not self._are_caption(inside, box, figure, is_lead):
                return
            figure.frame = box
            taken.update(inside)
            if inside:
                _add(figure, _wording(inside, box), inside)
            if figure.wording.caption:
                return

    def _are_caption(self, blocks: list[Block], box: Node, figure: Figure, is_lead: bool) -> bool:
        """Whether the text that shares a small box with a picture is about it."""
        layout = self.layout
        if box.tag == "figure" or box.has(Role.CAPTION):
            return True
        if len(blocks) > 3 or any(block.is_heading for block in blocks):
            return False
        if "ImageObject" in box.get("itemtype"):
            return True
        plain = [block for block in blocks if not (block.holder.has(Role.CREDIT) or is_credit(block.text))]
        if any(block.holder in layout.not_text or block.text.endswith(":") for block in plain):
            return False
        if all(_looks_like_caption(block, figure) for block in plain):
            return True
        if box.tag in ("p", "li") or any(block in layout.core for block in blocks):
            return False
        is_credited = bool(split_credit(plain[-1].text)[1])
        has_credit = is_credited or bool(figure.wording.credit) or len(plain) < len(blocks)
        is_paragraph = any(
            each.element.tag == "p" and kind(each.element) == layout.usual_kind for each in plain
        )
        if box.has(Role.FRAME):
            return has_credit or not is_paragraph or (len(plain) == 1 and plain[0].element.parent is box)
        is_table = box.tag in ("table", "tbody", "tr", "td", "dl")
        follows = plain[0].start > figure.picture.node.start
        return (
            follows
            and (is_table or is_lead or is_credited or layout.body.holds(box))
            and (has_credit or not is_paragraph)
        )

    def _next_block(self, figure: Figure) -> Block | None:
        """Authors without a caption field type it under the picture."""
        after = between(self.starts, figure.frame.end, self.layout.body.end)
        if not after:
            return None
        block = self.blocks[after[0]]
        adjoins = block.runs[0].before == figure.frame.before + figure.frame.size
        is_free = not between(self.images, figure.picture.node.start + 1, block.start)
        is_text = block.holder not in self.layout.not_text and not block.element.has(Role.STANDFIRST)
        # Italics under a lead photo are as often a standfirst or an editor's note.
        trusts_italics = self.layout.body.holds(figure.frame) and not block.is_heading
        is_caption = is_text and _looks_like_caption(block, figure, trusts_italics)
        return block if adjoins and is_free and is_caption else None


def _add(figure: Figure, wording: Wording, blocks: list[Block]) -> None:
    figure.wording = Wording(wording.caption, figure.wording.credit or wording.credit)
    figure.words = [*figure.words, *(run for block in blocks for run in block.runs)]
    figure.is_linked = bool(blocks) and all(block.linked > 0.9 for block in blocks)


def _wording(blocks: list[Block], box: Node) -> Wording:
    holders = [block.holder if box.holds(block.holder) else box for block in blocks]
    wording = read_wording(holders if box not in holders else [box])
    # A name laid over a picture is its credit, unless it is the name of what the picture shows.
    is_overlay = len(blocks) == 1 and holders[0].tag in ("span", "small") and box.tag != "figure"
    if is_overlay and wording.caption and not wording.credit and is_names(wording.caption):
        return Wording(None, wording.caption)
    return wording


def _looks_like_caption(block: Block, figure: Figure, trusts_italics: bool = True) -> bool:
    if len(block.text) > _LONGEST or block.linked > 0.9 or block.text.lower().startswith(("editor", "by ")):
        return False
    caption, credit = split_credit(block.text)
    is_alt = letters(caption) == letters(figure.picture.alt) and not block.is_heading
    has_credit = credit and (is_credit(credit) or is_credit(block.text[len(caption) :].strip()))
    return bool((block.set_apart and trusts_italics) or is_alt or has_credit)
