"""Polite, bounded fetching, for every command that reads from the web."""

import email.utils
import functools
import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Self

import httpx2
from protego import Protego

from tell import __version__
from tell.common.errors import DataError
from tell.common.limits import DOWNLOAD_BYTES, PAGE_BYTES
from tell.common.progress import format_bytes, format_duration
from tell.data.article import Article
from tell.ingest.options import Options
from tell.ingest.pages.reading import read_page
from tell.ingest.source import Found, Job, Rejection
from tell.ingest.urls import shown, web_address
from tell.ingest.web.connections import (
    AddressGuard,
    Deadline,
    FetchError,
    RefusedAddressError,
    Resolver,
    RobotsError,
    Transport,
    UnreachableError,
    host_of,
    parse_url,
    system_resolver,
)

_REMEMBERED = 1024
_STRIKES = 3
_FIRST_REST, _LONGEST_REST = 60, 3600


@dataclass
class Site:
    """One scheme, host and port."""

    robots: Protego | None = None
    robots_expire: float = -math.inf
    robots_lock: threading.Lock = field(default_factory=threading.Lock)
    strikes: int = 0
    """Fetches in a row that failed after all their retries."""
    rest: float = 0
    resting_until: float = -math.inf
    last_failure: str = ""

    @property
    def is_failing(self) -> bool:
        return self.strikes >= _STRIKES

    def answered(self) -> None:
        self.strikes, self.rest = 0, 0

    def failed(self, error: FetchError, now: float) -> None:
        if now < self.resting_until:
            return  # another thread has seen the same failure
        self.strikes += _STRIKES if isinstance(error, UnreachableError) else 1
        # An error page is quick, and says little about the site's other addresses.
        if self.is_failing and (isinstance(error, UnreachableError) or error.status in (None, 429)):
            self.rest = min(max(_FIRST_REST, 2 * self.rest), _LONGEST_REST)
            self.resting_until, self.last_failure = now + self.rest, str(error)

    def check_awake(self, now: float) -> None:
        if now < self.resting_until:
            raise NotAskedError(f"not tried, since the site has just failed: {self.last_failure}")


class NotAskedError(FetchError):
    """No request was made, so the site has not failed once more."""

    def __init__(self, message: str, status: int | None = None, temporary: bool = True) -> None:
        super().__init__(message, status, temporary)


@dataclass
class _Turns:
    last: float = -math.inf
    not_before: float = -math.inf


class Sites:
    """Forgets the least recently used, so that a server's memory stays level."""

    def __init__(self, clock: Callable[[], float], sleep: Callable[[float], None], max_wait: float) -> None:
        self._clock, self._sleep, self._max_wait = clock, sleep, max_wait
        self._sites = functools.lru_cache(_REMEMBERED)(lambda origin: Site())
        self._turns = functools.lru_cache(_REMEMBERED)(lambda host: _Turns())
        self._lock = threading.Lock()

    def __getitem__(self, url: httpx2.URL) -> Site:
        with self._lock:
            return self._sites((url.scheme, url.netloc))

    def wait_turn(self, url: httpx2.URL, delay: float) -> float:
        """Sleeps until `delay` after the host's last request, and returns the seconds slept."""
        with self._lock:
            turns, now = self._turns(host_of(url)), self._clock()
            wait = max(0, turns.last + delay - now, turns.not_before - now)
            if wait > self._max_wait:
                pause = format_duration(min(wait, 1e9))
                raise NotAskedError(f"{host_of(url)} wants no request for {pause}. Try again later")
            turns.last = now + wait
        if wait:
            self._sleep(wait)
        return wait

    def give_back_turn(self, url: httpx2.URL) -> None:
        """For a host that gets no requests at all, so that refusing its addresses takes no time."""
        with self._lock:
            self._turns(host_of(url)).last = -math.inf

    def hold(self, url: httpx2.URL, seconds: float) -> None:
        """Keeps every thread away from the host."""
        with self._lock:
            turns = self._turns(host_of(url))
            turns.not_before = max(turns.not_before, self._clock() + min(seconds, _LONGEST_REST))


def retry_after(headers: httpx2.Headers) -> float:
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
        self._guard = AddressGuard(public_only, allow, resolver)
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


NOT_UNDERSTOOD = "page not understood"
NOT_FETCHED = "page not fetched"
FORBIDDEN = "forbidden by robots.txt"

_PAGE_TYPES = ("", "text/html", "application/xhtml+xml", "text/plain", "application/octet-stream")


def run_fetcher(options: Options) -> Fetcher:
    """For `Job.shared`. A source calls its `trust` on the addresses that the user gave."""
    return Fetcher(public_only=True, allow=options.allow_hosts or (), delay=options.delay, proxies=True)


def read_fetched(page: Fetched, uncaptioned: bool = False) -> Article:
    """Raises DataError for anything but an article."""
    if page.content_type not in _PAGE_TYPES:
        raise DataError(
            f"{shown(page.url)}: this is {page.content_type[:60]}, not a web page. Give an article's address."
        )
    return read_page(page.content, page.url, uncaptioned=uncaptioned, charset=page.charset)


def fetch_article(job: Job, url: str, article_id: str, where: str) -> Found | Rejection:
    try:
        article = read_fetched(job.shared(run_fetcher).get(url), job.options.uncaptioned)
    except DataError as error:
        return Rejection.of(error, where, NOT_UNDERSTOOD, article_id)
    except RefusedAddressError as error:
        return Rejection.of(_with_mend(error), where, "private address")
    except RobotsError as error:
        return Rejection.of(error, where, FORBIDDEN, article_id)
    except FetchError as error:
        may_pass = error.temporary or isinstance(error, UnreachableError)
        return Rejection.of(error, where, NOT_FETCHED, None if may_pass else article_id)
    return Found(replace(article, id=article_id, url=article.url or url), where)


def download(url: str, fetcher: Fetcher) -> bytes:
    """A photo's bytes. Its page earns it no trust, since a page can name any address as its own."""
    with advising_to_allow():
        return fetcher.get(web_address(url) or url, DOWNLOAD_BYTES.most).content


@contextmanager
def advising_to_allow() -> Iterator[None]:
    try:
        yield
    except RefusedAddressError as error:
        raise _with_mend(error) from None


def _with_mend(error: RefusedAddressError) -> RefusedAddressError:
    return RefusedAddressError(f"{error} If you trust it, add --allow-host with its name.")
