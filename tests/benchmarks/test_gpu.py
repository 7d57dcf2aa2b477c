"""The GPU's benchmark runs on a CPU at a tiny size, and reads a run's records and log rightly."""

import json
import logging

import pytest
import torch

from benchmarks import feed, gpu, stand_ins
from tell.common.graphs import Graphed
from tell.text.tokenizer import PretrainedTokenizer
from tests.benchmarks.test_decoder import make_workload


def test_it_runs_at_a_tiny_size(capsys):
    gpu.main(["--tiny", "--json"])
    figures = json.loads(capsys.readouterr().out)
    assert [row["target_ms"] for row in figures["rows"].values()] == [27, 15, 29, 31, 60]
    assert all(row["ms"] > 0 for row in figures["rows"].values())
    assert [name for name, row in figures["rows"].items() if not row["baseline_ms"]] == ["best_step"]
    table = gpu.table(figures)
    assert all(label in table for label, _ in gpu.ROWS.values())
    assert "random weights" in table and "MISSED" not in table

    figures["rows"]["best_step"] |= {"ms": 61.0, "warnings": ["The update runs eagerly."]}
    table = gpu.table(figures | {"tiny": False})
    assert "MISSED" in table and "* corpus/best, a step of 8: The update runs eagerly." in table


def test_the_full_size_needs_a_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "DEVICE", torch.device("cpu"))
    with pytest.raises(SystemExit, match="needs a CUDA GPU"):
        gpu.main([])


def test_a_step_is_timed_between_read_backs_and_never_across_a_skipped_one():
    times = {1: 10.0} | dict.fromkeys(range(2, 52), 11.0)
    assert gpu.step_milliseconds(times, 1, 51) == pytest.approx(20)
    del times[7]
    with pytest.raises(SystemExit, match="step 7 was skipped"):
        gpu.step_milliseconds(times, 1, 51)


class _RecordsOnce:
    """Its graphs replay nothing, so their check fails."""

    new_pool = warm_up = staticmethod(lambda *_: None)

    def record(self, work, pool):
        return lambda: None, work()


def test_it_reads_what_graphs_log(monkeypatch, caplog):
    monkeypatch.setattr("tell.common.cuda.gpu_of", lambda device: _RecordsOnce())
    graphed = Graphed(torch.exp, "the update", torch.device("cpu"))
    with caplog.at_level(logging.DEBUG):
        for value in range(3):
            graphed(torch.tensor([float(value)]))
    found = gpu.graphs_in(caplog.text)
    assert (found["captured"], found["compiled"]) == (1, 0)
    assert [each.partition(",")[0] for each in found["warnings"]] == ["The update runs eagerly"]


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_the_baseline_works_in_half_precision(half):
    workload = make_workload()
    workload.model.eval()
    ids, features = workload.captions(2), workload.features(2)
    exact = workload.plain.loss(ids, features).item()
    halves = {
        name: each._replace(layers=[x.to(half) for x in each.layers]) for name, each in features.items()
    }
    with torch.autocast(gpu.DEVICE.type, half):
        assert workload.plain.loss(ids, halves).item() == pytest.approx(exact, rel=0.01)
    workload.model.to(half)
    _, log_probs = workload.plain.generate(workload.plain.encode(halves), 3)
    assert log_probs.dtype == half and log_probs.isfinite().all()


def test_the_feed_is_timed_at_row_9s_sizes():
    figures = feed.measure(photos=15, passes=2)
    assert figures["shapes"] == {
        "image": (15, 49, 2048),
        "article": (15, 512, 0),
        "faces": (15, 4, 512),
        "objects": (15, 64, 2048),
    }


def test_the_captions_pad_to_two_sizes(tmp_path):
    lines = (stand_ins.write_corpus(tmp_path / "corpus", 60) / "articles.jsonl").read_text().splitlines()
    captions = [item["caption"] for line in lines for item in json.loads(line)["body"] if "caption" in item]
    targets = [len(PretrainedTokenizer().encode(each, 512).ids) - 1 for each in captions]
    assert 20 < sum(targets) / len(targets) < 32 < max(targets) <= 64
