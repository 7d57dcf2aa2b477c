"""Polite, bounded fetching, for every command that reads from the web."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import httpx2
from protego import Protego

from tell import __version__
from tell.common.limits import DOWNLOAD_BYTES, PAGE_BYTES
from tell.common.progress import format_bytes
from tell.ingest.urls import shown
from tell.ingest.web.addresses import Guard, Resolver, system_resolver
from tell.ingest.web.errors import FetchError, RefusedAddressError, RobotsError, UnreachableError
from tell.ingest.web.politeness import NotAskedError, Sites, retry_after
from tell.ingest.web.transport import Deadline, Transport
from tell.ingest.web.urls import host_of, parse_url

__all__ = ["FetchError", "Fetched", "Fetcher", "RefusedAddressError", "RobotsError"]

logger = logging.getLogger(__name__)

AGENT = "tell"
"""The name that a robots.txt knows us by."""

_HEADERS = {
    "User-Agent": f"{AGENT}/{__version__} (news image captioning; automated)",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate",
}
_CHARSET = re.compile(r"""charset\s*=[\s"']*([\w-]+)""", re.ASCII)
_MAX_REDIRECTS = 10
_MAX_ROBOTS_BYTES = 512 * 1024
_ROBOTS_SECONDS = 24 * 3600
_TEMPORARY = (408, 425, 429, 500, 502, 503, 504, 520, 521, 522, 523, 524)


@dataclass(frozen=True)
class Fetched:
    url: str
    """After redirects."""
    content: bytes = field(repr=False)
    content_type: str
    """In lower case and without parameters, such as `text/html`. Empty if the server gave none."""
    charset: str | None = None


@dataclass
class _Visit:
    """One try at an address. `url` follows its redirects."""

    url: httpx2.URL
    deadline: Deadline
    max_bytes: int
    robots: bool
    delay: float
    secret: Mapping[str, str] | None = field(default=None, repr=False)
    truncate: bool = False


