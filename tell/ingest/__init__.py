"""From what users have (pages, tables, photos, public data sets) to a corpus."""

from typing import TYPE_CHECKING

from tell.common.imports import on_first_use
from tell.ingest.source import Found, Job, Options, Rejection, Source

if TYPE_CHECKING:
    from tell.ingest.ingesting import add_articles
    from tell.ingest.pages.reading import read_page

__all__ = ["Found", "Job", "Options", "Rejection", "Source", "add_articles", "read_page"]

__getattr__ = on_first_use(__name__, {"read_page": ".pages.reading", "add_articles": ".ingesting"})
