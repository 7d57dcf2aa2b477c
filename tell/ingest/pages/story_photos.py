"""Chooses the article's own photos among a page's figures, and finds the captions that no name marks."""

import re
from collections.abc import Iterator
from itertools import islice

from tell.common.files import letters
from tell.ingest.credits import is_credit, is_names, split_credit
from tell.ingest.pages.figures import Figure, Wording, attribute_wording, is_control, read_wording
from tell.ingest.pages.layout import PageLayout, kind
from tell.ingest.pages.pictures import Locator, is_distinctive
from tell.ingest.pages.tree import Node, Role, TextBlock, any_within, between

_LONGEST_UNMARKED = 600
_SMALLEST_UNCAPTIONED = 200
_NEAR = 150
"""Characters of text between a photo and the headline below it."""
_VIDEO_CAPTION = re.compile(r"(watch|video|listen) ?[:|]|(media|video) caption|video\b.* \d\d?:\d\d$", re.I)
_PHOTO_PAGE = re.compile(r"attachment|photo|image|picture|galler|slideshow|flickr|File:|/media/", re.I)
_LONE_CREDIT = re.compile(r"\(?(photo|image|picture|credit)\b", re.I)
_PERSON_PAGE = re.compile(r"/(authors?|by|profiles?|staff|contributors?|columnists?)/")


def choose_photos(
    figures: list[Figure],
    blocks: list[TextBlock],
    layout: PageLayout,
    headline: Node | None,
    locator: Locator,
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


def _end_of_article(blocks: list[TextBlock], layout: PageLayout) -> int:
    """Photos may follow the last paragraph, until other text begins."""
    for block in blocks:
        is_other = block.is_heading or not (block.holder in layout.not_text or is_control(block.text))
        if block.start >= layout.body.end and is_other:
            return min(block.start, layout.story.end)
    return layout.story.end


def _is_placed(figure: Figure, layout: PageLayout, top: Node, end: int, is_lead: bool) -> bool:
    image, frame = figure.picture.node, figure.frame
    in_story = layout.story.holds(image)
    if image.start < top.start:
        is_near = top.before - frame.before - frame.size <= _NEAR
        is_enclosed = in_story and layout.story.tag == "article"
        return is_enclosed or (is_lead and (is_near or in_story)) or (is_near and bool(figure.words))
    return (
        image.start < layout.body.end or (in_story and is_lead) or (image.start < end and bool(figure.words))
    )


def _is_still(image: Node, layout: PageLayout) -> bool:
    return not any(node.has(Role.PLAYER) and node in layout.not_photos for node in image.lineage())


def _is_variant(figure: Figure) -> bool:
    return any(node.has(Role.VARIANT) for node in islice(figure.picture.node.lineage(), 6))


def _is_poster(figure: Figure, players: list[Node]) -> bool:
    labels = (node.text.strip() + ":" for each in figure.words for node in each.walk() if node.silent)
    is_labelled = any(_VIDEO_CAPTION.match(text) for text in (figure.wording.caption or "", *labels))
    return is_labelled or any_within(players, figure.frame)


def _is_aside(figure: Figure, layout: PageLayout) -> bool:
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
    # WordPress gives each upload a page of its own, and marks the link to it.
    has_own_page = any("attachment" in node.get("rel") for node in islice(figure.picture.node.lineage(), 3))
    leads_away = link and not (has_own_page or _PHOTO_PAGE.search(link))
    if _PERSON_PAGE.search(link) or any(
        node.tag == "address" for each in figure.words for node in each.walk() if not figure.wording.caption
    ):
        return False
    if figure.wording.caption:
        return not figure.is_linked or bool(figure.wording.credit and not figure.frame.link)
    return not leads_away and (figure.picture.width or _SMALLEST_UNCAPTIONED) >= _SMALLEST_UNCAPTIONED


class UnmarkedCaptions:
    def __init__(
        self, figures: list[Figure], blocks: list[TextBlock], layout: PageLayout, headline: Node | None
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
        taken: set[TextBlock] = set()
        for box in islice(figure.frame.lineage(), 8):
            is_shared = len(between(self.images, box.start, box.end)) > 1
            has_story = box.holds(self.layout.body) or (self.headline and box.holds(self.headline))
            if is_shared or has_story or box.size > _LONGEST_UNMARKED:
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

    def _are_caption(self, blocks: list[TextBlock], box: Node, figure: Figure, is_lead: bool) -> bool:
        """Whether the text that shares a small box with a picture is about it."""
        layout = self.layout
        if box.tag == "figure" or box.has(Role.CAPTION):
            return True
        if len(blocks) > 3:
            return False
        plain = [block for block in blocks if not (block.holder.has(Role.CREDIT) or is_credit(block.text))]
        if any(block.is_heading for block in plain):
            # A caption may be set as a heading. A section's own has no credit, no full stop, and text below.
            is_worded = (
                len(plain) < len(blocks) or plain[0].text.endswith(".") or split_credit(plain[0].text)[1]
            )
            return len(plain) == 1 and not plain[0].linked and bool(is_worded or box.has(Role.FRAME))
        if "ImageObject" in box.get("itemtype"):
            return True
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

    def _next_block(self, figure: Figure) -> TextBlock | None:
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
        is_small_heading = block.element.tag in ("h4", "h5", "h6") and block.text.endswith(".")
        following = self.blocks[after[1]] if len(after) > 1 else block
        is_credited = (
            following is not block
            and not between(self.images, block.start, following.start)
            and len(block.text) < _LONGEST_UNMARKED / 2
            and _LONE_CREDIT.match(following.text)
            and is_credit(following.text)
        )
        is_caption = is_text and (
            is_small_heading or is_credited or _looks_like_caption(block, figure, trusts_italics)
        )
        return block if adjoins and is_free and is_caption else None


def _add(figure: Figure, wording: Wording, blocks: list[TextBlock]) -> None:
    figure.wording = Wording(wording.caption, figure.wording.credit or wording.credit)
    figure.words = [*figure.words, *(run for block in blocks for run in block.runs)]
    figure.is_linked = bool(blocks) and all(block.linked > 0.9 for block in blocks)


def _wording(blocks: list[TextBlock], box: Node) -> Wording:
    holders = [block.holder if box.holds(block.holder) else box for block in blocks]
    wording = read_wording(holders if box not in holders else [box])
    # A name laid over a picture is its credit, unless it is the name of what the picture shows.
    is_overlay = len(blocks) == 1 and holders[0].tag in ("span", "small") and box.tag != "figure"
    if is_overlay and wording.caption and not wording.credit and is_names(wording.caption):
        return Wording(None, wording.caption)
    return wording


def _looks_like_caption(block: TextBlock, figure: Figure, trusts_italics: bool = True) -> bool:
    if (
        len(block.text) > _LONGEST_UNMARKED
        or block.linked > 0.9
        or block.text.lower().startswith(("editor", "by "))
    ):
        return False
    caption, credit = split_credit(block.text)
    is_alt = letters(caption) == letters(figure.picture.alt) and not block.is_heading
    has_credit = credit and (is_credit(credit) or is_credit(block.text[len(caption) :].strip()))
    return bool((block.set_apart and trusts_italics) or is_alt or has_credit)
