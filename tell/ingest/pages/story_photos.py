"""Chooses the article's own photos among a page's figures, and finds the captions that no name marks."""

import re
from bisect import bisect
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tell.common.files import letters
from tell.data.article import Photo
from tell.ingest.captions import Wording, bare_credit, clean_photo, is_credit, is_names, split_credit
from tell.ingest.pages.figures import Figure, Pairing, attribute_wording, is_control, read_wording
from tell.ingest.pages.layout import PageLayout, TextBlock
from tell.ingest.pages.page_metadata import PageMetadata
from tell.ingest.pages.pictures import Locator, is_distinctive
from tell.ingest.pages.tree import Node, Role, between, within
from tell.ingest.urls import picture_name, web_address

Placed = tuple[int, Photo]
"""A photo, after its place among the page's nodes."""

_LONGEST_UNMARKED = 600
_SMALLEST_UNCAPTIONED = 200
_NEAR = 150
"""Characters of text between a photo and the headline below it."""
_VIDEO_CAPTION = re.compile(r"(watch|video|listen) ?[:|]|(media|video) caption|video\b.* \d\d?:\d\d$", re.I)
_PHOTO_PAGE = re.compile(r"attachment|photo|image|picture|galler|slideshow|flickr|File:|/media/", re.I)
_LONE_CREDIT = re.compile(r"\(?(photo|image|picture|credit)\b", re.I)
_PERSON_PAGE = re.compile(r"/(authors?|by|profiles?|staff|contributors?|columnists?)/")


def choose_photos(
    pairing: Pairing, layout: PageLayout, metadata: PageMetadata, path: Path | None
) -> tuple[list[Placed], list[TextBlock]]:
    """The article's photos, and the page's text without their captions. `path` is where the page is saved."""
    locator = Locator(metadata.base, path, [image.url for image in metadata.images])
    photos: list[Placed] = []
    taken: set[Node] = set()
    for figure in _own_figures(pairing.figures, layout, locator):
        taken.update(node for each in figure.words for node in each.walk())
        references, (caption, credit) = figure.picture.references(), figure.wording
        url = next(filter(None, map(locator.url, references)), None)
        file = next(filter(None, map(locator.file, references)), None)
        if url or file:
            photos.append((figure.picture.node.start, Photo(file, caption, url=url, credit=credit)))
    photos += _declared_photos(metadata, pairing.orphans, layout, any_shown=bool(photos))
    photos = _distinct([(place, clean_photo(photo)) for place, photo in photos])
    return photos, _without_copies([block for block in layout.blocks if block.runs[0] not in taken], photos)


def _own_figures(figures: list[Figure], layout: PageLayout, locator: Locator) -> Iterator[Figure]:
    """Completes the wording of those that it yields."""
    unmarked, headline = UnmarkedCaptions(figures, layout), layout.headline
    players = [node for node in layout.story.walk() if node.has(Role.PLAYER)]
    top = headline if headline and headline.start < layout.body.end else layout.body
    end = _end_of_article(layout)
    # A picture that opens the same page as a headline does is that story's.
    links = (block for block in layout.blocks if block.linked > 0.9 and len(block.text) > 25)
    stories = {block.runs[0].link for block in links if not (headline and headline.holds(block.runs[0]))}
    captions: set[str | None] = set()
    for figure in figures:
        image, name = figure.picture.node, figure.picture.name
        is_lead = is_distinctive(name) and name in locator.declared
        # The page's declared picture with a caption is the article's, even in a box called "promo".
        is_vouched = is_lead and figure.wording.caption and not image.link and layout.story.holds(image)
        in_player = any(node.has(Role.PLAYER) and node in layout.not_photos for node in image.lineage())
        if image in layout.not_photos and (in_player or not is_vouched):
            continue
        if (image.link and image.link in stories) or not _is_placed(figure, layout, top, end, is_lead):
            continue
        if not figure.wording.caption:
            unmarked.read(figure, is_lead)
        caption = figure.wording.caption
        is_variant = any(node.has(Role.VARIANT) for node in islice(image.lineage(), 6))
        is_copy = caption and caption in captions and is_variant
        if not (is_copy or _is_poster(figure, players) or _is_aside(figure, layout)) and _is_photo(figure):
            captions.add(caption)
            yield figure


