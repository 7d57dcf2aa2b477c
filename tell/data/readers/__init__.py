"""Sources of articles. Importing this registers the built-in ones."""

from tell.data import synthetic
from tell.data.readers import corpus, release
from tell.data.readers.reader import DatasetReader as DatasetReader
