"""Polite, bounded fetching, for every command that reads from the web."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import NamedTuple, Self

import httpx2
from protego import Protego

from tell import __version__
from tell.common.errors import DataError
from tell.common.limits import DOWNLOAD_BYTES, PAGE_BYTES
from tell.common.progress import format_bytes, format_duration
from tell.data.article import Article
from tell.ingest.pages.reading import read_page
from tell.ingest.source import Options
from tell.ingest.urls import shown, web_address
from tell.ingest.web.connections import (
    AddressGuard,
    Connections,
    Deadline,
    FetchError,
    RefusedAddressError,
    Resolver,
    RobotsError,
    UnreachableError,
    host_of,
    parse_url,
    system_resolver,
)

logger = logging.getLogger(__name__)

AGENT = "tell"
"""The name that a robots.txt knows us by."""

_HEADERS = {
    "User-Agent": f"{AGENT}/{__version__} (news image captioning; automated)",
    "Accept-Encoding": "gzip, deflate",
}
_CHARSET = re.compile(r"""charset\s*=[\s"']*([\w-]+)""", re.ASCII)
_PAGE_TYPES = ("", "text/html", "application/xhtml+xml", "text/plain", "application/octet-stream")
_TEMPORARY = (408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524)
_SHUT_OUT = (401, 402, 403, 451)
_MAX_REDIRECTS = 10
_MAX_ROBOTS_BYTES = 512 * 1024
_ROBOTS_SECONDS, _FAILED_ROBOTS_SECONDS = 24 * 3600, 60
_LONGEST_PAUSE = 3600
_HOSTS_REMEMBERED = 1024  # so that a server's memory stays level


@dataclass(frozen=True)
class Fetched:
    url: str
    """After redirects."""
    content: bytes = field(repr=False)
    content_type: str
    """In lower case and without parameters, such as `text/html`. Empty if the server gave none."""
    charset: str | None = None


@dataclass
class _Host:
    last_request: float = -math.inf
    paused_until: float = -math.inf


@dataclass
class _Robots:
    """A site's robots.txt, or why it could not be read."""

    rules: Protego | str = ""
    expires: float = -math.inf
    lock: threading.Lock = field(default_factory=threading.Lock)


class _Terms(NamedTuple):
    """The arguments of `Fetcher.get`, which hold for each redirect too."""

    max_bytes: int
    robots: bool
    delay: float
    secret: Mapping[str, str] | None = None
    truncate: bool = False


