"""Learning rate schedules. They follow the share of the budget's examples used, not a count of steps."""

import math

from tell.config import Registrable
from tell.config.schema import Fraction, PositiveFloat


class LearningRateScheduler(Registrable):
    default_implementation = "warmup_linear"

    def factor(self, progress: float) -> float:
        """What the optimiser's `lr` is multiplied by, when `progress` (0 to 1) of the budget is used."""
        raise NotImplementedError


@LearningRateScheduler.register("warmup_linear")
class WarmupLinear(LearningRateScheduler):
    """The paper's: up from zero over the first `warmup` of the schedule, then down to zero.

    Args:
        warmup: A share of the schedule.
        length: The schedule's, as a multiple of the budget. Above 1, training ends before the rate is zero.
    """

    def __init__(self, warmup: Fraction = 0.05, length: PositiveFloat = 1.0) -> None:
        self.warmup, self.length = warmup, length

    def factor(self, progress: float) -> float:
        progress /= self.length
        if progress < self.warmup:
            return progress / self.warmup
        return self._decay(max(0.0, (1 - progress) / (1 - self.warmup)))

    def _decay(self, left: float) -> float:
        """The factor when this share of the schedule after the warm-up is left."""
        return left


@LearningRateScheduler.register("cosine")
class WarmupCosine(WarmupLinear):
    """Up from zero over the first `warmup` of the schedule, then down along half a cosine.

    Args:
        floor: The share of the peak rate at which it ends.
    """

    def __init__(self, warmup: Fraction = 0.05, length: PositiveFloat = 1.0, floor: Fraction = 0.0) -> None:
        super().__init__(warmup, length)
        self.floor = floor

    def _decay(self, left: float) -> float:
        return self.floor + (1 - self.floor) * (1 - math.cos(math.pi * left)) / 2


@LearningRateScheduler.register("constant")
class Constant(LearningRateScheduler):
    """The optimiser's `lr` throughout."""

    def factor(self, progress: float) -> float:
        return 1.0
