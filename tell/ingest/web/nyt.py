"""The New York Times by month, as NYTimes800k was built: its API lists articles, and their pages are read."""

import functools
import json
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

from dateutil.relativedelta import relativedelta
from dateutil.rrule import MONTHLY, rrule

from tell.common.cache import Cache
from tell.common.errors import DataError, TellError
from tell.common.files import well_formed
from tell.data.article import Article, Paragraph
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.urls import shown
from tell.ingest.web.connections import FetchError
from tell.ingest.web.fetcher import run_fetcher
from tell.ingest.web.links import fetch_article, page_rejection

logger = logging.getLogger(__name__)

_URL = "https://api.nytimes.com/svc/archive/v1"
_SECONDS_BETWEEN_REQUESTS = 12  # five a minute
_MAX_BYTES = 200 * 10**6
_FIRST_YEAR = 1851
_SETTLES_AFTER = relativedelta(months=1, days=3)  # from the month's start
_OPEN_MONTH_LASTS = timedelta(hours=6)
_MONTH = r"(\d{4})(?:[-/](\d{1,2}))?"
_RANGE = re.compile(rf"{_MONTH}(?:(?:\.\.|:){_MONTH})?")
_GET_A_KEY = "Get a key at https://developer.nytimes.com, with the Archive API turned on."
_ARTICLE_TYPES = ("article", "blogpost")
_LABELS = ("section_name", "news_desk", "type_of_material")
_MOST_REFUSALS_IN_A_ROW = 25
_DEAD_LINK = (404, 410)
_CHARACTERS_READ = 5000
_ODDS_AGAINST_ENGLISH = 10


@Source.register("nyt")
class NYTSource(Source):
    precedence = 5  # before any kind that would look for it on disk
    description = "months of the New York Times, as nyt:2019-05..2019-08"

    def __init__(self, location: str, job: Job) -> None:
        super().__init__(location, job)
        try:
            self._months = parse_months(location.partition(":")[2])
        except ValueError as error:
            raise DataError(f"{location}: {error}. Write nyt:2019-05, or nyt:2019-05..2019-08.") from None
        self._url = (os.environ.get("NYT_API_URL") or _URL).strip().rstrip("/")
        if "?" in self._url:
            raise TellError("$NYT_API_URL must not have a query. The key belongs in $NYT_API_KEY.")
        job.shared(run_fetcher).trust(self._url)
        self._cache = Cache("nyt_months")
        if any(self._cached(month) is None for month in self._months):
            _key()  # fails now, and not days into the run

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return location.lower().startswith(("nyt:", "nytimes:"))

    def read(self) -> Iterator[Item]:
        refusals = 0
        for where, entry in self._entries():
            kind = entry.get("document_type", "article")
            if kind.lower() not in _ARTICLE_TYPES:
                yield Rejection(where, "not an article", f"The archive lists it as '{kind}'.")
            elif "url" not in entry:
                yield Rejection(where, "no address", "The archive lists it without a web_url.")
            elif self.job.has(article_id := entry.get("id", entry["url"])):
                refusals = 0
            else:
                try:
                    item = _completed(fetch_article(self.job, entry["url"], article_id), entry, where)
                    refusals = 0
                except (DataError, FetchError) as error:
                    item = page_rejection(error, where, article_id)
                    # An archive has many dead links. Any other run of failures means that we are shut out.
                    is_refusal = isinstance(error, FetchError) and error.status not in _DEAD_LINK
                    refusals = refusals + 1 if is_refusal else 0
                yield item
                if isinstance(item, Rejection) and refusals == _MOST_REFUSALS_IN_A_ROW:
                    raise TellError(
                        f"Stopped, since {refusals} pages in a row could not be fetched. The last was "
                        f"{where}: {item.detail}. The same command goes on from here."
                    )

    def _entries(self) -> Iterator[tuple[str, dict[str, str]]]:
        listed = 0
        for done, month in enumerate(self._months, start=1):
            if (entries := self._cached(month)) is None:
                entries = self._fetch(month)
                stored = {"fetched": datetime.now(UTC).isoformat(), "entries": entries}
                self._cache.put({self._address(month).encode(): json.dumps(stored).encode()})
            listed += len(entries)
            self.total = listed * len(self._months) // done
            for number, entry in enumerate(entries, start=1):
                yield shown(entry.get("url", f"nyt:{month:%Y-%m}, entry {number}")), entry

    def _address(self, month: datetime) -> str:
        return f"{self._url}/{month.year}/{month.month}.json"

    def _cached(self, month: datetime) -> list[dict[str, str]] | None:
        for stored in map(json.loads, self._cache.get([self._address(month).encode()]).values()):
            fetched = datetime.fromisoformat(stored["fetched"])
            if fetched > month + _SETTLES_AFTER or datetime.now(UTC) < fetched + _OPEN_MONTH_LASTS:
                return list(stored["entries"])
        return None

    def _fetch(self, month: datetime) -> list[dict[str, str]]:
        logger.info("Asking the Archive API for %s", f"{month:%Y-%m}")
        url, fetcher, secret = self._address(month), self.job.shared(run_fetcher), {"api-key": _key()}
        try:
            # A key's terms govern the API, not the robots.txt that is meant for crawlers.
            answer = fetcher.get(
                url, _MAX_BYTES, robots=False, delay=_SECONDS_BETWEEN_REQUESTS, secret=secret
            )
            return [entry_of(document) for document in json.loads(answer.content)["response"]["docs"] or []]
        except FetchError as error:
            if error.status in (401, 403):
                raise TellError(f"The Archive API refused the key in $NYT_API_KEY. {_GET_A_KEY}") from None
            problem = (
                "The Archive API says that the key's quota is used up." if error.status == 429 else str(error)
            )
        except (ValueError, KeyError, TypeError, RecursionError):
            problem = f"{url}: the answer is not a month's listing."
        raise TellError(f"{problem} Run the same command later, and it goes on from {month:%Y-%m}.")


