import subprocess
import sys
from collections import Counter

import pytest

from benchmarks.runs import Row, estimate
from tests.support import ROOT


def test_an_estimate_is_calls_times_prices_for_each_training_visit():
    calls = Counter(train=100, validate=10, roberta=50, read_layers=200)
    prices = {"roberta": 400, "resnet": 20, "read_layers": 1}
    parts = {"roberta": 200, "resnet": 0, "store": 2, "decoders": 62}
    assert estimate(calls, prices, [Row(30, 10, 500, 280)] * 2) == pytest.approx(
        parts | {"ours": 264, "baseline": 1056, "times_faster": 4}
    )


@pytest.mark.slow
def test_the_short_run_counts_what_a_shared_stream_saves():
    # In a process of its own, since it registers a part.
    code = """
from benchmarks.runs import ROWS, count_calls
calls = count_calls(ROWS[-3:], {"trainer.num_epochs": 2, "store.max_gb": 0})
assert (calls["train"], calls["validate"]) == (66, 8), calls
assert calls["read_layers"] == 3 * 74 and 66 < calls["roberta"] <= 74, calls
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
