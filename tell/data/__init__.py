"""From articles to examples, batches and stored features."""

from typing import TYPE_CHECKING, Any

from tell.data import retrieval  # noqa: F401
from tell.data.article import Article, Paragraph, Photo
from tell.data.example import Example
from tell.data.readers import DatasetReader
from tell.data.similarity import Similarity
from tell.data.stored_features import StoredFeature
from tell.data.windows import Passage, Window

if TYPE_CHECKING:
    from tell.data.context import Context

__all__ = [
    "Article",
    "Context",
    "DatasetReader",
    "Example",
    "Paragraph",
    "Passage",
    "Photo",
    "Similarity",
    "StoredFeature",
    "Window",
]


def __getattr__(name: str) -> Any:
    """Only `Context` needs torch, which commands that just read or write articles should not wait for."""
    if name != "Context":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from tell.data.context import Context

    return Context
