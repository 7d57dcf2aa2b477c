"""From a config to a filled store."""

import time
from pathlib import Path
from typing import Any

from tell.common.distributed import gather, wait_for_all
from tell.common.memory import PeakMemory
from tell.common.processes import process_count, process_rank
from tell.common.runtime import pick_device
from tell.config import build
from tell.data.article import SPLITS
from tell.data.dataset import Scan
from tell.encoders.filling import fill_store
from tell.loading import TrainedModel
from tell.models.collator import Collator
from tell.training.checkpoints import BYTES_A_PARAMETER
from tell.training.experiment import Experiment
from tell.training.feed import Feed


def prepare(config: dict[str, Any], start: TrainedModel | None = None) -> dict[str, Any]:
    """Checks what the store has, and fills it for every split."""
    started = time.monotonic()
    with PeakMemory() as memory:
        experiment = build(Experiment, config)
        experiment.check_release()
        device = pick_device(experiment.trainer.device)
        scan = Scan(experiment.dataset_reader.corpus(), experiment.window, SPLITS)
        datasets = {split: scan.dataset(split) for split in SPLITS}
        if not any(datasets.values()):
            scan.require("train")
        model, _ = experiment.build_from(start)
        model.check_data(list(datasets.values()))
        experiment.store.leave_room(Path.cwd(), model.trainable_parameters() * BYTES_A_PARAMETER)
        sources = experiment.feature_sources(model, device)
        if experiment.trainer.freeze_mix_after is not None:  # training stores the mix, once it has learned it
            sources = {name: each for name, each in sources.items() if name not in model.layer_mixes()}
        for split in ("train", "valid"):  # what a feed indexes is remembered, so training starts at once
            Feed(
                datasets[split], Collator(model, sources, device, static=False), is_training=split == "train"
            )
        for source in sources.values():
            if not source.extractor.is_idle:
                source.shelf.verify(process_rank(), process_count())
        wait_for_all()
        # Where not all fit, validation's examples are the ones read most often.
        left_out = fill_store(experiment.store, sources, [datasets[s] for s in ("valid", "train", "test")])
    peak = max(gather(memory.bytes))
    return {
        "examples": {split: len(dataset) for split, dataset in datasets.items()},
        "skipped": dict(scan.skips.counts),
        "not_stored": left_out,
        "store": str(experiment.store.path),
        "store_bytes": experiment.store.used_bytes(),
        "seconds": round(time.monotonic() - started, 1),
        "peak_memory_bytes": peak,
    }