def _end_of_article(layout: PageLayout) -> int:
    """Photos may follow the last paragraph, until other text begins."""
    for block in layout.blocks:
        is_other = block.is_heading or not (block.holder in layout.not_text or is_control(block.text))
        if block.start >= layout.body.end and is_other:
            return min(block.start, layout.story.end)
    return layout.story.end


def _is_placed(figure: Figure, layout: PageLayout, top: Node, end: int, is_lead: bool) -> bool:
    image, frame = figure.picture.node, figure.frame
    in_story = layout.story.holds(image)
    if image.start < top.start:
        is_near = top.before - frame.after <= _NEAR
        is_enclosed = in_story and layout.story.tag == "article"
        return is_enclosed or (is_lead and (is_near or in_story)) or (is_near and bool(figure.words))
    follows_text = image.start < end and bool(figure.words)
    return image.start < layout.body.end or follows_text or (in_story and is_lead)


def _is_poster(figure: Figure, players: list[Node]) -> bool:
    labels = (node.text.strip() + ":" for each in figure.words for node in each.walk() if node.silent)
    is_labelled = any(_VIDEO_CAPTION.match(text) for text in (figure.wording.caption or "", *labels))
    return is_labelled or bool(within(players, figure.frame))


def _is_aside(figure: Figure, layout: PageLayout) -> bool:
    """Some systems set a photo in an aside of its own, within the article."""
    aside = figure.frame.closest("aside")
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
    is_signed = any(node.tag == "address" for each in figure.words for node in each.walk())
    if _PERSON_PAGE.search(link) or (is_signed and not figure.wording.caption):
        return False
    if figure.wording.caption:
        return not figure.is_linked or bool(figure.wording.credit and not figure.frame.link)
    return not leads_away and (figure.picture.width or _SMALLEST_UNCAPTIONED) >= _SMALLEST_UNCAPTIONED


def _declared_photos(
    metadata: PageMetadata, orphans: list[Node], layout: PageLayout, any_shown: bool
) -> Iterator[Placed]:
    """Photos that a script would load. JSON-LD describes pictures that the page never captions, too."""
    shown = [node for node in orphans if layout.story.holds(node) and node not in layout.not_photos]
    wordings = {letters(read_wording([node]).caption or ""): node for node in shown}
    has_player = any(node.has(Role.PLAYER) for node in layout.story.walk() if node is not layout.story)
    for image in metadata.images:
        caption, credit = split_credit(image.caption)
        url = web_address(image.url, metadata.base)
        if not url or not caption or letters(caption) == letters(metadata.title or ""):
            continue
        node = wordings.get(letters(caption))
        if node or not (any_shown or has_player or len(caption.split()) < 4):
            credit = (node and read_wording([node]).credit) or credit or bare_credit(image.credit) or None
            yield node.start if node else 0, Photo(None, caption, url=url, credit=credit)


def _distinct(photos: list[Placed]) -> list[Placed]:
    """Lightboxes and carousels repeat a photo. The first captioned copy stays."""
    seen: set[tuple[str, str | None]] = set()
    kept = []
    for place, photo in sorted(photos, key=lambda each: (each[1].caption is None, each[0])):
        address = photo.url or str(photo.path)
        name = picture_name(address)
        picture = name if is_distinctive(name) else address
        key = (name if photo.caption else picture, photo.caption)
        if key not in seen:
            kept.append((place, photo))
        seen.update([key, (picture, None)])
    return kept


