"""Chooses the article's own photos among a page's figures."""

import re
from collections.abc import Iterator
from itertools import islice

from tell.ingest.pages.addresses import Locator, is_distinctive
from tell.ingest.pages.blocks import Block
from tell.ingest.pages.captions import is_control
from tell.ingest.pages.figures import Figure
from tell.ingest.pages.layout import Layout
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, any_within
from tell.ingest.pages.unmarked import UnmarkedCaptions

_SMALLEST_UNCAPTIONED = 200
_NEAR = 150
"""Characters of text between a photo and the headline below it."""
_VIDEO_CAPTION = re.compile(r"(watch|video|listen) ?[:|]|(media|video) caption|video\b.* \d\d?:\d\d$", re.I)
_PHOTO_PAGE = re.compile(r"attachment|photo|image|picture|galler|slideshow|flickr|File:|/media/", re.I)
_PERSON_PAGE = re.compile(r"/(authors?|by|profiles?|staff|contributors?|columnists?)/")


def choose_photos(
    figures: list[Figure], blocks: list[Block], layout: Layout, headline: Node | None, locator: Locator
) -> Iterator[Figure]:
    """Completes the wording of those that it yields."""
    unmarked = UnmarkedCaptions(figures, blocks, layout, headline)
    players = [node for node in layout.story.walk() if node.has(Role.PLAYER)]
    top = headline if headline and headline.start < layout.body.end else layout.body
    end = _end_of_article(blocks, layout)
    # A picture that opens the same page as a headline does is that story's.
    links = (block for block in blocks if block.linked > 0.9 and len(block.text) > 25)
    stories = {block.runs[0].link for block in links if not (headline and headline.holds(block.runs[0]))}
    captions: set[str | None] = set()
    for figure in figures:
        image, name = figure.picture.node, figure.picture.name
        is_lead = is_distinctive(name) and name in locator.declared
        # The page's declared picture with a caption is the article's, even in a box called "promo".
        is_vouched = is_lead and figure.wording.caption and not image.link and layout.story.holds(image)
        if image in layout.not_photos and not (is_vouched and _is_still(image, layout)):
            continue
        if (image.link and image.link in stories) or not _is_placed(figure, layout, top, end, is_lead):
            continue
        if not figure.wording.caption:
            unmarked.read(figure, is_lead)
        caption = figure.wording.caption
        is_copy = caption and caption in captions and _is_variant(figure)
        if not (is_copy or _is_poster(figure, players) or _is_aside(figure, layout)) and _is_photo(figure):
            captions.add(caption)
            yield figure


def _end_of_article(blocks: list[Block], layout: Layout) -> int:
    """Photos may follow the last paragraph, until other text begins."""
    for block in blocks:
        is_other = block.is_heading or not (block.holder in layout.not_text or is_control(block.text))
        if block.start >= layout.body.end and is_other:
            return min(block.start, layout.story.end)
    return layout.story.end


def _is_placed(figure: Figure, layout: Layout, top: Node, end: int, is_lead: bool) -> bool:
    image, frame = figure.picture.node, figure.frame
    in_story = layout.story.holds(image)
    if image.start < top.start:
        is_near = top.before - frame.before - frame.size <= _NEAR
        is_enclosed = in_story and layout.story.tag == "article"
        return is_enclosed or (is_lead and (is_near or in_story)) or (is_near and bool(figure.words))
    return (
        image.start < layout.body.end or (in_story and is_lead) or (image.start < end and bool(figure.words))
    )


def _is_still(image: Node, layout: Layout) -> bool:
    return not any(node.has(Role.PLAYER) and node in layout.not_photos for node in image.lineage())


def _is_variant(figure: Figure) -> bool:
    return any(node.has(Role.VARIANT) for node in islice(figure.picture.node.lineage(), 6))


def _is_poster(figure: Figure, players: list[Node]) -> bool:
    labels = (node.text.strip() + ":" for each in figure.words for node in each.walk() if node.silent)
    is_labelled = any(_VIDEO_CAPTION.match(text) for text in (figure.wording.caption or "", *labels))
    return is_labelled or any_within(players, figure.frame)


def _is_aside(figure: Figure, layout: Layout) -> bool:
    """Some systems set a photo in an aside of its own, within the article."""
    aside = next((node for node in figure.frame.lineage() if node.tag == "aside"), None)
    if not aside or aside.holds(layout.body):
        return False
    is_alone = aside.size - sum(each.size for each in figure.words) < 10
    in_article = layout.body.holds(aside) or (layout.story.tag == "article" and layout.story.holds(aside))
    return not (is_alone and in_article and figure.wording.caption)


def _is_photo(figure: Figure) -> bool:
    """Unlike a link to another story, an advert, a writer's portrait or an ornament."""
    link = figure.picture.node.link or ""
    leads_away = link and not _PHOTO_PAGE.search(link)
    if _PERSON_PAGE.search(link):
        return False
    if figure.wording.caption:
        return not figure.is_linked or bool(figure.wording.credit and not figure.frame.link)
    return not leads_away and (figure.picture.width or _SMALLEST_UNCAPTIONED) >= _SMALLEST_UNCAPTIONED
