"""Says why something is not a page, or a page not an article."""

import re
from itertools import pairwise

from tell.common.errors import DataError
from tell.common.files import decode, well_formed
from tell.common.limits import PAGE_BYTES
from tell.ingest.documents import foreign_format
from tell.ingest.pages.blocks import Block
from tell.ingest.pages.layout import Layout
from tell.ingest.pages.metadata import Metadata

_DECLARED = re.compile(rb"<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=[\s\"']{0,9}([\w-]+)", re.I)
_OTHER_FORMATS = {
    "JSON": r"\{\s*\"|\[\s*[{\"]",
    "a WordPress export or a drawing": r"(<\?[^>]*>\s*|<!--[^>]*>\s*)*<(rss|svg)\b",
    "a single-file web archive": r"(From|MIME-Version): |bplist",
    "binary data": r"[^<]*[\x00-\x08]",
}
_TAG = re.compile(r"<(!doctype html|html|head|body|article|main|div|p|h1|table|figure)[\s>]", re.I)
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


def page_text(content: bytes | str, charset: str | None = None) -> str:
    """Raises DataError unless it is HTML."""
    PAGE_BYTES.check(len(content), "the page")
    if problem := foreign_format(content):
        raise DataError(problem)
    if isinstance(content, bytes):
        declared = _DECLARED.search(content[:65536])
        try:
            content = decode(content, charset or (declared and declared[1].decode()) or None)
        except UnicodeDecodeError:
            raise DataError(
                "this is binary data, not an HTML page. Save the article's page as HTML"
            ) from None
    text = well_formed(content).lstrip("\ufeff").strip()
    if not text:
        raise DataError("the page is empty. Save or fetch it again")
    for name, start in _OTHER_FORMATS.items():
        if re.match(start, text[:1000]):
            raise DataError(f"this is {name}, not an HTML page. Save the article's page as HTML")
    if not _TAG.search(text):
        raise DataError("this is not an HTML page. Save the article's page as HTML")
    return text


def refusal(
    title: str | None,
    paragraphs: list[Block],
    photos: int,
    blocks: list[Block],
    layout: Layout,
    metadata: Metadata,
) -> str | None:
    """`photos` counts those with captions, which can make an article without paragraphs."""
    size = sum(len(block.text) for block in paragraphs)
    if size < _STUB and any(_ERROR.match(each) for each in [title or "", *metadata.titles]):
        return f"this is an error page or a check for robots ('{title}'). Save the article from a browser"
    in_story = (block for block in blocks if layout.story.holds(block.element) or not size)
    is_locked = str(metadata.story.get("isAccessibleForFree")).lower() == "false" and size < _STUB / 2
    is_barred = size < _STUB and any(_PAYWALL.search(block.text[:500]) for block in in_story)
    if is_barred or (is_locked and photos < 2):
        return "the article is behind a paywall, and only its start is here. Save it while signed in"
    if _is_index(size, photos, blocks, layout, metadata):
        return "this is a list of stories, not an article. Give each story's own page"
    if not paragraphs and not (title and photos > 1):
        return "the page has no article text. If a script adds the text, save the page from a browser"
    return None


def _is_index(size: int, photos: int, blocks: list[Block], layout: Layout, metadata: Metadata) -> bool:
    if len(layout.teasers) >= 3 and not metadata.is_article:
        # A blog's front page may give each story in full, under a heading that links to it.
        inner = min(layout.core, key=lambda block: block.start).element if layout.core else layout.body
        around = next((node for node in inner.lineage() if node.tag == "article"), None)
        first = next(
            (each for each in blocks if around and around.holds(each.element) and each.is_heading), None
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
