"""From articles to examples, batches and stored features."""

from tell.data import retrieval  # noqa: F401
from tell.data.article import Article, Paragraph, Photo
from tell.data.context import Context
from tell.data.example import Example
from tell.data.readers import DatasetReader
from tell.data.similarity import Similarity
from tell.data.stored_features import StoredFeature
from tell.data.windows import Passage, Window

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
