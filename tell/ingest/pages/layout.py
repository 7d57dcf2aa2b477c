"""Finds where on the page the article is, and chooses its paragraphs."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import islice, pairwise

from tell.ingest.credits import has_agency, split_credit
from tell.ingest.pages.figures import is_byline, is_control
from tell.ingest.pages.tree import HEADINGS, Node, Role, TextBlock, any_within, between, common_ancestor
from tell.ingest.urls import is_url
from tell.text.words import is_photo_mark

_LARGEST_BOX = 500
_NOT_PHOTOS = Role.FOREIGN | Role.COMMENTS | Role.PLAYER
_NOT_TEXT = _NOT_PHOTOS | Role.FURNITURE | Role.HIDDEN | Role.CREDIT
# A node's trust says how far its text counts towards being the article, from 0 to 1.
# Class names mislead, so they alone rule nothing out.
_NEVER, _DOUBTFUL, _REDEEMED = 0.0, 0.15, 0.6
_FEW_CHARACTERS = 500
_NAMES = ("class", "data-testid", "data-component", "itemprop", "id")
_INTRODUCTION = re.compile(r"\b(intro|introduction|lead|lede)\b")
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
    r"\W*((additional )?(reporting|writing|editing|edited|written|compiled) by|with (files|reporting|inputs) "
    r"|(copyright|©|\(c\)) ?(©|\d{4})|a version of this|originally published|(have|got) a (news )?(tip|story)"
    r"|(this|the) (article|story|post|report|piece) (was|has been|first|originally|is (re)?published|appear)"
    r"|(correction|editor.s note|source|tags|topics|contributing)s?:|do you have a story"
    r"|(correction|clarification),? (\w+\.? )?\d"
    r"|(write to|contact|e-?mail|reach|follow) .{0,80}(@|https?:|on (twitter|x|facebook|instagram))"
    r"|for (more|the latest) .{0,60}(news|visit|follow|sign up)|get .{0,60}(inbox|newsletter))"
    r"|.*(\bcontributed (reporting|research|to this (report|story|article))|all rights reserved"
    r"|\b(writer|reporter|journalist)s? .{0,200}contributed\.$|can be reached (at|by)|\bour .{0,30}newsletter"
    r"|\bfollow (him|her|them|us|me) (on|at)|\b(e-?mail|twitter): ?\S*@)",
    re.I,
)


@dataclass(frozen=True)
class PageLayout:
    body: Node
    story: Node
    """Holds the headline and the body."""
    core: set[TextBlock]
    """The paragraphs that are marked up as most of the article's are."""
    usual_kind: str
    """The commonest `kind` among them."""
    not_text: set[Node]
    not_photos: set[Node]
    """These two hold the nodes whose text, and whose photos, are not the article's."""
    teasers: set[Node]
    """Boxes that advertise other stories."""


def find_layout(nodes: list[Node], blocks: list[TextBlock], headline: Node | None) -> PageLayout:
    """The article is the weightiest group of paragraphs that have the same path from the root."""
    # A trusted node holds the article, so what its class names suggest is ignored.
    trusted = set(headline.lineage()) if headline else set()
    trusted.update(node for node in nodes if node.tag in ("html", "body", "main"))
    paths = _paths(nodes)
    teasers = _find_teasers(blocks, headline)
    strangers = teasers | _other_stories(nodes, headline)
    trust = _trust(nodes, trusted, strangers)
    core = _core(blocks, paths, trust, headline)
    usual = Counter(kind(block.element) for block in core).most_common(1)[0][0] if core else ""
    body = _widened(core, usual, blocks, trust, headline) if core else _story(headline or nodes[0], None)
    around = reduce(common_ancestor, (block.holder for block in core)) if len(core) > 1 else body
    for container in {body, around, *map(_container, core)}:
        trusted.update(container.lineage())
    trusted.update(block.element for block in core if usual and kind(block.element) == usual)
    strangers |= _find_forms(nodes, trusted)
    not_text = _within(nodes, _NOT_TEXT, trusted, strangers)
    not_photos = _within(nodes, _NOT_PHOTOS, trusted, strangers)
    return PageLayout(body, _story(body, headline), set(core), usual, not_text, not_photos, teasers)


def kind(node: Node) -> str:
    """What elements made from one template share."""
    return re.sub(r"\d+", "", next(filter(None, map(node.get, _NAMES)), ""))


