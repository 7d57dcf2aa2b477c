import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tell.common import imports as extras
from tell.reporting.stats import month_of
from tell.training.workflow import prepare
from tests.original_data import write_release
from tests.support import RESNET, record, tiny_config, write_corpus

CHEAP = ("--sample", 0, "--faces", 0, "--plots", "none")


def stats(tell, corpus, *arguments):
    """Later flags win, so a test asks for what is dear."""
    return tell("stats", corpus, *CHEAP, *arguments, "--json").json


def paragraph(text):
    return {"type": "paragraph", "text": text}


def photo(caption=None, **fields):
    return {"type": "image", "path": "a.png"} | ({} if caption is None else {"caption": caption}) | fields


def corpus_of(*records):
    return write_corpus(Path("corpus"), records)


def rows(text):
    lines = (
        [cell.strip() for cell in each.split("|")[1:-1]] for each in text.splitlines() if each[:1] == "|"
    )
    return list(lines)


@pytest.fixture
def mixed():
    return corpus_of(
        record("one two three", text="a b c d", title="Not counted", date="2018-12-31", split="train"),
        record("one", path="gone.png", text="a b", date="2019-02-01T10:00:00Z", split="Training"),
        {"body": [paragraph("a b c"), photo("", split="val"), photo(split="test")], "date": "2019-05-09"},
        "{broken",
        {
            "body": [paragraph("a b c"), {"type": "image", "split": "unused"}],
            "split": "test",
            "date": "1/2/19",
        },
    )


def test_counts_lengths_and_months_for_the_whole_and_for_each_split(tell, mixed):
    found = stats(tell, mixed)
    keys = (
        "articles",
        "captioned_articles",
        "images",
        "captions",
        "usable_images",
        "start_month",
        "end_month",
    )
    assert [found[key] for key in keys] == [4, 3, 4, 3, 2, "2018-12", "2019-05"]
    assert (found["article_length"], found["caption_length"]) == pytest.approx((3, 4 / 3))
    assert {name: [split[key] for key in keys] for name, split in found["splits"].items()} == {
        "train": [2, 2, 2, 2, 1, "2018-12", "2019-02"],
        "valid": [1, 1, 1, 1, 1, "2019-05", "2019-05"],
        "test": [2, 0, 1, 0, 0, "2019-05", "2019-05"],
    }
    assert found["skipped"] == {"malformed line": 1} and found["undated_articles"] == 1
    assert found["caption_words"]["nouns"] is None and set(found["unavailable"]) == {"tags", "faces"}


@pytest.mark.parametrize("name", ["articles.jsonl", "mine.JSONL", "mine.json"])
def test_a_corpus_can_be_given_as_its_file(tell, mixed, name):
    expected = stats(tell, mixed)
    assert stats(tell, (mixed / "articles.jsonl").rename(mixed / name)) == expected


def test_the_printed_tables(tell, mixed):
    outcome = tell("stats", mixed, *CHEAP, "--paper")
    assert ["Average article length, in words", "3.0", "451", "974"] in rows(outcome.out)
    assert ["End month", "Feb 2019", "May 2019", "May 2019", "Apr 2019", "May 2019", "Aug 2019"] in rows(
        outcome.out
    )
    assert ["– verbs", "-", "9%", "9%"] in rows(outcome.out)
    assert all(
        note in outcome.out for note in ("Nothing was tagged", "No faces were counted", "not measured")
    )
    assert "articles.jsonl:4" in outcome.err and "articles.jsonl:5: the date '1/2/19'" in outcome.err
    assert tell("stats", mixed, *CHEAP, "--format", "latex").out.count(r"\begin{tabular}") == 2


@pytest.mark.parametrize(
    ("date", "month"),
    [("2019-06", "2019-06"), ("2019/6/1", "2019-06"), ("20191201", "2019-12"), ("2019-11-02", "2019-11")]
    + [(date, None) for date in ("2019", "2019-13-01", "06/01/2019", "")]
    + [(date, "2019-06") for date in ("June 1, 2019", "25.06.2019")],
)
def test_months(date, month):
    assert month_of(date) == month


