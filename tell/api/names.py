"""Finds a caption's names, and where the article or the hints have each."""

from tell.api.pipeline import _reviewed
from tell.api.requests import Request
from tell.api.results import Name
from tell.data import Example
from tell.data.hints import Reviewer


class NameFinder(Reviewer):
    def names(self, caption: str, example: Example) -> tuple[Name, ...]:
        spans = self.name_spans(caption, example.hints)
        return _reviewed(caption, spans, Request(example.article), example).names
