"""Polite, bounded fetching, for every command that reads from the web."""

import email.utils
import functools
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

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
class _Turns:
    """When a host was last asked, and until when it has asked not to be."""

    last: float = -math.inf
    not_before: float = -math.inf


@dataclass
class _Robots:
    """A site's robots.txt, or why it could not be read."""

    rules: Protego | None = None
    problem: str = ""
    expires: float = -math.inf
    lock: threading.Lock = field(default_factory=threading.Lock)


@dataclass
class _Download(httpx2.BaseTransport):
    """One address being fetched. As httpx's transport it sees every redirect, and has `send` check each."""

    send: Callable[["_Download"], httpx2.Response]
    max_bytes: int
    robots: bool
    delay: float
    secret: Mapping[str, str] | None = field(default=None, repr=False)
    truncate: bool = False
    deadline: Deadline = field(init=False)
    request: httpx2.Request = field(init=False)
    """The latest one."""

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        try:
            request.url = parse_url(str(request.url))
        except FetchError as error:
            raise FetchError(f"it redirects to {shown(str(request.url))}: {error}") from None
        self.request = request
        return self.send(self)


class Fetcher:
    """Safe to share between threads. Times are in seconds.

    `public_only` refuses addresses outside the public internet, bar the host names (`*.` for subdomains),
    addresses and networks in `allow`. It also ignores the environment's proxies, which look hosts up for
    themselves, unless `proxies` is set. `total_timeout` bounds one try with its redirects, and `max_wait`
    the pause that a site can ask for.
    """

    def __init__(
        self,
        public_only: bool = True,
        *,
        allow: Iterable[str] = (),
        robots: bool = True,
        delay: float = 1,
        retries: int = 2,
        connect_timeout: float = 10,
        read_timeout: float = 20,
        total_timeout: float = 120,
        max_wait: float = 120,
        proxies: bool | None = None,
        resolver: Resolver = system_resolver,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._obeys_robots, self._delay, self._retries = robots, delay, retries
        self._total_timeout, self._max_wait = total_timeout, max(max_wait, delay)
        self._clock, self._sleep = clock, sleep
        self._guard = AddressGuard(public_only, allow, resolver)
        proxies = not public_only if proxies is None else proxies
        self._connections = Connections(self._guard, proxies, connect_timeout, read_timeout)
        self._turns = functools.lru_cache(_HOSTS_REMEMBERED)(lambda host: _Turns())
        self._robots = functools.lru_cache(_HOSTS_REMEMBERED)(lambda origin: _Robots())
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes idle connections. The fetcher can still be used."""
        self._connections.close()

    def trust(self, url: str) -> None:
        """Allows the host of an address that the user gave in person. Never for a server's visitors."""
        try:
            self._guard.trust(host_of(parse_url(url)))
        except FetchError:
            return  # `get` says what is wrong with it

    def get(
        self,
        url: str,
        max_bytes: int = PAGE_BYTES.most,
        *,
        robots: bool | None = None,
        delay: float = 0,
        secret: Mapping[str, str] | None = None,
    ) -> Fetched:
        """Raises FetchError, which names the address. `max_bytes` counts after decompression.

        `robots` overrides the fetcher's setting, and `delay` can lengthen its delay. `secret` holds query
        parameters, which reach no message and no other address: redirects are then not followed.
        """
        robots = self._obeys_robots if robots is None else robots
        try:
            return self._fetch(parse_url(url), _Download(self._send, max_bytes, robots, delay, secret))
        except FetchError as error:
            raise type(error)(f"{shown(url)}: {error}.", error.status, error.temporary) from None

    def _fetch(self, url: httpx2.URL, download: _Download, attempt: int = 0) -> Fetched:
        download.deadline = Deadline(self._total_timeout, self._clock)
        # A client for each try, so that cookies last only through its redirects.
        client = httpx2.Client(transport=download, headers=_HEADERS, max_redirects=_MAX_REDIRECTS)
        try:
            response = client.get(url, follow_redirects=True)
        except httpx2.TooManyRedirects:
            raise FetchError(f"it redirects more than {_MAX_REDIRECTS} times") from None
        except (httpx2.RemoteProtocolError, httpx2.InvalidURL, ValueError):
            raise FetchError("it redirects to something that is not a web address") from None
        except FetchError as error:
            if not error.temporary or attempt == self._retries:
                raise
            logger.debug("Trying %s again: %s.", shown(str(url)), error)
            self._pause(download.request.url, max(download.delay, 1) * 2**attempt)
            return self._fetch(url, download, attempt + 1)
        content_type, _, parameters = response.headers.get("content-type", "").lower().partition(";")
        charset = _CHARSET.search(parameters)
        return Fetched(str(response.url), response.content, content_type.strip(), charset and charset[1])

    def _send(self, download: _Download) -> httpx2.Response:
        """One request, in its turn. Gives a redirect, or the whole of a successful answer."""
        url, started = download.request.url, self._clock()
        asked = self._ask_robots(url, download.delay) if download.robots else 0
        self._wait_turn(url, max(self._delay, download.delay, asked))
        download.deadline.end += self._clock() - started
        # The secret is added here, below the client, which logs the addresses that it asks for.
        target = url.copy_merge_params(download.secret) if download.secret else url
        try:
            with self._connections.exchange(target, download.request.headers, download.deadline) as answer:
                if answer.status_code in (200, 203):
                    content = _read(answer, download.max_bytes, download.truncate)
                elif answer.has_redirect_location and not download.secret:
                    content = b""
                else:
                    self._pause(url, _retry_after(answer.headers) if answer.status_code in _TEMPORARY else 0)
                    raise _status_error(answer.status_code)
        except RefusedAddressError:
            self._turns(host_of(url)).last = -math.inf  # no request was made, so the next need not wait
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
            turns, now = self._turns(host_of(url)), self._clock()
            wait = max(0, turns.last + delay - now, turns.not_before - now)
            if wait > self._max_wait:
                pause = format_duration(min(wait, 1e9))
                raise FetchError(
                    f"{host_of(url)} wants no request for {pause}. Try again later", temporary=True
                )
            turns.last = now + wait
        if wait:
            self._sleep(wait)

    def _pause(self, url: httpx2.URL, seconds: float) -> None:
        """Keeps every thread away from the host."""
        with self._lock:
            turns = self._turns(host_of(url))
            turns.not_before = max(turns.not_before, self._clock() + min(seconds, _LONGEST_PAUSE))

    def _ask_robots(self, url: httpx2.URL, delay: float) -> float:
        """Raises if robots.txt forbids the address, and returns the delay that it asks for.

        As RFC 9309 has it, a missing file allows everything, and one that fails allows nothing.
        """
        with self._lock:
            robots = self._robots((url.scheme, url.netloc))
        with robots.lock:
            if self._clock() >= robots.expires:
                download = _Download(self._send, _MAX_ROBOTS_BYTES, False, delay, truncate=True)
                try:
                    content = self._fetch(url.copy_with(raw_path=b"/robots.txt"), download).content
                    robots.rules = Protego.parse(content.decode("utf-8-sig", "replace"))
                except RefusedAddressError:
                    raise
                except FetchError as error:
                    is_down = isinstance(error, UnreachableError)
                    has_failed = is_down or error.temporary or (error.status or 0) >= 500
                    robots.rules = None if has_failed else Protego.parse("")
                    robots.problem = str(error) if is_down else f"its robots.txt cannot be read: {error}"
                lasts = _FAILED_ROBOTS_SECONDS if robots.rules is None else _ROBOTS_SECONDS
                robots.expires = self._clock() + lasts
            if (rules := robots.rules) is None:
                raise UnreachableError(robots.problem, temporary=True)
        if not rules.can_fetch(str(url), AGENT):
            raise RobotsError(f"the robots.txt of {host_of(url)} does not allow fetching it")
        rate = rules.request_rate(AGENT)
        spacing = min(rate.seconds, _ROBOTS_SECONDS) / rate.requests if rate and rate.requests else 0
        return max(0, rules.crawl_delay(AGENT) or 0, spacing)


def _read(response: httpx2.Response, max_bytes: int, truncate: bool) -> bytes:
    too_large = FetchError(f"it is larger than the limit of {format_bytes(max_bytes)}. {DOWNLOAD_BYTES.mend}")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > max_bytes and not truncate:
        raise too_large
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > max_bytes:
            if not truncate:
                raise too_large
            return bytes(content[: content.rfind(b"\n", 0, max_bytes) + 1])
    return bytes(content)


def _status_error(status: int) -> FetchError:
    # The standard phrase, since the server's own could say anything.
    answer = f"the server answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if status in _TEMPORARY:
        return FetchError(f"{answer}. Try again later", status, temporary=True)
    if status in (401, 402, 403, 451):
        return FetchError(f"{answer}. If a browser can open it, save it there and give the file", status)
    return FetchError(f"{answer}. Check the address", status)


def _retry_after(headers: httpx2.Headers) -> float:
    """The seconds that a Retry-After header asks for, or 0. A date is read by the server's clock."""

    def moment(name: str) -> float | None:
        try:
            parts = email.utils.parsedate_tz(headers.get(name, ""))
            return email.utils.mktime_tz(parts) if parts else None
        except (ValueError, OverflowError):
            return None

    if then := moment("retry-after"):
        return max(0, then - (moment("date") or time.time()))
    try:
        return max(0, float(headers.get("retry-after", "")))
    except ValueError:
        return 0


def read_fetched(page: Fetched, uncaptioned: bool = False) -> Article:
    """Raises DataError for anything but an article."""
    if page.content_type not in _PAGE_TYPES:
        raise DataError(
            f"{shown(page.url)}: this is {page.content_type[:60]}, not a web page. Give an article's address."
        )
    return read_page(page.content, page.url, uncaptioned=uncaptioned, charset=page.charset)


def run_fetcher(options: Options) -> Fetcher:
    """For `Job.shared`. A source calls its `trust` on the addresses that the user gave."""
    return Fetcher(public_only=True, allow=options.allow_hosts or (), delay=options.delay, proxies=True)


def fetch_for_user(url: str, fetcher: Fetcher, max_bytes: int = PAGE_BYTES.most) -> Fetched:
    """As `Fetcher.get`, for someone who can allow a private host, unlike a server's visitors."""
    try:
        return fetcher.get(url, max_bytes)
    except RefusedAddressError as error:
        raise RefusedAddressError(f"{error} If you trust it, add --allow-host with its name.") from None


def download(url: str, fetcher: Fetcher) -> bytes:
    """A photo's bytes. Its page earns it no trust, since a page can name any address as its own."""
    return fetch_for_user(web_address(url) or url, fetcher, DOWNLOAD_BYTES.most).content
