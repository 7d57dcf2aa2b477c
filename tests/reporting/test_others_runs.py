"""`stats`, `report` and `table` on a run that came from elsewhere."""

import json
from pathlib import Path

import pytest

from tell.common.formats import META, stamp
from tests.original_data import write_release
from tests.reporting.runs import lines_for, make_run

COMMANDS = {
    "stats": ("--sample", 0, "--faces", 0, "--plots", "none"),
    "report": ("-o", "report.html"),
    "table": (),
}


@pytest.fixture
def theirs(tmp_path):
    """Its config would have the converted dump written in `elsewhere`."""
    dump, images = write_release(tmp_path / "data", "nytimes", articles=3)
    reader = {"path": str(dump), "image_dir": str(images), "corpus_dir": str(tmp_path / "elsewhere")}
    make_run("theirs", lines_for(["One", "Two", "Three"]))
    Path("theirs/config.json").write_text(json.dumps({"dataset_reader": {"type": "nytimes"} | reader}))
    Path("theirs", META).write_text(json.dumps(stamp("run")))


@pytest.mark.parametrize(
    ("command", "path"), [("stats", "theirs"), ("stats", "theirs/config.json"), ("report", "theirs")]
)
def test_its_config_chooses_no_place_to_write(tell, theirs, command, path):
    outcome = tell(command, path, *COMMANDS[command])
    assert outcome.code == 0 and "sets dataset_reader.corpus_dir" in outcome.err
    assert not Path("elsewhere").exists()


def test_without_its_stamp_the_config_counts_only_when_it_is_named(tell, theirs):
    Path("theirs", META).unlink()
    outcome = tell("stats", "theirs", *COMMANDS["stats"])
    assert outcome.code == 1 and "name the file itself" in outcome.err and not Path("elsewhere").exists()
    assert tell("stats", "theirs/config.json", *COMMANDS["stats"]).code == 0 and Path("elsewhere").exists()


@pytest.mark.parametrize("command", COMMANDS)
def test_a_newer_run_is_refused_by_name(tell, theirs, command):
    Path("theirs", META).write_text(json.dumps(stamp("run") | {"version": 99}))
    outcome = tell(command, "theirs", *COMMANDS[command])
    assert outcome.code == 1 and "this run has format version 99" in outcome.err


def test_a_newer_corpus_is_refused_by_name(tell):
    Path("corpus.json").write_text(json.dumps(stamp("corpus") | {"version": 99}))
    assert "this corpus has format version 99" in tell("stats", ".").err
