"""Captioning from Python. `tell.load` is the way in."""

from tell.api.loaded import LoadedModel, load
from tell.api.requests import Request
from tell.api.results import Attention, Name, Result, Span, Word, to_csv
from tell.data.hints import Hints
from tell.ingest.stories import article_from_text
from tell.models.captioner import Caption, Captioner

__all__ = [
    "Attention",
    "Caption",
    "Captioner",
    "Hints",
    "LoadedModel",
    "Name",
    "Request",
    "Result",
    "Span",
    "Word",
    "article_from_text",
    "load",
    "to_csv",
]
