"""Pages that a browser saved as one file with their photos: MHTML, and Safari's web archives."""

import email
import plistlib
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError

BUNDLE_SUFFIXES = (".mhtml", ".mht", ".webarchive")


class Bundle(NamedTuple):
    url: str | None
    content: bytes
    charset: str | None
    files: dict[str, bytes]
    """By their URLs."""


def read_bundle(path: Path) -> Bundle:
    raw = path.read_bytes()
    try:
        return _web_archive(raw) if path.suffix.lower() == ".webarchive" else _mhtml(raw)
    except Exception as error:  # both parsers raise many kinds of error
        raise DataError(
            f"{path}: there is no web page in this file. Save the page again, as HTML."
        ) from error


def _mhtml(raw: bytes) -> Bundle:
    parts = [
        (part, "".join(str(part.get("Content-Location", "")).split()), content)
        for part in email.message_from_bytes(raw).walk()
        if isinstance(content := part.get_payload(decode=True), bytes)
    ]
    page, url, content = next(each for each in parts if each[0].get_content_type() == "text/html")
    return Bundle(url or None, content, page.get_content_charset(), {url: each for _, url, each in parts})


def _web_archive(raw: bytes) -> Bundle:
    archive = plistlib.loads(raw)
    page = archive["WebMainResource"]
    files = {
        str(each["WebResourceURL"]): b"" + each["WebResourceData"]
        for each in [page, *archive.get("WebSubresources", [])]
    }
    url = str(page["WebResourceURL"])
    return Bundle(url, files[url], page.get("WebResourceTextEncodingName", "").lower(), files)
