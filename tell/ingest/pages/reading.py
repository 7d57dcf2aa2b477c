"""Chooses a page's paragraphs and puts its Article together, or says why it has none."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tell.common.errors import DataError
from tell.common.files import decode, well_formed
from tell.common.limits import PAGE_BYTES
from tell.data.article import Article, Paragraph, Photo, check_article
from tell.ingest.captions import has_agency, repaired, split_credit
from tell.ingest.documents import foreign_format
from tell.ingest.pages.figures import is_byline, is_control, pair_captions
from tell.ingest.pages.layout import PageLayout, TextBlock, find_blocks, find_layout
from tell.ingest.pages.page_metadata import PageMetadata
from tell.ingest.pages.story_photos import Placed, choose_photos
from tell.ingest.pages.tree import HEADINGS, Role, parse, text_of, within
from tell.ingest.urls import is_url
from tell.text.words import is_photo_mark

_DECLARED = re.compile(rb"<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=[\s\"']{0,9}([\w-]+)", re.I)
_OTHER_FORMATS = {
    "JSON": r"\{\s*\"|\[\s*[{\"]",
    "a WordPress export or a drawing": r"(<\?[^>]*>\s*|<!--[^>]*>\s*)*<(rss|svg)\b",
    "a single-file web archive": r"(From|MIME-Version): |bplist",
    "binary data": r"[^<]*[\x00-\x08]",
}
_TAG = re.compile(r"<(!doctype html|html|head|body|article|main|div|p|h1|table|figure)[\s>]", re.I)
_NOT_HTML = "not an HTML page. Save the article's page as HTML"
_STUB = 700
"""An article of more characters than this is taken as whole, whatever else the page says."""
_PAYWALL = re.compile(
    r"(subscribe|sign in|log in|register|account|subscription)\b.{0,40} to (continue|keep|read|unlock|access)"
    r"|to (continue|keep) reading\b.{0,40}(subscri|sign|log|regist)|(continue|keep) reading (with|your)"
    r"|(for|to) (paid |paying )?(subscribers|members) only|(reached|used) (your|all).{0,30}(limit|free)"
    r"|(is for|reserved for|exclusive to) (paid |our )?subscribers",
    re.I,
)
_ERROR = re.compile(
    r"\W*((error )?(40[134]|410|50[023])\b\W*($|error|not found|forbidden|page|service|bad|internal)"
    r"|(page |file |article )?not found\W*$|page not found|access denied\W*$|forbidden$|just a moment\W*$"
    r"|attention required|are you a (robot|human)\W*$|verify(ing)? you are human|before you continue)",
    re.I,
)
_PLUG = re.compile(
    r"\W*((related|read( more| also| next)?|also read|see (also|more)|more|watch|recommended|don.t miss"
    r"|further reading)( (articles?|stor(y|ies)|coverage|content|videos?|topics|links))? ?(:|\||>|$)"
    r"|(advertisement|sponsored( content)?|ad|supported by|loading|share this( \w+)?)\W*$"
    r"|(advertisement\W+)?((story|article) continues (below|after)|continue reading)"
    r"|(advertisement\W+)?scroll (down (for|to see|to watch)|(down )?to cont)"
    r"|(click|tap) here\b|(sign up|subscribe) (for|to|here|now|today)\b|(follow|join) us on\b"
    r"|follow our\b|join our .{0,40}(newsletter|list|group|channel|community)"
    r"|(please )?(enable|turn on) javascript|you need to enable javascript|(we|this (web)?site) uses? cookies"
    r"|.{0,120}\b(in|to) your inbox\W*$)",
    re.I,
)
_END_NOTE = re.compile(
    r"(?!.{500})(?:"  # no note is as long
    r"\W*((additional )?(reporting|writing|editing|edited|written|compiled) by|with (files|reporting|inputs) "
    r"|(copyright|©|\(c\)) ?(©|\d{4})|a version of this|originally published|(have|got) a (news )?(tip|story)"
    r"|(this|the) (article|story|post|report|piece) (was|has been|first|originally|is (re)?published|appear)"
    r"|(correction|editor.s note|source|tags|topics|contributing)s?:|do you have a story"
    r"|(correction|clarification),? (\w+\.? )?\d"
    r"|(write to|contact|e-?mail|reach|follow) .{0,80}(@|https?:|on (twitter|x|facebook|instagram))"
    r"|for (more|the latest) .{0,60}(news|visit|follow|sign up)|get .{0,60}(inbox|newsletter))"
    r"|.*(\bcontributed (reporting|research|to this (report|story|article))|all rights reserved"
    r"|\b(writer|reporter|journalist)s? .{0,200}contributed\.$|can be reached (at|by)|\bour .{0,30}newsletter"
    r"|\bfollow (him|her|them|us|me) (on|at)|\b(e-?mail|twitter): ?\S*@))",
    re.I,
)


def read_page(
    content: bytes | str,
    url: str | None = None,
    path: Path | None = None,
    uncaptioned: bool = False,
    *,
    charset: str | None = None,
) -> Article:
    """The page's main article. Raises DataError, with the reason, for a page that has none.

    `url` is where the page came from, and `charset` the encoding that its server declared. `path` is where it
    is saved: a photo whose file is in that folder gets a `path`. `uncaptioned` keeps photos without captions.
    """
    try:
        return check_article(_read(_page_text(content, charset), url, path, uncaptioned))
    except DataError as error:
        where, problem = path or url, str(error).rstrip(".")
        raise type(error)(f"{where}: {problem}." if where else f"{problem}.") from error


def _read(html: str, url: str | None, path: Path | None, uncaptioned: bool) -> Article:
    nodes = parse(html)
    metadata, pairing = PageMetadata(nodes, html, url), pair_captions(nodes[0])
    layout = find_layout(nodes, find_blocks(nodes, pairing.words), metadata.headline)
    photos, blocks = choose_photos(pairing, layout, metadata, path)
    paragraphs = _choose_paragraphs(blocks, layout)
    captioned = [(place, photo) for place, photo in photos if photo.caption]
    if reason := _refusal(paragraphs, len(captioned), layout, metadata):
        raise DataError(reason)
    return Article(
        _in_page_order(paragraphs, photos if uncaptioned else captioned),
        metadata.title and repaired(metadata.title),
        url=metadata.url,
        date=metadata.published(layout.story),
        extra={"language": metadata.language} if metadata.language else {},
    )


def read_fragment(html: str, url: str | None = None, path: Path | None = None) -> Article:
    """The HTML of a story alone, as a publishing system stores it. It has no menus to leave out."""
    nodes = parse(f"<article>{html}</article>")
    pairing = pair_captions(nodes[0])
    blocks = find_blocks(nodes, pairing.words)
    headline = blocks[0].element if blocks and blocks[0].element.tag == "h1" else None
    layout = replace(find_layout(nodes, blocks, headline), body=nodes[0], story=nodes[0])
    photos, blocks = choose_photos(pairing, layout, PageMetadata(nodes, "", url), path)
    # In place of an address on a line of its own, WordPress shows a video or a post.
    blocks = [each for each in blocks if each.element is not headline and not is_url(each.text)]
    chosen = [each for each in blocks if _is_text(each, layout) or is_photo_mark(each.text)]
    while len(chosen) > 1 and is_byline(chosen[0].text):
        del chosen[0]
    while len(chosen) > 1 and _END_NOTE.match(chosen[-1].text):
        chosen.pop()
    return Article(_in_page_order(chosen, photos), repaired(text_of(headline)) if headline else None)


def _in_page_order(paragraphs: list[TextBlock], photos: list[Placed]) -> list[Paragraph | Photo]:
    texts = [(each.start, Paragraph(repaired(each.text))) for each in paragraphs]
    items: list[tuple[int, Paragraph | Photo]] = [*texts, *photos]
    return [item for _, item in sorted(items, key=lambda each: each[0])]


def _page_text(content: bytes | str, charset: str | None) -> str:
    """Raises DataError unless it is HTML."""
    PAGE_BYTES.check(len(content), "the page")
    if problem := foreign_format(content):
        raise DataError(problem)
    if isinstance(content, bytes):
        declared = _DECLARED.search(content[:65536])
        try:
            content = decode(content, charset or (declared and declared[1].decode()) or None)
        except UnicodeDecodeError:
            raise DataError(f"this is binary data, {_NOT_HTML}") from None
    text = well_formed(content).lstrip("\ufeff").strip()
    if not text:
        raise DataError("the page is empty. Save or fetch it again")
    other = next((f"{name}, " for name, start in _OTHER_FORMATS.items() if re.match(start, text[:1000])), "")
    if other or not _TAG.search(text):
        raise DataError(f"this is {other}{_NOT_HTML}")
    return text


def _choose_paragraphs(blocks: list[TextBlock], layout: PageLayout) -> list[TextBlock]:
    """With subheadings and list items, and without standfirsts, bylines and end notes."""
    if not layout.core:
        return []
    headline = layout.headline
    start = headline.end if headline and any(block.start >= headline.end for block in layout.core) else 0
    in_body = (block for block in blocks if block.start >= start and layout.body.holds(block.element))
    chosen = [block for block in in_body if _is_text(block, layout)]
    is_plain = sum(block.set_apart or block.bold for block in chosen) < len(chosen) / 2
    chosen = chosen[_first_paragraph(chosen, layout) :]
    while len(chosen) > 1 and _is_end_note(chosen[-1], layout, is_plain):
        chosen.pop()
    over_links = {block for block, after in pairwise(blocks) if after.linked > 0.7 and not after.is_prose}
    return [block for block in chosen if not (block.is_heading and block in over_links)]


def _is_text(block: TextBlock, layout: PageLayout) -> bool:
    """Unlike a label, a plug for something else, a credit, a link or a table's cell."""
    text = block.text
    if block.holder in layout.not_text or not any(map(str.isalnum, text)):
        return False
    if is_control(text) or (len(text) < 300 and _PLUG.match(text)) or _is_time_stamp(block):
        return False
    may_be_credit = len(text) < 160 and (re.search("[:©(]| by ", text) or has_agency(text))
    if may_be_credit and not block.is_heading and not split_credit(text)[0]:
        return False
    return block.is_prose or (block.linked <= 0.7 and block.element.tag not in ("td", "th"))


