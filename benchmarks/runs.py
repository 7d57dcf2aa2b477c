"""Estimates of whole runs at the paper's scale: the nine-row table, one exact run, and one with a frozen mix.

    python -m benchmarks.runs [--json]

Each stage is timed on real calls at full size, and multiplied by how often a real short run calls it. The
baseline runs its encoders at every visit. Figures are GFLOP equivalent for each training visit, validation
included. The one pass over the test split, 0.3% of the visits, is left out on both sides.
"""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import decoder
from benchmarks.encoders import stage_costs
from benchmarks.measuring import main
from benchmarks.short_run import count_calls
from benchmarks.workload import Workload
from tell.config import load_config

ROWS = sorted(decoder.FULL_MODEL.parent.parent.glob("*/config.yaml"))
NINE_EPOCHS = {"trainer.num_epochs": 9, "data_loader.examples_per_epoch": None}
FREEZE_AFTER = 0.02

Prices = Mapping[str, float]


class Row(NamedTuple):
    """One example's cost. The baseline's includes its encoders."""

    train: float
    validate: float
    baseline_train: float
    baseline_validate: float


def measure() -> dict[str, Any]:
    costs, counted = stage_costs()
    prices = {name: each.gflop_equivalent for name, each in costs.items()}
    rows, full = _price_rows(prices), decoder.FULL_MODEL.parent.name
    calls = {
        "table": count_calls(ROWS),
        "exact_run": count_calls([decoder.FULL_MODEL], NINE_EPOCHS),
        "frozen_run": count_calls(
            [decoder.FULL_MODEL], NINE_EPOCHS | {"trainer.freeze_mix_after": FREEZE_AFTER}
        ),
    }
    frozen_step = decoder.training_cost(Workload(decoder.FULL_MODEL, frozen_mix=True)).gflop_equivalent
    warm_up = calls["frozen_run"]["read_layers"] / calls["frozen_run"]["train"]
    blended = rows[full]._replace(train=warm_up * rows[full].train + (1 - warm_up) * frozen_step)
    return {
        "table": estimate(calls["table"], prices, list(rows.values())),
        "exact_run": estimate(calls["exact_run"], prices, [rows[full]]),
        "frozen_run": estimate(calls["frozen_run"], prices, [blended]),
        "stages": prices | {"frozen_step": frozen_step},
        "rows": {name: row._asdict() for name, row in rows.items()},
        "calls": {name: dict(each) for name, each in calls.items()},
        "counted_gflop": counted,
        "roberta_peak_memory_gb": costs["roberta"].peak_memory_gb,
    }


def estimate(calls: Counter[str], prices: Prices, rows: list[Row]) -> dict[str, float]:
    shares = {stage: count / calls["train"] for stage, count in calls.items()}
    validating = shares.pop("validate")
    del shares["train"]
    parts = {name: shares.pop(name, 0) * prices[name] for name in ("roberta", "resnet")}
    parts["store"] = sum(share * prices[stage] for stage, share in shares.items())
    parts["decoders"] = sum(row.train + validating * row.validate for row in rows)
    ours, baseline = (
        sum(parts.values()),
        sum(row.baseline_train + validating * row.baseline_validate for row in rows),
    )
    return {"ours": ours, "baseline": baseline, "times_faster": baseline / ours} | parts


def _price_rows(prices: Prices) -> dict[str, Row]:
    rows, by_model = {}, {}
    for path in ROWS:
        print(f"Timing {path.parent.name}", file=sys.stderr, flush=True)
        model = load_config(path)["model"]
        if repr(model) not in by_model:  # rows 6 and 7 differ only in their window
            by_model[repr(model)] = _price_row(path, model, prices)
        rows[path.parent.name] = by_model[repr(model)]
    return rows


def _price_row(path: Path, model: dict[str, Any], prices: Prices) -> Row:
    encoders = prices["baseline_resnet"] * ("image" in model["contexts"])
    encoders += prices["baseline_roberta"] * (model["encoders"]["article"]["type"] == "roberta")
    workload = Workload(path)
    return Row(
        decoder.training_cost(workload, 1).gflop_equivalent,
        decoder.validation_cost(workload).gflop_equivalent,
        decoder.baseline_training_cost(workload).gflop_equivalent + encoders,
        decoder.baseline_validation_cost(workload).gflop_equivalent + encoders,
    )


if __name__ == "__main__":
    main(measure)
