"""Real signals. scripts/soak.py does many more kills."""

import ast
import os
import re
import runpy
import signal

import pytest

from tell.training.step import Stepper
from tests.faults.moments import PHASES
from tests.support import ROOT

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("task", "phases"),
    [
        ("train", ["a training step", "writing a checkpoint"]),
        ("prepare", ["writing to the store"]),
        ("ingest", ["moving photos in"]),
        pytest.param("evaluate", ["writing the captions"], marks=slow),
    ],
)
def test_a_killed_command_goes_on_to_the_same_results(tasks, task, phases):
    assert tasks[task].survive([(phase, 0.25) for phase in phases]) == (phases, [])


@slow
def test_train_and_evaluate_have_results_in_which_a_loss_would_show(tasks):
    found = tasks["evaluate"].unbroken[0]
    assert found["run/metrics.json: best_epoch"] < found["run/metrics.json: epoch"]
    assert b'"generation": ""' not in found["run/generations.jsonl"]
    assert len(found["run/log: step/loss"]) == found["run/metrics.json: steps"]


@slow
def test_the_soak_script_fails_when_resuming_forgets_the_optimiser(monkeypatch, capsys):
    soak = runpy.run_path(str(ROOT / "scripts/soak.py"))["main"]
    monkeypatch.setattr(
        Stepper, "load_state_dict", lambda self, state: self.model.load_state_dict(state["model"])
    )
    assert soak(["--only", "train", "--kills", "5"]) == 1
    said = capsys.readouterr()
    assert "5 kills, LOSS" in said.out and "differs" in said.err


def send(number):
    return lambda phase: os.kill(os.getpid(), number)


@slow
@pytest.mark.parametrize(
    ("number", "phase"),
    [(signal.SIGTERM, "a training step"), (signal.SIGINT, "validating")],
    ids=["SIGTERM", "Ctrl-C"],
)
def test_a_signal_saves_a_checkpoint_and_says_how_to_go_on(tasks, number, phase):
    task = tasks["train two rows"]  # which otherwise saves one only after each epoch
    stopped = task.disturb(send(number), phase, 0.1)
    assert stopped.code == 128 + number and "with -r" in stopped.said and "Traceback" not in stopped.said
    step = re.search(r"Saved a checkpoint at step (\d+)", stopped.said)[1]
    ended = task.go_on()
    assert ended.said.count(f"Going on from step {step},") == 2 and task.losses(ended) == []


@pytest.mark.parametrize(
    ("name", "phase", "number"),
    [
        ("ingest", "reading and copying", signal.SIGTERM),
        pytest.param("prepare", "computing features", signal.SIGINT, marks=slow),
        pytest.param("evaluate", "captioning", signal.SIGTERM, marks=slow),
    ],
)
def test_other_work_says_how_to_go_on_too(tasks, name, phase, number):
    task = tasks[name]
    stopped = task.disturb(send(number), phase)
    assert stopped.code == 128 + number and "Traceback" not in stopped.said
    assert "un the command again" in stopped.said and task.losses(task.go_on()) == []


def test_each_phase_is_known_by_code_that_exists():
    """After a rename, the soak test would otherwise stop aiming at that phase, and say nothing."""

    def names(body, prefix):
        for node in body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef):
                yield prefix + node.name
                yield from names(node.body, f"{prefix}{node.name}.")

    defined = []
    for file in (ROOT / "tell").rglob("*.py"):
        module = ".".join(file.relative_to(ROOT).with_suffix("").parts)
        defined += names(ast.parse(file.read_text("utf-8")).body, f"{module}:")
    assert [part for part, _ in PHASES[1:] if part.split()[0] not in " ".join(defined)] == []
