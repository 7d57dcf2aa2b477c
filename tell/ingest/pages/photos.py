"""Chooses the article's own photos, and reads the captions that no name marks as such."""

import re
from collections.abc import Iterator
from itertools import islice

from tell.ingest.pages.addresses import Locator, is_distinctive
from tell.ingest.pages.blocks import Block
from tell.ingest.pages.captions import Wording, attribute_wording, is_control, read_wording
from tell.ingest.pages.credits import is_credit, split_credit
from tell.ingest.pages.figures import Figure, other_text
from tell.ingest.pages.layout import Layout
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, any_within, between, letters

_SMALLEST_UNCAPTIONED = 200
_LONGEST_UNMARKED = 500
_NEAR = 150
"""Characters of text between a photo and the article, for it to belong."""
_VIDEO_CAPTION = re.compile(r"(watch|video|listen|media caption)\b ?[:,|]", re.I)
_PHOTO_PAGE = re.compile(r"attachment|photo|image|picture|galler|slideshow|flickr|File:|/media/", re.I)


class PhotoChooser:
    def __init__(self, nodes: list[Node], blocks: list[Block], layout: Layout, headline: Node | None) -> None:
        self.blocks, self.layout, self.headline = blocks, layout, headline
        self.starts = [block.runs[0] for block in blocks]
        self.players = [node for node in nodes if node.has(Role.PLAYER)]

    def choose(self, figures: list[Figure], locator: Locator) -> Iterator[Figure]:
        """Completes the wording of those that it yields."""
        images = [figure.picture.node for figure in figures]
        for figure in figures:
            if figure.picture.node in self.layout.not_photos or not self._is_in_story(figure, locator):
                continue
            if not figure.words:
                self._read_unmarked(figure, images)
            if not self._is_poster(figure) and not self._is_aside(figure) and _is_photo(figure):
                yield figure

    def _is_in_story(self, figure: Figure, locator: Locator) -> bool:
        image, frame, body = figure.picture.node, figure.frame, self.layout.body
        top = self.headline if self.headline and self.headline.start < body.end else body
        is_lead = is_distinctive(figure.picture.name) and figure.picture.name in locator.declared
        in_story = self.layout.story.holds(image)
        if image.start < top.start:
            is_near = top.before - frame.before - frame.size <= _NEAR
            is_enclosed = in_story and self.layout.story.tag == "article"
            return is_enclosed or (is_near and (is_lead or bool(figure.words))) or (is_lead and in_story)
        if image.start < body.end:
            return True
        is_near = frame.before - body.before - body.size <= _NEAR // 10
        return in_story and (is_lead or (is_near and bool(figure.words)))

    def _is_poster(self, figure: Figure) -> bool:
        is_framed = figure.frame.tag == "figure" or figure.frame.size < _LONGEST_UNMARKED
        if is_framed and any_within(self.players, figure.frame):
            return True
        spoken = (node.text.strip() for each in figure.words for node in each.walk() if node.silent)
        return bool(_VIDEO_CAPTION.match(figure.wording.caption or "")) or any(
            text.lower().startswith(("media caption", "video caption")) for text in spoken
        )

    def _is_aside(self, figure: Figure) -> bool:
        """Some systems set a photo in an aside of its own, within the text."""
        aside = next((node for node in figure.frame.lineage() if node.tag == "aside"), None)
        if not aside or aside.holds(self.layout.body):
            return False
        is_alone = aside.size - sum(each.size for each in figure.words) < 10
        in_article = self.layout.body.holds(aside) or self.layout.story.tag == "article"
        return not (is_alone and in_article and figure.wording.caption)

    def _read_unmarked(self, figure: Figure, images: list[Node]) -> None:
        image = figure.picture.node
        for box in islice(image.lineage(), 8):
            is_shared = len(between(images, box.start, box.end)) > 1
            if is_shared or box.size > _LONGEST_UNMARKED or box.holds(self.layout.body):
                break
            if self.headline and box.holds(self.headline):
                break
            figure.frame = box
            inside = [self.blocks[place] for place in between(self.starts, box.start, box.end)]
            inside = [block for block in inside if not is_control(block.text)]
            if inside and not self._are_caption(inside, figure):
                figure.frame = image
                break
            if inside:
                figure.words = list(other_text(box, []))
                figure.wording = _wording(inside, box)
                figure.is_linked = all(block.linked > 0.9 for block in inside)
            if figure.wording.caption or box.tag == "figure":
                break
        if not figure.wording.caption:
            stored = attribute_wording(figure.frame.walk())
            figure.wording = Wording(stored.caption, figure.wording.credit or stored.credit)
        if not figure.wording.caption:
            self._read_next_block(figure, images)

    def _are_caption(self, blocks: list[Block], figure: Figure) -> bool:
        """Whether the text that shares a small box with a picture is about it."""
        box = figure.frame
        if box.tag == "figure" or box.has(Role.CAPTION):
            return True
        if len(blocks) > 3 or any(block.is_heading for block in blocks):
            return False
        if all(_looks_like_caption(block, figure) or block.holder.has(Role.CREDIT) for block in blocks):
            return True
        if box.tag in ("p", "li") or any(block in self.layout.core for block in blocks):
            return False
        if any(
            block.holder in self.layout.not_text and not block.holder.has(Role.CREDIT) for block in blocks
        ):
            return box.has(Role.FRAME) and self.layout.body.holds(box)
        follows = blocks[0].start > figure.picture.node.start and self.layout.body.holds(box)
        is_table = box.tag in ("table", "tbody", "tr", "td", "dl")
        return box.has(Role.FRAME) or (follows and (is_table or blocks[0].element.tag != "p"))

    def _read_next_block(self, figure: Figure, images: list[Node]) -> None:
        """Authors without a caption field type it under the picture."""
        image = figure.picture.node
        after = between(self.starts, figure.frame.end, self.layout.body.end)
        if not after:
            return
        block = self.blocks[after[0]]
        adjoins = block.runs[0].before == figure.frame.before + figure.frame.size
        is_free = (
            not between(images, image.start + 1, block.start) and block.holder not in self.layout.not_text
        )
        if adjoins and is_free and self.layout.body.holds(image) and _looks_like_caption(block, figure):
            caption, credit = split_credit(block.text)
            figure.wording = Wording(caption or None, credit or figure.wording.credit)
            figure.words = [*figure.words, *block.runs]


def _wording(blocks: list[Block], box: Node) -> Wording:
    if len(blocks) == 1:
        return read_wording([blocks[0].holder if box.holds(blocks[0].holder) else box])
    return read_wording([box])


def _looks_like_caption(block: Block, figure: Figure) -> bool:
    if len(block.text) > _LONGEST_UNMARKED or block.linked > 0.9:
        return False
    caption, credit = split_credit(block.text)
    is_alt = letters(caption) == letters(figure.picture.node.get("alt")) and not block.is_heading
    has_credit = credit and (is_credit(credit) or is_credit(block.text[len(caption) :].strip()))
    return bool(block.set_apart or is_alt or has_credit)


def _is_photo(figure: Figure) -> bool:
    """Unlike a link to another story, or an ornament."""
    link = figure.picture.node.link
    leads_away = link and not _PHOTO_PAGE.search(link)
    if figure.wording.caption:
        return not (figure.is_linked and link and (leads_away or not figure.wording.credit))
    return not leads_away and (figure.picture.width or _SMALLEST_UNCAPTIONED) >= _SMALLEST_UNCAPTIONED
