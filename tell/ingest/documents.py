"""Story files that are neither text nor HTML. Word's are read, and the others are refused by name."""

import io
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from tell.common.errors import DataError
from tell.common.limits import ARTICLE_BYTES, LimitError, read_stream
from tell.data.article import Article, Paragraph, Photo
from tell.ingest.captions import clean_photo
from tell.text.words import one_paragraph

PAGE_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml")
BUNDLE_SUFFIXES = (".mhtml", ".mht", ".webarchive")
"""Pages that a browser saved as one file with their photos."""
WARC_SUFFIXES = (".warc", ".warc.gz", ".wacz")
START_BYTES = 4096
"""How much of a file shows its format."""

_SAVE = "Save the story as a .txt, .docx or .html file"
_UNPACK = "Unpack its pages into a folder, and give that"
_PROLOGUE = r"(?>\s+|<\?[^>]*>|<!--.*?-->|<!DOCTYPE[^>]*>)*+"
_FORMATS = {
    r"WARC/\d": ("a WARC archive", _UNPACK),
    r"%PDF-": ("a PDF file", _SAVE),
    r"\{\\rtf": ("an RTF document", _SAVE),
    r"PK.{28}mimetypeapplication/vnd\.oasis\.opendocument\.text": ("an OpenDocument text", _SAVE),
    rf"{_PROLOGUE}<(\w+:)?(newsItem|newsMessage|packageItem|NewsML)\b": ("NewsML", _SAVE),
    rf"{_PROLOGUE}<nitf\b": ("NITF", _SAVE),
    rf"(?!.*wordpress\.org/export){_PROLOGUE}<(rss|feed|rdf:RDF|urlset|sitemapindex)\b": (
        "a feed or a sitemap",
        "Give the addresses of its stories, one a line",
    ),
}
_FORMATS_BY_SUFFIX = {
    WARC_SUFFIXES: ("a WARC archive", _UNPACK),
    (".doc",): ("an old Word document", _SAVE),
    (".pages",): ("a Pages document", _SAVE),
}
_STARTS_AS_PAGE = re.compile(
    r"\ufeff?(?>\s+|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body|article)\b", re.I | re.S
)
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_PICTURES = ("blip", "imagedata")


def start_of(file: Path, size: int = START_BYTES) -> bytes:
    """Empty for what cannot be read, or is no file: a pipe would block."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as stream:
            return stream.read(size)
    except (OSError, ValueError):
        return b""


def starts_as_page(content: bytes | str) -> bool:
    """Whether it is an HTML document, and not a text that happens to begin with a tag."""
    return bool(_STARTS_AS_PAGE.match(ascii_start(content)))


def foreign_format(content: bytes | str, name: str = "") -> str | None:
    """Why this cannot be read, and what to do, if its start or its name shows a format that we know of."""
    start = ascii_start(content)
    found = [each for pattern, each in _FORMATS.items() if re.match(pattern, start, re.S)]
    found += [each for suffixes, each in _FORMATS_BY_SUFFIX.items() if name.lower().endswith(suffixes)]
    return f"this is {found[0][0]}, which is not read. {found[0][1]}" if found else None


def ascii_start(content: bytes | str) -> str:
    """Formats begin in ASCII, which UTF-16 spaces out with zeros."""
    start = content[:START_BYTES]
    if isinstance(start, str):
        return start.lstrip("\ufeff")
    start = start.lstrip(b"\xef\xbb\xbf\xff\xfe")
    return (start if start.startswith(b"PK") else start.replace(b"\0", b"")).decode("latin-1")


def read_word(content: bytes) -> Article:
    """A .docx file. Each picture marks a photo's place, and has the paragraph in the style Caption."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            document = _part(archive, "word/document.xml")
            styles = (
                _part(archive, "word/styles.xml") if "word/styles.xml" in archive.namelist() else document
            )
    except LimitError:
        raise
    except Exception as error:  # a damaged archive raises many kinds of error
        raise DataError(f"this is not a Word document that can be read. {_SAVE}") from error
    # A style's id is in the writer's language, and its name in English.
    names = {each.get(f"{_W}styleId"): _value(each, "name") for each in styles.iter(f"{_W}style")}
    title = None
    body: list[Paragraph | Photo] = []
    for paragraph in _own_parts(document, f"{_W}p"):
        key = _value(paragraph, f"pPr/{_W}pStyle")
        style = names.get(key, key).lower().replace(" ", "")
        parts = list(_own_parts(paragraph))
        body += [Photo() for each in parts if each.tag.rpartition("}")[2] in _PICTURES]
        spaces = (f"{_W}br", f"{_W}tab")
        text = one_paragraph(
            "".join(each.text or "" if each.tag == f"{_W}t" else " " * (each.tag in spaces) for each in parts)
        )
        if style == "caption":
            if body and body[-1] == Photo():
                body[-1] = clean_photo(Photo(caption=re.sub(r"^Figure \d+\W*", "", text)))
        elif text and style in ("title", "heading1") and not (title or body):
            title = text
        elif text:
            body.append(Paragraph(text))
    return Article(body, title)


def _part(archive: zipfile.ZipFile, name: str) -> ElementTree.Element:
    with archive.open(name) as stream:
        return ElementTree.fromstring(read_stream(stream, ARTICLE_BYTES, "the document"))


def _value(element: ElementTree.Element, path: str) -> str:
    found = element.find(f"{_W}{path}")
    return "" if found is None else found.get(f"{_W}val", "")


def _own_parts(top: ElementTree.Element, tag: str | None = None) -> list[ElementTree.Element]:
    """Without text boxes, which hold captions and pull quotes, and the copies that older programs read."""
    found, stack = [], [top]
    while stack:
        element = stack.pop()
        if not element.tag.endswith(("}txbxContent", "}Fallback", "}moveFrom")):
            found += [element] * (tag in (None, element.tag))
            stack.extend(reversed(element))
    return found