def _is_time_stamp(block: TextBlock) -> bool:
    """The line above an update of a live blog, with its time and its writer."""
    if block.is_prose or block.is_heading or block.element.tag in ("li", "dt"):
        return False
    is_marked = any(run.parent and run.parent.has(Role.DATE) for run in block.runs)
    return is_marked or (block.element.tag != "p" and bool(re.match(r"\d\d?:\d\d", block.text)))


def _first_paragraph(blocks: list[TextBlock], layout: PageLayout) -> int:
    """Its index. A standfirst, a byline or key points, in a list or a headed box, may come before it."""
    core = sorted((block.runs[0] for block in layout.core), key=lambda node: node.start)
    small = (box for box in layout.body.children if box.size < 1000 and not within(core, box))
    headed = {box for box in small if any(node.tag in (*HEADINGS, "header") for node in box.walk())}
    for index, block in enumerate(blocks):
        is_standfirst = block.element.has(Role.STANDFIRST) and block.kind != layout.usual_kind
        is_loose = block.element.tag != "li" and headed.isdisjoint(block.element.lineage())
        is_usual = block in layout.core or (block.is_sentence and is_loose)
        if block.is_prose and is_usual and not is_standfirst and not is_byline(block.text):
            return index
    return len(blocks)


def _is_end_note(block: TextBlock, layout: PageLayout, is_plain: bool) -> bool:
    is_quotation = block.element.closest("blockquote")
    stands_out = is_plain and (block.set_apart or block.bold) and not is_quotation
    if block.is_heading or stands_out or block.linked > 0.7 or _END_NOTE.match(block.text):
        return True
    if block.element.tag == "li":
        return block.linked > 0.3 or bool(block.holder.closest("a"))
    is_usual = block.element.tag == "p" or (layout.usual_kind and block.kind == layout.usual_kind)
    # Editors forget the last full stop, but a wire service's initials are short.
    is_whole = block.is_sentence or len(block.text.split()) > 8
    return not (block in layout.core or is_quotation or (is_usual and is_whole)) or block.text.endswith(":")


