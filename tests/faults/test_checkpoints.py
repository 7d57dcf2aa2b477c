import json
import math
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

from tell.common import TellError
from tell.models import TransformAndTell
from tell.training.run_folder import load_checkpoint, newest_first, rewind, save_checkpoint
from tell.training.trainer import Trainer
from tests.faults.processes import run_forked
from tests.faults.results import differences, results
from tests.support import scale_loss


def flip(file, place):
    content = bytearray(file.read_bytes())
    content[place] ^= 1 << place % 8
    file.write_bytes(content)


def kill(phase):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_flip_in_any_byte_and_a_cut_at_any_length_are_noticed(tmp_path, caplog):
    folder = tmp_path / "checkpoints"
    for step in (1, 2):
        save_checkpoint(folder, step, {"step": step, "weights": torch.ones(9)})
    newest = newest_first(folder)[0]
    whole = newest.read_bytes()
    assert load_checkpoint(folder)["step"] == 2 and not caplog.text
    for place in range(0, len(whole), 7):
        flip(newest, place)
        assert load_checkpoint(folder)["step"] == 1
        newest.write_bytes(whole[:place])
        assert load_checkpoint(folder)["step"] == 1
        newest.write_bytes(whole)
    for file in folder.iterdir():
        flip(file, 100)
    with pytest.raises(TellError, match="no checkpoint can be read"):
        load_checkpoint(folder)


@pytest.mark.parametrize("links", [True, False])
def test_rewinding_brings_back_the_best_weights_of_then(tmp_path, monkeypatch, links):
    if not links:
        monkeypatch.setattr(Path, "hardlink_to", lambda *_: Path("absent").stat())
    folder, best = tmp_path / "checkpoints", tmp_path / "best.safetensors"
    for step in (1, 2, 3):
        best.unlink(missing_ok=True)
        best.write_text(f"best at {step}")
        save_checkpoint(folder, step, {"step": step})
    rewind(folder, 2)
    assert best.read_text() == "best at 2" and load_checkpoint(folder) == {"step": 2}
    assert len(list(tmp_path.rglob("*step_*"))) == 2


def test_a_run_falls_back_says_so_and_ends_the_same(run, resume):
    expected, (newest, before) = results(run), newest_first(run / "checkpoints")
    flip(newest, newest.stat().st_size // 2)
    outcome = resume()
    assert f"{newest.name} is damaged" in outcome.err and f"from step {int(before.stem[5:])}," in outcome.err
    assert differences(expected, results(run)) == []


def test_an_abandoned_epoch_leaves_nothing_when_it_does_not_repeat(tell, world, monkeypatch):
    """As on a GPU: the last epoch was the best, its checkpoint is damaged, and next time it is worse."""
    losses, first_weights = iter([5.0, 3.0, math.inf, 7.0]), []
    finish = Trainer._finish_epoch

    def finishing(self, scores):
        if (loss := next(losses)) == math.inf:
            raise KeyboardInterrupt
        finish(self, {"loss": loss})
        first_weights.append(Path("run/best.safetensors").read_bytes())

    monkeypatch.setattr(Trainer, "_finish_epoch", finishing)
    command = "train", world.config("two", num_epochs=2), "-s", "run", "-r", "--json"
    assert tell(*command).json["best_epoch"] == 1
    flip(newest_first(Path("run/checkpoints"))[0], 5000)
    assert tell(*command).code == 130 and not Path("run/metrics_epoch_1.json").exists()
    assert tell(*command).json["best_epoch"] == 0
    assert results(Path("run"))["model.tar.gz: weights.safetensors"] == first_weights[0] != first_weights[1]


def test_a_run_whose_checkpoints_were_deleted_is_not_trained_anew(run, resume):
    shutil.rmtree(run / "checkpoints")
    before, outcome = results(run), resume()
    assert outcome.code == 1 and "has no checkpoint any more" in outcome.err and results(run) == before


@pytest.mark.slow
def test_a_kill_while_f_deletes_leaves_no_mixture_of_two_runs(tasks, run, tmp_path):
    def kill_at_the_third_deletion():
        unlink, left = os.unlink, [3]

        def unlinking(path, **options):
            left[0] -= not str(path).endswith((".tmp", ".lock"))
            unlink(path, **options) if left[0] else kill(None)

        os.unlink = unlinking

    expected, command = results(run), tasks["train"].command
    assert run_forked([*command, "-f"], tmp_path, kill_at_the_third_deletion).code == -signal.SIGKILL
    ended = run_forked([*command, "-r"], tmp_path)
    assert "Going on" not in ended.said and differences(expected, results(run)) == []


def test_a_corpus_may_move_but_not_change(tasks, world, resume):
    task = tasks["train"]
    task.disturb(kill, "a training step", 0.6)
    run = shutil.copytree(task.folder / "run", Path("run"))
    file = shutil.copytree(world.corpus, Path("moved")) / "articles.jsonl"
    moved, before, text = json.dumps({"dataset_reader.path": "moved"}), results(run), file.read_text()

    file.write_text(text.replace("rain", "band", 1))
    assert "have changed" in resume("-o", moved).err and results(run) == before
    file.write_text(text)
    assert "Going on from step" in resume("-o", moved).err
    assert differences(results(task.made("run")), results(run)) == [
        "config.json differs",
        "model.tar.gz: config.json differs",
    ]
    assert json.loads((run / "config.json").read_text())["dataset_reader"]["path"].endswith("moved")


@pytest.mark.slow
def test_a_second_process_is_refused_while_the_first_trains(tasks):
    task = tasks["train"]

    def intrude(phase):
        for flag in ("-r", "-f"):
            print(run_forked([*task.command, flag], task.folder).said)

    ended = task.disturb(intrude, "a training step", 0.3)
    assert ended.said.count("run is being written by another command") == 2 and task.losses(ended) == []


def poison(monkeypatch, is_bad):
    """Makes the loss NaN at the training steps, counted from 1, for which `is_bad` holds."""
    real, steps = TransformAndTell.forward, iter(range(1, 1000))

    def forward(self, *inputs):
        return scale_loss(real(self, *inputs), math.nan if self.training and is_bad(next(steps)) else 1)

    monkeypatch.setattr(TransformAndTell, "forward", forward)


def test_a_step_that_is_not_finite_changes_no_weight_and_is_counted(tell, world, monkeypatch):
    poison(monkeypatch, lambda step: step == 4)
    outcome = tell("train", world.config("one", num_epochs=1, checkpoint_minutes=0), "-s", "run", "--json")
    assert outcome.json["skipped_steps"] == 1 and "Skipped step 4," in outcome.err
    last, before = (torch.load(file) for file in newest_first(Path("run/checkpoints")))
    torch.testing.assert_close(last["model"], before["model"], rtol=0, atol=0)


def test_thirty_in_a_row_stop_the_run_and_keep_its_best_epoch(tell, world, monkeypatch):
    poison(monkeypatch, lambda step: step > 4)
    outcome = tell("train", world.config("long", num_epochs=20), "-s", "run")
    assert outcome.code == 1 and "not finite for 30 steps in a row" in outcome.err
    assert all(each.isfinite().all() for each in load_checkpoint(Path("run/checkpoints"))["model"].values())
    assert Path("run/best.safetensors").exists() and not Path("run/model.tar.gz").exists()
