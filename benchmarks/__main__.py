"""Runs the speed benchmarks, and holds the results against their targets. `make bench` calls it.

    python -m benchmarks [--json]

Each has a process of its own, so that none inherits another's memory.
"""

import json
import subprocess
import sys
import time
from typing import Any

from benchmarks.measuring import main

BENCHMARKS = ("decoder", "runs", "seq2seq", "vlm", "latency", "feed")


def measure() -> dict[str, Any]:
    began = time.monotonic()
    figures = {name: _run(name) for name in BENCHMARKS}
    decoder, runs = figures["decoder"], figures["runs"]

    def of_decoder(work: str) -> tuple[float, float]:
        return decoder[f"{work}_gflop_equivalent"], decoder[f"baseline_{work}_gflop_equivalent"]

    def of_runs(name: str) -> tuple[float, float]:
        return runs[name]["ours"], runs[name]["baseline"]

    summary = {
        "generate 25 tokens": _verdict(*of_decoder("generate"), 25),
        "decoder training step": _verdict(*of_decoder("train"), 48),
        "nine-row table, exact (estimate)": _verdict(*of_runs("table"), runs["table"]["baseline"] / 3),
        "nine epochs, frozen mix (estimate)": _verdict(*of_runs("frozen_run"), 100),
        "nine epochs, exact (estimate)": _verdict(*of_runs("exact_run")),
    }
    return figures | {"minutes": (time.monotonic() - began) / 60, "GFLOP equivalent an example": summary}


def _run(name: str) -> dict[str, Any]:
    print(f"== benchmarks.{name}", file=sys.stderr, flush=True)
    done = subprocess.run([sys.executable, "-m", f"benchmarks.{name}", "--json"], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"error: benchmarks.{name} failed with status {done.returncode}.")
    return {key: value for key, value in json.loads(done.stdout).items() if key != "machine"}


def _verdict(ours: float, baseline: float, target: float | None = None) -> str:
    text = f"{ours:,.1f}, against the baseline's {baseline:,.1f}: {baseline / ours:.1f} times faster"
    return (
        text if target is None else f"{text}. Target {target:,.0f}: {'met' if ours <= target else 'MISSED'}"
    )


if __name__ == "__main__":
    main(measure)
