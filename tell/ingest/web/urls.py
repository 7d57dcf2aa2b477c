"""Web addresses: which are fetched, and how they are shown."""

import httpx2

from tell.ingest.urls import is_url, shown  # noqa: F401
from tell.ingest.web.errors import FetchError


def parse_url(text: str, base: httpx2.URL | None = None) -> httpx2.URL:
    """Without its fragment. Raises FetchError for anything but a whole http(s) address."""
    text = text.strip().partition("#")[0]
    try:
        url = httpx2.URL(text) if base is None else base.join(text)
        url = httpx2.URL(str(url))  # drops a default port, which a scheme in capitals keeps
        valid = url.host and b"%" not in url.raw_host and (url.port is None or 0 < url.port < 2**16)
    except (httpx2.InvalidURL, ValueError):
        raise FetchError("it is not a valid web address. Check its spelling") from None
    if url.scheme not in ("http", "https"):
        raise FetchError("only addresses that start with http:// or https:// are fetched")
    if not valid:
        raise FetchError("it is not a valid web address. Check its host and port")
    if url.userinfo:
        raise FetchError(
            "addresses with a user name or password are not fetched. Save the file, and give that"
        )
    return url


def host_of(url: httpx2.URL) -> str:
    """As it goes on the wire, so in ASCII."""
    return url.raw_host.decode("ascii")
