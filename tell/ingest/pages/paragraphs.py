"""Chooses the article's paragraphs among the blocks of its body."""

import re
from itertools import pairwise

from tell.ingest.credits import is_names, split_credit
from tell.ingest.pages.blocks import Block
from tell.ingest.pages.captions import is_control
from tell.ingest.pages.layout import Layout, kind
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import HEADINGS, Node, any_within
from tell.ingest.urls import is_url
from tell.text.plain import is_photo_mark

_PLUG = re.compile(
    r"\W*((related|read( more| also| next)?|also read|see (also|more)|more|watch|recommended|don.t miss"
    r"|further reading)( (articles?|stor(y|ies)|coverage|content|videos?|topics|links))? ?(:|\||>|$)"
    r"|(advertisement|sponsored( content)?|ad|supported by|loading|share this( \w+)?)\W*$"
    r"|(advertisement\W+)?((story|article) continues (below|after)|continue reading|scroll (down|to cont))"
    r"|(click|tap) here\b|(sign up|subscribe) (for|to|here|now|today)\b|(follow|join) (us on|our)\b"
    r"|(please )?(enable|turn on) javascript|you need to enable javascript|(we|this (web)?site) uses? cookies"
    r"|.{0,120}\b(in|to) your inbox\W*$)",
    re.I,
)
_END_NOTE = re.compile(
    r"\W*((additional )?(reporting|writing|editing|edited|written|compiled) by|with (files|reporting|inputs) "
    r"|(copyright|©|\(c\)) ?(©|\d{4})|a version of this|originally published|(have|got) a (news )?(tip|story)"
    r"|(this|the) (article|story|post|report|piece) (was|has been|first|originally|is (re)?published|appear)"
    r"|(correction|editor.s note|source|tags|topics|contributing)s?:|do you have a story"
    r"|(correction|clarification),? (\w+\.? )?\d"
    r"|(write to|contact|e-?mail|reach|follow) .{0,80}(@|https?:|on (twitter|x|facebook|instagram))"
    r"|for (more|the latest) .{0,60}(news|visit|follow|sign up)|get .{0,60}(inbox|newsletter))"
    r"|.*(\bcontributed (reporting|research|to this (report|story|article))|all rights reserved"
    r"|\b(writer|reporter|journalist)s? .{0,200}contributed\.$|can be reached (at|by)|\bour .{0,30}newsletter"
    r"|\bfollow (him|her|them|us|me) (on|at)|\b(e-?mail|twitter): ?\S*@)",
    re.I,
)
_BYLINE = re.compile(r"(?:By|BY) (.+)|(?:Published|Updated|Posted|Last updated)\b.{0,30}\d")


def choose_paragraphs(blocks: list[Block], layout: Layout, headline: Node | None) -> list[Block]:
    """With subheadings and list items, and without standfirsts, bylines and end notes."""
    start = headline.end if headline and any(block.start >= headline.end for block in layout.core) else 0
    chosen = [
        block
        for block in blocks
        if layout.core
        and block.start >= start
        and layout.body.holds(block.element)
        and block.holder not in layout.not_text
        and _is_text(block)
    ]
    is_plain = sum(block.set_apart or block.bold for block in chosen) < len(chosen) / 2
    headed = _headed_boxes(layout)
    first = next((place for place, block in enumerate(chosen) if _opens(block, layout, headed)), len(chosen))
    last = len(chosen)
    while last > first + 1 and _is_end_note(chosen[last - 1], layout, is_plain):
        last -= 1
    over_links = {
        block
        for block, after in pairwise(blocks)
        if block.is_heading and after.linked > 0.7 and not after.is_prose
    }
    return [block for block in chosen[first:last] if block not in over_links]


def fragment_paragraphs(blocks: list[Block], layout: Layout) -> list[Block]:
    """A fragment is all story, so only what is plainly something else is left out."""
    chosen = [
        block
        for block in blocks
        if block.holder not in layout.not_text
        and (is_photo_mark(block.text) or _is_text(block))
        and not is_url(block.text)  # WordPress shows a video or a post in its place
    ]
    while len(chosen) > 1 and _is_byline(chosen[0]):
        del chosen[0]
    while len(chosen) > 1 and len(chosen[-1].text) < 500 and _END_NOTE.match(chosen[-1].text):
        chosen.pop()
    return chosen


def _is_byline(block: Block) -> bool:
    byline = _BYLINE.match(block.text) if len(block.text) < 120 else None
    return bool(byline and (not byline[1] or is_names(byline[1])))


def _is_text(block: Block) -> bool:
    text = block.text
    if not any(map(str.isalnum, text)) or is_control(text) or (len(text) < 300 and _PLUG.match(text)):
        return False
    may_be_credit = len(text) < 160 and not block.is_heading and re.search("[:/©(]| by ", text)
    if may_be_credit and not split_credit(text)[0]:
        return False
    return block.is_prose or (block.linked <= 0.7 and block.element.tag not in ("td", "th"))


def _opens(block: Block, layout: Layout, headed: set[Node]) -> bool:
    """Whether it can be the first paragraph, unlike a standfirst, a byline or a list of key points."""
    if not block.is_prose or _is_byline(block):
        return False
    if block.element.has(Role.STANDFIRST) and kind(block.element) != layout.usual_kind:
        return False
    is_loose = block.element.tag != "li" and headed.isdisjoint(block.element.lineage())
    return block in layout.core or (block.is_sentence and is_loose)


def _headed_boxes(layout: Layout) -> set[Node]:
    """The small parts of the body that have a heading of their own, and none of its usual paragraphs."""
    core = sorted((block.runs[0] for block in layout.core), key=lambda node: node.start)
    small = (box for box in layout.body.children if box.size < 1000 and not any_within(core, box))
    return {box for box in small if any(node.tag in (*HEADINGS, "header") for node in box.walk())}


def _is_end_note(block: Block, layout: Layout, is_plain: bool) -> bool:
    is_quotation = any(node.tag == "blockquote" for node in block.element.lineage())
    stands_out = is_plain and (block.set_apart or block.bold) and not is_quotation
    if block.is_heading or stands_out or block.linked > 0.7:
        return True
    if len(block.text) < 500 and _END_NOTE.match(block.text):
        return True
    if block.element.tag == "li":
        return block.linked > 0.3 or any(node.tag == "a" for node in block.holder.lineage())
    is_usual = block.element.tag == "p" or (layout.usual_kind and kind(block.element) == layout.usual_kind)
    # Editors forget the last full stop, but a wire service's initials are short.
    is_whole = block.is_sentence or len(block.text.split()) > 8
    return not (block in layout.core or is_quotation or (is_usual and is_whole)) or block.text.endswith(":")
