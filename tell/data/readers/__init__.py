"""Sources of articles. Importing this registers the built-in ones."""

from tell.data.readers import corpus, release  # noqa: F401
from tell.data.readers.reader import DatasetReader as DatasetReader
