"""What `tell evaluate` leaves when it is stopped, and what it does with files that are in its way."""

import json
from pathlib import Path

import pytest

from tell.evaluating.journal import Journal
from tell.evaluating.outputs import Outputs
from tell.evaluation.generations import Generation
from tell.models.captioner import ModelCaptioner


def contents(folder="."):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


def write(text, keep_old, scores=True):
    outputs = Outputs(Path("generations.jsonl"), Path("scores.json"), keep_old)
    outputs.write_captions([Generation("reference", text)])
    if scores:
        outputs.write_scores({"of": text})


def test_files_in_the_way_are_kept_and_the_same_files_are_not_kept_twice(tell, run):
    Path("generations.jsonl").write_text("mine")
    Path("scores.json").write_text("mine too")
    assert "kept as scores.old-1.json, generations.old-1.jsonl" in tell("evaluate", run / "model.tar.gz").err
    first = contents()
    assert (first["generations.old-1.jsonl"], first["scores.old-1.json"]) == (b"mine", b"mine too")
    write("other", keep_old=True)
    second = contents()
    for name in ("generations{}.jsonl", "scores{}.json", "generations{}.statistics.npz"):
        assert second[name.format(".old-2")] == first[name.format("")]
    write("other", keep_old=True)
    assert contents() == second


def test_no_scores_and_no_leftovers_stay_beside_other_captions():
    write("first", keep_old=False)
    Path(".generations.jsonl.0123abcd.tmp").write_text("half")
    write("second", keep_old=False, scores=False)
    assert list(contents()) == ["generations.jsonl"]
    assert json.loads(Path("generations.jsonl").read_text())["generation"] == "second"


def test_a_stopped_evaluation_goes_on_and_gives_the_same_files(tell, run, cache, monkeypatch):
    real, batches = ModelCaptioner.caption, []

    def caption(self, examples):
        batches.append(len(examples))
        if len(batches) == 2:
            raise KeyboardInterrupt
        return real(self, examples)

    monkeypatch.setattr(ModelCaptioner, "caption", caption)
    evaluate = "evaluate", run, "--batch-size", 3, "--output-dir"
    stopped = tell(*evaluate, "broken")
    assert stopped.code == 130 and "again to go on" in stopped.err and not Path("broken").exists()
    assert "after the 3 photos" in tell(*evaluate, "broken").err
    assert tell(*evaluate, "whole").code == 0 and batches == [3, 1, 1, 3, 1]
    assert contents("broken") == contents("whole") and not list(cache.glob("captions/*"))


@pytest.mark.parametrize("damage", [lambda raw: raw[:-9], lambda raw: raw.replace(b"two", b"twa")], ids="ab")
def test_a_journal_gives_only_whole_batches_of_the_same_work(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("TELL_CACHE", str(tmp_path))
    journal, first = Journal("work"), [Generation("a", "one", {"id": "1"})]
    journal.add(0, first)
    journal.add(1, [Generation("b", "two")])
    (file,) = tmp_path.glob("captions/*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert Journal("work").read() == {0: first} and not Journal("other work").read()


def test_without_a_tagger_the_scores_of_names_are_null(tell, run):
    scores = tell("evaluate", run, "--spacy-model", "none", "--json").json
    assert scores["Entity all - recall"] is None and scores["extractive"]["ROUGE"] > 0