def _container(block: TextBlock) -> Node:
    """Text that only line breaks divide lies in its container directly."""
    element = block.element
    is_divided = element.tag != "p" and element.size > 1.5 * len(block.text)
    return element if is_divided else element.parent or element


def _story(body: Node, headline: Node | None) -> Node:
    both = common_ancestor(body, headline) if headline else body
    return _landmark(both, "article") or _landmark(both, "main") or both


def _landmark(node: Node, tag: str) -> Node | None:
    return next((each for each in node.lineage() if each.tag == tag), None)


def _paths(nodes: list[Node]) -> dict[Node, int]:
    """A number for each element with text, equal for those with like ancestors."""
    numbers: dict[tuple[int, str, str | int], int] = {}
    paths = {nodes[0]: -1}
    for node in nodes:
        if node.parent and node.size and node.children:
            is_unique = node.tag == "article" or (node.parent.tag == "body" and not kind(node))
            step = (paths[node.parent], node.tag, node.start if is_unique else kind(node))
            paths[node] = numbers.setdefault(step, len(numbers))
    return paths


def _trust(nodes: list[Node], trusted: set[Node], strangers: set[Node]) -> list[float]:
    """By each node's `start`. `strangers` are the nodes that belong to other stories."""
    trust = [1.0] * len(nodes)
    for node in nodes:
        level = trust[node.parent.start] if node.parent else 1
        if level and node.size and node not in trusted:
            if node in strangers or node.tag in ("nav", "footer", "dialog"):
                level = _NEVER
            elif node.has(Role.BODY) and level >= _DOUBTFUL:
                level = max(level, _REDEEMED)
            elif node.has(Role.COMMENTS) or node.tag == "aside":
                level = min(level, _DOUBTFUL / 8)
            elif node.has(_NOT_TEXT):
                level = min(level, _DOUBTFUL)
        trust[node.start] = level
    return trust


def _core(
    blocks: list[TextBlock], paths: dict[Node, int], trust: list[float], headline: Node | None
) -> list[TextBlock]:
    prose = [block for block in blocks if block.is_prose and trust[block.holder.start]]
    groups: dict[tuple[int, str], list[TextBlock]] = {}
    for block in prose:
        groups.setdefault((paths[_container(block)], block.element.tag), []).append(block)
    opening = [block for block in prose if not headline or block.start > headline.start][:3]
    home = headline and (_landmark(headline, "main") or _landmark(headline, "article"))

    def weight(group: list[TextBlock]) -> float:
        size = sum(len(block.text) for block in group)
        is_away = home and not home.holds(group[-1].element)
        is_doubted = trust[group[0].holder.start] <= _DOUBTFUL
        opens = len(group) > 1 and group[0] in opening
        # Where the article is missing, a footer's or a notice's few lines must not stand in for it.
        if size < _FEW_CHARACTERS and (is_away or (is_doubted and not (opens and len(group) > 2))):
            return 0
        total = sum(_weight(block, headline) * trust[block.holder.start] for block in group)
        return total * (2 if opens else 1) * (0.3 if is_away else 1)

    best = max(groups.values(), key=weight, default=[])
    return best if best and weight(best) else []


def _weight(block: TextBlock, headline: Node | None) -> float:
    weight = min(len(block.text), 1000) * (1 - block.linked)
    if headline:  # an article starts near its headline, and a long page may go on to other things
        distance = block.runs[0].before - headline.before
        weight *= 0.2 if distance < 0 else 1 / (1 + distance / 5000)
    return weight * (0.5 if block.element.tag in ("li", "dd") else 1)


