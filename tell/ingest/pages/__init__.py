"""From a news page's HTML to an Article. Nothing here touches the network."""

from tell.ingest.documents import PAGE_SUFFIXES as PAGE_SUFFIXES
from tell.ingest.documents import starts_as_page as starts_as_page
from tell.ingest.pages.reading import read_page as read_page
