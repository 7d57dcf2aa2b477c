"""From a news page's HTML to an Article. Nothing here touches the network."""

from tell.ingest.pages.reading import read_page as read_page
