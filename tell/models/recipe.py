"""The part of a config that a trained model needs. `tell.training` adds the trainer's section."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import torch

from tell.common.hub import without_hub_kernels
from tell.config import Configurable, Lazy
from tell.config.schema import Range
from tell.data import DatasetReader, Window
from tell.data.loader import DataLoader
from tell.encoders.extractor import move_networks
from tell.encoders.features import FeatureSource
from tell.encoders.store import FeatureStore
from tell.generation import Search
from tell.models.model import Model


@dataclass(kw_only=True)
class Recipe(Configurable):
    """The top level of a config.

    Args:
        dataset_reader: Where articles come from.
        window: Which text goes with a photo.
        model: What is trained.
        search: How captions are chosen.
        data_loader: Batches and epochs.
        trainer: The budget and the optimiser.
        store: Where features are kept.
        random_seed: Of the first weights, the batches and dropout.
        inference_precision: Of a trained model, once it is loaded to caption. `auto` is half precision on a
            GPU, and fp32 elsewhere.
        start_from: A trained model, whose weights training begins with. `default` comes with tell.
    """

    dataset_reader: DatasetReader
    window: Window
    model: Lazy[Model]
    search: Search
    data_loader: DataLoader
    trainer: Mapping[str, Any] | None = None
    store: FeatureStore
    random_seed: Annotated[int, Range(lambda seed: 0 <= seed < 2**32, "0 to 4294967295")] = 0
    inference_precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"
    start_from: Path | None = None

    def build_model(self, seed: int | None = None) -> Model:
        """With seeded random weights. The pretrained ones load later, when they are first needed."""
        # Not a GPU's generator, which may be a caller's.
        torch.default_generator.manual_seed(self.random_seed if seed is None else seed)
        with without_hub_kernels():
            return self.model.construct()

    def feature_sources(self, model: Model, device: torch.device) -> dict[str, FeatureSource]:
        """The window's and the search's networks go to the device too."""
        move_networks([self.window, self.search], device)
        return {
            name: FeatureSource(extractor, self.store, device) for name, extractor in model.extractors.items()
        }
