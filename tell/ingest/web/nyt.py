"""The New York Times by month, as NYTimes800k was built: the API lists articles, and their pages are read."""

from collections.abc import Iterator
from dataclasses import replace

from tell.common.errors import DataError, TellError
from tell.ingest.options import Options
from tell.ingest.source import Found, Item, Job, Rejection, Source
from tell.ingest.urls import shown
from tell.ingest.web.client import FORBIDDEN, NOT_FETCHED, fetch_article, run_fetcher
from tell.ingest.web.language import foreign_language
from tell.ingest.web.nyt_archive import Archive, parse_months

_PREFIXES = ("nyt:", "nytimes:")
_ARTICLE_TYPES = ("article", "blogpost")
_LABELS = ("section_name", "news_desk", "type_of_material")
_MOST_FAILURES_IN_A_ROW = 25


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
        self._archive = Archive(job.shared(run_fetcher))
        self._archive.check_key(self._months)

    @classmethod
    def recognises(cls, location: str, options: Options) -> bool:
        return location.lower().startswith(_PREFIXES)

    def read(self) -> Iterator[Item]:
        failures = 0
        for where, entry in self._entries():
            kind = entry.get("document_type", "article")
            if kind.lower() not in _ARTICLE_TYPES:
                yield Rejection(where, "not an article", f"The archive lists it as '{kind}'.")
            elif "url" not in entry:
                yield Rejection(where, "no address", "The archive lists it without a web_url.")
            elif not self.job.has(article_id := entry.get("id", entry["url"])):
                item = fetch_article(self.job, entry["url"], article_id, where)
                yield _completed(item, entry) if isinstance(item, Found) else item
                if isinstance(item, Found) or item.reason not in (NOT_FETCHED, FORBIDDEN):
                    failures = 0
                elif (failures := failures + 1) == _MOST_FAILURES_IN_A_ROW:
                    raise TellError(
                        f"Stopped, since {failures} pages in a row could not be fetched. The last was "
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


def _completed(found: Found, entry: dict[str, str]) -> Item:
    """The headline and date are the archive's, as in NYTimes800k."""
    page = found.article
    if language := foreign_language(page):
        return Rejection(found.where, "not English", f"Its language is '{language}'.", page.id)
    article = replace(
        page,
        title=entry.get("title", page.title),
        date=entry.get("date", page.date),
        url=entry["url"],
        extra=page.extra | {key: entry[key] for key in _LABELS if key in entry},
    )
    return replace(found, article=article)
