"""Puts a page's headline, paragraphs and photos together as an Article, or says why it has none."""

import re
from bisect import bisect
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tell.common.errors import DataError
from tell.common.files import decode, letters, well_formed
from tell.common.limits import PAGE_BYTES
from tell.data.article import Article, Paragraph, Photo, check_article
from tell.ingest.captions import clean_photo, repaired
from tell.ingest.credits import bare_credit, split_credit
from tell.ingest.documents import foreign_format
from tell.ingest.pages.figures import Figure, Pairing, pair_captions, read_wording
from tell.ingest.pages.layout import PageLayout, choose_paragraphs, find_layout, fragment_paragraphs
from tell.ingest.pages.page_metadata import (
    PageMetadata,
    find_headline,
    published,
    read_page_metadata,
    title_of,
)
from tell.ingest.pages.pictures import Locator, find_pictures, is_distinctive
from tell.ingest.pages.story_photos import choose_photos
from tell.ingest.pages.tree import Node, Role, TextBlock, find_blocks, parse, text_of
from tell.ingest.urls import picture_name, web_address

Placed = tuple[int, Photo]
"""A photo, after its place among the page's nodes."""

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


def read_page(
    content: bytes | str,
    url: str | None = None,
    path: Path | None = None,
    uncaptioned: bool = False,
    *,
    charset: str | None = None,
) -> Article:
    """The page's main article. Raises DataError, with the reason, for a page that has none.

    `url` is where the page came from, and `charset` the encoding that its server declared. `path` is where it
    is saved: a photo whose file is in that folder gets a `path`. `uncaptioned` keeps photos without captions.
    """
    try:
        return check_article(_read(_page_text(content, charset), url, path, uncaptioned))
    except DataError as error:
        where, problem = path or url, str(error).rstrip(".")
        raise type(error)(f"{where}: {problem}." if where else f"{problem}.") from error


def _read(html: str, url: str | None, path: Path | None, uncaptioned: bool) -> Article:
    nodes = parse(html)
    metadata = read_page_metadata(nodes, html, url)
    headline = find_headline(nodes[0], metadata)
    title = title_of(headline, metadata)
    locator = _locator(metadata, path)

    pairing, blocks = _figures_and_blocks(nodes)
    layout = find_layout(nodes, blocks, headline)
    figures = list(choose_photos(pairing.figures, blocks, layout, headline, locator))
    photos = list(_photos(figures, locator))
    photos += _declared_photos(metadata, title, pairing.orphans, layout, locator, bool(photos))
    photos = _distinct(photos)

    paragraphs = choose_paragraphs(_without_captions(blocks, figures, photos), layout, headline)
    captioned = sum(photo.caption is not None for _, photo in photos)
    if reason := _refusal(title, paragraphs, captioned, blocks, layout, metadata):
        raise DataError(reason)
    return Article(
        _in_page_order(
            paragraphs, [(place, photo) for place, photo in photos if uncaptioned or photo.caption]
        ),
        title and repaired(title),
        url=metadata.url,
        date=published(metadata, layout.story, headline),
        extra={"language": metadata.language} if metadata.language else {},
    )


def read_fragment(html: str, url: str | None = None, path: Path | None = None) -> Article:
    """The HTML of a story alone, as a publishing system stores it. It has no menus to leave out."""
    nodes = parse(f"<article>{html}</article>")
    locator = _locator(read_page_metadata(nodes, "", url), path)
    pairing, blocks = _figures_and_blocks(nodes)
    headline = blocks[0].element if blocks and blocks[0].element.tag == "h1" else None
    layout = replace(find_layout(nodes, blocks, headline), body=nodes[0], story=nodes[0])
    figures = list(choose_photos(pairing.figures, blocks, layout, headline, locator))
    photos = _distinct(list(_photos(figures, locator)))
    blocks = _without_captions(blocks[1:] if headline else blocks, figures, photos)
    body = _in_page_order(fragment_paragraphs(blocks, layout), photos)
    return Article(body, repaired(text_of(headline)) if headline else None)


