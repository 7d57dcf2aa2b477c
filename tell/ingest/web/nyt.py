"""The New York Times by month, as NYTimes800k was built: its API lists articles, and their pages are read."""

import functools
import json
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Self

from tell.common.cache import Cache
from tell.common.errors import DataError, TellError
from tell.common.files import well_formed
from tell.data.article import Article, Paragraph
from tell.ingest.source import Found, Item, Job, Options, Rejection, Source
from tell.ingest.urls import shown
from tell.ingest.web.connections import FetchError
from tell.ingest.web.fetcher import Fetcher, run_fetcher
from tell.ingest.web.links import fetch_article, page_rejection

logger = logging.getLogger(__name__)

KEY_VARIABLE, URL_VARIABLE = "NYT_API_KEY", "NYT_API_URL"

_URL = "https://api.nytimes.com/svc/archive/v1"
_SECONDS_BETWEEN_REQUESTS = 12  # five a minute
_MAX_BYTES = 200 * 10**6
_FIRST_YEAR = 1851
_SETTLES_AFTER = timedelta(days=3)
_OPEN_MONTH_LASTS = timedelta(hours=6)
_MONTH = r"(\d{4})(?:[-/](\d{1,2}))?"
_RANGE = re.compile(rf"{_MONTH}(?:(?:\.\.|:){_MONTH})?")
_KEPT_KEYS = ("document_type", "section_name", "news_desk", "type_of_material")
_WHERE_TO_GET_A_KEY = "Get a key at https://developer.nytimes.com, with the Archive API turned on."
_PREFIXES = ("nyt:", "nytimes:")
_ARTICLE_TYPES = ("article", "blogpost")
_LABELS = ("section_name", "news_desk", "type_of_material")
_MOST_REFUSALS_IN_A_ROW = 25
_DEAD_LINK = (404, 410)
_CHARACTERS_READ = 5000
_ODDS_AGAINST_ENGLISH = 10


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


class ArchiveAPI:
    """Keeps each listing in the cache, cut down to the fields that are used."""

    def __init__(self, fetcher: Fetcher) -> None:
        self._fetcher = fetcher
        self._url = (os.environ.get(URL_VARIABLE) or _URL).strip().rstrip("/")
        if "?" in self._url:
            raise TellError(f"${URL_VARIABLE} must not have a query. The key belongs in ${KEY_VARIABLE}.")
        self._cache = Cache("nyt_months")
        fetcher.trust(self._url)

    def check_key(self, months: list[Month]) -> None:
        """Fails at the start, not days into a run."""
        if any(self._cached(month) is None for month in months):
            _key()

    def listing(self, month: Month) -> list[dict[str, str]]:
        """Each entry has those of `id`, `url`, `title`, `date` and a few labels that the API gave."""
        entries = self._cached(month)
        if entries is None:
            entries = self._fetch(month)
            stored = {"fetched": datetime.now(UTC).isoformat(), "entries": entries}
            self._cache.put({self._address(month).encode(): json.dumps(stored).encode()})
        return entries

    def _address(self, month: Month) -> str:
        return f"{self._url}/{month.year}/{month.number}.json"

    def _cached(self, month: Month) -> list[dict[str, str]] | None:
        for stored in map(json.loads, self._cache.get([self._address(month).encode()]).values()):
            fetched = datetime.fromisoformat(stored["fetched"])
            is_whole = fetched > month.next().start() + _SETTLES_AFTER
            if is_whole or datetime.now(UTC) < fetched + _OPEN_MONTH_LASTS:
                return list(stored["entries"])
        return None

    def _fetch(self, month: Month) -> list[dict[str, str]]:
        url, again = self._address(month), f"Run the same command later, and it goes on from {month}."
        logger.info("Asking the Archive API for %s", month)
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
        self._archive = ArchiveAPI(job.shared(run_fetcher))
        self._archive.check_key(self._months)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return location.lower().startswith(_PREFIXES)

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
            entries = self._archive.listing(month)
            listed += len(entries)
            self.total = listed * len(self._months) // done
            for number, entry in enumerate(entries, start=1):
                yield shown(entry.get("url", f"nyt:{month}, entry {number}")), entry


def _completed(page: Article, entry: dict[str, str], where: str) -> Item:
    """The headline and date are the archive's, as in NYTimes800k."""
    if language := foreign_language(page):
        return Rejection(where, "not English", f"Its language is '{language}'.", page.id)
    article = replace(
        page,
        title=entry.get("title", page.title),
        date=entry.get("date", page.date),
        url=entry["url"],
        extra=page.extra | {key: entry[key] for key in _LABELS if key in entry},
    )
    return Found(article, where)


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