def _widened(
    core: list[TextBlock], usual: str, blocks: list[TextBlock], trust: list[float], headline: Node | None
) -> Node:
    """The element around the core, and around the other parts of an article that adverts divide."""
    body = inner = reduce(common_ancestor, map(_container, core))
    limit = _story(body, headline)
    container = _container(core[0])
    least = min(trust[container.start], _REDEEMED)
    eligible = [
        block
        for block in blocks
        if trust[block.holder.start] >= least and (not headline or block.start > headline.start)
    ]
    starts = [block.runs[0] for block in eligible]

    def is_twin(block: TextBlock) -> bool:
        is_alike = usual and kind(block.element) == usual
        return bool(is_alike or (kind(container) and kind(_container(block)) == kind(container)))

    is_in_parts = len(set(map(_container, core))) > 1

    def adjoins(block: TextBlock, outer: Node) -> bool:
        """Whether it introduces the rest, or closes a run of slides or updates."""
        around = list(islice(block.element.lineage(), 3))
        is_usual = block.element.tag == "p" and kind(block.element) == usual
        if not (is_usual and block.is_sentence) or any(node.has(Role.STANDFIRST) for node in around):
            return False
        # A standfirst is set with the headline, and an introduction with the text under it.
        is_with_text = bool(headline and not outer.holds(headline))
        if block.start > inner.start:
            return is_with_text and is_in_parts
        return is_with_text or bool(_INTRODUCTION.search(kind(_container(block))))

    held = sum(len(block.text) for block in core)
    prose = other = 0
    while inner is not limit and (outer := inner.parent):
        places = (*between(starts, outer.start, inner.start), *between(starts, inner.end, outer.end))
        added = [eligible[place] for place in places]
        found = [
            block for block in added if block.is_prose and block.element.tag in ("p", core[0].element.tag)
        ]
        prose += sum(len(block.text) for block in found)
        other += sum(len(block.text) for block in added if not block.is_prose)
        is_named = outer.has(Role.BODY) and not (headline and outer.holds(headline))
        is_run = len(set(map(_container, found))) < len(found)  # unlike a biography, or comments
        is_opening = sum(block.start < inner.start for block in found) > 2  # unlike a standfirst
        is_more = (is_run or is_opening) and prose > max(0.3 * held, 3 * other)
        is_adjoined = any(adjoins(block, outer) for block in found)
        if (prose and is_named) or (found and (is_more or is_adjoined or any(map(is_twin, found)))):
            body, held, prose, other = outer, held + prose, 0, 0
        inner = outer
    return body


def _within(nodes: list[Node], roles: Role, trusted: set[Node], others: set[Node]) -> set[Node]:
    """The nodes that have one of these roles or are among `others`, and all that they hold."""
    found: set[Node] = set()
    for node in nodes:
        if node not in trusted and (node.parent in found or node.has(roles) or node in others):
            found.add(node)
    return found


def _find_teasers(blocks: list[TextBlock], headline: Node | None) -> set[Node]:
    """The small boxes around headings that link to other pages."""
    headings = [block.runs[0] for block in blocks if block.is_heading]
    prose = [block.runs[0] for block in blocks if block.is_prose and block.element.tag == "p"]
    teasers = set()
    for block in blocks:
        if block.is_heading and block.linked > 0.9 and block.element is not headline:
            box = block.element
            while (
                (outer := box.parent)
                and outer.size <= _LARGEST_BOX
                and len(between(headings, outer.start, outer.end)) == 1
                and not between(prose, outer.start, block.start)
                and len(between(prose, block.start, outer.end)) <= 2
                and outer.tag not in ("body", "main")
                and not outer.has(Role.BODY)
                and box.tag not in ("li", "article")
            ):
                box = outer
            teasers.add(box)
    return teasers


def _find_forms(nodes: list[Node], trusted: set[Node]) -> set[Node]:
    """The small boxes around fields to fill in, such as an offer of a newsletter."""
    forms = set()
    for box in nodes:
        if box.tag == "input" and box.get("type") in ("email", "password"):
            while (outer := box.parent) and outer.size <= _LARGEST_BOX and outer not in trusted:
                box = outer
            forms.add(box)
    return forms


def _other_stories(nodes: list[Node], headline: Node | None) -> set[Node]:
    """The articles that an endless page adds, each under a headline set just like the first."""
    if not headline:
        return set()
    shape = _shape(headline)
    stories = set()
    for node in nodes:
        if node.tag == headline.tag == "h1" and node.start > headline.end and _shape(node) == shape:
            shared = common_ancestor(headline, node)
            branch = next(each for each in node.lineage() if each.parent is shared)
            # A long read may head each of its sections with an h1.
            if branch is not node and branch.tag != "section" and shared.tag != "article":
                stories.add(branch)
    return stories


def _shape(node: Node) -> list[str]:
    return [node.get("class"), *(each.tag for each in node.lineage())]


