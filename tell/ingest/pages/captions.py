"""Reads a photo's caption and credit from the elements that hold them."""

import re
from collections.abc import Iterable, Sequence

from tell.common.files import letters
from tell.common.limits import FIELD_CHARACTERS
from tell.ingest.captions import Wording, plain_text
from tell.ingest.credits import bare_credit, is_credit, is_names, split_credit
from tell.ingest.pages.names import Role
from tell.ingest.pages.tree import Node, text_of, tidy

_CONTROL = re.compile(
    r"\W*((show|hide|toggle|close|open|view|expand|read|see|full|more) (the |full |all )?"
    r"(caption|more|less|image|photos?|gallery|size|screen|image in (fullscreen|gallery))"
    r"|(click (here )?to )?(enlarge|expand|zoom)( (this )?(image|photo))?|image caption|(image )?copyright"
    r"|image source|caption|credits?|image|photo|close|more|less|next|prev(ious)?|share|advertisement"
    r"|buy (this )?(photo|now)|(purchase|acquire) licensing rights|(image |photo )?\d+ ?(of|/)[ /]*\d+"
    r"|\[\+\])\W*",
    re.I,
)
_NEWS_SENTENCE = "The mayor opens the new bridge on Monday."
_ATTRIBUTE = re.compile(r"(?:data-(?:\w+-)?)?(caption|credit)")


def is_control(text: str) -> bool:
    """Whether it is the label of a button or a counter."""
    return len(text) < 50 and bool(_CONTROL.fullmatch(text))


def read_wording(captions: Sequence[Node], others: Sequence[Node] = ()) -> Wording:
    """`others` is the rest of the text that stands with the photo, where a credit may be."""
    texts: list[str] = []
    credits: list[str] = []
    for node in captions:
        shown, everything = _pieces(node, credits, Role.HIDDEN), _pieces(node, credits, Role.NONE)
        caption, credit = _split(_uncut(everything) or shown or everything)
        credits.append(credit or "")
        texts.append(caption)
    for node in others:
        text = tidy("".join(_pieces(node, credits, Role.NONE)))
        is_button = any(each.link for each in node.walk()) and len(text.split()) < 2  # "Facebook"
        is_name = is_names(text) and not node.link and len(text.split()) <= 5
        if not is_button and (is_name or is_credit(text)):
            credits.append(text)
    credit = next((each for each in map(bare_credit, credits) if any(map(str.isalpha, each))), None)
    caption = _without(_joined(texts), credit)
    return Wording(caption if letters(caption) else None, credit)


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
    is_long = len(markup) > FIELD_CHARACTERS.most
    return "" if is_long else tidy(plain_text(markup))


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
            credit = _spaced(each.text for each in node.walk(_is_unread) if each.text)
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


def _spaced(texts: Iterable[str]) -> str:
    """A style sheet may be all that parts two words."""
    return tidy(re.sub(r"(?<=[\w,:])\0(?=\w)", " ", "\0".join(texts)))


def _is_small(node: Node) -> bool:
    return node.end - node.start <= 40


def _is_label(node: Node) -> bool:
    return bool(node.children) and 0 < node.size < 50 and _is_small(node) and is_control(text_of(node))


def _is_unread(node: Node) -> bool:
    return node.silent or _is_label(node)


def _is_button(node: Node, top: Node) -> bool:
    # An emphasised "more" in the middle of a sentence is no button.
    at_edge = node.before == top.before or node.before + node.size == top.before + top.size
    return (at_edge or node.is_block or bool(node.attributes)) and _is_label(node)


def _is_named_credit(node: Node, top: Node) -> bool:
    if node.size > 300 or not _is_small(node):
        return False
    if not node.has(Role.CREDIT | Role.SOURCE):
        return node.is_block and node.size < top.size and is_credit(text_of(node))
    if not node.has(Role.CAPTION):
        # Inside the sentence, a cite is the title of a work, and an author is someone in the photo.
        is_last = node.before + node.size >= top.before + top.size - 1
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
        ended = re.search(r"\w\w[.!?][\"'”’)]?$", head) and not tail.endswith(".")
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
