"""Sources that are addresses: one typed as an argument, or a file that lists them."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tell.common.errors import DataError, TellError
from tell.common.files import decode, read_text
from tell.common.limits import TABLE_BYTES
from tell.data.article import Article
from tell.ingest.documents import start_of
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.urls import is_url, shown
from tell.ingest.web.connections import (
    FetchError,
    RefusedAddressError,
    RobotsError,
    UnreachableError,
    parse_url,
)
from tell.ingest.web.fetcher import fetch_for_user, read_fetched, run_fetcher

NOT_UNDERSTOOD = "page not understood"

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
_NOT_AN_ADDRESS = "not a web address"
_TRACKING = re.compile(r"(utm_\w+|fbclid|gclid|mc_cid|mc_eid|smid|smtyp)(=.*)?", re.IGNORECASE)
_LIST_SUFFIXES = ("", ".txt", ".text", ".list", ".lst", ".urls", ".url", ".md")
_BYTES_LOOKED_AT = 2**16


class ListLine(NamedTuple):
    number: int
    urls: list[str]
    rest: str
    """Its other text, such as a title."""


def list_lines(text: str) -> Iterator[ListLine]:
    """Leaves out empty lines and comments."""
    is_shortcut = False
    for number, written in enumerate(re.split(r"\r\n?|\n", text), start=1):
        line = _MARKER.sub("", _INVISIBLE.sub("", written).strip(_PADDING)).strip(_PADDING)
        is_shortcut |= line == "[InternetShortcut]"
        if is_shortcut:
            line = line[4:] if line.upper().startswith("URL=") else ""
        if not line or line.startswith("#"):
            continue
        if _WITHOUT_SCHEME.fullmatch(line):
            line = f"https://{line}"
        urls = [_trimmed(found) for found in _URL.findall(line)]
        yield ListLine(number, list(dict.fromkeys(urls)), _URL.sub("", line).strip(_PADDING))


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


def url_id(url: str) -> str:
    """The same for the spellings of one address, and known before it is fetched."""
    parsed = parse_url(url)
    path, _, query = parsed.raw_path.decode().partition("?")
    kept = "&".join(part for part in query.split("&") if not _TRACKING.fullmatch(part))
    name = f"{parsed.netloc.decode().removeprefix('www.')}{path.rstrip('/')}?{kept}"
    return "web-" + hashlib.sha256(name.encode()).hexdigest()[:20]


def fetch_article(job: Job, url: str, article_id: str) -> Article:
    """Raises DataError for a page that is no article, and FetchError."""
    article = read_fetched(fetch_for_user(url, job.shared(run_fetcher)), job.options.uncaptioned)
    return replace(article, id=article_id, url=article.url or url)


def page_rejection(error: TellError, where: str, article_id: str) -> Rejection:
    """It has the article's id, so that a resumed run does not ask again, unless the fault may pass."""
    if not isinstance(error, FetchError):
        return Rejection.of(error, where, NOT_UNDERSTOOD, article_id)
    if isinstance(error, RefusedAddressError):
        return Rejection.of(error, where, "private address")
    reason = "forbidden by robots.txt" if isinstance(error, RobotsError) else "page not fetched"
    may_pass = error.temporary or isinstance(error, UnreachableError)
    return Rejection.of(error, where, reason, None if may_pass else article_id)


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
        yield from _unless_stored(self.job, self.location, self._id, shown(self.location))


@Source.register("urls")
class UrlListSource(Source):
    precedence = 40
    description = "a text file of URLs"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        # What stands above the first address is a heading, unless it looks like a mistyped one.
        lines = list_lines(read_text(Path(location), TABLE_BYTES))
        self._lines = list(itertools.dropwhile(lambda line: not (line.urls or ":/" in line.rest), lines))
        self.total = sum(len(line.urls) or 1 for line in self._lines)
        for url in (url for line in self._lines for url in line.urls):
            job.shared(run_fetcher).trust(url)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return Path(location).suffix.lower() in _LIST_SUFFIXES and is_list(_first_lines(Path(location)))

    def read(self) -> Iterator[Item]:
        seen = set()
        for line in self._lines:
            where = f"{self.location}:{line.number}"
            if not line.urls:
                detail = f"'{shown(line.rest)}' has no address that starts with http:// or https://."
                yield Rejection(where, _NOT_AN_ADDRESS, f"{detail} Correct it, or start the line with #.")
            for url in line.urls:
                try:
                    article_id = url_id(url)
                except FetchError as error:
                    yield Rejection(where, _NOT_AN_ADDRESS, f"{shown(url)}: {error}.")
                    continue
                if article_id not in seen:
                    seen.add(article_id)
                    yield from _unless_stored(self.job, url, article_id, where)


@Source.register("url_column")
class UrlColumnSource(UrlListSource):
    """A list that a spreadsheet saved, which the reader of tables would take for a table with no captions."""

    precedence = 25
    description = "a CSV file with one column of URLs"

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        file = Path(location)
        return file.suffix.lower() in (".csv", ".tsv", ".txt") and is_single_column(_first_lines(file))


def _unless_stored(job: Job, url: str, article_id: str, where: str) -> Iterator[Item]:
    # By its address too, since the article may have come from a saved page or through a redirect.
    if not (job.has(article_id) or job.has(url)):
        try:
            yield Found(fetch_article(job, url, article_id), where)
        except (DataError, FetchError) as error:
            yield page_rejection(error, where, article_id)


def _first_lines(file: Path) -> list[ListLine]:
    try:
        return list(list_lines(decode(start_of(file, _BYTES_LOOKED_AT))))
    except UnicodeDecodeError:
        return []