def parse_months(text: str) -> list[datetime]:
    """The start of each month in `2019-05`, `2019`, or two of them around `..`. Raises ValueError."""
    if not (match := _RANGE.fullmatch(text.strip())):
        raise ValueError("this is not a range of months")
    ends = match.groups()
    year, number = ends[2:] if ends[2] else ends[:2]
    first = datetime(int(ends[0]), int(ends[1] or 1), 1, tzinfo=UTC)
    last, today = datetime(int(year), int(number or 12), 1, tzinfo=UTC), datetime.now(UTC)
    if first > last:
        raise ValueError("the range ends before it starts")
    if first.year < _FIRST_YEAR or first > today:
        raise ValueError(f"the archive goes from {_FIRST_YEAR} to this month")
    return list(rrule(MONTHLY, first, until=min(last, today)))


def _key() -> str:
    key = os.environ.get("NYT_API_KEY", "").strip().strip("'\"")
    if not key or not key.isascii():
        raise TellError(f"The Archive API needs a valid key in $NYT_API_KEY. {_GET_A_KEY}")
    return key


def entry_of(document: Any) -> dict[str, str]:
    """The fields that are used, as text. In the API's answer any can be missing, null or of another type."""
    document = document if isinstance(document, dict) else {}
    headline = document.get("headline")
    date = re.match(r"\d{4}-\d\d-\d\d", str(document.get("pub_date")))
    fields = {
        "id": document.get("_id") or document.get("uri"),
        "url": document.get("web_url"),
        "title": headline.get("main") if isinstance(headline, dict) else headline,
        "date": date and date[0],
    } | {key: document.get(key) for key in ("document_type", *_LABELS)}
    texts = {key: well_formed(value.strip()) for key, value in fields.items() if isinstance(value, str)}
    return {key: text for key, text in texts.items() if text}


def _completed(page: Article, entry: dict[str, str], where: str) -> Item:
    """The headline and date are the archive's, as in NYTimes800k."""
    if language := foreign_language(page):
        return Rejection(where, "not English", f"Its language is '{language}'.", page.id)
    title, date = entry.get("title", page.title), entry.get("date", page.date)
    extra = page.extra | {key: entry[key] for key in _LABELS if key in entry}
    return Found(replace(page, title=title, date=date, url=entry["url"], extra=extra), where)


def foreign_language(article: Article) -> str | None:
    """The language's ISO 639 code, if the text is clearly not English. Pages' own labels are often wrong."""
    text = " ".join(item.text for item in article.body if isinstance(item, Paragraph))
    ranking = _identifier().rank(text[:_CHARACTERS_READ])
    language, probability = ranking[0]
    return language if probability > _ODDS_AGAINST_ENGLISH * dict(ranking)["en"] else None


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
