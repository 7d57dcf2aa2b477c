"""Turns the markup that WordPress stores into the HTML that it shows.

A stored post has shortcodes, such as `[caption]<img src="a.jpg"> Words[/caption]`, and blank lines in place
of paragraph tags.
"""

import html
import re
from collections.abc import Callable, Iterable

from tell.data.article import Photo
from tell.ingest.captions import BLOCK_TAGS, INLINE_TAGS

Attachments = Callable[[str | None], Iterable[Photo]]
"""From an id in the media library to its photo, if any. None asks for all those uploaded to the post."""

_HTML = re.compile(
    rf"</(?:{INLINE_TAGS}|{BLOCK_TAGS}|script|iframe)>|<br ?/?>"
    r"|<!-- ?(?:wp:|more|nextpage)|^[ \t]*<(?:p|div)[\s>]"
    r"|<div\s[\w-]+=|<img\s[^<>]{0,1000}src=[\"']?[^\s<>\"']*[./]",
    re.I | re.M,
)
_ANY_CASE_CODE = re.compile(r"\[(/?)([A-Za-z][\w-]{0,50})(?=/?\]|\s[\w-]{1,50} ?(=))")
_SHORTCODE = re.compile(r"\[(/?)([a-z][\w-]{0,50})((?:\s[^\[\]]{0,3000})?)/?\]")
# On a line of its own, these are no writer's brackets: [ad_block], [related /], [youtube https://...]
_LONE_CODE = re.compile(r"^\[[a-z][a-z\d-]*+(?:_[\w -]+/?| ?/|[ =]https?://[^\s\]]+)\][ \t\r]*$", re.M)
_ATTRIBUTE = re.compile(r"(?<![\w-])([\w-]{1,50}) ?= ?(?:\"([^\"]*)\"|'([^']*)'|[”“″]([^”“″]*)[”“″]|(\S+))")
_PICTURE = re.compile(r"(?:<a\s[^<>]*>\s*)?<img\s[^<>]*>(?:\s*</a>)?(?:\s*</span>)?", re.I)
_BRACKETS = str.maketrans({"[": "&#91;", "]": "&#93;"})  # which would end a shortcode early
_CAPTIONS = ("caption", "wp_caption")
_PLAYERS = ("embed", "video", "audio", "playlist")
_BUILT_IN = ("gallery", *_CAPTIONS, *_PLAYERS)


def has_markup(text: str) -> bool:
    """Whether it has HTML or shortcodes, unlike a text that says "[sic]" or mentions a <b> tag."""
    return bool(_HTML.search(text) or _LONE_CODE.search(text)) or any(
        closes or (name in _BUILT_IN and not rest) or _ATTRIBUTE.match(rest.strip())
        for closes, name, rest in _SHORTCODE.findall(_with_small_names(text))
    )


def _with_small_names(text: str) -> str:
    """[CAPTION] is a shortcode, and so is any name that has an end. [VIDEO] alone is a label."""
    closed = {"caption"} | {name.lower() for closes, name, _ in _ANY_CASE_CODE.findall(text) if closes}

    def small(code: re.Match[str]) -> str:
        name = code[2].lower()
        return code[0].lower() if name in closed or (code[3] and name in _BUILT_IN) else code[0]

    return _ANY_CASE_CODE.sub(small, text)


def shown_html(markup: str, attachments: Attachments) -> str:
    """Its paragraphs are divided by line breaks, which the reader of pages understands."""
    markup = _with_small_names(markup)
    has_paragraphs = re.search(r"<p[\s>]", markup, re.I)
    closed = {"caption"} | {name for closes, name, _ in _SHORTCODE.findall(markup) if closes}
    markup = _LONE_CODE.sub(lambda code: code[0] if code[0][1:-1] in closed else "", markup)
    markup = re.sub(r' caption="[^"\n]*"', lambda found: found[0].translate(_BRACKETS), markup)
    pieces = re.split(r"(?=\[caption[\s\]])", re.sub(r"\r\n?", "\n", markup))
    markup = _expanded("".join([pieces[0], *map(_with_end, pieces[1:])]), closed, attachments)
    line_end = r"\n[ \t]*\n" if has_paragraphs else r"\n"
    return re.sub(rf"(<[^<>]*>)|{line_end}", lambda found: found[1] or "<br>" * found[0].count("\n"), markup)


def _with_end(caption: str) -> str:
    """A caption whose end was deleted goes on to the end of its line."""
    return caption if "[/caption]" in caption else re.sub(r"(?=\n|\Z)", "[/caption]", caption, count=1)


def _figure(photo: Photo) -> str:
    caption = f"<figcaption>{photo.caption}</figcaption>" if photo.caption else ""
    return f'<figure><img src="{html.escape(photo.url or "")}">{caption}</figure>'


def _expanded(markup: str, closed: set[str], attachments: Attachments) -> str:
    pieces: list[str] = []
    opened: dict[str, tuple[int, dict[str, str]]] = {}  # by name: its place in `pieces`, and its attributes
    end = 0
    for code in _SHORTCODE.finditer(markup):
        closes, name, rest = code.groups()
        found = _ATTRIBUTE.findall(html.unescape(rest) if "&#8" in rest else rest)
        attributes = {key.lower(): "".join(values) for key, *values in found}
        if not (attributes or name in closed or (name in _BUILT_IN and not rest)):
            continue  # the writer's own brackets
        pieces.append(markup[end : code.start()])
        end = code.end()
        if not closes:
            opened[name] = len(pieces), attributes
            pieces.append("".join(map(_figure, _photos(name, attributes, attachments))))
        elif name in opened:
            start, attributes = opened.pop(name)
            opened = {key: each for key, each in opened.items() if each[0] < start}
            pieces[start + 1 :] = [_enclosed(name, attributes, "".join(pieces[start + 1 :]))]
    return "".join([*pieces, markup[end:]])


def _photos(name: str, attributes: dict[str, str], attachments: Attachments) -> list[Photo]:
    """Those that the shortcode itself names. Themes and page builders have their own for a picture."""
    if re.search("gallery|slideshow", name):
        ids = re.findall(r"\d+", "".join(attributes.get(key, "") for key in ("ids", "include", "images")))
        return [photo for key in ids or [None] for photo in attachments(key)]
    if not re.search("image|img|photo|picture", name):
        return []
    source = next(filter(None, map(attributes.get, ("src", "url", "image", "img", "id"))), "")
    photos = list(attachments(source)) if source.isdecimal() else [Photo(url=source)]
    return [Photo(url=each.url, caption=attributes.get("caption") or each.caption) for each in photos]


def _enclosed(name: str, attributes: dict[str, str], content: str) -> str:
    if name in _PLAYERS:
        return ""
    if name not in _CAPTIONS:
        if name == "media-credit":
            return f'{content}<cite class="credit">{attributes.get("name", "")}</cite>'
        # As a class, a name such as "pullquote" or "related" tells the reader of pages what this is.
        return f'<span class="{name}">{content}</span>'
    picture = _PICTURE.search(content)
    start, end = picture.span() if picture else (0, 0)
    # Before WordPress 3.4, the words were an attribute.
    words = f"{attributes.get('caption', '')} {content[:start]} {content[end:]}"
    return f"<figure>{content[start:end]}<figcaption>{words}</figcaption></figure>"