def _without_copies(blocks: list[TextBlock], photos: list[Placed]) -> list[TextBlock]:
    """A caption may stand twice. Its bare words, away from the photo, are the text that it came from."""
    starts = [block.start for block in blocks]
    beside: set[tuple[int, str]] = set()
    captions, credited = set(), set()
    for place, photo in photos:
        caption, credit = letters(photo.caption or ""), letters(photo.credit or "")
        after = bisect(starts, place)
        beside |= {(after - 1, caption), (after, caption)}
        captions.add(caption)
        credited |= {credit, caption + credit} if credit else set()

    def is_copy(index: int, text: str) -> bool:
        words, credit = split_credit(text) if len(text) < 1000 else (text, None)
        has_credit = letters(text) in credited or (credit and letters(words) in captions)
        return bool(letters(words) and (has_credit or (index, letters(words)) in beside))

    return [block for index, block in enumerate(blocks) if not is_copy(index, block.text)]


class UnmarkedCaptions:
    """Finds captions by where they stand and how they are set, where no tag or class names them."""

    def __init__(self, figures: list[Figure], layout: PageLayout) -> None:
        self.layout, self.blocks = layout, layout.blocks
        self.starts = [block.runs[0] for block in layout.blocks]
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
            is_shared = len(within(self.images, box)) > 1
            has_story = any(each and box.holds(each) for each in (self.layout.body, self.layout.headline))
            if is_shared or has_story or box.size > _LONGEST_UNMARKED:
                return
            inside = [self.blocks[place] for place in within(self.starts, box)]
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
            text = plain[0].text
            is_worded = len(plain) < len(blocks) or text.endswith(".") or split_credit(text)[1]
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
        is_paragraph = any(each.element.tag == "p" and each.kind == layout.usual_kind for each in plain)
        if box.has(Role.FRAME):
            return has_credit or not is_paragraph or (len(plain) == 1 and plain[0].element.parent is box)
        is_table = box.tag in ("table", "tbody", "tr", "td", "dl")
        follows = plain[0].start > figure.picture.node.start
        is_likely = is_table or is_lead or is_credited or layout.body.holds(box)
        return follows and is_likely and (has_credit or not is_paragraph)

    def _next_block(self, figure: Figure) -> TextBlock | None:
        """Authors without a caption field type it under the picture."""
        after = between(self.starts, figure.frame.end, self.layout.body.end)
        if not after:
            return None
        block = self.blocks[after[0]]
        adjoins = block.runs[0].before == figure.frame.after
        is_free = not between(self.images, figure.picture.node.start + 1, block.start)
        is_text = block.holder not in self.layout.not_text and not block.element.has(Role.STANDFIRST)
        # Italics under a lead photo are as often a standfirst or an editor's note.
        trusts_italics = self.layout.body.holds(figure.frame) and not block.is_heading
        is_small_heading = block.element.tag in ("h4", "h5", "h6") and block.text.endswith(".")
        is_credited = len(after) > 1 and self._is_credited(block, self.blocks[after[1]])
        is_caption = is_small_heading or is_credited or _looks_like_caption(block, figure, trusts_italics)
        return block if adjoins and is_free and is_text and is_caption else None

    def _is_credited(self, block: TextBlock, following: TextBlock) -> bool:
        if between(self.images, block.start, following.start) or len(block.text) >= _LONGEST_UNMARKED / 2:
            return False
        return bool(_LONE_CREDIT.match(following.text)) and is_credit(following.text)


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
    is_note = block.text.lower().startswith(("editor", "by "))
    if is_note or len(block.text) > _LONGEST_UNMARKED or block.linked > 0.9:
        return False
    caption, credit = split_credit(block.text)
    is_alt = letters(caption) == letters(figure.picture.alt) and not block.is_heading
    has_credit = credit and (is_credit(credit) or is_credit(block.text[len(caption) :].strip()))
    return bool((block.set_apart and trusts_italics) or is_alt or has_credit)
