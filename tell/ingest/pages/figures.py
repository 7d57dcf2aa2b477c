"""Pairs each element that is named as a caption with its picture, and reads its words and credit."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from typing import NamedTuple

from tell.common.files import letters
from tell.common.limits import FIELD_CHARACTERS
from tell.ingest.captions import Wording, bare_credit, is_credit, is_names, plain_text, split_credit
from tell.ingest.pages.pictures import Picture, find_pictures
from tell.ingest.pages.tree import HEADINGS, TEXT, Node, Role, between, common_ancestor, text_of, tidy, within

_CONTROL = re.compile(
    r"\W*((show|hide|toggle|close|open|view|expand|read|see|full|more) (the |full |all )?"
    r"(caption|more|less|image|photos?|gallery|size|screen|image in (fullscreen|gallery))"
    r"|(click (here )?to )?(enlarge|expand|zoom)( (this )?(image|photo))?|image caption|(image )?copyright"
    r"|image source|caption|credits?|image|photo|close|more|less|next|prev(ious)?|share|advertisement"
    r"|buy (this )?(photo|now)|(purchase|acquire) licensing rights|(image |photo )?\d+ ?(of|/)[ /]*\d+"
    r"|\[\+\])\W*",
    re.I,
)
_BYLINE = re.compile(
    r"(?:By|BY|(?:Written|Words|Story|Reported) by) ([^,]+)"
    r"|(?:Published|Updated|Posted|Last updated)\b.{0,30}\d"
)
_NEWS_SENTENCE = "The mayor opens the new bridge on Monday."
_ATTRIBUTE = re.compile(r"(?:data-(?:\w+-)?)?(caption|credit)")
_LABELS = 120
"""Characters of buttons, counters and credits that may stand between a picture and its caption."""
_MOST_COPIES = 6
_LONGEST_CAPTION = 2000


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


class Pairing(NamedTuple):
    figures: list[Figure]
    """One for each picture, captioned or not, in page order."""
    words: set[Node]
    """Every caption, and the other text that belongs to a figure."""
    orphans: list[Node]
    """Captions with no picture."""


def pair_captions(root: Node) -> Pairing:
    pictures = find_pictures(root)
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
        places = [place for place in within(images, frame) if place in free]
        rest = frame.size - sum(each.size for each in own)
        # A tight frame has little text besides its captions, so all of that text is about its pictures.
        is_tight = rest <= _LABELS or (frame.tag == "figure" and rest <= 4 * _LABELS)
        is_alone = len(within(captions, frame)) == len(own)
        for group, words in _units(places, images, own, is_tight, headlines):
            whole = is_tight and len(words) == len(own) and is_alone
            others = _other_text(frame, words) if whole else _credit_beside(words)
            figures.append(_figure(pictures[group[0]], words, list(others), frame if whole else None))
            for place in group:
                del free[place]
    figures += [Figure(picture, picture.node) for picture in free.values()]
    figures.sort(key=lambda figure: figure.picture.node.start)
    return Pairing(figures, {*captions, *(node for each in figures for node in each.words)}, orphans)


def _captions(root: Node, images: list[Node]) -> Iterator[Node]:
    """The outermost ones. WordPress also calls the box around a picture and its caption "wp-caption"."""
    end = 0
    for node in root.walk(lambda node: not node.size):
        if node.start >= end and node.has(Role.CAPTION) and _fits_a_caption(node):
            is_box = _lists_captions(node) or (node.tag != "figcaption" and within(images, node))
            if not is_box and node.tag not in ("html", "body", "article", "main", "h1"):
                end = node.end
                yield node


def _fits_a_caption(node: Node) -> bool:
    """An element with more text is a wrapper, whatever its class says, or lacks its end tag."""
    is_one_text = node.tag == "figcaption" and sum(child.is_block for child in node.children) < 3
    return node.size <= (FIELD_CHARACTERS.most if is_one_text else _LONGEST_CAPTION)


def _lists_captions(node: Node) -> bool:
    """Some galleries keep their captions apart from their pictures."""
    is_list = node.tag in ("ul", "ol") or "captions" in node.get("class")
    return is_list and sum(child.has(Role.CAPTION) for child in node.children[:9]) > 1


def _frame(caption: Node, images: list[Node], players: list[Node]) -> Node | None:
    """The smallest element that holds the caption and a picture."""
    for node in caption.lineage():
        if within(images, node):
            return node
        # The caption of a video, a table or a chart, or of a picture that a script would load.
        has_more = (node.size > caption.size + _LABELS and not _lists_captions(node)) or node.tag == "table"
        if node is not caption and (node.tag == "figure" or within(players, node) or has_more):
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
    return image is last or common_ancestor(image, last).size == 0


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
    if not (frame and frame.tag == "figure"):
        others = [each for each in others if each.tag not in ("p", TEXT) or each.role or each.size <= 30]
    return Figure(picture, frame or picture.node, wording, [*captions, *others], is_linked)


def _credit_beside(captions: list[Node]) -> Iterator[Node]:
    first, last = captions[0], captions[-1]
    siblings = first.parent.children if first.parent else []
    for place in between(siblings, first.start - 10, last.end + 3):
        node = siblings[place]
        touches = node.before == last.after or node.after == first.before
        if touches and node.size and node.has(Role.CREDIT) and not node.has(Role.CAPTION):
            yield node


def _is_in_heading(run: Node) -> bool:
    return any(node.tag in HEADINGS and not node.has(Role.CREDIT) for node in islice(run.lineage(), 4))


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


def read_wording(captions: Sequence[Node], others: Sequence[Node] = ()) -> Wording:
    """`others` is the rest of the text that stands with the photo, where a credit may be."""
    texts: list[str] = []
    credits: list[str] = []
    for node in captions:
        shown, everything = _pieces(node, credits, Role.HIDDEN), _pieces(node, credits, Role.NONE)
        caption, credit = _split(_uncut(everything) or shown or everything)
        credits.append(credit or "")
        texts.append(caption)
    if len(texts) > 1 and not any(credits):  # one of the lines may be a bare name
        if _is_signed(texts[0], texts[-1]):
            credits.append(texts.pop())
        elif texts[0].isupper() and _is_signed(texts[-1], texts[0]):
            credits.append(texts.pop(0))
    for node in others:
        text = tidy("".join(_pieces(node, credits, Role.NONE)))
        is_button = any(each.link for each in node.walk()) and len(text.split()) < 2  # "Facebook"
        is_name = is_names(text) and not node.link and len(text.split()) <= 5
        if not is_button and (is_name or is_credit(text)):
            credits.append(text)
    credit = next((each for each in map(bare_credit, credits) if any(map(str.isalpha, each))), None)
    caption = _without(_joined(texts), credit)
    is_dated = any(each.tag == "time" for node in captions for each in node.walk())
    # Under a writer's portrait, or in place of a credit.
    if is_byline(caption) or (is_dated and is_names(caption)):
        return Wording(None, credit or (None if re.search(r"\d", caption) else bare_credit(caption)))
    return Wording(caption if letters(caption) else None, credit)


def _is_signed(caption: str, last: str) -> bool:
    """Whether the last line under a photo, which is an element of its own, is a bare credit."""
    is_name = is_names(last) and len(last.split()) <= 3 and not last.endswith(".")
    return is_name and len(caption.split()) > 5 and not is_names(caption)


def attribute_wording(nodes: Iterable[Node]) -> Wording:
    """What a script or a style sheet would show from attributes such as data-caption."""
    found: dict[str, str] = {}
    for node in nodes:
        for name, value in node.attributes.items():
            # WordPress copies its library's caption into data-image-caption, shown or not.
            if (kind := _ATTRIBUTE.fullmatch(name)) and "data-image-meta" not in node.attributes:
                found.setdefault(kind[1], plain(value))
    caption, credit = split_credit(found.get("caption", ""))
    return Wording(caption if " " in caption else None, bare_credit(found.get("credit", "")) or credit)


def plain(markup: str) -> str:
    """The text of a value that may hold HTML. Empty if it is too long to be a caption or a title."""
    return "" if len(markup) > FIELD_CHARACTERS.most else tidy(plain_text(markup))


def _pieces(top: Node, credits: list[str], unseen: Role) -> list[str]:
    """The caption's runs of text. Elements named as credits go to `credits`."""
    pieces: list[str] = []
    stack: list[Node | None] = [top]
    mark = None  # where the text after the last credit starts
    while stack:
        node = stack.pop()
        if node is None or node.tag == "br":
            pieces.append(" ")
        elif node.silent or (node is not top and node.has(unseen)):
            continue
        elif node is not top and _is_button(node, top):
            pieces.append(" Credit: " if re.search("credit|copyright|source", text_of(node), re.I) else "")
        elif node.size and _is_named_credit(node, top):
            runs = (each.text for each in node.walk(lambda each: each.silent or _is_label(each)) if each.text)
            # A style sheet may be all that parts two words.
            credit = tidy(re.sub(r"(?<=[\w,:])\0(?=\w)", " ", "\0".join(runs)))
            # The photographer and the agency may each have an element.
            gap = "".join(pieces[mark : mark + 9]) if mark is not None else "x"
            if not letters(gap) and letters(credit) not in letters(credits[-1]):
                credit = tidy(credits.pop() + (gap or " ") + credit)
            credits.append(credit)
            mark = len(pieces) + 1
            pieces.append(" ")
        else:
            edge = [None] if node.is_block else []
            stack.extend([*edge, *reversed(node.children), *edge])
            pieces += [node.text] if node.text else []
    pieces = [piece for piece in pieces if piece]
    return [] if is_control(text := tidy("".join(pieces))) or not text else pieces


