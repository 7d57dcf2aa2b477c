"""The top level of a config."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import torch

from tell.common.errors import ConfigurationError, suggest
from tell.config import Configurable, Lazy
from tell.config.scalars import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, Range
from tell.data import DatasetReader, Window
from tell.data.batching import DataLoader
from tell.data.store import FeatureStore
from tell.encoders.extractor import move_networks
from tell.encoders.features import FeatureSource
from tell.evaluation.coco import COCO_METRICS
from tell.generation import Search
from tell.model import Model
from tell.training.hardware import Precision
from tell.training.optimizers import Optimizer
from tell.training.schedules import LearningRateScheduler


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


@dataclass
class Experiment(Configurable):
    """The top level of a config.

    Args:
        dataset_reader: Where articles come from.
        window: Which text goes with a photo.
        model: The encoders and the decoder.
        search: How captions are chosen.
        data_loader: Batches and epochs.
        trainer: The budget and the optimiser.
        store: Where features are kept.
        random_seed: Of the first weights, the batches and dropout.
    """

    dataset_reader: DatasetReader
    window: Window
    model: Lazy[Model]
    search: Search
    data_loader: DataLoader
    trainer: TrainerOptions
    store: FeatureStore
    random_seed: Annotated[int, Range(lambda seed: 0 <= seed < 2**32, "0 to 4294967295")] = 0
    inference_precision: Literal["fp32", "int8"] = "fp32"
    """Of a trained model, once it is loaded to caption. Training and its validation never use int8."""
    start_from: Path | None = None
    """A trained model, whose weights training begins with."""

    def build_model(self) -> Model:
        """With seeded random weights. The pretrained ones load later, when they are first needed."""
        torch.default_generator.manual_seed(self.random_seed)  # not a GPU's, which may be a caller's
        return self.model.construct()

    def feature_sources(self, model: Model, device: torch.device) -> dict[str, FeatureSource]:
        """The window's and the search's networks go to the device too."""
        move_networks([self.window, self.search], device)
        return {
            name: FeatureSource(extractor, self.store, device) for name, extractor in model.extractors.items()
        }
