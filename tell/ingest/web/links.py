"""Sources that are addresses: one typed as an argument, or a file that lists them."""

import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import wide_encoding
from tell.ingest.lines import TextLine, text_lines
from tell.ingest.options import Options
from tell.ingest.source import Item, Job, Rejection, Source
from tell.ingest.urls import is_url, shown
from tell.ingest.web.connections import FetchError, parse_url
from tell.ingest.web.fetcher import fetch_article, run_fetcher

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


class ListLine(NamedTuple):
    number: int
    urls: list[str]
    rest: str
    """Its other text, such as a title."""
    problem: TellError | None = None


def list_lines(lines: Iterable[TextLine]) -> Iterator[ListLine]:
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
        yield ListLine(number, list(dict.fromkeys(urls)), _URL.sub("", line).strip(_PADDING), problem)


def is_list(lines: list[ListLine]) -> bool:
    """Addresses with their titles, as against a story that quotes an address."""
    links = sum(bool(line.urls) for line in lines)
    has_prose = any(len(line.rest) > _LONGEST_LABEL for line in lines)
    return links > 0 and not has_prose and len(lines) - links <= links + _MOST_HEADINGS


def is_single_column(lines: list[ListLine]) -> bool:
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


_NOT_AN_ADDRESS = "not a web address"
_TRACKING = re.compile(r"(utm_\w+|fbclid|gclid|mc_cid|mc_eid|smid|smtyp)(=.*)?", re.IGNORECASE)
_LIST_SUFFIXES = ("", ".txt", ".text", ".list", ".lst", ".urls", ".url", ".md")
_BYTES_LOOKED_AT = 2**16


def url_id(url: str) -> str:
    """The same for the spellings of one address, and known before it is fetched."""
    parsed = parse_url(url)
    path, _, query = parsed.raw_path.decode().partition("?")
    kept = "&".join(part for part in query.split("&") if not _TRACKING.fullmatch(part))
    name = f"{parsed.netloc.decode().removeprefix('www.')}{path.rstrip('/')}?{kept}"
    return "web-" + hashlib.sha256(name.encode()).hexdigest()[:20]


@Source.register("url")
class UrlSource(Source):
    precedence = 40
    description = "an article's URL"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        try:
            self._id = url_id(location)
        except FetchError as error:
            raise DataError(f"{shown(location)}: {error}.") from None
        job.shared(run_fetcher).trust(location)
        self.total = 1

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return is_url(location.strip().replace(" ", "%20"))

    def read(self) -> Iterator[Item]:
        if not _is_stored(self.job, self.location):
            yield fetch_article(self.job, self.location, self._id, shown(self.location))


@Source.register("urls")
class UrlListSource(Source):
    precedence = 40
    description = "a text file of URLs"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        self.total = 0
        fetcher = job.shared(run_fetcher)
        for line in self._lines():
            self.total += len(line.urls) or 1
            for url in () if line.problem else line.urls:
                fetcher.trust(url)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return Path(location).suffix.lower() in _LIST_SUFFIXES and is_list(_first_lines(Path(location)))

    def read(self) -> Iterator[Item]:
        seen = set()
        for line in self._lines():
            where = f"{self.location}:{line.number}"
            if line.problem:
                yield Rejection.of(line.problem, where, _NOT_AN_ADDRESS)
                continue
            if not line.urls:
                detail = f"'{shown(line.rest)}' has no address that starts with http:// or https://."
                yield Rejection(where, _NOT_AN_ADDRESS, f"{detail} Mend it, or start the line with #.")
            for url in line.urls:
                try:
                    article_id = url_id(url)
                except FetchError as error:
                    yield Rejection(where, _NOT_AN_ADDRESS, f"{shown(url)}: {error}.")
                    continue
                if article_id not in seen and not _is_stored(self.job, url):
                    seen.add(article_id)
                    yield fetch_article(self.job, url, article_id, where)

    def _lines(self) -> Iterator[ListLine]:
        """What stands above the first address is a heading, unless it looks like a mistyped one."""
        lines = list_lines(text_lines(Path(self.location)))
        return itertools.dropwhile(lambda line: not (line.urls or line.problem or ":/" in line.rest), lines)


@Source.register("url_column")
class UrlColumnSource(UrlListSource):
    """A list that a spreadsheet saved, which the reader of tables would take for a table with no captions."""

    precedence = 25
    description = "a CSV file with one column of URLs"

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        file = Path(location)
        return file.suffix.lower() in (".csv", ".tsv", ".txt") and is_single_column(_first_lines(file))


def _is_stored(job: Job, url: str) -> bool:
    """By its address too, since the article may have come from a saved page or through a redirect."""
    return job.has(url_id(url)) or job.has(url)


def _first_lines(file: Path) -> list[ListLine]:
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for a long URL)
        return []
    with file.open("rb") as stream:
        start = stream.read(_BYTES_LOOKED_AT)
    # Only a look: the start can end within a character, and `text_lines` reports real damage by its line.
    text = start.decode(wide_encoding(start) or "utf-8", "replace").replace("\r", "\n")
    lines = text.split("\n")[: None if len(start) < _BYTES_LOOKED_AT else -1]
    return list(list_lines(itertools.starmap(TextLine, enumerate(lines, start=1))))