def _uncut(pieces: list[str]) -> list[str]:
    """The whole caption, where it follows a copy that is cut short."""
    start, *rest = re.split(r"\.\.\.|…", tidy("".join(pieces)), maxsplit=1)
    place = rest[0].find(start[:20]) if rest and len(start) >= 20 else -1
    return [rest[0][place:]] if place >= 0 else []


def _is_small(node: Node) -> bool:
    return node.end - node.start <= 40


def _is_label(node: Node) -> bool:
    return bool(node.children) and 0 < node.size < 50 and _is_small(node) and is_control(text_of(node))


def _is_button(node: Node, top: Node) -> bool:
    # An emphasised "more" in the middle of a sentence is no button.
    at_edge = node.before == top.before or node.after == top.after
    return (at_edge or node.is_block or bool(node.attributes)) and _is_label(node)


def _is_named_credit(node: Node, top: Node) -> bool:
    if node.size > 300 or not _is_small(node):
        return False
    is_last = node.after >= top.after - 1
    if not node.has(Role.CREDIT | Role.SOURCE):
        if not (node.is_block or (node.tag == "small" and is_last)) or node.size == top.size:
            return False
        text = text_of(node)
        return is_credit(text) or (is_last and _is_signed(text_of(top).removesuffix(text), text))
    if not node.has(Role.CAPTION):
        # Inside the sentence, a cite is the title of a work, and an author is someone in the photo.
        return is_last or node.has(Role.CREDIT) or node.tag not in ("cite", "a")
    # "caption-credit" may be the credit, or the box around both.
    inner = (each for each in node.walk() if each is not node and each.size)
    if not node.has(Role.CREDIT) or any(each.has(Role.CAPTION | Role.CREDIT) for each in inner):
        return False
    return node.size < top.size or is_names(bare_credit(text_of(node)))


