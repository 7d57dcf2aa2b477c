"""The feature store as extractors use it: never stale, resumable and within budget."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from PIL import Image

from tell.common import TellError
from tell.config import build
from tell.data.dataset import Scan
from tell.data.example import LeadWindow
from tell.data.synthetic import SyntheticReader
from tell.encoders import Encoder, Extractor, features
from tell.encoders.features import FeatureSource, fill_store
from tell.encoders.store import FeatureStore
from tests.support import RESNET, ROBERTA, extract, make_example

CPU = torch.device("cpu")
PATCHES = {"type": "patches", "backbone": RESNET}


class Counting(Extractor):
    def __init__(self, width=1000, value=1.0):
        self.width, self.value = width, value
        self._calls, self._fails_at = 0, None

    def content(self, example):
        return example.image.digest

    def extract(self, examples):
        self._calls += len(examples)
        if self._calls == self._fails_at:
            raise KeyboardInterrupt
        return [{"vectors": torch.full((1, self.width), self.value)} for _ in examples]


@pytest.fixture(scope="module")
def dataset():
    return Scan(SyntheticReader(10, 0, 0).corpus(), LeadWindow(), ["train"]).require("train")


def fill(store, dataset, **extractors):
    sources = {name: FeatureSource(extractor, store, CPU) for name, extractor in extractors.items()}
    return sources, fill_store(store, sources, [dataset])


@pytest.mark.parametrize("config", [PATCHES, {"type": "roberta", "name": ROBERTA, "max_tokens": 16}])
def test_stored_and_live_features_are_the_same_bits(tmp_path, dataset, config):
    extractor, examples = build(Encoder, config).extractor, [example for example, _ in dataset][:5]
    live = extract(FeatureSource(extractor, FeatureStore(tmp_path, 0), CPU), examples)
    sources, _ = fill(FeatureStore(tmp_path), dataset, one=extractor)
    stored = extract(sources["one"], examples)
    assert all(network._network is None for network in extractor.networks())
    torch.testing.assert_close(vars(stored), vars(live), atol=0, rtol=0)


def test_a_fingerprint_covers_settings_version_and_weights(tmp_path, monkeypatch):
    def fingerprint(**changes):
        return build(Encoder, PATCHES | changes).extractor.fingerprint()

    original = fingerprint()
    extractor = build(Encoder, PATCHES).extractor
    weights = extractor.backbone.network.state_dict()
    torch.save(weights, "same.pth")
    torch.save(weights | {"bn1.running_mean": weights["bn1.running_mean"] + 1}, "other.pth")
    assert fingerprint(backbone=RESNET | {"weights": "same.pth"}) == original
    changed = [fingerprint(backbone=RESNET | {"weights": "other.pth"}), fingerprint(resize=224)]
    monkeypatch.setattr(type(extractor), "version", 2)
    assert len({original, *changed, fingerprint()}) == 4


def test_a_key_follows_content_and_not_names(tmp_path):
    first = make_example(tmp_path / "a.png", text="one")
    renamed = make_example(tmp_path / "b.png", text="two")
    edited = make_example(tmp_path / "a.png", Image.new("RGB", (64, 48), "blue"), text="one")
    image, text = (build(Encoder, each).extractor for each in (PATCHES, {"type": "roberta", "name": ROBERTA}))
    assert image.content(first) == image.content(renamed) != image.content(edited)
    assert text.content(first) == text.content(edited) != text.content(renamed)


def test_the_cost_is_announced_and_a_second_run_computes_nothing(tmp_path, dataset, caplog):
    fill(FeatureStore(tmp_path), dataset, one=Counting())
    assert re.search(r"will take about 41 kB of its free .*, and about \d+ s", caplog.messages[-2])
    fill(FeatureStore(tmp_path), dataset, one=(second := Counting()))
    assert second._calls == 0


def test_an_interrupted_fill_goes_on_where_it_stopped(tmp_path, dataset, monkeypatch):
    monkeypatch.setattr(features, "_SHARD_SECONDS", 0)
    monkeypatch.setattr(features, "_SAMPLE_SIZE", 1)
    first = Counting()
    first._fails_at = 17
    with pytest.raises(KeyboardInterrupt):
        fill(FeatureStore(tmp_path), dataset, one=first)
    _, left_out = fill(FeatureStore(tmp_path), dataset, one=(second := Counting()))
    assert left_out == {"one": 0}
    assert second._calls == 5 + 1  # one more warms the network up


def test_the_budget_holds_and_what_is_left_out_is_computed_live(tmp_path, dataset, caplog):
    store = FeatureStore(tmp_path, max_gb=1e-3)
    sources, left_out = fill(store, dataset, large=Counting(100_000), small=Counting(1))
    assert left_out == {"large": 16, "small": 0}
    assert 800_000 < store.used_bytes() <= 1_000_000
    assert "store.max_gb" in caplog.text
    assert extract(sources["large"], [example for example, _ in dataset]).vectors.eq(1).all()


def test_values_that_half_precision_cannot_hold_are_an_error(tmp_path, dataset):
    with pytest.raises(TellError, match="not finite"):
        fill(FeatureStore(tmp_path), dataset, one=Counting(value=1e6))


def test_a_setting_that_cannot_be_keyed_is_an_error():
    with pytest.raises(TellError, match="Tensor cannot be part of a store key"):
        Counting(value=torch.ones(1)).fingerprint()


def test_runs_that_fill_together_store_each_feature_once(tmp_path, dataset):
    store = FeatureStore(tmp_path)
    runs = [{"one": FeatureSource(Counting(), store, CPU)} for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda sources: fill_store(store, sources, [dataset]), runs)) == [{"one": 0}] * 2
    assert store.used_bytes() < 1.1 * 20 * 2032
