"""Says why a page is not an article."""

import re

from tell.ingest.pages.blocks import Block
from tell.ingest.pages.layout import Layout
from tell.ingest.pages.metadata import Metadata

_STUB = 700
"""An article of more characters than this is taken as whole, whatever else the page says."""
_PAYWALL = re.compile(
    r"(subscribe|sign in|log in|register|account|subscription)\b.{0,40} to (continue|keep|read|unlock|access)"
    r"|to (continue|keep) reading\b.{0,40}(subscri|sign|log|regist)|(continue|keep) reading (with|your article)"
    r"|(for|to) (paid |paying )?(subscribers|members) only|(is for|reserved for|exclusive to) (paid |our )?subscribers"
    r"|(reached|used) (your|all).{0,30}(limit|free)|subscribe to unlock",
    re.I,
)
_ERROR = re.compile(
    r"\W*((error )?(40[134]|410|50[023])\b\W*($|error|not found|forbidden|page|service|bad|internal)"
    r"|(page |file |article )?not found\W*$|page not found|access denied\W*$|forbidden$|just a moment\W*$"
    r"|attention required|are you a (robot|human)\W*$|verify(ing)? you are human|before you continue)",
    re.I,
)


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
    if size < _STUB and any(_PAYWALL.search(block.text[:500]) for block in in_story):
        return "the article is behind a paywall, and only its start is here. Save it while signed in"
    if _is_index(size, photos, blocks, layout, metadata):
        return "this is a list of stories, not an article. Give each story's own page"
    if not paragraphs and not (title and photos > 1):
        return "the page has no article text. If a script adds the text, save the page from a browser"
    return None


def _is_index(size: int, photos: int, blocks: list[Block], layout: Layout, metadata: Metadata) -> bool:
    teasers = set(layout.teasers)
    if len(teasers) >= 3 and layout.core and not metadata.is_article:
        # A blog's front page may give each story in full, under a heading that links to it.
        around = next((node for node in layout.body.lineage() if node.tag == "article"), None)
        first = next((block for block in blocks if around and around.holds(block.element)), None)
        if first and first.element in teasers and first.element.tag != "h1":
            return True
    links = [block for block in blocks if block.linked > 0.7 and len(block.text) > 20]
    if len(links) < 3 or photos > 1:
        return False
    if not size:
        return True
    is_listed = len(teasers) >= 3 and any(
        teasers.intersection(each.element.lineage()) for each in layout.core
    )
    among = sum(len(block.text) for block in links if layout.story.holds(block.element))
    return not metadata.is_article and (is_listed or (size < _STUB and not photos and among > size))