def test_a_corpus_without_images_splits_dates_or_captions(tell):
    corpus = corpus_of({"body": [paragraph("Just text.")]}, record(None, path="gone.png"))
    found = tell("stats", corpus, "--json").json
    assert [found[key] for key in ("articles", "images", "splits", "start_month", "plots")] == [
        2,
        1,
        {},
        None,
        [],
    ]
    printed = tell("stats", corpus).out
    assert all(note in printed for note in ("has no captions", "has no splits", "No photo has stored faces"))


def test_words_entities_and_plots(tell):
    corpus = corpus_of(
        record("Barack Obama visited Chicago.", split="train", text="Barack Obama spoke."),
        record("She painted the old bridge.", split="train"),
        record("Angela Merkel thanked Barack Obama.", split="test", text="Angela Merkel spoke."),
    )
    before = sorted(corpus.iterdir())
    found = stats(tell, corpus, "--sample", "all", "--plots", "png")
    words = {
        "nouns": 1,
        "pronouns": 1,
        "proper_nouns": 7,
        "verbs": 3,
        "adjectives": 1,
        "entities": 7,
        "people": 6,
    }
    assert found["caption_words"] == pytest.approx({name: count / 14 for name, count in words.items()})
    assert found["captions_with"] == pytest.approx({"entities": 2 / 3, "people": 2 / 3})
    assert found["caption_names"]["found_in"]["article"] == {"names": 2 / 4, "people": 2 / 3, "words": 3}
    assert found["distributions"] == {
        "split": "train",
        "captions": 2,
        "entity_types": {"PERSON": 1, "GPE": 1},
        "people": [1, 1],
        "faces": None,
    }
    assert found["plots"] == [
        f"stats/{name}.png" for name in ("faces-and-names", "entity-types", "names-in-windows")
    ]
    assert all(np.asarray(Image.open(file).convert("L")).std() > 10 for file in found["plots"])
    assert sorted(corpus.iterdir()) == before
    assert "a random sample of 2 of the 3 captions" in tell("stats", corpus, *CHEAP, "--sample", 2).out


def test_each_window_finds_the_names_that_a_model_would_read_in_it(tell):
    filler = [paragraph("It rained all day, and the roads stayed shut. " * 8)] * 8
    body = [
        paragraph("The fair opened."),
        paragraph("A crowd met Angela Merkel."),
        *filler,
        paragraph("The judges praised Barack Obama."),
        photo("Barack Obama and Angela Merkel with Bill Gates in Paris."),
        photo("Bill Gates in Paris.", path="gone.png"),
    ]
    corpus = corpus_of({"body": body})
    Path("own.yaml").write_text(
        f"dataset_reader: {{path: {corpus}}}\nwindow: {{type: lead, max_words: 5000}}\n"
        "model: {encoders: {article: {type: roberta, name: FacebookAI/roberta-base, max_tokens: 12}}}"
    )

    def names_found(*arguments):
        names = stats(tell, "own.yaml", "--sample", "all", *arguments)["caption_names"]
        assert (names["names"], names["people"]) == (6, 4)
        return {place: round(6 * each["names"]) for place, each in names["found_in"].items()}

    # The location window ends in the nearest paragraph, which is past the 510 tokens that are read.
    assert names_found() == {"article": 2, "lead": 1, "location": 0, "retrieval": 2, "config": 1}
    assert names_found("-o", '{"model.encoders.article.max_tokens": 11}')["config"] == 0
    assert names_found("-o", '{"model": {}}')["config"] == 2


def test_a_window_that_cannot_be_used_is_named_and_the_others_stay(tell):
    corpus = corpus_of(record("Barack Obama speaks.", text="Barack Obama spoke."))
    Path("no-tokeniser").mkdir()
    window = {"window": {"type": "location", "tokenizer": {"name": "./no-tokeniser"}}}
    found = stats(tell, corpus, "--sample", 1, "-o", json.dumps(window))
    assert (
        found["caption_names"]["found_in"]["config"] is None
        and "no-tokeniser" in found["unavailable"]["config"]
    )
    assert found["caption_names"]["found_in"]["lead"]["names"] == 1


@pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])
def test_a_dump_needs_no_images_and_its_stored_faces_are_all_counted(tell, dataset):
    dump, images = write_release("release", dataset, articles=6)
    with_images = stats(tell, dump, "-o", json.dumps({"dataset_reader.image_dir": str(images)}))
    shutil.rmtree(images)
    found = stats(tell, dump, "--plots", "svg")
    assert (found["articles"], found["images"], found["usable_images"], with_images["usable_images"]) == (
        6,
        12,
        0,
        12,
    )
    assert {name: split["images"] for name, split in found["splits"].items()} == {
        "train": 8,
        "valid": 2,
        "test": 2,
    }
    faces = found["distributions"]["faces"]
    assert faces["counts"] == [3, 2, 1, 0, 0, 0, 1, 0, 0, 0, 1] and faces["origins"]["stored"] == 8
    assert "No names were counted" in Path("stats/faces-and-names.svg").read_text()


def test_faces_that_are_not_stored_are_detected_in_a_sample(tell):
    stored = {"body": [photo("x", features={"faces": "two.npy"})]}
    corpus = corpus_of(stored, record(), record(), record(path="bad.png"), record(path="gone.png"))
    np.save(corpus / "two.npy", np.zeros((2, 4)))
    (corpus / "bad.png").write_bytes(b"no image")
    found = stats(tell, corpus, "--faces", "all")
    origins = {"stored": 1, "feature_store": 0, "detected": 2}
    assert found["distributions"]["faces"] == {"photos": 3, "of": 4, "origins": origins, "counts": [2, 0, 1]}
    assert found["skipped"] == {"unreadable image": 1}
    assert stats(tell, corpus)["distributions"]["faces"] is None


def test_the_feature_store_spares_detection(tell, tmp_path):
    faces = {"type": "faces", "detector": "mtcnn", "embedder": RESNET}
    reader = {"type": "synthetic", "train": 1, "valid": 0, "test": 0}
    changes = {
        "model.encoders.faces": faces,
        "model.contexts": ["faces"],
        "store.path": str(tmp_path / "store"),
    }
    config = tiny_config(changes | {"dataset_reader": reader})
    Path("config.json").write_text(json.dumps(config))
    detected = stats(tell, "config.json", "--faces", "all")
    prepare(config, None)
    stored = stats(tell, "config.json", "--faces", "all")["distributions"]["faces"]
    assert (
        detected["distributions"]["faces"]["origins"]["detected"] == stored["origins"]["feature_store"] == 2
    )
    assert detected["distributions"]["faces"]["counts"] == stored["counts"] and detected["synthetic"]


def test_a_shipped_experiment_stands_for_its_data(tell):
    assert stats(tell, "sample", "-o", '{"dataset_reader.train": 2}')["splits"]["train"]["articles"] == 2


def test_without_matplotlib_the_tables_still_come_unless_plots_were_asked_for(tell, monkeypatch):
    monkeypatch.setattr(extras, "missing_modules", lambda extra: ["matplotlib"])
    corpus_of(record())
    outcome = tell("stats", "corpus", *CHEAP, "--plots", "png", "--json")
    assert outcome.json["plots"] == [] and "pip install" in outcome.err
    outcome = tell("stats", "corpus", "--output-dir", "plots")
    assert outcome.code == 1 and "extra [plots]" in outcome.err


def test_a_run_stands_for_its_data(tell, finished_run):
    assert stats(tell, finished_run)["splits"]["train"]["images"] == 14


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "no such file or folder"),
        (["."], "no corpus here"),
        (["corpus/a.png"], "tell ingest"),
        (["empty.jsonl"], "has no article"),
        (["other.yaml"], "has no dataset_reader"),
        (["corpus", "--output-dir", "other.yaml"], "cannot be written"),
        (["corpus", "--spacy-model", "xx_absent"], "spacy download xx_absent"),
        (["corpus", "-o", '{"window": "laed"}'], "Did you mean 'lead'?"),
    ],
)
def test_bad_input(tell, arguments, message):
    corpus_of(record())
    Path("empty.jsonl").touch()
    Path("other.yaml").write_text("window: lead")
    outcome = tell("stats", *arguments)
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err