def choose_paragraphs(blocks: list[TextBlock], layout: PageLayout, headline: Node | None) -> list[TextBlock]:
    """With subheadings and list items, and without standfirsts, bylines and end notes."""
    start = headline.end if headline and any(block.start >= headline.end for block in layout.core) else 0
    chosen = [
        block
        for block in blocks
        if layout.core
        and block.start >= start
        and layout.body.holds(block.element)
        and block.holder not in layout.not_text
        and _is_text(block)
    ]
    is_plain = sum(block.set_apart or block.bold for block in chosen) < len(chosen) / 2
    headed = _headed_boxes(layout)
    first = next((place for place, block in enumerate(chosen) if _opens(block, layout, headed)), len(chosen))
    last = len(chosen)
    while last > first + 1 and _is_end_note(chosen[last - 1], layout, is_plain):
        last -= 1
    over_links = {
        block
        for block, after in pairwise(blocks)
        if block.is_heading and after.linked > 0.7 and not after.is_prose
    }
    return [block for block in chosen[first:last] if block not in over_links]


def fragment_paragraphs(blocks: list[TextBlock], layout: PageLayout) -> list[TextBlock]:
    """A fragment is all story, so only what is plainly something else is left out."""
    chosen = [
        block
        for block in blocks
        if block.holder not in layout.not_text
        and (is_photo_mark(block.text) or _is_text(block))
        and not is_url(block.text)  # WordPress shows a video or a post in its place
    ]
    while len(chosen) > 1 and is_byline(chosen[0].text):
        del chosen[0]
    while len(chosen) > 1 and len(chosen[-1].text) < 500 and _END_NOTE.match(chosen[-1].text):
        chosen.pop()
    return chosen


def _is_text(block: TextBlock) -> bool:
    text = block.text
    if not any(map(str.isalnum, text)) or is_control(text) or (len(text) < 300 and _PLUG.match(text)):
        return False
    if _is_time_stamp(block):
        return False
    may_be_credit = (
        len(text) < 160 and not block.is_heading and (re.search("[:©(]| by ", text) or has_agency(text))
    )
    if may_be_credit and not split_credit(text)[0]:
        return False
    return block.is_prose or (block.linked <= 0.7 and block.element.tag not in ("td", "th"))


def _is_time_stamp(block: TextBlock) -> bool:
    """The line above an update of a live blog, with its time and its writer."""
    if block.is_prose or block.is_heading or block.element.tag in ("li", "dt"):
        return False
    is_marked = any(run.parent and run.parent.has(Role.DATE) for run in block.runs)
    return is_marked or (block.element.tag != "p" and bool(re.match(r"\d\d?:\d\d", block.text)))


def _opens(block: TextBlock, layout: PageLayout, headed: set[Node]) -> bool:
    """Whether it can be the first paragraph, unlike a standfirst, a byline or a list of key points."""
    if not block.is_prose or is_byline(block.text):
        return False
    if block.element.has(Role.STANDFIRST) and kind(block.element) != layout.usual_kind:
        return False
    is_loose = block.element.tag != "li" and headed.isdisjoint(block.element.lineage())
    return block in layout.core or (block.is_sentence and is_loose)


def _headed_boxes(layout: PageLayout) -> set[Node]:
    """The small parts of the body that have a heading of their own, and none of its usual paragraphs."""
    core = sorted((block.runs[0] for block in layout.core), key=lambda node: node.start)
    small = (box for box in layout.body.children if box.size < 1000 and not any_within(core, box))
    return {box for box in small if any(node.tag in (*HEADINGS, "header") for node in box.walk())}


def _is_end_note(block: TextBlock, layout: PageLayout, is_plain: bool) -> bool:
    is_quotation = any(node.tag == "blockquote" for node in block.element.lineage())
    stands_out = is_plain and (block.set_apart or block.bold) and not is_quotation
    if block.is_heading or stands_out or block.linked > 0.7:
        return True
    if len(block.text) < 500 and _END_NOTE.match(block.text):
        return True
    if block.element.tag == "li":
        return block.linked > 0.3 or any(node.tag == "a" for node in block.holder.lineage())
    is_usual = block.element.tag == "p" or (layout.usual_kind and kind(block.element) == layout.usual_kind)
    # Editors forget the last full stop, but a wire service's initials are short.
    is_whole = block.is_sentence or len(block.text.split()) > 8
    return not (block in layout.core or is_quotation or (is_usual and is_whole)) or block.text.endswith(":")
