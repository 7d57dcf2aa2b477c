"""What `tell evaluate` leaves when it is stopped, and what it does with files that are in its way."""

import json
from pathlib import Path

import pytest

from tell.common.output import Output
from tell.models.captioner import ModelCaptioner
from tests.support import record, write_corpus

QUICK = "--spacy-model", "none"


def contents(folder="."):
    return {
        str(file.relative_to(folder)): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()
    }


def corpus_of(caption, name="corpus"):
    Path(name).parent.mkdir(exist_ok=True)
    return write_corpus(Path(name), [record(caption, text="Some text here.")] * 2)


def test_files_in_the_way_are_kept_and_the_same_files_are_not_kept_twice(tell):
    Path("generations.jsonl").write_text("mine")
    Path("scores.json").write_text("mine too")
    assert "scores.old-1.json" in tell("evaluate", "extractive", corpus_of("One."), *QUICK).err
    first = contents()
    assert (first["generations.old-1.jsonl"], first["scores.old-1.json"]) == (b"mine", b"mine too")
    tell("evaluate", "extractive", corpus_of("Two."), *QUICK)
    second = contents()
    for name in ("generations{}.jsonl", "scores{}.json", "generations{}.statistics.npz"):
        assert second[name.format(".old-2")] == first[name.format("")]
    assert tell("evaluate", "extractive", "corpus", *QUICK).code == 0 and contents() == second


@pytest.mark.parametrize(
    "flags",
    [
        ["--predictions-output-file", "corpus/articles.jsonl"],
        ["--output-file", "corpus/a.png"],
        ["--per-example", "link.jsonl"],
        ["--output-file", "run/config.json"],
        ["--output-file", "run/metrics.json"],
        ["--predictions-output-file", "run/best.safetensors"],
        ["--output-file", "names.json", "--names", "names.json"],
        ["--output-file", "both", "--predictions-output-file", "./both"],
        ["--output-file", "o/generations.jsonl"],
        ["--output-file", "o/generations.statistics.npz"],
    ],
    ids=" ".join,
)
def test_an_input_or_one_name_twice_is_refused(tell, run, flags):
    Path("link.jsonl").symlink_to(corpus_of("One.") / "articles.jsonl")
    Path("names.json").write_text('{"caption": {}, "context": {}}')
    before = contents()
    assert (
        tell("evaluate", run, "corpus", "--output-dir", "o", *QUICK, *flags).code == 1
        and contents() == before
    )


def test_a_corpus_folder_can_hold_its_results(tell):
    for caption in ("One.", "Two."):
        assert tell("evaluate", "extractive", corpus_of(caption), "--output-dir", "corpus", *QUICK).code == 0


@pytest.mark.parametrize(
    "flags", [[], ["--output-file", "mine.json"], ["--predictions-output-file", "mine.jsonl"]]
)
def test_a_second_evaluation_into_one_folder_is_refused(tell, flags):
    with Output(Path("o/generations.jsonl")):
        outcome = tell("evaluate", "extractive", corpus_of("One."), "--output-dir", "o", *QUICK, *flags)
    assert outcome.code == 1 and "another command" in outcome.err


@pytest.mark.parametrize("names", [("news.2023", "news.2024"), ("a/news", "b/news")])
def test_each_corpus_gets_a_folder_of_its_own_in_the_run(tell, run, names):
    for name in (*names, names[0]):
        assert tell("evaluate", run, corpus_of(name, name), *QUICK).code == 0
    files = sorted(run.glob("evaluations/*/generations*.jsonl"))
    assert sorted(json.loads(file.read_text().splitlines()[0])["caption"] for file in files) == list(names)


@pytest.mark.parametrize(
    ("flag", "written", "gone"),
    [
        ("--output-file", "generations.jsonl", "scores.json"),
        ("--predictions-output-file", "scores.json", "generations.jsonl"),
    ],
)
def test_captions_and_the_scores_beside_them_never_disagree(tell, flag, written, gone):
    command = "evaluate", "extractive", "corpus", "--output-dir", "o", *QUICK
    corpus_of("One.")
    tell(*command)
    first = contents("o")
    assert tell(*command, flag, "mine.json").code == 0 and contents("o") == first
    corpus_of("Some text.")
    assert tell(*command, flag, "mine.json").code == 0
    second = contents("o")
    assert (
        gone not in second and second[written] != first[written] and {*first.values()} <= {*second.values()}
    )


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
    assert contents("broken") == contents("whole") and not list(cache.glob("journals/*"))


def test_without_a_tagger_the_scores_of_names_are_null(tell, run):
    scores = tell("evaluate", run, "--spacy-model", "none", "--json").json
    assert scores["Entity all - recall"] is None and scores["extractive"]["ROUGE"] > 0
