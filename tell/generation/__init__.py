"""Searches choose a caption's tokens. Importing this registers the built-in ones."""

from tell.generation import consensus  # noqa: F401
from tell.generation.search import Hypothesis, Search

__all__ = ["Hypothesis", "Search"]