def _refusal(
    paragraphs: list[TextBlock], photos: int, layout: PageLayout, metadata: PageMetadata
) -> str | None:
    """`photos` counts those with captions, which can make an article without paragraphs."""
    size, title = sum(len(block.text) for block in paragraphs), metadata.title
    if size < _STUB and any(_ERROR.match(each) for each in [title or "", *metadata.titles]):
        return f"this is an error page or a check for robots ('{title}'). Save the article from a browser"
    in_story = (block for block in layout.blocks if layout.story.holds(block.element) or not size)
    is_locked = str(metadata.story.get("isAccessibleForFree")).lower() == "false" and size < _STUB / 2
    is_barred = size < _STUB and any(_PAYWALL.search(block.text[:500]) for block in in_story)
    if is_barred or (is_locked and photos < 2):
        return "the article is behind a paywall, and only its start is here. Save it while signed in"
    if _is_index(size, photos, layout, metadata):
        return "this is a list of stories, not an article. Give each story's own page"
    if not paragraphs and not (title and photos > 1):
        return "the page has no article text. If a script adds the text, save the page from a browser"
    return None


def _is_index(size: int, photos: int, layout: PageLayout, metadata: PageMetadata) -> bool:
    blocks = layout.blocks
    if len(layout.teasers) >= 3 and not metadata.is_article:
        # A blog's front page may give each story in full, under a heading that links to it.
        inner = min(layout.core, key=lambda block: block.start).element if layout.core else layout.body
        around = inner.closest("article")
        first = around and next(
            (each for each in blocks if each.is_heading and around.holds(each.element)), None
        )
        if first and first.linked > 0.9 and first.element in layout.teasers:
            return True
    links = [block for block in blocks if block.linked > 0.7 and len(block.text) > 20]
    if len(links) < 3 or (size and metadata.is_article):
        return False
    among = sum(len(block.text) for block in links if layout.story.holds(block.element))
    if size < _STUB:
        return among > size and not photos
    # Summaries, each under a link, add up to as much text as an article has.
    listed = sum(before.linked > 0.9 and block in layout.core for before, block in pairwise(blocks))
    return listed >= max(3, 0.8 * len(layout.core))
