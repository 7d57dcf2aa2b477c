"""How far a run has come. With the weights and the optimiser's state, it is all that a checkpoint holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tell.models.model import CAPTION, loss_key

Totals = Mapping[str, Sequence[float]]
"""Each loss's sum and count, by its name."""


def mean_losses(totals: Totals) -> dict[str, float]:
    return {loss_key(name): total / max(1, count) for name, (total, count) in totals.items()}


@dataclass
class TrainingState:
    inputs: str
    """A fingerprint of the data and the frozen networks, which must not change under a run."""
    step: int = 0
    examples: int = 0
    seconds: float = 0.0
    skipped_steps: int = 0
    skipped_in_a_row: int = 0
    epoch_step: int = 0
    epoch_bits: float = 0.0
    epoch_tokens: int = 0
    epoch_others: dict[str, list[float]] = field(default_factory=dict)
    """The sum and the count of each loss but the caption's."""
    history: list[dict[str, float]] = field(default_factory=list)
    """Each finished epoch's metrics."""
    best_epoch: int = 0
    best_merit: float | None = None
    stopped: bool = False
    """Whether a callback has asked for the epoch under way to be the last."""

    @property
    def epoch(self) -> int:
        """The one under way, from 0."""
        return len(self.history)

    def add_losses(self, totals: Totals) -> None:
        for name, (total, count) in totals.items():
            if name == CAPTION:
                self.epoch_bits, self.epoch_tokens = self.epoch_bits + total, self.epoch_tokens + int(count)
            else:
                before = self.epoch_others.get(name, (0, 0))
                self.epoch_others[name] = [before[0] + total, before[1] + count]

    def finish_epoch(self, validation: dict[str, float], merit: float | None) -> bool:
        """Returns whether this epoch is the best so far. Without a merit, the latest is."""
        is_best = merit is None or self.best_merit is None or merit > self.best_merit
        if is_best:
            self.best_epoch, self.best_merit = self.epoch, merit
        means = mean_losses({CAPTION: (self.epoch_bits, self.epoch_tokens), **self.epoch_others})
        training = {f"training_{name}": value for name, value in means.items()}
        self.history.append(training | {f"validation_{name}": value for name, value in validation.items()})
        self.epoch_step, self.epoch_bits, self.epoch_tokens, self.epoch_others = 0, 0.0, 0, {}
        return is_best

    def out_of_patience(self, patience: int | None) -> bool:
        return patience is not None and self.epoch - 1 - self.best_epoch >= patience

    def metrics(self) -> dict[str, Any]:
        """For metrics.json, after an epoch."""
        best = self.history[self.best_epoch]
        return {
            "epoch": self.epoch - 1,
            **self.history[-1],
            "best_epoch": self.best_epoch,
            "best_validation_loss": None,
            **{f"best_{name}": value for name, value in best.items() if name.startswith("validation_")},
            "steps": self.step,
            "examples": self.examples,
            "skipped_steps": self.skipped_steps,
            "training_seconds": round(self.seconds, 1),
        }
