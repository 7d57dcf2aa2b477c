"""Pairs each element that is named as a caption with the picture that it describes."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise

from tell.ingest.pages.captions import Wording, attribute_wording, read_wording
from tell.ingest.pages.names import Role
from tell.ingest.pages.pictures import Picture, merged
from tell.ingest.pages.tree import HEADINGS, TEXT, Node, any_within, between

_LABELS = 120
"""Characters of buttons, counters and credits that may stand between a picture and its caption."""
_MOST_COPIES = 6
_LONGEST_CAPTION = 2000
"""An element with more text is a wrapper, whatever it is called."""


@dataclass(eq=False)
class Figure:
    picture: Picture
    frame: Node
    """The element that holds the picture with its words, else the picture itself."""
    wording: Wording = field(default_factory=Wording)
    words: list[Node] = field(default_factory=list)
    """The elements and runs of text that belong to it, and so are no paragraphs."""
    is_linked: bool = False
    """Its caption is a link to another page."""


@dataclass
class Pairing:
    figures: list[Figure]
    """One for each picture, captioned or not, in page order."""
    captions: list[Node]
    orphans: list[Node]
    """Captions with no picture."""


def pair_captions(root: Node, pictures: list[Picture]) -> Pairing:
    pictures = merged(pictures)
    images = [picture.node for picture in pictures]
    captions = list(_captions(root, images))
    players = [node for node in root.walk() if node.has(Role.PLAYER)]
    headlines = [node for node in root.walk() if node.tag == "h1"]
    frames: dict[Node | None, list[Node]] = {}
    for caption in captions:
        frames.setdefault(_frame(caption, images, players), []).append(caption)
    orphans = frames.pop(None, [])
    free = dict(enumerate(pictures))
    figures: list[Figure] = []
    # Inner frames choose first, so a gallery's own caption cannot take a slide's picture.
    for frame in sorted(filter(None, frames), key=lambda node: node.end - node.start):
        own = frames[frame]
        places = [place for place in between(images, frame.start, frame.end) if place in free]
        rest = frame.size - sum(each.size for each in own)
        is_tight = rest <= _LABELS or (frame.tag == "figure" and rest <= 4 * _LABELS)
        is_alone = len(between(captions, frame.start, frame.end)) == len(own)
        for group, words in _units(places, images, own, is_tight, headlines):
            whole = is_tight and len(words) == len(own) and is_alone
            others = _other_text(frame, words) if whole else _credit_beside(words)
            figures.append(_figure(pictures[group[0]], words, list(others), frame if whole else None))
            for place in group:
                del free[place]
    figures += [Figure(picture, picture.node) for picture in free.values()]
    return Pairing(sorted(figures, key=lambda figure: figure.picture.node.start), captions, orphans)


def _captions(root: Node, images: list[Node]) -> Iterator[Node]:
    """The outermost ones. WordPress also calls the box around a picture and its caption "wp-caption"."""
    end = 0
    for node in root.walk(lambda node: not node.size):
        if node.start >= end and node.has(Role.CAPTION) and node.size <= _LONGEST_CAPTION:
            is_box = _lists_captions(node) or (node.tag != "figcaption" and any_within(images, node))
            if not is_box and node.tag not in ("html", "body", "article", "main", "h1"):
                end = node.end
                yield node


def _lists_captions(node: Node) -> bool:
    """Some galleries keep their captions apart from their pictures."""
    is_list = node.tag in ("ul", "ol") or "captions" in node.get("class")
    return is_list and sum(child.has(Role.CAPTION) for child in node.children[:9]) > 1


def _frame(caption: Node, images: list[Node], players: list[Node]) -> Node | None:
    for node in caption.lineage():
        if any_within(images, node):
            return node
        # The caption of a video, a table or a chart, or of a picture that a script would load.
        has_more = (node.size > caption.size + _LABELS and not _lists_captions(node)) or node.tag == "table"
        if node is not caption and (node.tag == "figure" or any_within(players, node) or has_more):
            return None
    return None


def _units(
    places: list[int], images: list[Node], captions: list[Node], is_tight: bool, headlines: list[Node]
) -> Iterator[tuple[list[int], list[Node]]]:
    """Groups of pictures, each with its captions. A caption of several pictures goes to the first."""
    if is_tight and len(places) == 1:
        yield places, captions[:_MOST_COPIES]
        return
    place_of = {images[place]: place for place in places}
    items = sorted([*place_of, *captions], key=lambda node: node.start)
    runs = [list(run) for _, run in groupby(items, key=place_of.__contains__)]
    captions_lead = is_tight and items[0] not in place_of and items[-1] in place_of
    for first, second in pairwise(runs):
        shown, words = (second, first) if captions_lead else (first, second)
        if shown[0] not in place_of:
            continue
        if not is_tight:
            words = [each for each in words[:_MOST_COPIES] if _adjoins(shown[-1], each, words, headlines)]
            shown = [each for each in shown if each.before == shown[-1].before]
            shown = [each for each in shown if len(shown) == len(words) or _is_beside(each, shown[-1])]
        if len(shown) == len(words):  # a row of pictures above a row of captions
            yield from (([place_of[image]], [each]) for image, each in zip(shown, words, strict=True))
        elif words:
            yield [place_of[image] for image in shown], words[:_MOST_COPIES]


def _adjoins(image: Node, caption: Node, captions: list[Node], headlines: list[Node]) -> bool:
    earlier = sum(each.size for each in captions[:_MOST_COPIES] if each.start < caption.start)
    is_under_headline = between(headlines, image.start, caption.start)
    return caption.before - image.before - earlier <= (4 * _LABELS if is_under_headline else _LABELS // 3)


def _is_beside(image: Node, last: Node) -> bool:
    """Whether two pictures share a small box, and do not merely follow each other in the text."""
    return image is last or next(node for node in image.lineage() if node.holds(last)).size == 0


def _figure(picture: Picture, captions: list[Node], others: list[Node], frame: Node | None) -> Figure:
    wording = read_wording(captions, others)
    if frame and not wording.caption:
        stored = attribute_wording(frame.walk())
        wording = Wording(stored.caption, wording.credit or stored.credit)
    # The figcaption may hold the credit alone, beside a caption that has no name.
    unnamed = [each for each in others if not each.role and not each.link and each.size > 15]
    if unnamed and not wording.caption and read_wording(captions).credit:
        wording = Wording(read_wording(unnamed).caption, wording.credit)
        captions = [*captions, *unnamed] if wording.caption else captions
    runs = [run for each in captions for run in each.walk() if run.tag == TEXT]
    is_linked = sum(run.size for run in runs if run.link) > 0.9 * sum(run.size for run in runs)
    is_linked |= any(run.link and _is_in_heading(run) for run in runs)
    # A short paragraph may share a box with a photo.
    others = [each for each in others if (frame and frame.tag == "figure") or not _is_paragraph(each)]
    return Figure(picture, frame or picture.node, wording, [*captions, *others], is_linked)


def _credit_beside(captions: list[Node]) -> Iterator[Node]:
    first, last = captions[0], captions[-1]
    siblings = first.parent.children if first.parent else []
    for place in between(siblings, first.start - 10, last.end + 3):
        node = siblings[place]
        touches = node.before == last.before + last.size or node.before + node.size == first.before
        if touches and node.size and node.has(Role.CREDIT) and not node.has(Role.CAPTION):
            yield node


def _is_in_heading(run: Node) -> bool:
    return any(node.tag in HEADINGS and not node.has(Role.CREDIT) for node in islice(run.lineage(), 4))


def _is_paragraph(node: Node) -> bool:
    return node.tag in ("p", TEXT) and not node.role and node.size > 30


def _other_text(frame: Node, captions: list[Node]) -> Iterator[Node]:
    """The parts of a frame that have text of their own, outside its captions."""
    stack = [frame]
    while stack:
        node = stack.pop()
        if not node.size or node in captions or (node.tag in HEADINGS and not node.has(Role.CREDIT)):
            continue
        has_text = node.tag == TEXT or any(child.tag == TEXT and child.size for child in node.children)
        is_part = has_text or node.has(Role.CREDIT | Role.SOURCE)
        if node is not frame and is_part and not any(node.holds(each) for each in captions):
            yield node
        else:
            stack.extend(reversed(node.children))
