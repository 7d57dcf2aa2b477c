"""The New York Times Archive API, which lists a month's articles without their text."""

import hashlib
import json
import logging
import os
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, Self

from tell.common.errors import TellError
from tell.common.files import cache_dir, read_json_object, well_formed, write_json
from tell.common.formats import stamp
from tell.ingest.web.errors import FetchError
from tell.ingest.web.fetcher import Fetcher

logger = logging.getLogger(__name__)

KEY_VARIABLE, URL_VARIABLE = "NYT_API_KEY", "NYT_API_URL"

_URL = "https://api.nytimes.com/svc/archive/v1"
_SECONDS_BETWEEN_REQUESTS = 12  # five a minute
_REQUESTS_A_DAY = 500
_MAX_BYTES = 200 * 10**6
_FIRST_YEAR = 1851
_SETTLES_AFTER = timedelta(days=3)
_OPEN_MONTH_LASTS = timedelta(hours=6)
_MONTH = r"(\d{4})(?:[-/](\d{1,2}))?"
_RANGE = re.compile(rf"{_MONTH}(?:(?:\.\.|:){_MONTH})?")
_KEPT_KEYS = ("document_type", "section_name", "news_desk", "type_of_material")
_WHERE_TO_GET_A_KEY = "Get a key at https://developer.nytimes.com, with the Archive API turned on."


class Month(NamedTuple):
    year: int
    number: int

    def __str__(self) -> str:
        return f"{self.year}-{self.number:02}"

    def next(self) -> Self:
        return type(self)(self.year + self.number // 12, self.number % 12 + 1)

    def start(self) -> datetime:
        return datetime(self.year, self.number, 1, tzinfo=UTC)


def parse_months(text: str) -> list[Month]:
    """`2019-05`, `2019`, or two of them around `..`. Both ends count. Raises ValueError with the reason."""
    if not (match := _RANGE.fullmatch(text.strip())):
        raise ValueError("this is not a range of months")
    ends = match.groups()
    first = Month(int(ends[0]), int(ends[1] or 1))
    year, number = ends[2:] if ends[2] else ends[:2]
    last, today = Month(int(year), int(number or 12)), datetime.now(UTC)
    if not (1 <= first.number <= 12 and 1 <= last.number <= 12):
        raise ValueError("months go from 01 to 12")
    if first > last:
        raise ValueError("the range ends before it starts")
    if first.year < _FIRST_YEAR or first.start() > today:
        raise ValueError(f"the archive goes from {_FIRST_YEAR} to this month")
    months = [first]
    while months[-1] < min(last, Month(today.year, today.month)):
        months.append(months[-1].next())
    return months


class Archive:
    """Keeps each listing in the cache, cut down to the fields that are used."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._url = (os.environ.get(URL_VARIABLE) or _URL).strip().rstrip("/")
        if "?" in self._url:
            raise TellError(f"${URL_VARIABLE} must not have a query. The key belongs in ${KEY_VARIABLE}.")
        self._folder = cache_dir() / "nyt" / hashlib.sha256(self._url.encode()).hexdigest()[:12]
        fetcher.trust(self._url)

    def check_key(self, months: list[Month]) -> None:
        """Fails at the start, not days into a run."""
        if not all(self._file(month).is_file() for month in months):
            _key()

    def listing(self, month: Month) -> list[dict[str, str]]:
        """Each entry has those of `id`, `url`, `title`, `date` and a few labels that the API gave."""
        entries = self._cached(month)
        if entries is None:
            entries = self._fetch(month)
            fetched = datetime.now(UTC).isoformat()
            write_json(self._file(month), stamp("nyt-month") | {"fetched": fetched, "entries": entries})
        return entries

    def _file(self, month: Month) -> Path:
        return self._folder / f"{month}.json"

    def _cached(self, month: Month) -> list[dict[str, str]] | None:
        try:
            stored = read_json_object(self._file(month))
            fetched = datetime.fromisoformat(stored["fetched"])
            is_whole = fetched > month.next().start() + _SETTLES_AFTER
            is_fresh = is_whole or datetime.now(UTC) < fetched + _OPEN_MONTH_LASTS
            return stored["entries"] if is_fresh and stamp("nyt-month").items() <= stored.items() else None
        except (TellError, KeyError, TypeError, ValueError):
            return None

    def _fetch(self, month: Month) -> list[dict[str, str]]:
        again = f"Run the same command later, and it goes on from {month}."
        today = sum(file.stat().st_mtime > time.time() - 86400 for file in self._folder.glob("*.json"))
        if today >= _REQUESTS_A_DAY:
            raise TellError(
                f"The Archive API allows {_REQUESTS_A_DAY} requests a day, which are used. {again}"
            )
        logger.info("Asking the Archive API for %s", month)
        url = f"{self._url}/{month.year}/{month.number}.json"
        try:
            # A key's terms govern the API, not the robots.txt that is meant for crawlers.
            answer = self._fetcher.get(
                url, _MAX_BYTES, robots=False, delay=_SECONDS_BETWEEN_REQUESTS, secret={"api-key": _key()}
            )
        except FetchError as error:
            if error.status in (401, 403):
                raise TellError(
                    f"The Archive API refused the key in ${KEY_VARIABLE}. {_WHERE_TO_GET_A_KEY}"
                ) from None
            if error.status == 429:
                raise TellError(f"The Archive API says that the key's quota is used up. {again}") from None
            raise TellError(f"{error} {again}") from None
        try:
            return [entry_of(document) for document in json.loads(answer.content)["response"]["docs"] or []]
        except (ValueError, KeyError, TypeError, RecursionError):
            raise TellError(f"{url}: the answer is not a month's listing. {again}") from None


def entry_of(document: Any) -> dict[str, str]:
    """Any field can be missing, null or of another type."""
    document = document if isinstance(document, dict) else {}
    headline = document.get("headline")
    date = re.match(r"\d{4}-\d\d-\d\d", str(document.get("pub_date")))
    fields = {
        "id": document.get("_id") or document.get("uri"),
        "url": document.get("web_url"),
        "title": headline.get("main") if isinstance(headline, dict) else headline,
        "date": date and date[0],
    } | {key: document.get(key) for key in _KEPT_KEYS}
    texts = {key: well_formed(value.strip()) for key, value in fields.items() if isinstance(value, str)}
    return {key: text for key, text in texts.items() if text}


def _key() -> str:
    if not (key := os.environ.get(KEY_VARIABLE, "").strip().strip("'\"")):
        raise TellError(f"The Archive API needs a key in ${KEY_VARIABLE}. {_WHERE_TO_GET_A_KEY}")
    if not key.isascii():
        raise TellError(f"${KEY_VARIABLE} has characters that no key has. Copy the key again.")
    return key
