"""Searches choose a caption's tokens. Importing this registers the built-in ones."""

from tell.generation import consensus
from tell.generation import search as beam
from tell.generation import search as greedy
from tell.generation import search as sampling
from tell.generation.search import Hypothesis, Search

__all__ = ["Hypothesis", "Search"]
