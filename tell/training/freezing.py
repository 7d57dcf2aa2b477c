"""Freezes the layer mix during a run, so that its output can be stored in place of every layer."""

import logging
from collections.abc import Sequence
from typing import Any

from tell.data.dataset import Dataset
from tell.encoders.features import FeatureSource
from tell.encoders.filling import fill_store
from tell.encoders.roberta import FrozenMix
from tell.encoders.store import FeatureStore
from tell.models import Model

logger = logging.getLogger(__name__)


def most_mixed_bytes(model: Model) -> int:
    """What an example whose window is full takes in the store, in fp16."""
    extractors: dict[str, Any] = model.extractors
    return sum(2 * model.context_widths[name] * extractors[name].max_tokens for name in model.layer_mixes())


def store_mixed(
    model: Model, sources: dict[str, FeatureSource], store: FeatureStore, datasets: Sequence[Dataset]
) -> None:
    """Points `sources` at the mixes as they are now, and stores their output."""
    mixed = {}
    for name, mix in model.layer_mixes().items():
        layers = sources[name]
        mixed[name] = FeatureSource(FrozenMix(layers.extractor, mix.shares.tolist()), store, layers.device)
        mixed[name].origin = layers
    fill_store(store, mixed, datasets)
    sources.update(mixed)
