"""How many examples a second the feed makes ready for row 9, as it would for a GPU.

    python -m benchmarks.feed [--json]

An example has 512 of RoBERTa's ids, 49 x 2048 stored patches, and faces and objects from .npy files. It is
read, checked and padded into its batch's buffer. RoBERTa is not run, and nothing is copied to a device.
The corpus is synthetic, and its files are in the system's cache.
"""

import json
import time
from collections.abc import Hashable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from benchmarks import stand_ins
from benchmarks.decoder import FULL_MODEL
from benchmarks.loader_corpus import write_features
from benchmarks.measuring import main
from tell.config import build, load_config
from tell.data import Example
from tell.data.batch import Batch, Packed
from tell.data.dataset import Scan
from tell.models.collator import Collator
from tell.training.experiment import Experiment
from tell.training.feed import Feed

TARGET = 1200
"""Examples a second, on two cores."""
_CPU = torch.device("cpu")
_BATCHES_AHEAD = 4  # as for a GPU


class _HostCollator(Collator):
    """Leaves out what a GPU would do: running RoBERTa, and widening the stored vectors."""

    def load(self, packed: Packed, examples: Sequence[Example], key: Hashable = None) -> Batch:
        return Batch(packed.to(_CPU), examples=examples)


def measure(photos: int = 600, passes: int = 5) -> dict[str, Any]:
    with TemporaryDirectory() as temporary:
        experiment, feed = _open(Path(temporary), photos)
        batches = experiment.data_loader.batches(feed.lengths, 0, passes * photos, seed=0)
        inputs = feed.batch(batches[0]).inputs
        cpu, wall = time.process_time(), time.perf_counter()
        for number, batch in enumerate(batches, start=1):
            feed.batch(batch, batches[number : number + feed.depth])
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return {
        "examples": passes * photos,
        "shapes": {name: tuple(inputs[name].vectors.shape) for name in inputs if name},
        "examples_per_second": passes * photos / wall,
        "examples_per_cpu_second": passes * photos / cpu,
        "target_per_second": TARGET,
    }


def _open(folder: Path, photos: int) -> tuple[Experiment, Feed]:
    """The networks are needed only for their store keys, so RoBERTa and the decoder are tiny."""
    overrides = {
        "dataset_reader": {"type": "corpus", "path": str(stand_ins.write_corpus(folder / "corpus", photos))},
        "model.encoders.article.name": stand_ins.write_roberta(folder, tiny=True),
        "model.encoders.image.backbone": stand_ins.write_backbone(folder, "torchvision", "resnet50"),
        "model.decoder": {"type": "dynamic_conv", "width": 16, "heads": 2, "ffn_width": 16},
        "store.path": str(folder / "store"),
    }
    experiment = build(Experiment, load_config(FULL_MODEL, json.dumps(overrides)))
    model = experiment.build_model()
    dataset = Scan(experiment.dataset_reader.corpus(), experiment.window, ["train"]).require("train")
    sources = experiment.feature_sources(model, _CPU)
    feed = Feed(dataset, _HostCollator(model, sources, _CPU, static=True))
    feed.depth = _BATCHES_AHEAD
    patches = {"vectors": torch.randn(49, 2048).half(), "boxes": torch.rand(49, 4)}
    write_features(sources["image"], dataset, patches)
    return experiment, feed


if __name__ == "__main__":
    main(measure)
