"""Training, from a config to a run folder and its archive."""

from tell.training.callbacks import TrainerCallback, TrainerView
from tell.training.optimizers import LearningRateScheduler, Optimizer, ParameterGroups, make_parameter_groups

__all__ = [
    "LearningRateScheduler",
    "Optimizer",
    "ParameterGroups",
    "TrainerCallback",
    "TrainerView",
    "make_parameter_groups",
]
