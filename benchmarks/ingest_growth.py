"""How the time and memory of `tell ingest` grow along each axis of its input.

Each is measured at a usual size, at ten times that, and near its limit, in a process of its own. The inputs
are synthetic, and nothing is fetched.
"""

import logging
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

from benchmarks.ingest_inputs import AXES
from tell.ingest.ingesting import ingest
from tell.ingest.source import Options

_BYTES_OF_MAXRSS = 1 if sys.platform == "darwin" else 1024


def _cost(folder: str, source: str) -> dict[str, float]:
    os.chdir(folder)
    os.environ["TELL_CACHE"] = str(Path(".cache").absolute())
    logging.disable()
    began = time.process_time()
    summary = ingest([source], Path("corpus"), Options(download=False, uncaptioned=True))
    seconds, peak = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if "over a limit" in summary["rejected_by_reason"]:
        raise RuntimeError(f"{source} is over a limit, so this would time its refusal")
    return {"cpu_seconds": seconds, "peak_memory_mb": peak * _BYTES_OF_MAXRSS / 1e6}


def measure(only: str = "") -> dict[str, Any]:
    """By axis, and then by size. `only` is a part of the names of the axes to measure."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tell.ingest.ingesting", "tell.ingest.datasets", "openpyxl"])
    figures: dict[str, Any] = {name: {} for name in AXES if only in name}
    with context.Pool(1, maxtasksperchild=1) as pool:
        for name, by_size in figures.items():
            axis = AXES[name]
            for size in (axis.usual, 10 * axis.usual, axis.large):
                with tempfile.TemporaryDirectory() as folder:
                    with chdir(folder):
                        source = axis.write(size)
                    by_size[f"{size:,}"] = pool.apply(_cost, (folder, source))
    return figures


if __name__ == "__main__":
    from benchmarks.measuring import main

    main(measure)