class Fetcher:
    """Connects only to public addresses, and to the host names, addresses and networks in `allow`.

    Safe to share between threads. Times are in seconds: `total_timeout` bounds one try with its redirects,
    and `max_wait` the pause that a site can ask for. The environment's proxies look hosts up for themselves,
    which weakens the guard, so they are used only with `proxies`.
    """

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        delay: float = 1,
        retries: int = 2,
        total_timeout: float = 120,
        max_wait: float = 120,
        proxies: bool = False,
        resolver: Resolver = system_resolver,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._delay, self._retries = delay, retries
        self._total_timeout, self._max_wait = total_timeout, max(max_wait, delay)
        self._clock, self._sleep = clock, sleep
        self._guard = AddressGuard(allow, resolver)
        self._connections = Connections(self._guard, proxies)
        self._hosts = lru_cache(_HOSTS_REMEMBERED)(lambda host: _Host())
        self._robots = lru_cache(_HOSTS_REMEMBERED)(lambda origin: _Robots())
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._connections.close()

    def trust(self, url: str) -> None:
        """Allows the host of an address that the user gave in person. Never for a server's visitors."""
        with suppress(FetchError):  # `get` says what is wrong with it
            self._guard.trust(host_of(parse_url(url)))

    def get(
        self,
        url: str,
        max_bytes: int = PAGE_BYTES.most,
        *,
        robots: bool = True,
        delay: float = 0,
        secret: Mapping[str, str] | None = None,
    ) -> Fetched:
        """Raises FetchError, which names the address. `max_bytes` counts after decompression.

        `delay` can lengthen the fetcher's own. `secret` holds query parameters, which reach no message and no
        other address: redirects are then not followed.
        """
        try:
            response = self._fetch(parse_url(url), _Terms(max_bytes, robots, delay, secret))
        except FetchError as error:
            raise type(error)(f"{shown(url)}: {error}.", error.status, error.temporary) from None
        content_type, _, parameters = response.headers.get("content-type", "").lower().partition(";")
        charset = _CHARSET.search(parameters)
        return Fetched(str(response.url), response.content, content_type.strip(), charset and charset[1])

    def _fetch(self, url: httpx2.URL, terms: _Terms, attempt: int = 0) -> httpx2.Response:
        # httpx follows redirects and keeps their cookies. This transport only hands each request to `_send`.
        transport = httpx2.MockTransport(
            partial(self._send, terms, Deadline(self._total_timeout, self._clock))
        )
        client = httpx2.Client(transport=transport, headers=_HEADERS, max_redirects=_MAX_REDIRECTS)
        try:
            return client.get(url, follow_redirects=True)
        except httpx2.TooManyRedirects:
            raise FetchError(f"it redirects more than {_MAX_REDIRECTS} times") from None
        except (httpx2.RemoteProtocolError, httpx2.InvalidURL, ValueError):
            raise FetchError("it redirects to something that is not a web address") from None
        except FetchError as error:
            if not error.temporary or attempt == self._retries:
                raise
            logger.debug("Trying %s again: %s.", shown(str(url)), error)
            self._pause(url, max(terms.delay, 1) * 2**attempt)
            return self._fetch(url, terms, attempt + 1)

    def _send(self, terms: _Terms, deadline: Deadline, request: httpx2.Request) -> httpx2.Response:
        """One request, in its turn. Gives a redirect, or the whole of a successful answer."""
        try:
            url = request.url = parse_url(str(request.url))
        except FetchError as error:
            raise FetchError(f"it redirects to {shown(str(request.url))}: {error}") from None
        started = self._clock()
        asked = self._ask_robots(url, terms.delay) if terms.robots else 0
        self._wait_turn(url, max(self._delay, terms.delay, asked))
        deadline.end += self._clock() - started
        # The secret is added here, below the client, which logs the addresses that it asks for.
        target = url.copy_merge_params(terms.secret) if terms.secret else url
        try:
            with self._connections.exchange(target, request.headers, deadline) as answer:
                is_redirect = answer.has_redirect_location and not terms.secret
                if answer.status_code in _TEMPORARY:
                    self._pause(url, _retry_after(answer.headers))
                content = b"" if is_redirect else _content(answer, terms)
        except RefusedAddressError:
            self._hosts(host_of(url)).last_request = -math.inf  # none was made, so the next need not wait
            raise
        # The content is unpacked already, and a cookie that is not ASCII cannot be sent back.
        kept = [
            (name, value)
            for name, value in answer.headers.raw
            if name.lower() in (b"location", b"content-type")
            or (name.lower() == b"set-cookie" and value.isascii())
        ]
        return httpx2.Response(answer.status_code, headers=kept, content=content)

    def _wait_turn(self, url: httpx2.URL, delay: float) -> None:
        """Sleeps until `delay` after the host's last request."""
        with self._lock:
            host, now = self._hosts(host_of(url)), self._clock()
            wait = max(0, host.last_request + delay - now, host.paused_until - now)
            if wait > self._max_wait:
                problem = f"{host_of(url)} wants no request for {format_duration(min(wait, 1e9))}"
                raise FetchError(f"{problem}. Try again later", temporary=True)
            host.last_request = now + wait
        if wait:
            self._sleep(wait)

    def _pause(self, url: httpx2.URL, seconds: float) -> None:
        """Keeps every thread away from the host."""
        with self._lock:
            host = self._hosts(host_of(url))
            host.paused_until = max(host.paused_until, self._clock() + min(seconds, _LONGEST_PAUSE))

    def _ask_robots(self, url: httpx2.URL, delay: float) -> float:
        """Raises if robots.txt forbids the address, and returns the delay that it asks for."""
        with self._lock:
            robots = self._robots((url.scheme, url.netloc))
        with robots.lock:
            if self._clock() >= robots.expires:
                robots.rules = self._read_robots(url.copy_with(raw_path=b"/robots.txt"), delay)
                lasts = _FAILED_ROBOTS_SECONDS if isinstance(robots.rules, str) else _ROBOTS_SECONDS
                robots.expires = self._clock() + lasts
            rules = robots.rules
        if isinstance(rules, str):
            raise UnreachableError(rules, temporary=True)
        if not rules.can_fetch(str(url), AGENT):
            raise RobotsError(f"the robots.txt of {host_of(url)} does not allow fetching it")
        rate = rules.request_rate(AGENT)
        spacing = min(rate.seconds, _ROBOTS_SECONDS) / rate.requests if rate and rate.requests else 0
        return max(0, rules.crawl_delay(AGENT) or 0, spacing)

    def _read_robots(self, url: httpx2.URL, delay: float) -> Protego | str:
        """As RFC 9309 has it, a missing file allows everything, and one that fails allows nothing."""
        try:
            content = self._fetch(url, _Terms(_MAX_ROBOTS_BYTES, False, delay, truncate=True)).content
        except RefusedAddressError:
            raise
        except UnreachableError as error:
            return str(error)
        except FetchError as error:
            if error.temporary or (error.status or 0) >= 500:
                return f"its robots.txt cannot be read: {error}"
            content = b""
        return Protego.parse(content.decode("utf-8-sig", "replace"))