def _split(pieces: list[str]) -> tuple[str, str | None]:
    """A credit often has an element of its own, which shows where it starts."""
    shown = [piece for piece in pieces if piece.strip()]
    if len(shown) > 1 and "/" in shown[0] and is_credit(first := tidy(shown[0])):
        rest = tidy("".join(pieces[pieces.index(shown[0]) + 1 :]))
        if rest[:1].isupper() and not is_names(rest):
            return split_credit(rest)[0], first
    for place in range(max(len(pieces) - 6, 1), len(pieces)):
        head, tail = tidy("".join(pieces[:place])), tidy("".join(pieces[place:]))
        has_stop = re.search(r"\w\w[.!?][\"'”’)]?$", head) and not tail.endswith(".")
        # After a few words, as in "Man of the match. <b>Tom Okafor</b>", a name is the photo's subject.
        ended = has_stop and (len(head.split()) > 5 or " " not in (pieces[place - 1][-1], pieces[place][0]))
        # In brackets, or with no space before it, a name stands apart as it would after a full stop.
        is_glued = re.fullmatch(r"[a-z][A-Z]", pieces[place - 1][-1] + pieces[place][0])
        is_apart = (is_glued or tail.startswith("(")) and split_credit(f"{_NEWS_SENTENCE} {tail}")[1]
        unfinished = re.search(r"(\b(of|by|the|an?|at|in|to|for|from|and|with|via)|[:/,(\[©])$", head, re.I)
        if head and tail[:1] not in ".,;:)" and not unfinished and not is_credit(head):
            whole_credit = split_credit(f"{head} {tail}")[1] or ""
            if (is_credit(tail) or is_apart or (ended and is_names(tail))) and len(whole_credit) <= len(tail):
                caption, credit = split_credit(head.rstrip(" |/-–—"))
                return caption, credit or tail
    glued = "".join(
        f" {piece}" if re.search(r"[a-z][.!?]$", last[-2:]) and piece[0].isupper() else piece
        for last, piece in zip(["", *pieces], pieces, strict=False)
    )
    return split_credit(tidy(glued))


def _joined(texts: list[str]) -> str:
    """Pages repeat a caption, whole or cut short, for other screen sizes."""
    kept: list[str] = []
    for text in sorted(texts, key=len, reverse=True):
        if not any(letters(text) in letters(longer) for longer in kept):
            kept.append(text)
    return " ".join(sorted(kept, key=texts.index))


def _without(caption: str, credit: str | None) -> str:
    """Some captions end with the words of the credit that follows them."""
    for ending in (f"({credit})", f". {credit}") if credit else ():
        if caption.endswith(ending):
            return caption[: -len(ending.lstrip("."))].rstrip()
    return "" if caption == credit else caption.strip(" |/")


def is_control(text: str) -> bool:
    """Whether it is the label of a button or a counter."""
    return len(text) < 50 and bool(_CONTROL.fullmatch(text))


def is_byline(text: str) -> bool:
    byline = _BYLINE.match(text) if len(text) < 120 else None
    if not byline or not byline[1]:
        return bool(byline)
    # "By Ivo Marsh, political editor", unlike "By Monday, the river had fallen."
    has_full_name = is_names(byline[1]) and " " in byline[1] and not text.endswith(".")
    return has_full_name or is_names(text[byline.start(1) :])
