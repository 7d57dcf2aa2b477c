"""Public data sets, as they are downloaded."""

from tell.ingest.datasets.dumps import DumpSource as DumpSource
from tell.ingest.datasets.goodnews import GoodNewsSource as GoodNewsSource
from tell.ingest.datasets.visualnews import VisualNewsSource as VisualNewsSource