class Fetcher:
    """Safe to share between threads. Times are in seconds.

    `public_only` refuses addresses outside the public internet, bar the host names (`*.` for subdomains),
    addresses and networks in `allow`. It also ignores the environment's proxies, which look hosts up for
    themselves, unless `proxies` is set. `total_timeout` bounds one try with its redirects, and `max_wait`
    the pause that a site can ask for.
    """

    def __init__(
        self,
        public_only: bool,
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
        self._robots, self._delay, self._retries = robots, delay, retries
        self._total_timeout, self._clock = total_timeout, clock
        self._guard = Guard(public_only, allow, resolver)
        proxies = not public_only if proxies is None else proxies
        self._transport = Transport(self._guard, proxies, connect_timeout, read_timeout)
        self._sites = Sites(clock, sleep, max(max_wait, delay))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes idle connections. The fetcher can still be used."""
        self._transport.close()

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
        robots, attempt = self._robots if robots is None else robots, 0
        try:
            first = parse_url(url)
            while True:
                deadline = Deadline(self._total_timeout, self._clock)
                visit = _Visit(first, deadline, max_bytes, robots, max(delay, self._delay), secret)
                try:
                    return self._follow(visit)
                except FetchError as error:
                    if not self._should_retry(visit.url, error, attempt):
                        raise
                    logger.debug("Trying %s again: %s.", shown(url), error)
                self._sites.hold(visit.url, max(delay, 1) * 2**attempt)
                attempt += 1
        except FetchError as error:
            raise type(error)(f"{shown(url)}: {error}.", error.status, error.temporary) from None

    def _should_retry(self, url: httpx2.URL, error: FetchError, attempt: int) -> bool:
        site = self._sites[url]
        if isinstance(error, RefusedAddressError):
            self._sites.give_back_turn(url)
        if isinstance(error, NotAskedError) or not (error.temporary or isinstance(error, UnreachableError)):
            return False
        if error.temporary and attempt < self._retries and not site.is_failing:
            return True
        site.failed(error, self._clock())
        return False

    def _follow(self, visit: _Visit) -> Fetched:
        cookies = httpx2.Cookies()  # some sites redirect until a cookie comes back
        for _ in range(_MAX_REDIRECTS + 1):
            site = self._sites[visit.url]
            site.check_awake(self._clock())
            delay = max(visit.delay, self._ask_robots(visit) if visit.robots else 0)
            visit.deadline.end += self._sites.wait_turn(visit.url, delay)
            url = visit.url.copy_merge_params(visit.secret) if visit.secret else visit.url
            request = httpx2.Request("GET", url, headers=_HEADERS, cookies=cookies)
            with self._transport.exchange(request, visit.deadline) as response:
                if response.status_code in _TEMPORARY:
                    self._sites.hold(visit.url, retry_after(response.headers))
                    raise _status_error(response.status_code)
                if response.status_code in (200, 203):
                    fetched = _read(response, visit)
                    site.answered()
                    return fetched
                site.answered()
                if not response.has_redirect_location or visit.secret:
                    raise _status_error(response.status_code)
                if response.headers.get("set-cookie", "").isascii():  # others cannot be sent back
                    cookies.extract_cookies(response)
            try:
                visit.url = parse_url(response.headers["location"], base=visit.url)
            except FetchError as error:
                raise FetchError(f"it redirects to {shown(response.headers['location'])}: {error}") from None
        raise FetchError(f"it redirects more than {_MAX_REDIRECTS} times")

    def _ask_robots(self, visit: _Visit) -> float:
        """Raises if robots.txt forbids the visit, and returns the delay that it asks for."""
        site = self._sites[visit.url]
        with site.robots_lock:
            if site.robots is None or self._clock() >= site.robots_expire:
                site.check_awake(self._clock())  # it may have failed while this thread waited
                site.robots = Protego.parse(self._robots_text(visit))
                site.robots_expire = self._clock() + _ROBOTS_SECONDS
            rules = site.robots
        if not rules.can_fetch(str(visit.url), AGENT):
            raise RobotsError(f"the robots.txt of {host_of(visit.url)} does not allow fetching it")
        rate = rules.request_rate(AGENT)
        spacing = min(rate.seconds, _ROBOTS_SECONDS) / rate.requests if rate and rate.requests else 0
        return max(0, rules.crawl_delay(AGENT) or 0, spacing)

    def _robots_text(self, visit: _Visit) -> str:
        """As RFC 9309 has it: a missing file allows everything, and one that fails allows nothing."""
        url = visit.url.copy_with(raw_path=b"/robots.txt")
        try:
            fetched = self._follow(
                _Visit(url, visit.deadline, _MAX_ROBOTS_BYTES, False, visit.delay, truncate=True)
            )
        except (RefusedAddressError, UnreachableError, NotAskedError):
            raise
        except FetchError as error:
            if error.temporary or (error.status or 0) >= 500:
                raise UnreachableError(f"its robots.txt cannot be read: {error}", temporary=True) from None
            visit.deadline.limit(None)  # a file that came too slowly is not a missing one
            return ""
        return fetched.content.decode("utf-8-sig", "replace")


def _read(response: httpx2.Response, visit: _Visit) -> Fetched:
    mend = DOWNLOAD_BYTES.mend
    too_large = FetchError(f"it is larger than the limit of {format_bytes(visit.max_bytes)}. {mend}")
    length = response.headers.get("content-length", "")
    if length.isdecimal() and int(length) > visit.max_bytes and not visit.truncate:
        raise too_large
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > visit.max_bytes:
            if not visit.truncate:
                raise too_large
            del content[content.rfind(b"\n", 0, visit.max_bytes) + 1 :]
            break
    content_type, _, parameters = response.headers.get("content-type", "").lower().partition(";")
    charset = _CHARSET.search(parameters)
    return Fetched(str(visit.url), bytes(content), content_type.strip(), charset[1] if charset else None)


def _status_error(status: int) -> FetchError:
    # The standard phrase, since the server's own could say anything.
    answer = f"the server answered {status} {httpx2.codes.get_reason_phrase(status)}".strip()
    if status in _TEMPORARY:
        return FetchError(f"{answer}. Try again later", status, temporary=True)
    if status in (401, 402, 403, 451):
        return FetchError(f"{answer}. If a browser can open it, save it there and give the file", status)
    return FetchError(f"{answer}. Check the address", status)
