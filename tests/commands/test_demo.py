import json
import shutil
from pathlib import Path

import pytest

from tell.commands import demo
from tell.common.processes import Terminated
from tell.text import names as tagger

_TINY = json.dumps(
    {
        "dataset_reader": {"type": "synthetic", "train": 2, "valid": 1, "test": 1},
        "model.contexts": ["image"],
        "model.decoder.width": 16,
        "search.max_tokens": 2,
        "trainer.num_epochs": 1,
    }
)
TINY = ("-o", _TINY, "--no-real-photo")


@pytest.fixture
def plain_install(monkeypatch):
    """No spaCy model, and by conftest.py no Java."""
    monkeypatch.setattr(tagger, "DEFAULT_SPACY_MODEL", "en_absent")
    monkeypatch.setattr(tagger, "_load", lambda model: pytest.fail("a spaCy model was asked for"))


def test_a_plain_install_ends_well_and_only_its_own_run_is_replaced(tell, plain_install):
    first = tell("demo", *TINY)
    assert first.code == 0, first.err
    left_out, steps = first.out.partition("Left out:")[2].split("Next:")
    assert "spacy download" in left_out and "METEOR: Java was not found" in left_out
    assert "tell report runs/demo" in steps

    again = tell("demo", *TINY, "--json").json
    assert again["run"] == "runs/demo" and list(again["left_out"]) == ["Scores of names", "METEOR"]
    assert again["scores"]["Entity all - recall"] is None and again["scores"]["CIDEr"] is not None

    Path("runs/demo/notes.txt").write_text("mine")
    beside = tell("demo", *TINY, "--json")
    assert beside.json["run"] == "runs/demo-2" and "runs/demo holds notes.txt" in beside.err
    assert Path("runs/demo/notes.txt").read_text() == "mine" and Path("runs/demo/model.tar.gz").is_file()


@pytest.mark.slow
def test_with_the_spacy_model_names_are_scored_and_a_real_photo_is_captioned(tell):
    result = tell("demo", "-o", _TINY, "--json", "-s", "a folder").json
    assert "Hopper" in result["real_photo"]["caption"]
    assert list(result["left_out"]) == ["METEOR"] and result["scores"]["Entity all - recall"]["total"] > 0


def test_a_given_folder_of_the_users_is_refused(tell, finished_run):
    shutil.copytree(finished_run, "trained")
    Path("own").mkdir()
    for file in ("own/config.json", "a-file"):
        Path(file).write_text("{}")
    before = sorted(Path().rglob("*"))
    for folder in ("trained", "own", "a-file", "."):
        outcome = tell("demo", "-s", folder)
        assert outcome.code == 1 and "so it is left alone" in outcome.err
    assert sorted(Path().rglob("*")) == before


def test_a_stop_does_not_offer_a_flag_that_the_demo_lacks(tell, monkeypatch):
    def stop(arguments):
        (interrupt := Terminated()).add_note("Go on with -r.")
        raise interrupt

    monkeypatch.setattr(demo.train, "run", stop)
    outcome = tell("demo")
    assert outcome.code == 143 and outcome.err == "Interrupted. Run `tell demo` to start again.\n"


def test_without_matplotlib_the_real_photo_is_left_out(tell, plain_install, monkeypatch):
    monkeypatch.setattr(demo, "missing_modules", lambda extra: ["matplotlib"])
    result = tell("demo", "-o", _TINY, "--json").json
    assert result["real_photo"] is None and "matplotlib" in result["left_out"]["A real photo"]
