import shutil

import pytest
import torch

from tell.config import build
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.encoders.features import FeatureSource, fill_store
from tell.models.collator import Collator
from tell.training.experiment import Experiment
from tell.training.feed import Feed
from tests.support import CPU, extract_all, tiny_config

INDICES = [5, 0, 3, 3]


def make_feed(**store):
    reader = {"type": "synthetic", "train": 3, "valid": 0, "test": 0}
    changes = {"dataset_reader": reader, "model.contexts": ["image", "article"], "store": store}
    experiment = build(Experiment, tiny_config(changes))
    model = experiment.build_model()
    dataset = Scan(experiment.dataset_reader.corpus(), experiment.window, ["train"]).require("train")
    sources = experiment.feature_sources(model, CPU)
    feed = Feed(dataset, Collator(model, sources, CPU, static=False))
    fill_store(experiment.store, sources, [dataset])
    return feed, sources, model


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    return make_feed(path=str(tmp_path_factory.mktemp("store")))


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        torch.testing.assert_close(vars(found[name]), vars(expected[name]), atol=0, rtol=0)


def test_a_batch_is_what_the_examples_give_whether_read_ahead_or_not(filled):
    feed, sources, model = filled
    examples, references = zip(*(feed.dataset[index] for index in INDICES), strict=True)
    captions = list(map(model.caption_ids, references))
    for following in ([], [INDICES], [[1], INDICES]):
        feed.batch([2], following)
        batch = feed.batch(INDICES)
        assert_same(batch.inputs, extract_all(sources, examples))
        assert [
            row[real].tolist() for row, real in zip(batch.caption_ids, batch.caption_mask, strict=True)
        ] == captions
        assert list(batch.examples) == list(examples) and batch.examples[1:3] == list(examples[1:3])
    assert feed.lengths[5].tolist() == [len(examples[0].passage.text), len(captions[0]) - 1]


def test_a_stored_example_is_not_parsed(filled, monkeypatch):
    monkeypatch.delattr(Corpus, "parse")
    assert len(filled[0].batch(INDICES).examples) == len(INDICES)


@pytest.mark.parametrize("harm", ["damage", "delete"])
def test_what_is_lost_in_a_run_is_stored_again(filled, harm, monkeypatch, caplog):
    feed, sources, _ = filled
    expected, stored = feed.batch(range(6)).inputs, sources["image"].folder
    for shard in stored.path.glob("*.safetensors"):
        raw = shard.read_bytes()
        shard.write_bytes(raw[:9000] + b"\xff\xff" + raw[9002:])
    if harm == "delete":
        shutil.rmtree(stored.path)
    assert_same(feed.batch(range(6)).inputs, expected)
    assert "stored again" in caplog.text and (stored.path / "extractor.json").exists()
    monkeypatch.delattr(FeatureSource, "_extract")
    assert_same(feed.batch(range(6)).inputs, expected)
