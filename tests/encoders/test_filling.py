"""Filling the store beside other processes, and on a disk that fails."""

import errno
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from tell.data.dataset import Scan
from tell.data.example import LeadWindow
from tell.data.synthetic import SyntheticReader
from tell.encoders import Extractor, features
from tell.encoders.features import FeatureSource, fill_store
from tell.encoders.store import FeatureStore
from tests.original_data import write_release
from tests.support import record, tiny_config, write_corpus


class Wide(Extractor):
    """With `meeting`, its first call after the sample waits for another's, so both are at work at once."""

    def __init__(self, name="one", meeting=None):
        self.name, self._meeting, self._calls = name, meeting, 0

    def content(self, example):
        return example.image.digest

    def extract(self, examples):
        self._calls += 1
        if self._meeting and self._calls == 3:
            self._meeting.wait(timeout=60)
        return [{"vectors": torch.ones(1, 5000)} for _ in examples]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(features, "_SAMPLE_SIZE", 1)
    monkeypatch.setattr(features, "_SHARD_BYTES", 30_000)


def fill(store, extractor):
    dataset = Scan(SyntheticReader(10, 0, 0).corpus(), LeadWindow(), ["train"]).require("train")
    return fill_store(store, {"a": FeatureSource(extractor, store, torch.device("cpu"))}, [dataset])["a"]


def fill_together(store, names):
    SyntheticReader(10, 0, 0).corpus()
    meeting = threading.Barrier(len(names))
    extractors = [Wide(name, meeting) for name in names]
    with ThreadPoolExecutor() as pool:
        return extractors, list(pool.map(lambda extractor: fill(store, extractor), extractors))


def test_a_runs_processes_share_the_work(tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    extractors, left_out = fill_together(store := FeatureStore(tmp_path), ["one", "one"])
    assert left_out == [0, 0] and store.used_bytes() < 21 * 10_032
    assert sum(each._calls for each in extractors) == 20 + 3  # two warm-ups, and the sample once more


@pytest.mark.parametrize("names", [["one", "one"], ["one", "other"]])
def test_those_who_fill_at_once_keep_to_the_one_budget(tmp_path, monkeypatch, names):
    monkeypatch.setenv("WORLD_SIZE", "2")
    _, left_out = fill_together(store := FeatureStore(tmp_path, max_gb=45e-6), names)
    assert 40_000 < store.used_bytes() <= 45_000 and min(left_out) >= 16


def test_a_full_disk_is_a_warning_and_leaves_the_store_whole(tmp_path, monkeypatch, caplog):
    write = Path.write_bytes

    def fill_up(path, content):
        if not list(tmp_path.glob("*/*.safetensors")):
            return write(path, content)
        write(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    SyntheticReader(10, 0, 0).corpus()
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert fill(FeatureStore(tmp_path), Wide()) == 17
    assert "No space left on device" in caplog.text and "computed at each use" in caplog.text
    assert not list(tmp_path.rglob("*.tmp"))
    assert fill(FeatureStore(tmp_path), second := Wide()) == 0
    assert second._calls == 17 + 1 and "damaged" not in caplog.text


def test_a_cache_that_cannot_be_used_is_named_wherever_it_is_needed(tell, tmp_path, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "file/cache"))
    Path("vectors.txt").write_text("some 1 2 3")
    corpus = {"dataset_reader": {"type": "corpus", "path": str(write_corpus(Path("corpus"), [record()]))}}
    words = {"type": "glove", "vectors": "vectors.txt", "width": 3}
    dump, images = map(str, write_release(tmp_path, "goodnews", 1))
    for changes, status in (
        (corpus, 0),  # which only goes without the store
        ({}, 1),
        (corpus | {"model.encoders.image": words}, 1),
        ({"dataset_reader": {"type": "goodnews", "path": dump, "image_dir": images}}, 1),
    ):
        Path("tiny.json").write_text(json.dumps(tiny_config(changes)))
        outcome = tell("prepare", "tiny.json")
        assert outcome.code == status and "TELL_CACHE" in outcome.err, outcome.err
