"""Several runs on one stream of batches, a layer mix that freezes, and stopping at a signal."""

import json
import shutil
import signal
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from transformers import AutoConfig, AutoModel, AutoTokenizer

from tell.common.processes import Terminated
from tell.config import build
from tell.encoders.roberta import TextExtractor
from tell.training import trainer
from tell.training.experiment import Experiment
from tell.training.run import TrainingJob
from tell.training.run_folder import BYTES_A_PARAMETER, load_checkpoint
from tell.training.step import Stepper
from tell.training.workflow import train, train_all
from tests.support import ROBERTA, tiny_config
from tests.training.test_trainer import interrupt, last_weights, outcome

NO_STORE = {"store": {"path": "empty", "max_gb": 0}}
VISITS = 2 * (14 + 4)  # two epochs of training and validation
MIX = "encoders.article.mix.weights"


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Makes configs that read the article with a tiny RoBERTa of random weights."""
    folder = tmp_path_factory.mktemp("roberta")
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "num_hidden_layers": 2}
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.from_pretrained(ROBERTA, **sizes)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(folder)
    base = {
        "model.contexts": ["article"],
        "model.encoders.article": {"type": "roberta", "name": str(folder)},
        "trainer.sample_captions": 0,
    }
    return lambda changes=None: tiny_config(base | (changes or {}))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that RoBERTa has read, as token ids."""
    texts, real = [], TextExtractor.embed

    def embed(self, ids, mask):
        texts.extend(tuple(row[within].tolist()) for row, within in zip(ids, mask, strict=True))
        return real(self, ids, mask)

    monkeypatch.setattr(TextExtractor, "embed", embed)
    return texts


@pytest.fixture
def rows(config):
    configs = {
        "last": config(NO_STORE | {"model.encoders.article.layer_mix": False}),
        "mixed": config(NO_STORE),
        "brief": config(NO_STORE | {"trainer.num_epochs": 1, "model.decoder.ffn_width": 8}),
    }
    for row, each in configs.items():
        Path(f"{row}.json").write_text(json.dumps(each))
    return configs


def test_runs_share_one_pass_of_the_encoder_and_end_as_they_would_alone(rows, encoded, tell, monkeypatch):
    for row, each in rows.items():
        train(each, Path("alone", row))
    separately, files = len(encoded), [f"{row}.json" for row in rows]
    encoded.clear()
    assert list(tell("train", *files, "-s", "together", "--json").json) == list(rows)
    assert 0 < len(encoded) <= min(VISITS, separately / 2.5)

    # From different steps, those behind catch up first.
    rows["mixed"]["trainer"]["checkpoint_minutes"] = 0
    Path("mixed.json").write_text(json.dumps(rows["mixed"]))
    interrupt(rows["mixed"], "uneven/mixed/a", 3, monkeypatch)
    encoded.clear()
    assert tell("train", *files, "-s", "uneven/{row}/a", "-r").code == 0
    assert len(encoded) <= VISITS
    for row in rows:
        assert outcome(f"together/{row}") == outcome(f"uneven/{row}/a") == outcome(f"alone/{row}")


def test_runs_with_other_batches_train_apart(rows, tell):
    seeds = "{random_seed: if row == 'last' then 1 else 2}"
    assert tell("train", "last.json", "brief.json", "-s", "out", "-o", seeds).code == 0
    train(rows["brief"] | {"random_seed": 2}, Path("alone"))
    assert outcome("out/brief") == outcome("alone")


def test_runs_cannot_share_a_folder_or_a_name(rows, tell):
    assert "would both be in" in tell("train", "last.json", "mixed.json").err
    assert "called 'last'" in tell("train", "last.json", "last.json", "-s", "out").err


def test_photos_with_the_same_text_are_encoded_once(config, encoded):
    whole = {"window": "lead", "data_loader.batch_size": 14, "trainer.num_epochs": 1}
    train(config(NO_STORE | whole), Path("run"))
    assert len(encoded) == len(set(encoded)) == 7 + 2


