import errno
import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tell import load
from tell.common import TellError
from tell.common.runtime import pick_precision
from tell.training import TrainerCallback, run_folder, trainer
from tell.training.run_folder import load_checkpoint
from tell.training.step import Stepper
from tell.training.workflow import train
from tests.gpu.support import task_config, tiny
from tests.support import BART, record, tiny_config, write_corpus

NO_DROPOUT = {"model.decoder.dropout": 0}


def last_weights(folder):
    return load_checkpoint(Path(folder) / "checkpoints")["model"]


def outcome(folder):
    """All of a run that must repeat exactly."""
    metrics = json.loads((Path(folder) / "metrics.json").read_text())
    del metrics["training_seconds"], metrics["peak_memory_bytes"]
    weights = [last_weights(folder), load_file(Path(folder) / "best.safetensors")]
    return metrics, [{name: tensor.numpy().tobytes() for name, tensor in each.items()} for each in weights]


def interrupt(config, folder, step, monkeypatch, **options):
    real = Stepper.train

    def stop(self, feed, batch, current, *rest):
        if current == step:
            raise KeyboardInterrupt
        return real(self, feed, batch, current, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Stepper, "train", stop)
        train(config, Path(folder), **options)


def test_a_run_folder_has_what_allennlp_users_expect(finished_run):
    names = {file.name for file in finished_run.iterdir()}
    assert {"config.json", "metrics.json", "metrics_epoch_1.json", "out.log", "model.tar.gz"} <= names
    metrics = json.loads((finished_run / "metrics.json").read_text())
    assert (metrics["examples"], metrics["steps"]) == (28, 8)
    assert (
        metrics["training_loss"]
        < json.loads((finished_run / "metrics_epoch_0.json").read_text())["training_loss"]
    )
    assert json.loads((finished_run / "config.json").read_text())["trainer"]["optimizer"]["betas"] == [
        0.9,
        0.98,
    ]
    board = EventAccumulator(str(finished_run / "log")).Reload()
    assert board.Scalars("epoch/validation_loss")[-1].value == pytest.approx(metrics["best_validation_loss"])
    assert len(board.Scalars("step/loss")) == 8 and board.Scalars("step/lr")[0].value == 0
    assert board.Tags()["tensors"] == ["captions/text_summary"]


def test_the_log_has_the_estimate_and_sample_captions():
    train(tiny_config({"trainer.num_epochs": 1}), Path("run"))
    log = Path("run/out.log").read_text()
    assert all(part in log for part in ("This data is synthetic", "Training will take about", "generated:"))


@pytest.mark.parametrize("optimizer", ["bert_adam", "adamw"])
def test_recovering_gives_the_very_weights_of_an_unbroken_run(optimizer, monkeypatch, caplog):
    config = tiny_config({"trainer.checkpoint_minutes": 0, "trainer.optimizer.type": optimizer})
    train(config, Path("whole"))
    for step in (0, 2, 4, 7):  # before any checkpoint, mid-epoch, between epochs, at the last step
        interrupt(config, "broken", step, monkeypatch, recover=True)
    train(config, Path("broken"), recover=True)
    assert "Going on from step 2," in caplog.text
    assert outcome("broken") == outcome("whole")
    assert len(list(Path("broken/checkpoints").iterdir())) == 2


def test_a_damaged_checkpoint_falls_back_on_the_one_before(run, finished_run, caplog):
    newest = max((run / "checkpoints").iterdir())
    newest.write_bytes(newest.read_bytes()[:5000])
    train(tiny_config(), run, recover=True)
    assert "is damaged" in caplog.text and outcome(run) == outcome(finished_run)


def test_a_passing_read_error_costs_no_checkpoint(run, monkeypatch):
    before = sorted((run / "checkpoints").iterdir())
    monkeypatch.setattr(run_folder, "_checksum", Mock(side_effect=OSError(errno.EIO, "Input/output error")))
    with pytest.raises(OSError, match="Input/output"):
        train(tiny_config(), run, recover=True)
    assert sorted((run / "checkpoints").iterdir()) == before


def test_processes_must_find_the_same_checkpoint(run, monkeypatch):
    monkeypatch.setattr(trainer, "gather", lambda own: [own, (0, 0)])
    with pytest.raises(TellError, match="different checkpoints"):
        train(tiny_config(), run, recover=True)


def test_recovering_needs_the_same_generator(tmp_path, monkeypatch):
    config = task_config(tmp_path, "bart", "cpu", steps=2)
    config = json.loads(json.dumps(config).replace(tiny(BART), str(shutil.copytree(tiny(BART), "bart"))))
    config["model"]["contexts"], config["trainer"]["checkpoint_minutes"] = ["article"], 0
    interrupt(config, "run", 1, monkeypatch)
    weights = {name: each + 1 for name, each in load_file("bart/model.safetensors").items()}
    save_file(weights, "bart/model.safetensors", {"format": "pt"})
    with pytest.raises(TellError, match="have changed"):
        train(config, Path("run"), recover=True)


