"""Freezes the layer mix during a run, so that its output can be stored in place of every layer."""

import logging
from collections.abc import Sequence
from typing import Any

from tell.data.dataset import Dataset
from tell.data.store import FeatureStore
from tell.encoders.article import FrozenMix, RobertaEncoder
from tell.encoders.features import FeatureSource
from tell.encoders.filling import fill_store
from tell.encoders.layer_mix import LayerMix
from tell.model import Model

logger = logging.getLogger(__name__)


def layer_mixes(model: Model) -> dict[str, LayerMix]:
    """Those that can freeze, by context."""
    return {
        name: encoder.mix
        for name, encoder in model.encoders.items()
        if isinstance(encoder, RobertaEncoder) and encoder.mix
    }


def most_mixed_bytes(model: Model) -> int:
    """What an example whose window is full takes in the store, in fp16."""
    encoders: list[Any] = [model.encoders[name] for name in layer_mixes(model)]
    return sum(2 * each.width * each.extractor.max_tokens for each in encoders)


def store_mixed(
    model: Model, sources: dict[str, FeatureSource], store: FeatureStore, datasets: Sequence[Dataset]
) -> None:
    """Points `sources` at the mixes as they are now, and stores their output."""
    mixed = {}
    for name, mix in layer_mixes(model).items():
        layers = sources[name]
        mixed[name] = FeatureSource(FrozenMix(layers.extractor, mix.shares.tolist()), store, layers.device)
        mixed[name].origin = layers
    fill_store(store, mixed, datasets)
    sources.update(mixed)
