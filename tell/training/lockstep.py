"""Steps one or more trainers through the same batches, and stops them all at a signal."""

import logging
from collections.abc import Callable, Sequence

from tell.common.distributed import gather
from tell.common.processes import DeferredStop, interrupt_for
from tell.common.progress import Progress, format_duration
from tell.training.trainer import Place, Trainer

logger = logging.getLogger(__name__)

_ESTIMATE_AFTER_SECONDS = 10


def train_in_lockstep(trainers: Sequence[Trainer], finish: Callable[[Trainer], None]) -> None:
    """Trains them, and calls `finish` for each as it ends.

    Whichever are furthest behind take a turn. So those that draw the same batches meet each one together,
    even if they were restored from different steps.
    """
    turns = {trainer: trainer.turns() for trainer in trainers}
    places = dict.fromkeys(trainers, Place(-1, False, 0))
    with _Meter(trainers) as meter:
        while places:
            for trainer in places:
                trainer.freeze_if_due()  # this may take hours, so a signal ends it at once
            with DeferredStop() as stop:
                while not _agree(stop.number):
                    if not places or any(trainer.must_freeze for trainer in places):
                        break
                    now = min(places.values())
                    for trainer in [each for each, place in places.items() if place == now]:
                        if (place := next(turns[trainer], None)) is None:
                            del places[trainer]
                            finish(trainer)
                        else:
                            places[trainer] = place
                    meter.show(places)
                for trainer in places:
                    trainer.checkpoint()
                # One may have come meanwhile. And no process leaves before the checkpoints are written.
                signal = _agree(stop.number)
            if signal:
                interrupt = interrupt_for(signal)
                if places:
                    interrupt.add_note(
                        f"Saved a checkpoint at step {min(each.state.step for each in places):,}."
                    )
                raise interrupt


def _agree(signal: int) -> int:
    """A signal reaches processes at different moments, or only one, and all must stop at the same step."""
    return max(gather(signal))


class _Meter(Progress):
    """One bar for them all, and an early estimate of the time."""

    def __init__(self, trainers: Sequence[Trainer]) -> None:
        self._longest = max(trainers, key=lambda trainer: trainer.budget)
        self._examples, self._has_estimated = min(trainer.state.examples for trainer in trainers), False
        super().__init__("Training", self._longest.budget, done=self._examples)

    def show(self, places: dict[Trainer, Place]) -> None:
        if not places:
            return
        last = min(places, key=places.__getitem__)
        done = max(0, last.state.examples - self._examples)
        self._examples += done
        self.advance(done, last.describe(places[last]))
        is_time = self.elapsed >= _ESTIMATE_AFTER_SECONDS or places[last].validating
        if done and is_time and not self._has_estimated:
            self._has_estimated = True
            # Validation has no backward pass, which makes it about three times as quick.
            seconds = self.seconds_left + self._longest.validations_left / (3 * self.rate)
            unless = ", unless it stops early" if self._longest.may_stop_early else ""
            logger.info("Training will take about %s%s.", format_duration(seconds), unless)