def _content(response: httpx2.Response, terms: _Terms) -> bytes:
    if (status := response.status_code) not in (200, 203):
        remedy = "Try again later" if status in _TEMPORARY else "Check the address"
        if status in _SHUT_OUT:
            remedy = "If a browser can open it, save it there and give the file"
        # The standard phrase, since the server's own could say anything.
        answer = f"{status} {httpx2.codes.get_reason_phrase(status)}".strip()
        raise FetchError(f"the server answered {answer}. {remedy}", status, status in _TEMPORARY)
    length, content = response.headers.get("content-length", ""), bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if terms.truncate and len(content) > terms.max_bytes:
            return bytes(content[: content.rfind(b"\n", 0, terms.max_bytes) + 1])
        if not terms.truncate and max(len(content), int(length or 0)) > terms.max_bytes:
            limit = format_bytes(terms.max_bytes)
            raise FetchError(f"it is larger than the limit of {limit}. Save the file, and give that")
    return bytes(content)


def _retry_after(headers: httpx2.Headers) -> float:
    """The seconds that a Retry-After header asks for, or 0. A date is read by the server's clock."""
    asked = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(asked))
    with suppress(ValueError, OverflowError):
        now = parsedate_to_datetime(headers["date"]) if "date" in headers else datetime.now(UTC)
        return parsedate_to_datetime(asked).timestamp() - now.timestamp()
    return 0


def read_fetched(page: Fetched, uncaptioned: bool = False) -> Article:
    """Raises DataError for anything but an article."""
    if page.content_type not in _PAGE_TYPES:
        raise DataError(
            f"{shown(page.url)}: {page.content_type[:60]} is no web page. Give an article's address."
        )
    return read_page(page.content, page.url, uncaptioned=uncaptioned, charset=page.charset)


def run_fetcher(options: Options) -> Fetcher:
    """For `Job.shared`. A source calls its `trust` on the addresses that the user gave."""
    return Fetcher(allow=options.allow_hosts or (), delay=options.delay, proxies=True)


def fetch_for_user(url: str, fetcher: Fetcher, max_bytes: int = PAGE_BYTES.most) -> Fetched:
    """As `Fetcher.get`, for someone who can allow a private host, unlike a server's visitors."""
    try:
        return fetcher.get(url, max_bytes)
    except RefusedAddressError as error:
        raise RefusedAddressError(f"{error} If you trust it, add --allow-host with its name.") from None


def download(url: str, fetcher: Fetcher) -> bytes:
    """A photo's bytes. Its page earns it no trust, since a page can name any address as its own."""
    return fetch_for_user(web_address(url) or url, fetcher, DOWNLOAD_BYTES.most).content
