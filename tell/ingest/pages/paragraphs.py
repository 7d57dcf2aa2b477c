"""Chooses the article's paragraphs among the blocks of its body."""

import re

from tell.ingest.pages.blocks import Block
from tell.ingest.pages.captions import is_control
from tell.ingest.pages.credits import is_names, split_credit
from tell.ingest.pages.layout import Layout
from tell.ingest.pages.tree import Node

_PLUG = re.compile(
    r"\W*((related|read more|read also|also read|read next|see also|see more|more|watch|recommended|don.t miss)"
    r"( (articles?|stor(y|ies)|coverage|content|video))? ?(:|\||>|$)"
    r"|(advertisement|sponsored( content)?|ad|supported by|loading|share this( \w+)?)\W*$"
    r"|(advertisement\W+)?((story|article) continues (below|after)|continue reading|scroll (down|to continue))"
    r"|(click|tap) here\b|(sign up|subscribe) (for|to|here|now|today)\b|follow (us|our)\b"
    r"|(please )?(enable|turn on) javascript|(we|this (web)?site) uses? cookies)",
    re.I,
)
_END_NOTE = re.compile(
    r"\W*((additional )?(reporting|writing|editing|edited|written|compiled) by|with (files|reporting|inputs) "
    r"|(copyright|©|\(c\)) ?(©|\d{4})|a version of this|(this|the) (article|story|post|report|piece) (was|has been|first"
    r"|originally|is (re)?published|appear)|originally published|(correction|editor.s note|source|tags|topics)s?:"
    r"|(write to|contact|e-?mail|reach|follow) .{0,80}(@|on (twitter|x|facebook|instagram))"
    r"|(have|got) a (news )?(tip|story)|do you have a story|for (more|the latest) .{0,60}(news|visit|follow|sign up)"
    r"|get .{0,60}(inbox|newsletter))"
    r"|.*(\bcontributed (reporting|research|to this (report|story|article))|all rights reserved"
    r"|can be reached (at|by)|\bour .{0,30}newsletter|\bfollow (him|her|them|us|me) (on|at))",
    re.I,
)
_BYLINE = re.compile(r"(?:By|BY) (.+)|(?:Published|Updated|Posted|Last updated)\b.{0,30}\d")


def choose_paragraphs(blocks: list[Block], layout: Layout, headline: Node | None) -> list[Block]:
    chosen = [
        block
        for block in blocks
        if layout.body.holds(block.element)
        and block.holder not in layout.not_text
        and not (headline and headline.holds(block.runs[0]))
        and _is_text(block)
    ]
    if headline and any(block.start > headline.start for block in chosen if block in layout.core):
        chosen = [block for block in chosen if block.start > headline.start]
    mostly_upright = sum(block.set_apart for block in chosen) < len(chosen) / 2
    first = next((place for place, block in enumerate(chosen) if _opens(block, layout)), len(chosen))
    last = len(chosen)
    while last > first + 1 and _is_end_note(chosen[last - 1], layout, mostly_upright):
        last -= 1
    # A heading whose list of links was dropped stays out with it.
    kept = set(chosen)
    following = dict(zip(blocks, blocks[1:], strict=False))
    return [
        block
        for block in chosen[first:last]
        if not (
            block.is_heading and (after := following.get(block)) and after not in kept and after.linked > 0.9
        )
    ]


def _is_text(block: Block) -> bool:
    text = block.text
    if not any(map(str.isalnum, text)) or is_control(text) or (len(text) < 300 and _PLUG.match(text)):
        return False
    if (
        len(text) < 160
        and not block.is_heading
        and re.search("[:/©(]| by ", text)
        and not split_credit(text)[0]
    ):
        return False
    if block.element.tag in ("td", "th"):
        return block.is_prose
    return block.linked <= 0.7 or block.is_prose


def _opens(block: Block, layout: Layout) -> bool:
    """Whether it can be the first paragraph, unlike a standfirst, a byline or a list of key points."""
    byline = _BYLINE.match(block.text) if len(block.text) < 120 else None
    if not block.is_prose or (byline and (not byline[1] or is_names(byline[1]))):
        return False
    if block in layout.core:
        return True
    in_header = any(node.tag == "header" and layout.body.holds(node) for node in block.element.lineage())
    return block.is_sentence and block.element.tag != "li" and not in_header


def _is_end_note(block: Block, layout: Layout, mostly_upright: bool) -> bool:
    if block.is_heading or (block.set_apart and mostly_upright) or block.linked > 0.7:
        return True
    if len(block.text) < 500 and _END_NOTE.match(block.text):
        return True
    if block.element.tag == "li":
        return block.linked > 0.3
    is_quotation = any(node.tag == "blockquote" for node in block.element.lineage())
    is_paragraph = block in layout.core or is_quotation or (block.is_sentence and block.element.tag == "p")
    return not is_paragraph or block.text.endswith(":")
