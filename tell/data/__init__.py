"""From a corpus or the paper's dumps to examples: articles, images, windows, hints and the prompt."""

from typing import TYPE_CHECKING

from tell.common.imports import on_first_use
from tell.data import synthetic  # noqa: F401 (registers the reader)
from tell.data.article import Article, Paragraph, Photo
from tell.data.example import Example, Passage, Window
from tell.data.images import ImageFile
from tell.data.readers import DatasetReader
from tell.data.retrieval import Similarity
from tell.data.stored_features import StoredFeature

if TYPE_CHECKING:
    from tell.data.batch import Context

__all__ = [
    "Article",
    "Context",
    "DatasetReader",
    "Example",
    "ImageFile",
    "Paragraph",
    "Passage",
    "Photo",
    "Similarity",
    "StoredFeature",
    "Window",
]

# Only Context needs torch, which commands that just read or write articles should not wait for.
__getattr__ = on_first_use(__name__, {"Context": ".batch"})
