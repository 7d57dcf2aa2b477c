"""The web as `tell ingest` uses it: one fetcher a run, for pages and for photos."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from tell.common.errors import DataError
from tell.common.limits import DOWNLOAD_BYTES
from tell.data.article import Article
from tell.ingest.options import Options
from tell.ingest.pages.reading import read_page
from tell.ingest.source import Found, Job, Rejection
from tell.ingest.urls import shown, web_address
from tell.ingest.web.errors import FetchError, RefusedAddressError, RobotsError, UnreachableError
from tell.ingest.web.fetcher import Fetched, Fetcher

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