def test_a_frozen_mix_is_stored_and_stays_as_it_was(config, encoded, monkeypatch):
    frozen = {"trainer.freeze_mix_after": 0.1, "trainer.num_epochs": 4, "trainer.checkpoint_minutes": 0}
    stored = config(frozen | {"store": {"path": "store"}})
    train(stored, Path("whole"))
    assert len(encoded) <= 8 + 18 + 1  # the warm-up, each photo once, and a call that warms the network
    described = [json.loads(path.read_text()) for path in Path("store").glob("*/extractor.json")]
    assert [each["class"] for each in described] == ["FrozenMix 1"]

    exact = config(frozen | {"trainer.freeze_mix_after": None})
    interrupt(exact, "exact", 2, monkeypatch)
    assert last_weights("whole")[MIX].equal(last_weights("exact")[MIX])
    metrics = train(exact, Path("exact"), recover=True)
    assert not last_weights("whole")[MIX].equal(last_weights("exact")[MIX])
    assert outcome("whole")[0]["best_validation_loss"] == pytest.approx(
        metrics["best_validation_loss"], abs=0.05
    )

    live = config(frozen | NO_STORE)
    for step in (1, 2, 5):
        interrupt(live, "broken", step, monkeypatch, recover=True)
    train(live, Path("broken"), recover=True)
    assert outcome("broken") == outcome("whole")


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)], ids=["term", "int"]
)
def test_a_signal_saves_every_run_after_the_step_under_way(rows, tell, monkeypatch, number, status):
    real, command = Stepper.train, ["train", "last.json", "mixed.json", "-s", "out", "-r"]

    def signalled(self, feed, batch, step, *rest):
        if step == 2 and self.model.encoders["article"].mix is None:
            signal.raise_signal(number)
        return real(self, feed, batch, step, *rest)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with monkeypatch.context() as patch:
        patch.setattr(Stepper, "train", signalled)
        stopped = tell(*command)
    signal.signal(signal.SIGINT, before)
    assert stopped.code == status and "Saved a checkpoint at step 3. To go on" in stopped.err
    assert [
        load_checkpoint(Path("out", row, "checkpoints"))["state"]["step"] for row in ("last", "mixed")
    ] == [3, 3]
    assert tell(*command).code == 0
    train(rows["mixed"], Path("whole"))
    assert outcome("out/mixed") == outcome("whole")


def test_a_stop_in_a_freeze_at_an_epochs_end_changes_no_metric(config, monkeypatch):
    halfway = config(NO_STORE | {"trainer.freeze_mix_after": 0.5})
    train(halfway, Path("whole"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "store_mixed", Mock(side_effect=KeyboardInterrupt))
        train(halfway, Path("broken"))
    train(halfway, Path("broken"), recover=True)
    whole, broken = (json.loads(Path(run, "metrics_epoch_0.json").read_text()) for run in ("whole", "broken"))
    assert whole["validation_loss"] == broken["validation_loss"]


def test_a_signal_during_the_checkpoint_before_a_freeze_is_heard(config, monkeypatch, caplog):
    def signalled(*_):
        signal.raise_signal(signal.SIGTERM)

    monkeypatch.setattr(trainer, "save_checkpoint", signalled)
    with pytest.raises(Terminated):
        train(config(NO_STORE | {"trainer.freeze_mix_after": 0.1}), Path("run"))
    assert "The layer mix is frozen" not in caplog.text
    assert "The frozen layer mix will take up to 147 kB" in caplog.text  # 18 photos, 512 tokens, 8 wide


def test_a_forced_table_that_stops_goes_on_to_replace_every_row(config, monkeypatch):
    def jobs(rate):
        changes = NO_STORE | {"trainer.optimizer.lr": rate, "trainer.num_epochs": 1}
        return [TrainingJob(config(changes | {"random_seed": seed}), Path(f"row{seed}")) for seed in (0, 1)]

    old = train_all(jobs(0.01))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "train", Mock(side_effect=KeyboardInterrupt))
        train_all(jobs(0.02), force=True)
    assert Path("row1/model.tar.gz").exists()
    new = train_all(jobs(0.02), recover=True)
    assert all(one["training_loss"] != other["training_loss"] for one, other in zip(old, new, strict=True))


def test_the_store_leaves_room_for_the_checkpoints_of_every_row(config, monkeypatch):
    jobs = [
        TrainingJob(config({"random_seed": n, "store": {"path": "store"}}), Path(f"row{n}")) for n in (0, 1)
    ]
    one_run = build(Experiment, jobs[0].config).sizes()["trainable_parameters"] * BYTES_A_PARAMETER
    usage = shutil.disk_usage(".")._replace(free=10**9 + int(1.5 * one_run))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    monkeypatch.setattr(Stepper, "train", Mock(side_effect=KeyboardInterrupt))
    for count in (2, 1):
        with pytest.raises(KeyboardInterrupt):
            train_all(jobs[:count], recover=True)
        assert bool(list(Path("store").glob("*/*.safetensors"))) == (count == 1)
