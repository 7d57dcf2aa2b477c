"""From a config to a filled store."""

import time
from typing import Any

from tell.common.memory import PeakMemory
from tell.config import build
from tell.data.article import SPLITS
from tell.data.dataset import Scan
from tell.encoders.filling import fill_store
from tell.encoders.precomputed import check_stored_features
from tell.training.archive import SavedModel
from tell.training.experiment import Experiment
from tell.training.hardware import pick_device
from tell.training.start import build_model


def prepare(config: dict[str, Any], start: SavedModel | None = None) -> dict[str, Any]:
    """Fills the feature store for every split."""
    started = time.monotonic()
    with PeakMemory() as memory:
        experiment = build(Experiment, config)
        device, model = pick_device(experiment.trainer.device), build_model(experiment, start)
        scan = Scan(experiment.dataset_reader.corpus(), experiment.window, SPLITS)
        datasets = [scan.dataset(split) for split in SPLITS]
        if not any(datasets):
            scan.require("train")
        check_stored_features(model, datasets)
        left_out = fill_store(experiment.store, experiment.feature_sources(model, device), datasets)
    return {
        "examples": dict(zip(SPLITS, map(len, datasets), strict=True)),
        "skipped": dict(scan.skips.counts),
        "not_stored": left_out,
        "store": str(experiment.store.path),
        "store_bytes": experiment.store.used_bytes(),
        "seconds": round(time.monotonic() - started, 1),
        "peak_memory_bytes": memory.bytes,
    }
