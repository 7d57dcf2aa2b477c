"""Public data sets, as they are downloaded."""

from tell.ingest.datasets.dumps import DumpSource
from tell.ingest.datasets.goodnews import GoodNewsSource
from tell.ingest.datasets.visualnews import VisualNewsSource

__all__ = ["DumpSource", "GoodNewsSource", "VisualNewsSource"]