def test_force_spares_a_run_inside_the_folder(run, finished_run):
    shutil.copytree(finished_run, run / "rows/inner")
    with pytest.raises(TellError, match="rows/inner, which is another run"):
        train(tiny_config(), run, force=True)
    assert (run / "rows/inner/model.tar.gz").exists()


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"check": {"spacy_model": "en_absent"}}, "spacy download en_absent"),
        ({"match": {"similarity": {"name": "./absent"}}}, "./absent: there is no such folder"),
    ],
    ids=["tagger", "similarity"],
)
def test_a_model_that_the_search_lacks_is_named_before_training_and_at_loading(part, message, caplog):
    search = {"type": "consensus", "pool": "greedy"} | part
    config = tiny_config({"trainer.sample_captions": 0, "trainer.num_epochs": 1})
    train(config | {"search": search}, Path("run"))
    assert message in caplog.text
    with pytest.raises(TellError, match=message):
        load("run", overrides={"search": search})


def test_a_run_does_not_depend_on_what_is_stored(finished_run):
    train(tiny_config({"store": {"path": "empty", "max_gb": 0}}), Path("live"))
    assert outcome("live") == outcome(finished_run) and not Path("empty").exists()


def test_recovering_needs_the_same_data(tmp_path):
    config = tiny_config({"dataset_reader": {"path": "corpus"}})
    write_corpus(tmp_path / "corpus", [record("one")])
    assert train(config, Path("run"))["best_validation_loss"] is None
    write_corpus(tmp_path / "corpus", [record("two")])
    with pytest.raises(TellError, match="have changed"):
        train(config, Path("run"), recover=True)


def test_accumulating_gradients_changes_nothing():
    train(tiny_config(NO_DROPOUT), Path("whole"))
    train(tiny_config(NO_DROPOUT | {"data_loader.micro_batch_size": 3}), Path("parts"))
    torch.testing.assert_close(last_weights("parts"), last_weights("whole"), atol=2e-4, rtol=0)


@pytest.mark.parametrize("batch_size", [3, 16])
def test_the_budget_is_in_examples_whatever_the_batch_size(batch_size):
    budget = {"trainer.num_epochs": None, "trainer.num_examples": 23, "data_loader.examples_per_epoch": 10}
    metrics = train(tiny_config(budget | {"data_loader.batch_size": batch_size}), Path("run"))
    assert (metrics["examples"], metrics["epoch"]) == (23, 2)


class Weights(TrainerCallback):
    def __init__(self):
        self.losses, self.weights = [], []

    def on_epoch(self, trainer, metrics, epoch):
        self.losses.append(metrics["validation_loss"])
        self.weights.append(trainer.model.decoder.vocabulary.tail_selector.weight.detach().clone())


@pytest.mark.parametrize("metric", ["-loss", None])
def test_patience_keeps_the_best_epoch_and_no_metric_keeps_the_last(world, metric):
    """The world's validation loss rises, since its captions have words that training lacks."""
    config, seen = (
        world.config("patient", num_epochs=5, validation_metric=metric, patience=metric and 2),
        Weights(),
    )
    metrics = train(config, "run", callbacks=[seen])
    lowest = seen.losses.index(min(seen.losses))
    assert lowest < 2 and (metrics["best_epoch"], metrics["epoch"]) == (
        (lowest, lowest + 2) if metric else (4, 4)
    )
    assert metrics["best_validation_loss"] == seen.losses[metrics["best_epoch"]]
    kept = load_file("run/best.safetensors")["decoder.vocabulary.tail_selector.weight"]
    assert kept.equal(seen.weights[metrics["best_epoch"]])


def test_a_caption_metric_can_choose_the_best_epoch():
    metrics = train(tiny_config({"trainer.validation_metric": ["+ROUGE", "-loss"]}), Path("run"))
    assert metrics["best_validation_ROUGE"] >= 0 and metrics["best_epoch"] == 1


@pytest.mark.parametrize(
    ("device", "has_bf16", "expected"),
    [("cpu", True, "bf16"), ("cpu", False, "fp32"), ("cuda", True, "bf16"), ("cuda", False, "fp16")],
)
def test_automatic_precision(device, has_bf16, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bf16)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16}, raising=False)
    assert pick_precision("auto", torch.device(device)) == expected


@pytest.mark.slow
def test_a_killed_process_recovers_exactly():
    changes = {
        "trainer.num_epochs": 12,
        "trainer.checkpoint_minutes": 0,
        "model.contexts": ["image", "article"],
    }
    Path("config.json").write_text(json.dumps(tiny_config(changes)))
    command = [sys.executable, "-m", "tell", "train", "config.json", "-r", "-s"]
    with subprocess.Popen([*command, "killed"]) as process:
        while process.poll() is None and not list(Path().glob("killed/checkpoints/step_00000001*.pt")):
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    for folder in ("killed", "whole"):
        subprocess.run([*command, folder], check=True, timeout=300)
    assert outcome("killed") == outcome("whole")
