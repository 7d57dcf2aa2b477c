"""A whole config: a model's recipe, and how to train it."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch

from tell.common.errors import ConfigurationError, suggest
from tell.common.runtime import Precision, pick_device, pick_precision
from tell.config import Configurable, Lazy
from tell.config.schema import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from tell.evaluation.coco import COCO_METRICS
from tell.models.recipe import Recipe
from tell.training.optimizers import Optimizer
from tell.training.schedules import LearningRateScheduler


class Runtime(NamedTuple):
    """What this process makes of the trainer's `auto` settings."""

    device: torch.device
    precision: str
    static_shapes: bool


@dataclass
class TrainerOptions(Configurable):
    """The budget, the optimiser and the hardware.

    Args:
        optimizer: Updates the weights.
        learning_rate_scheduler: Follows the share of the budget that is used.
        num_epochs: The budget. Given with `num_examples`, the smaller holds.
        num_examples: The budget, in examples seen.
        patience: Stop after this many epochs without a better validation metric.
        validation_metric: A sign, then `loss` or a COCO metric. A list is summed. None keeps the last epoch.
        grad_norm: Clips the norm of all gradients together.
        checkpoint_minutes: Time between checkpoints. The end of an epoch gets one too.
        sample_captions: How many captions to show at each validation.
        freeze_mix_after: The share of the budget after which the layer mix stops learning, so that its
            output can be stored. It is much faster, and is not the paper's training.
        device: `auto` takes the first that is there of `cuda`, `mps` and `cpu`.
        precision: `auto` takes `bf16` where there are instructions for it, else `fp16` on a GPU and `fp32`
            elsewhere.
        static_shapes: Pads batches to a few sizes, and uses no operation whose shape depends on the data, so
            that a GPU can replay each step as a CUDA graph. `auto` is true on a GPU.
        compile: Whether those graphs go through `torch.compile`. `auto` compiles a shape once it is clear
            that the rest of the run will repay that.
    """

    optimizer: Lazy[Optimizer]
    learning_rate_scheduler: LearningRateScheduler
    num_epochs: PositiveInt | None = None
    num_examples: PositiveInt | None = None
    patience: PositiveInt | None = None
    validation_metric: str | list[str] | None = "-loss"
    grad_norm: PositiveFloat | None = None
    checkpoint_minutes: NonNegativeFloat = 10.0
    sample_captions: NonNegativeInt = 3
    freeze_mix_after: Fraction | None = None
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Precision = "auto"
    static_shapes: bool | Literal["auto"] = "auto"
    compile: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.num_epochs is None and self.num_examples is None:
            raise ConfigurationError("there is no budget. Set num_epochs or num_examples.")
        metric = self.validation_metric
        if metric is None and self.patience:
            raise ConfigurationError("patience needs a validation_metric. Set one, or set patience to null.")
        terms = [] if metric is None else [metric] if isinstance(metric, str) else metric or [""]
        valid = ["-loss", *(f"+{name}" for name in COCO_METRICS)]
        for term in terms:
            if term[:1] not in ("+", "-") or term[1:] not in ("loss", *COCO_METRICS):
                raise ConfigurationError(f"validation_metric cannot be '{term}'. {suggest(term, valid)}")
        self.metric_signs = {term[1:]: 1 if term[0] == "+" else -1 for term in terms}

    def budget(self, examples_per_epoch: int) -> int:
        return min(filter(None, (self.num_examples, (self.num_epochs or 0) * examples_per_epoch)))

    def runtime(self) -> Runtime:
        device = pick_device(self.device)
        static = device.type == "cuda" if self.static_shapes == "auto" else bool(self.static_shapes)
        return Runtime(device, pick_precision(self.precision, device), static)


@dataclass(kw_only=True)
class Experiment(Recipe):
    """The top level of a config."""

    trainer: TrainerOptions = field()  # type: ignore[assignment]
