"""Learning rate schedules. They follow the share of the budget's examples used, not a count of steps."""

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
        return max(0.0, (1 - progress) / (1 - self.warmup))


@LearningRateScheduler.register("constant")
class Constant(LearningRateScheduler):
    """The optimiser's `lr` throughout."""

    def factor(self, progress: float) -> float:
        return 1.0
