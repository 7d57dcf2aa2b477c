"""Finds a page's pictures, however they are loaded, and the address and saved file of each."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tell.ingest.pages.tree import Node, Role
from tell.ingest.urls import LONGEST_ADDRESS, picture_name, web_address

ENOUGH_WIDTH = 2048
"""A wider rendition costs more to fetch, and no encoder sees the difference."""
ICON_WIDTH = 100
PARTS_FOLDER = (
    r"[_.-](?i:files|archivos|arquivos|bestanden|bylos|datoteke|dateien|dosyalar|elemei|failid|fails|fajlovi"
    r"|ficheiros|fichiers|file|filer|fitxategiak|fitxers|pliki|soubory|tiedostot)"
)
"""What browsers add to a page's name for the folder of its parts, in their users' languages."""

_USUAL_WIDTH = 700
_MOST_RENDITIONS = 100
_IMAGE_TAGS = ("img", "amp-img", "picture")
_NO_PICTURES = ("script", "svg", "template", "video", "audio", "iframe", "link", "input")
_LAZY = re.compile(r"data-([\w-]*src[\w-]*|original|lazy|lazyload|url|image|img|bg|echo|full)|lazy-?src")
_ON_OTHER_TAGS = ("itemid", "src", "image", "image-url")
_IMAGE_FILE = re.compile(r"\.(jpe?g|png|webp|avif|gif)\b", re.I)
_ANY_IMAGE = re.compile(r"(?:^|(?<=\"))[^\s\"{}]+\.(?:jpe?g|png|webp|avif)\b[^\s\"]*", re.I)
_STAND_IN = re.compile(
    r"(^|[-_.])(placeholder|spacer|spinner|loader|lazy-?load|1x1)([-_.\d]|$)|\.svg$|gr[ae]y[-_]line"
    r"|^(blank|pixel|transparent|trans|clear|empty|loading|lazy|grey|gray|fallback|missing-image)[-_\dx]*$"
)
_NO_ADDRESS = re.compile(r"data:|blob:|about:|javascript:|#|.*\{", re.I)
_PREVIEW = re.compile("placeholder|blur|lqip", re.I)
_BACKGROUND = re.compile(r"background(?:-image)?\s*:[^;(]{0,80}url\(\s*['\"]?([^'\")]+)", re.I)
# An address may hold commas, so a candidate ends at white space, as in the HTML standard.
_CANDIDATE = re.compile(r"[\s,]*(\S+?)(?:,(?=\s|https?://)|$|\s+(?:(\d{1,5}(?:\.\d+)?)([wx]))?[^,]*)")
_WIDTH_IN_ADDRESS = re.compile(r"(?:[?&]w(?:idth)?=|[/,]w_)(\d{2,4})\b")
_SAVED_FOLDER = re.compile(rf"(\./)?[^/:]+{PARTS_FOLDER}/[^/]+$")


class Rendition(NamedTuple):
    reference: str
    width: float
    """Declared or guessed."""


@dataclass(frozen=True, eq=False)
class Picture:
    node: Node
    renditions: list[Rendition]
    width: float | None = None
    """As laid out, if the page says."""

    @cached_property
    def name(self) -> str:
        return picture_name(self.references()[0])

    @property
    def alt(self) -> str:
        return next((node.get("alt") for node in self.node.walk() if node.get("alt")), "")

    def references(self) -> list[str]:
        """The best first."""
        ranked = sorted(self.renditions, key=lambda each: (max(ENOUGH_WIDTH - each.width, 0), each.width))
        return [each.reference for each in ranked]


def find_pictures(root: Node) -> list[Picture]:
    """In page order, without icons and the stand-ins of lazy loading."""
    pictures: list[Picture] = []
    for node in root.walk(lambda node: node.tag in _NO_PICTURES):
        if not node.attributes and node.tag != "picture":
            continue
        picture = _picture(node)
        if not picture or (picture.width or ICON_WIDTH) < ICON_WIDTH:
            continue
        outer = pictures[-1] if pictures and pictures[-1].node.holds(node) else None
        if outer and outer.node.tag in _IMAGE_TAGS:
            continue
        if outer:  # a wrapper's attributes count only where it has no image
            pictures.pop()
        pictures.append(picture)
    return _merged(pictures)


def _merged(pictures: list[Picture]) -> list[Picture]:
    """Joins neighbours that are one picture, such as a blurred preview, the image and a noscript copy."""
    distinct: list[Picture] = []
    for picture in pictures:
        if distinct and len(distinct[-1].renditions) < _MOST_RENDITIONS and _is_copy(picture, distinct[-1]):
            last = distinct.pop()
            renditions = picture.renditions + (last.renditions if last.name == picture.name else [])
            picture = Picture(last.node, renditions, picture.width)
        distinct.append(picture)
    return distinct


def _is_copy(picture: Picture, last: Picture) -> bool:
    if picture.node.before != last.node.before or picture.node.start - last.node.end >= 8:
        return False
    if _in_noscript(picture.node):
        return not _in_noscript(last.node)
    is_preview = _PREVIEW.search(last.node.get("class")) and not _PREVIEW.search(picture.node.get("class"))
    return bool(is_preview) or (picture.name == last.name and picture.alt in ("", last.alt))


def _in_noscript(node: Node) -> bool:
    return node.silent and bool(node.closest("noscript"))


def _picture(node: Node) -> Picture | None:
    if node.tag in _IMAGE_TAGS:
        inner = node.walk(lambda each: each.tag in ("picture", "amp-img"))  # those are other pictures
        parts = [each for each in inner if each.tag in (*_IMAGE_TAGS, "source")]
        image = next((each for each in parts if each.tag in ("img", "amp-img")), node)
        renditions = [each for part in parts for each in _renditions(part)]
        if not renditions and node.parent and _IMAGE_FILE.search(enlarged := node.parent.get("href")):
            renditions = list(filter(_is_real, [_rendition(enlarged)]))
        return Picture(node, renditions, _width(image, renditions)) if renditions else None
    if node.size > 1000 or node.has(Role.PLAYER) or node.tag in ("html", "body", "a", "button"):
        return None
    written = [*_BACKGROUND.findall(node.get("style")), *map(node.get, _ON_OTHER_TAGS)]
    if node.tag == "meta" and node.parent and "ImageObject" in node.parent.get("itemtype"):
        written = [node.get("content")] if node.parent.has(Role.FRAME) else []
    found = [*_lazy(node), *(_rendition(each) for each in written if each)]
    found = [each for each in found if _IMAGE_FILE.search(each.reference) and _is_real(each)]
    return Picture(node, found) if found else None


def _renditions(node: Node) -> list[Rendition]:
    if late := list(filter(_is_real, _lazy(node))):
        return late
    listed = list(_srcset(node.get("srcset")))
    plain = _rendition(node.get("src"))
    if listed and node.tag != "source":  # src is then a fallback, though it may be the one file saved
        plain = plain._replace(width=0)
    if real := list(filter(_is_real, [*listed, plain])):
        return real
    # Loaders name their attributes freely, and some fill them with JSON.
    stored = (value for name, value in node.attributes.items() if name.startswith("data-"))
    found = (_ANY_IMAGE.search(value[:LONGEST_ADDRESS].replace("\\/", "/")) for value in stored)
    return list(filter(_is_real, (_rendition(each[0]) for each in found if each)))


def _lazy(node: Node) -> Iterator[Rendition]:
    for name, value in node.attributes.items():
        if _LAZY.fullmatch(name[:50]) and re.search(r"[/.]", value) and not value.startswith(("{", "[")):
            if "srcset" in name:
                yield from _srcset(value)
            elif not re.search("fallback|error", name):
                scale = 0.1 if re.search("low|small|thumb|mobile", name) else 1
                yield _rendition(value, 2 if re.search("hi|large|full|retina", name) else scale)


def _srcset(value: str) -> Iterator[Rendition]:
    if "data:" not in value[:20]:
        for candidate in islice(_CANDIDATE.finditer(" ".join(value.split()).strip(", ")), _MOST_RENDITIONS):
            reference, number, unit = candidate.groups()
            found = _rendition(reference, float(number) if unit == "x" else 1)
            yield found._replace(width=float(number)) if unit == "w" else found


def _rendition(reference: str, scale: float = 1) -> Rendition:
    reference = re.sub(r"\{width\}|%7Bwidth%7D", "1024", re.sub(r"[\t\r\n]", "", reference.strip()))
    declared = _WIDTH_IN_ADDRESS.search(reference)
    return Rendition(reference, scale * (int(declared[1]) if declared else _USUAL_WIDTH))


def _is_real(rendition: Rendition) -> bool:
    reference = rendition.reference
    if not 0 < len(reference) < LONGEST_ADDRESS or _NO_ADDRESS.match(reference):
        return False
    return not _STAND_IN.search(picture_name(reference))


def _width(image: Node, renditions: list[Rendition]) -> float | None:
    width, height = (re.fullmatch(r"(\d{1,5})(px)?", image.get(side)) for side in ("width", "height"))
    if not width:
        return None
    # A stand-in may give only the picture's shape, such as 16 by 9.
    is_shape = int(width[1]) <= 16 and any(each.reference != image.get("src") for each in renditions)
    is_rule = height and int(height[1]) <= 5
    return None if is_shape else 1 if is_rule else int(width[1])


def is_distinctive(name: str) -> bool:
    """Many pictures are called "image" or "1200"."""
    return len(name) >= 9 and name not in ("thumbnail", "landscape")


class Locator:
    """`path` is where the page is saved, and `declared` has the pictures that its metadata names."""

    def __init__(self, base: str | None, path: Path | None, declared: list[str]) -> None:
        self.base, self.folder = base, Path(path).absolute().parent.resolve() if path else None
        addresses = filter(None, (web_address(each, base) for each in reversed(declared)))
        self.declared = {picture_name(address): address for address in addresses}

    def url(self, reference: str) -> str | None:
        """A relative reference stays as written where the page gives nothing to resolve it against."""
        if _SAVED_FOLDER.match(reference) and (self.folder or not self.base):
            return self.declared.get(picture_name(reference), reference)
        has_scheme = re.match(r"[a-z][a-z0-9+.-]*:", reference, re.I)
        return web_address(reference, self.base) or (None if has_scheme else reference)

    def file(self, reference: str) -> Path | None:
        """Only within the page's folder, since a page must not bring other files into a corpus."""
        if not self.folder or re.match(r"https?:|//", reference, re.I):
            return None
        written = reference.replace("\\", "/").removeprefix("file://")
        for name in (unquote(re.split(r"[?#]", written)[0]), unquote(written), written):
            with suppress(OSError, ValueError, RuntimeError):
                file = (self.folder / name).resolve()
                if file.is_relative_to(self.folder) and file.is_file():
                    return file
        return None
