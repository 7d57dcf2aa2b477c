"""Captions a data set, and scores captions: generations, metrics, statistics, and the two commands."""

from tell.evaluation.generations import Generation
from tell.evaluation.metrics import Metric, Score

__all__ = ["Generation", "Metric", "Score"]
