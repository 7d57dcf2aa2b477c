"""Fetching pages and photos, and the sources that need it. Importing this registers them."""

from tell.ingest import wordpress  # noqa: F401
from tell.ingest.web import links, nyt, saved  # noqa: F401
