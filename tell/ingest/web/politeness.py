"""What is remembered about each site: whose turn it is, its robots.txt, and whether it is failing."""

import email.utils
import functools
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import httpx2
from protego import Protego

from tell.common.progress import format_duration
from tell.ingest.web.errors import FetchError, UnreachableError
from tell.ingest.web.urls import host_of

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
