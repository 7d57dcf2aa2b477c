"""The web as `tell ingest` uses it: one fetcher a run, for pages and for photos."""

from dataclasses import replace

from tell.common.errors import DataError
from tell.data.article import Article
from tell.ingest.options import Options
from tell.ingest.pages import read_page
from tell.ingest.source import Downloader, Found, Job, Rejection
from tell.ingest.web.errors import FetchError, RefusedAddressError, RobotsError, UnreachableError
from tell.ingest.web.fetcher import MAX_IMAGE_BYTES, Fetched, Fetcher
from tell.ingest.web.urls import is_url, shown

NOT_UNDERSTOOD = "page not understood"
NOT_FETCHED = "page not fetched"
FORBIDDEN = "forbidden by robots.txt"

_PAGE_TYPES = ("", "text/html", "application/xhtml+xml", "text/plain", "application/octet-stream")
_HOW_TO_ALLOW = "If you trust it, add --allow-host with its name."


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


def without_place(error: Exception, where: str) -> str:
    """A rejection says where by itself."""
    return str(error).removeprefix(f"{where}: ")


def fetch_article(job: Job, url: str, article_id: str, where: str) -> Found | Rejection:
    try:
        article = read_fetched(job.shared(run_fetcher).get(url), job.options.uncaptioned)
    except DataError as error:
        return Rejection(where, NOT_UNDERSTOOD, without_place(error, where), article_id)
    except RefusedAddressError as error:
        return Rejection(where, "private address", f"{without_place(error, where)} {_HOW_TO_ALLOW}")
    except RobotsError as error:
        return Rejection(where, FORBIDDEN, without_place(error, where), article_id)
    except FetchError as error:
        may_pass = error.temporary or isinstance(error, UnreachableError)
        return Rejection(where, NOT_FETCHED, without_place(error, where), None if may_pass else article_id)
    return Found(replace(article, id=article_id, url=article.url or url), where)


@Downloader.register("web")
class WebDownloader(Downloader):
    workers = 4

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._fetcher = job.shared(run_fetcher)

    def download(self, url: str, page: str | None) -> bytes:
        if not is_url(url):
            raise FetchError(
                f"{shown(url)}: this is not a web address, and no file was there. Save the page again with "
                "its files, or give its URL."
            )
        # `page` earns no trust, since a page can name any address as its own.
        try:
            return self._fetcher.get(url, MAX_IMAGE_BYTES).content
        except RefusedAddressError as error:
            raise RefusedAddressError(f"{error} {_HOW_TO_ALLOW}") from None