def _figures_and_blocks(nodes: list[Node]) -> tuple[Pairing, list[TextBlock]]:
    pairing = pair_captions(nodes[0], find_pictures(nodes[0]))
    words = {*pairing.captions, *(node for each in pairing.figures for node in each.words)}
    return pairing, find_blocks(nodes, words)


def _in_page_order(paragraphs: list[TextBlock], photos: list[Placed]) -> list[Paragraph | Photo]:
    items: list[tuple[int, Paragraph | Photo]] = [
        (each.start, Paragraph(repaired(each.text))) for each in paragraphs
    ]
    return [item for _, item in sorted([*items, *photos], key=lambda each: each[0])]


def _locator(metadata: PageMetadata, path: Path | None) -> Locator:
    addresses = filter(None, (web_address(image.url, metadata.base) for image in reversed(metadata.images)))
    declared = {picture_name(address): address for address in addresses}
    return Locator(metadata.base, Path(path).absolute().parent.resolve() if path else None, declared)


def _photos(figures: list[Figure], locator: Locator) -> Iterator[Placed]:
    for figure in figures:
        references = figure.picture.references()
        url = next(filter(None, map(locator.url, references)), None)
        file = next(filter(None, map(locator.file, references)), None)
        if url or file:
            caption, credit = figure.wording
            yield figure.picture.node.start, clean_photo(Photo(file, caption, url=url, credit=credit))


def _declared_photos(
    metadata: PageMetadata,
    title: str | None,
    orphans: list[Node],
    layout: PageLayout,
    locator: Locator,
    any_shown: bool,
) -> Iterator[Placed]:
    """Photos that a script would load. JSON-LD describes pictures that the page never captions, too."""
    shown = [node for node in orphans if layout.story.holds(node) and node not in layout.not_photos]
    wordings = {letters(read_wording([node]).caption or ""): node for node in shown}
    has_player = any(node.has(Role.PLAYER) for node in layout.story.walk() if node is not layout.story)
    for image in metadata.images:
        caption, credit = split_credit(image.caption)
        url = web_address(image.url, locator.base)
        if not url or not caption or letters(caption) == letters(title or ""):
            continue
        node = wordings.get(letters(caption))
        if node or not (any_shown or has_player or len(caption.split()) < 4):
            credit = (node and read_wording([node]).credit) or credit or bare_credit(image.credit) or None
            yield node.start if node else 0, clean_photo(Photo(None, caption, url=url, credit=credit))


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


def _without_captions(
    blocks: list[TextBlock], figures: list[Figure], photos: list[Placed]
) -> list[TextBlock]:
    """A caption may stand twice. Its bare words, away from the photo, are the text that it came from."""
    taken = {node for figure in figures for each in figure.words for node in each.walk()}
    blocks = sorted((block for block in blocks if block.runs[0] not in taken), key=lambda each: each.start)
    starts = [block.start for block in blocks]
    beside: set[tuple[int, str]] = set()
    captions, credited = set(), set()
    for place, photo in photos:
        caption, credit, after = (
            letters(photo.caption or ""),
            letters(photo.credit or ""),
            bisect(starts, place),
        )
        beside |= {(after - 1, caption), (after, caption)}
        captions.add(caption)
        credited |= {credit, caption + credit} if credit else set()

    def is_copy(index: int, text: str) -> bool:
        words, credit = split_credit(text) if len(text) < 1000 else (text, None)
        has_credit = letters(text) in credited or (credit and letters(words) in captions)
        return bool(letters(words) and (has_credit or (index, letters(words)) in beside))

    return [block for index, block in enumerate(blocks) if not is_copy(index, block.text)]


def _page_text(content: bytes | str, charset: str | None = None) -> str:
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


def _refusal(
    title: str | None,
    paragraphs: list[TextBlock],
    photos: int,
    blocks: list[TextBlock],
    layout: PageLayout,
    metadata: PageMetadata,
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


def _is_index(
    size: int, photos: int, blocks: list[TextBlock], layout: PageLayout, metadata: PageMetadata
) -> bool:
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
