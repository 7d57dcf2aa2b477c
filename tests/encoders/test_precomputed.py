import zlib
from pathlib import Path

import numpy as np
import pytest
import torch

from tell.common import DataError
from tell.config import build
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.data.example import LeadWindow
from tell.data.readers import CorpusReader, cache_corpus
from tell.encoders import Encoder
from tell.encoders.features import FeatureSource
from tell.encoders.store import FeatureStore
from tell.training.step import Stepper
from tell.training.workflow import train
from tests.support import CPU, extract, record, tiny_config, write_corpus

VALUES = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def corpus_with(folder, *features, **fields):
    records = [record(**fields) for _ in features]
    for each, value in zip(records, features, strict=True):
        each["body"][1]["features"] = value
    return write_corpus(folder, records)


def encoder(**keys):
    return build(Encoder, {"type": "precomputed", "name": "x", "width": 3} | keys)


def dataset(corpus):
    return Scan(corpus, LeadWindow(), ["train"]).require("train")


def encode(corpus, module=None, device=CPU):
    module, examples = (module or encoder()).to(device), [example for example, _ in dataset(corpus)]
    return module(
        examples, extract(FeatureSource(module.extractor, build(FeatureStore, {}), device), examples)
    )


def test_every_form_gives_its_exact_values(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    np.save(tmp_path / "odd.npy", np.asfortranarray(VALUES.astype(">f8")))
    np.save(tmp_path / "empty.npy", np.array([]))
    part = {"path": "a.npy", "rows": [1, 3], "crc32": zlib.crc32(VALUES[1:3].tobytes())}
    forms = ["a.npy", ".\\odd.npy", part, None, "empty.npy"]
    context = encode(Corpus(corpus_with(tmp_path, *({"x": each} for each in forms))), encoder(max_vectors=4))
    assert context.vectors.dtype == torch.float32
    rows = [vectors[mask].tolist() for vectors, mask in zip(context.vectors, context.mask, strict=True)]
    assert rows == [VALUES[:4].tolist(), VALUES[:4].tolist(), VALUES[1:3].tolist(), [], []]


def test_layers_are_mixed_by_learned_weights_or_else_the_last_is_used(tmp_path):
    np.save(tmp_path / "a.npy", np.stack([VALUES, 3 * VALUES], axis=1))
    corpus, mixing = Corpus(corpus_with(tmp_path, {"x": "a.npy"}, {"x": None})), encoder(layers=2)
    assert list(mixing.state_dict()) == ["mix.weights"] and mixing.extractor.is_idle
    mixing.load_state_dict({"mix.weights": torch.zeros(2)})
    mixed = encode(corpus, mixing).vectors
    torch.testing.assert_close(mixed[0], torch.tensor(2 * VALUES))
    assert mixed.requires_grad
    assert encode(corpus).vectors[0].tolist() == (3 * VALUES).tolist()


@pytest.mark.parametrize("layers", [None, 2])
def test_a_batch_with_nothing_found_is_on_the_models_device(tmp_path, layers):
    context = encode(Corpus(corpus_with(tmp_path, {"x": None})), encoder(layers=layers), torch.device("meta"))
    assert context.vectors.shape == (1, 0, 3)
    assert context.vectors.is_meta and context.mask.is_meta


def test_paths_survive_a_move_and_the_cache(tmp_path):
    folder = corpus_with(tmp_path / "old", {"x": "a.npy"}, {"x": {"path": "a.npy", "rows": [0, 5]}})
    np.save(folder / "a.npy", VALUES)
    folder.rename("new")
    for corpus in (Corpus(Path("new")), cache_corpus(CorpusReader(Path("new")).read())):
        assert encode(corpus).vectors.tolist() == [VALUES.tolist()] * 2


def cut(path):
    np.save(path, VALUES)
    path.write_bytes(path.read_bytes()[:-1])


FAULTS = [
    (lambda path: None, {}, "does not exist"),
    (lambda path: path.write_bytes(b""), {}, "not a whole .npy"),
    (cut, {}, "not a whole .npy"),
    (lambda path: np.save(path, np.array([[{}]])), {}, "not a whole .npy"),
    (lambda path: np.save(path, np.array([["a"]])), {}, "not real numbers"),
    (lambda path: np.save(path, VALUES[0]), {}, "one vector is"),
    (lambda path: np.save(path, VALUES.T), {}, r"\(3, 5\), but .* \(positions, 3\)"),
    (lambda path: np.save(path, VALUES * np.nan), {}, "not finite"),
    (lambda path: np.save(path, np.full((1, 3), 1e300)), {}, "not finite"),
    (lambda path: np.save(path, VALUES), {"rows": [4, 6]}, "past the end"),
    (lambda path: np.save(path, VALUES), {"crc32": 1}, "checksum"),
]


@pytest.mark.parametrize(("write", "keys", "message"), FAULTS)
def test_a_bad_file_is_named_in_use_and_ahead_of_it(tmp_path, write, keys, message):
    write(tmp_path / "bad.npy")
    corpus = Corpus(corpus_with(tmp_path, {"x": None}, {"x": {"path": "bad.npy"} | keys}))
    with pytest.raises(DataError, match=rf"bad\.npy.*{message}"):
        encode(corpus)
    with pytest.raises(DataError, match=rf"bad\.npy.*{message}"):
        encoder().extractor.check_data([dataset(corpus)])


def test_training_reads_stored_features_and_stops_before_its_first_step_for_a_bad_one(tmp_path, monkeypatch):
    folder = corpus_with(tmp_path / "corpus", {"x": "a.npy"}, {"x": None}, {"x": "b.npy"})
    config = tiny_config(
        {
            "dataset_reader": {"type": "corpus", "path": str(folder)},
            "model.encoders.x": {"type": "precomputed", "name": "x", "width": 3},
            "model.contexts": ["x"],
            "data_loader.batch_size": 1,
            "trainer.num_epochs": 1,
            "store.path": str(tmp_path / "store"),
        }
    )
    np.save(folder / "a.npy", VALUES)
    with monkeypatch.context() as patch, pytest.raises(DataError, match=r"b\.npy does not exist"):
        patch.setattr(Stepper, "train", lambda *_: pytest.fail("a step began"))
        train(config, tmp_path / "failed")
    np.save(folder / "b.npy", VALUES)
    assert train(config, tmp_path / "run")["training_loss"] > 0
    assert not (tmp_path / "store").exists()


def test_a_missing_name_never_counts_as_none_found(tmp_path):
    with pytest.raises(DataError, match=r"a\.png has no 'x' .*it has y"):
        encode(Corpus(corpus_with(tmp_path, {"y": None})))


@pytest.mark.parametrize(
    "features",
    [[], {"x": 1}, {"x": ""}, {"x": {"path": "a", "rows": [2, 1]}}, {"x": {"path": "a", "row": 1}}],
)
def test_a_malformed_value_is_named(tmp_path, features):
    with pytest.raises(DataError, match=r":1: body\.1\.features.* must be"):
        list(CorpusReader(corpus_with(tmp_path, features)).read())
