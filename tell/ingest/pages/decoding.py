"""A page's bytes as text, and the refusal of what is not HTML."""

import codecs
import re
from contextlib import suppress

from tell.common.errors import DataError
from tell.common.files import decode, well_formed, wide_encoding
from tell.common.limits import PAGE_BYTES

PAGE_SUFFIXES = (".html", ".htm", ".xhtml", ".shtml")
START_BYTES = 4096
"""How much of a file `starts_as_page` looks at."""

_DECLARED = re.compile(rb"<(?:meta|\?xml)\s[^<>]{0,200}?(?:charset|encoding)\s*=[\s\"']{0,9}([\w-]+)", re.I)
# Python also has codecs such as zlib and punycode, which a page must not be able to choose.
_WEB_ENCODING = re.compile(r"iso|cp(125\d|8\d\d|9\d\d)$|koi8|gb|big5|euc|mac-|tis")
_AS_BROWSERS_READ = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "iso8859-9": "cp1254",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
_OTHER_FORMATS = {
    "a PDF file": r"%PDF-",
    "JSON": r"\{\s*\"|\[\s*[{\"]",
    "a feed, a sitemap or a drawing": r"(<\?[^>]*>\s*)*<(rss|feed|rdf:RDF|urlset|sitemapindex|svg)\b",
    "a single-file web archive": r"(From|MIME-Version): |bplist",
    "binary data": r"[^<]*[\x00-\x08]",
}
_TAG = re.compile(r"<(!doctype html|html|head|body|article|main|div|p|h1|table|figure)[\s>]", re.I)
_START = re.compile(
    r"\ufeff?(?>\s+|<\?xml[^>]*>|<!--.*?-->)*+<(!doctype\s+html|html|head|body|article)\b", re.I | re.S
)


def starts_as_page(content: bytes | str) -> bool:
    """Whether it is an HTML document, and not a text that happens to begin with a tag."""
    start = content[:START_BYTES]
    text = start if isinstance(start, str) else start.decode(wide_encoding(start) or "utf-8", "replace")
    return bool(_START.match(text))


def page_text(content: bytes | str, charset: str | None = None) -> str:
    PAGE_BYTES.check(len(content), "the page")
    text = well_formed(content if isinstance(content, str) else _decoded(content, charset))
    text = text.lstrip("\ufeff").strip()
    if not text:
        raise DataError("the page is empty. Save or fetch it again")
    for name, start in _OTHER_FORMATS.items():
        if re.match(start, text[:1000]):
            raise DataError(f"this is {name}, not an HTML page. Save the article's page as HTML")
    if not _TAG.search(text):
        raise DataError("this is not an HTML page. Save the article's page as HTML")
    return text


def _decoded(raw: bytes, charset: str | None) -> str:
    declared = _DECLARED.search(raw[:65536])
    legacy = _legacy_encoding(charset or (declared[1].decode() if declared else ""))
    if legacy and not wide_encoding(raw) and not _is_utf8(raw):
        return raw.decode(legacy, "replace")
    try:
        return decode(raw)
    except UnicodeDecodeError:
        # Pages are assembled from many sources, and one bad byte in an advert should not cost the article.
        return raw.decode(wide_encoding(raw) or "utf-8", "replace")


def _is_utf8(raw: bytes) -> bool:
    """A page that was saved again as UTF-8 often keeps its old declaration."""
    with suppress(UnicodeDecodeError):
        return not raw.decode("utf-8").isascii()
    return False


def _legacy_encoding(label: str) -> str | None:
    try:
        name = codecs.lookup(label).name
    except (LookupError, ValueError):
        return None
    name = _AS_BROWSERS_READ.get(name, name)
    return name if _WEB_ENCODING.match(name) else None
