"""Finding the addresses in a list, as people write, paste and export one."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tell.common.errors import TellError
from tell.ingest.lines import TextLine

_START = r"https?://"
# A comma can be a part of an address, so it parts two only before a scheme.
_URL = re.compile(rf"{_START}(?:(?![,;|]{_START}|\]\()[^\s<>\"“”])++", re.IGNORECASE)
_WITHOUT_SCHEME = re.compile(r"www\.[\w.-]+(/\S*)?|([\w-]+\.)++[a-z]{2,}/\S*", re.IGNORECASE)
_MARKER = re.compile(r"^([-*•]|\d+[.)])\s+")
_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff]")
_PADDING = " \t\n\xa0,;|\"'<>"
_OPENERS = {")": "(", "]": "["}
_LONGEST_LABEL = 200
_MOST_HEADINGS = 3


class Line(NamedTuple):
    number: int
    urls: list[str]
    rest: str
    """Its other text, such as a title."""
    problem: TellError | None = None


def list_lines(lines: Iterable[TextLine]) -> Iterator[Line]:
    """Leaves out empty lines and comments."""
    is_shortcut = False
    for number, text, problem in lines:
        line = _MARKER.sub("", _INVISIBLE.sub("", text).strip(_PADDING)).strip(_PADDING)
        is_shortcut |= line == "[InternetShortcut]"
        if is_shortcut:
            line = line[4:] if line.upper().startswith("URL=") else ""
        if not line or line.startswith("#"):
            continue
        if _WITHOUT_SCHEME.fullmatch(line):
            line = f"https://{line}"
        urls = [_trimmed(found) for found in _URL.findall(line)]
        yield Line(number, list(dict.fromkeys(urls)), _URL.sub("", line).strip(_PADDING), problem)


def is_list(lines: list[Line]) -> bool:
    """Addresses with their titles, as against a story that quotes an address."""
    links = sum(bool(line.urls) for line in lines)
    has_prose = any(len(line.rest) > _LONGEST_LABEL for line in lines)
    return links > 0 and not has_prose and len(lines) - links <= links + _MOST_HEADINGS


def is_single_column(lines: list[Line]) -> bool:
    """One address a line and nothing else, under any headings. No table of articles looks like that."""
    start = next((index for index, line in enumerate(lines) if line.urls), 0)
    # Without quotes or spaces, a table's row that starts with an address would pass for one address.
    has_columns = start > 0 and re.search(r"[,;\t]\S", lines[start - 1].rest)
    is_bare = all(len(line.urls) == 1 and not line.rest for line in lines if line.urls)
    return is_list(lines) and is_bare and not has_columns


def _trimmed(url: str) -> str:
    """Drops the punctuation around an address, but keeps the brackets of `/wiki/Mercury_(planet)`."""
    unopened = {closer: url.count(closer) - url.count(opener) for closer, opener in _OPENERS.items()}
    end = len(url)
    while (last := url[end - 1]) in ".,;|'’" or unopened.get(last, 0) > 0:
        unopened[last] = unopened.get(last, 0) - 1
        end -= 1
    return url[:end]
