"""The training loop, and the run folders and archives that it writes."""

from tell.training.optimizers import Optimizer
from tell.training.schedules import LearningRateScheduler

__all__ = ["LearningRateScheduler", "Optimizer"]
