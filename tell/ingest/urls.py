"""Web addresses as text: recognising, resolving, comparing and showing them. Nothing here fetches."""

import re
from contextlib import suppress
from urllib.parse import unquote, urljoin, urlsplit

from tell.common.logs import one_line

LONGEST_ADDRESS = 4000

_URL = re.compile(r"https?://\S+", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=//)[^/?#]*@")
_LONGEST_SHOWN = 300
_RENDITION = re.compile(r"(\.(jpe?g|png|gif|webp|avif))+$|[-_]\d{2,4}x\d{2,4}|@\dx|-scaled")
_WORDPRESS_SIZE = re.compile(r"(-scaled|-rotated|-e\d{10,13}|-\d{2,4}x\d{2,4}){1,4}(?=\.\w+$)")


def is_url(text: object) -> bool:
    """Whether it is one address, and not a path, or a text that begins with an address."""
    return isinstance(text, str) and bool(_URL.fullmatch(text.strip()))


def web_address(reference: str | None, base: str | None = None) -> str | None:
    """The absolute http or https address, if the reference makes one."""
    with suppress(ValueError):
        if reference and len(reference) < LONGEST_ADDRESS:
            address = urljoin(base or "https:", reference.strip())
            parts = urlsplit(address)
            return address if parts.scheme in ("http", "https") and parts.hostname else None
    return None


def shown(url: str) -> str:
    """Fit for a message: on one line, short, and without a password."""
    text = one_line(_CREDENTIALS.sub("", url, count=1))
    return text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "…"


def picture_name(reference: str) -> str:
    """What the sizes of one picture usually share: its file's name, even inside a resizer's address."""
    innermost = re.split(r"[=/](?=https?://)", unquote(reference[-1000:]))[-1]
    name = re.split(r"[?#&]", innermost)[0].rstrip("/").rpartition("/")[2]
    return _RENDITION.sub("", name.lower())


def upload_names(url: str) -> list[str]:
    """Where a copy of WordPress's uploads folder may have this picture, the likeliest first.

    A post shows a resized copy, such as 2019/06/bridge-1024x683.jpg, and a backup may hold only the
    original, 2019/06/bridge.jpg. The last name is the original's. Empty for any other address.
    """
    path = unquote(re.split(r"[?#]", url[:LONGEST_ADDRESS])[0])
    found = re.search(r"(?:^|/)uploads/(.+)|/(\d{4}/\d\d/[^/]+)$", path)
    name = (found[1] or found[2]) if found else ""
    # A post must not bring files from outside the folder into a corpus.
    if not name or re.search(r"^[/~]|[\\:\0\"]|(^|/)\.\./", name):
        return []
    original = _WORDPRESS_SIZE.sub("", name)
    scaled = re.sub(r"(?=\.\w+$)", "-scaled", original)
    return [*dict.fromkeys(each for each in (name, scaled) if each != original), original]
