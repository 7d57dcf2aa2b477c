"""Captioning from Python. `tell.load` is the way in."""

from tell.api.loaded import LoadedModel, load
from tell.api.outputs import to_csv
from tell.api.requests import Request, article_from_text
from tell.api.results import Attention, Name, Result, Span, Word
from tell.data.hints import Hints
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
