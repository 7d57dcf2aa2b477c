"""Reading and batching alone, as training does them, on a synthetic corpus of 800,000 examples.

The corpus, its store and its index stay in $TELL_CACHE/benchmarks (3 GB), so only the first call pays for
generating and indexing. Each start is timed in a new process. `--examples N` sets the size.
"""

import argparse
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
import torch

from benchmarks import loader_corpus as synthetic
from benchmarks import measuring
from tell.commands.options import positive_int
from tell.common.files import cache_dir, read_json_object, write_json
from tell.common.runtime import PeakMemory
from tell.config import build
from tell.data.corpus import ARTICLES
from tell.data.dataset import Scan
from tell.encoders.features import FeatureSource, fill_store
from tell.models.collator import Collator
from tell.training.experiment import Experiment
from tell.training.feed import Feed

EXAMPLES = 800_000
_CORES = 2
_BATCH_SIZE = 16
_MOST_READ = 200_000
_MEMORY_SAMPLES = 5


def measure(examples: int = EXAMPLES) -> dict[str, Any]:
    folder = cache_dir() / "benchmarks" / f"loader-{examples}"
    if not (folder / ARTICLES).exists():
        synthetic.write_corpus(folder, examples)
    # A change to the code that makes the index has it made again.
    before, record = set(folder.rglob("*.npz")), folder / "first-start.json"
    starts = _in_new_processes(_index, folder, _CORES)
    if is_new := set(folder.rglob("*.npz")) != before or not record.exists():
        first = {key: max(each[key] for each in starts) for key in ("wall_seconds", "peak_memory_gb")}
        write_json(record, first | {"cpu_seconds": sum(each["cpu_seconds"] for each in starts)})
    _in_new_processes(_store_features, folder)
    return {
        "synthetic_corpus": {
            "examples": examples,
            "words_an_article": synthetic.PARAGRAPHS * synthetic.PARAGRAPH_WORDS,
            "gb": (folder / ARTICLES).stat().st_size / 1e9,
            "photos_an_article": synthetic.PHOTOS,
            "window": "lead, 500 words",
            "features": f"2 contexts, each {synthetic.POSITIONS} x {synthetic.WIDTH} in fp16",
            "batch_size": _BATCH_SIZE,
        },
        "first_start": read_json_object(record)
        | {"processes": _CORES, "is_from_an_earlier_call": not is_new},
        **_in_new_processes(_read, folder)[0],
    }


def _in_new_processes(work: Callable[[Path], Any], folder: Path, count: int = 1) -> list[Any]:
    with ProcessPoolExecutor(count, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(work, [folder] * count))


def _open(folder: Path) -> tuple[Experiment, dict[str, FeatureSource], Feed]:
    """What `tell train` does with the data before its first step, but for filling the store."""
    os.environ["TELL_CACHE"] = str(folder / "cache")
    measuring.set_up()
    encoder = f"{synthetic.__name__}.SmallEncoder"
    config = {
        "dataset_reader": {"type": "corpus", "path": str(folder)},
        "window": {"type": "lead"},
        "model": {
            "encoders": {
                name: {"type": encoder, "of_photo": name == "image"} for name in ("article", "image")
            },
            "decoder": {"type": "dynamic_conv", "width": 16, "heads": 2, "ffn_width": 16},
        },
        "data_loader": {"batch_size": _BATCH_SIZE},
        "trainer": {"num_epochs": 1},
    }
    experiment = build(Experiment, config)
    model = experiment.build_model()
    dataset = Scan(experiment.dataset_reader.corpus(), experiment.window, ["train"]).require("train")
    sources = experiment.feature_sources(model, torch.device("cpu"))
    return experiment, sources, Feed(dataset, Collator(model, sources, torch.device("cpu"), static=False))


def _index(folder: Path) -> dict[str, float]:
    """Processes share this, as those of torchrun do."""
    cpu, wall = time.process_time(), time.perf_counter()
    with PeakMemory() as memory:
        _open(folder)
    return {
        "cpu_seconds": time.process_time() - cpu,
        "wall_seconds": time.perf_counter() - wall,
        "peak_memory_gb": memory.bytes / 1e9,
    }


def _store_features(folder: Path) -> None:
    _, sources, feed = _open(folder)
    for source in sources.values():
        synthetic.write_features(source, feed.dataset)


def _read(folder: Path) -> dict[str, Any]:
    imported, wall = time.process_time(), time.perf_counter()
    experiment, sources, feed = _open(folder)
    fill_store(experiment.store, sources, [feed.dataset])
    batches = experiment.data_loader.batches(feed.lengths, 0, len(feed), seed=0)[: _MOST_READ // _BATCH_SIZE]
    feed.batch(batches[0])
    started = time.process_time()
    start = {
        "imports_cpu_seconds": imported,
        "to_first_batch_cpu_seconds": started - imported,
        "to_first_batch_wall_seconds": time.perf_counter() - wall,
    }
    read, memory, wall = 0, [], time.perf_counter()
    for number, batch in enumerate(batches):
        if number % max(1, (len(batches) - 1) // (_MEMORY_SAMPLES - 1)) == 0:
            memory.append(round(psutil.Process().memory_info().rss / 1e9, 3))
        read += len(feed.batch(batch, batches[number + 1 : number + 1 + feed.depth]).examples)
    reading = {
        "examples": read,
        "examples_per_cpu_second": read / (time.process_time() - started),
        "examples_per_wall_second": read / (time.perf_counter() - wall),
        "resident_gb_from_start_to_end": memory,
        "store_gb": experiment.store.used_bytes() / 1e9,
    }
    return {"later_start": start, "reading": reading}


if __name__ == "__main__":
    sizing = argparse.ArgumentParser(add_help=False)
    sizing.add_argument("--examples", type=positive_int, default=EXAMPLES)
    size, sys.argv[1:] = sizing.parse_known_args()
    measuring.main(lambda: measure(size.examples))
