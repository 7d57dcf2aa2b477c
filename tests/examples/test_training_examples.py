"""The examples of a second loss and of a search, run as their docstrings say, on synthetic data."""

import ast
import json
import random
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import ROOT, record, write_corpus

EXAMPLES = ROOT / "examples"
FACES = {"type": "faces", "stored": "faces", "detector": "mtcnn", "embedder": "facenet"}
PEOPLE = ["Maria Oslo", "David Perth", "Grace Lisbon", "Omar Denver"]


@pytest.mark.parametrize("name", ["faces_and_names.py", "optuna_search.py"])
def test_an_example_is_short_and_imports_only_public_names(name):
    text, public = (EXAMPLES / name).read_text(), (ROOT / "docs/api.md").read_text()
    imports = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ImportFrom)]
    ours = [
        f"{node.module}.{each.name}" for node in imports if node.module[:4] == "tell" for each in node.names
    ]
    assert len(text.splitlines()) < 100 and ours and [each for each in ours if f"`{each}" not in public] == []


def write_people(folder):
    """Each article names two people, and only the face tells which is pictured. Some lack either."""
    folder.mkdir()
    chance, records = random.Random(0), []
    for number, face in enumerate(np.eye(len(PEOPLE), 512, dtype=np.float32)):
        np.save(folder / f"{number}.npy", face[None])
    for number in range(96):
        two = chance.sample(PEOPLE, 2)
        pictured, text = chance.choice(two), " with ".join(two) if number % 7 else "the rain"
        each = record(f"{pictured} wins", text=text, split="train" if number < 80 else "valid")
        each["body"][1]["features"] = {"faces": f"{PEOPLE.index(pictured)}.npy" if number % 5 else None}
        records.append(each)
    return write_corpus(folder, records)


def test_faces_learn_their_names_by_a_loss_that_is_logged_apart(tell, world):
    shutil.copy(EXAMPLES / "faces_and_names.py", ".")
    changes = {
        "dataset_reader.path": str(write_people(Path("people"))),
        "model.type": "faces_and_names",
        "model.contexts": ["article", "faces"],
        "model.encoders.faces": FACES,
        "data_loader": {"batch_size": 8, "micro_batch_size": 1},  # so that some have no face, or no name
        "trainer.validation_metric": "-faces_loss",
    }
    plugin = "--include-package", "faces_and_names"
    metrics = tell("train", world.config(), "-s", "run", "-o", json.dumps(changes), *plugin, "--json").json
    assert metrics["best_validation_faces_loss"] < 0.2 < metrics["best_validation_loss"]  # chance is 0.69
    assert metrics["skipped_steps"] == 0
    board = EventAccumulator("run/log").Reload()
    assert len(board.Scalars("step/faces_loss")) == len(board.Scalars("step/loss")) == 30


def test_a_search_prunes_through_a_callback_and_names_its_best_run(world, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["optuna_search.py", str(world.config()), "search", "--trials", "5"])
    runpy.run_path(str(EXAMPLES / "optuna_search.py"), run_name="__main__")
    study = optuna.load_study(study_name="tell", storage="sqlite:///search/study.db")
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    for trial in study.trials:
        run = Path("search", f"trial-{trial.number}")
        assert len(list(run.glob("metrics_epoch_*.json"))) == len(trial.intermediate_values)
        assert (run / "model.tar.gz").exists() == (trial.state.name == "COMPLETE")
    best = Path("search", f"trial-{study.best_trial.number}")
    assert json.loads((best / "metrics.json").read_text())["best_validation_loss"] == study.best_value
    assert str(best) in capsys.readouterr().out
