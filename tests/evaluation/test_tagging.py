"""What a line says of its names, and that it counts only while the line's texts are unchanged."""

import json
from pathlib import Path

import pytest

from tell import score
from tests.evaluation.lines import line, write_lines
from tests.support import record, write_corpus

TEXT = "Angela Merkel spoke in Berlin on Monday."


def test_names_are_traced_and_the_share_without_a_place_is_scored_for_both_sides(tell, tmp_path):
    records = [
        record("Angela Merkel with Barack Obama in Berlin in 2009.", text=TEXT),
        record("A hall in Paris.", text=TEXT),
    ]
    corpus = write_corpus(tmp_path / "corpus", records)
    scores = tell("evaluate", "extractive", corpus, "--json").json
    assert scores["Unsupported names - reference"] == {"count": 2, "total": 4, "percentage": 0.5}
    assert scores["Unsupported names - generation"] == {"count": 0, "total": 4, "percentage": 0.0}
    line = json.loads(Path("generations.jsonl").read_text().splitlines()[0])
    assert line["caption_sources"][1:] == [
        {"name": "Barack Obama", "place": None},
        {"name": "Berlin", "place": {"position": 0, "start": 23, "end": 29}},
    ]
    assert "Unsupported names - reference" in tell("score", "generations.jsonl").out

    table = tell("table", "generations.jsonl", "--columns", "entities-f1,unsupported", "--json").json
    precision, recall = (scores[f"Entity all - {way}"]["percentage"] for way in ("precision", "recall"))
    f1 = table["rows"][-1]["scores"]["Entity all - F1"]["value"]
    assert f1 == pytest.approx(2 * precision * recall / (precision + recall))


@pytest.fixture(params=["as written", "as release 0.1 wrote them"])
def evaluated(request, tell, tmp_path):
    records = [record("Angela Merkel smiles.", text=TEXT, split="train")]
    records += [record(f"Barack Obama in {city}.", text=TEXT, split="test") for city in ("Berlin", "Paris")]
    assert tell("evaluate", "extractive", write_corpus(tmp_path / "corpus", records)).code == 0
    lines = list(map(json.loads, Path("generations.jsonl").read_text().splitlines()))
    for each in lines if "0.1" in request.param else ():
        del each["tagged_texts"]
    return lines


def bare(lines):
    return [{key: each[key] for key in ("caption", "generation")} for each in lines]


def name_scores(scores):
    return {key: value for key, value in scores.items() if " names - " in key or key.startswith("Entity")}


def test_unedited_lines_score_as_they_were_evaluated(evaluated):
    assert score(evaluated).items() <= json.loads(Path("scores.json").read_text()).items()


@pytest.mark.parametrize(
    "change",
    [
        {"generation": "Hillary Clinton in Rome."},
        {"generation": f"{TEXT} So did Tony Blair."},
        {"caption": "Tony Blair."},
    ],
    ids=["replaced", "appended", "reference"],
)
def test_an_edited_line_is_tagged_again_in_score_and_table(tell, evaluated, change):
    path = write_lines([evaluated[0] | change, evaluated[1]], "generations.jsonl")
    expected = score(bare([evaluated[0] | change, evaluated[1]]), names="corpus")
    scores = tell("score", path, "--json").json
    assert name_scores(scores).items() >= name_scores(expected).items()
    assert scores["Unsupported names - generation"] is None and "--references" in str(scores["unavailable"])
    shown = tell("table", path, "--json").json["rows"][0]["scores"]
    for key in ("Entity all - precision", "Entity person - recall", "Caption rare names - precision"):
        assert shown[key]["value"] == expected[key]["percentage"]


def test_edited_names_are_traced_if_the_line_or_a_corpus_has_their_places(evaluated):
    copied = [each | {"generation": each["caption"]} for each in evaluated]
    assert score(copied)["Unsupported names - generation"] == {"count": 3, "total": 4, "percentage": 0.75}
    edited = [each | {"generation": "Tony Blair in Berlin."} for each in evaluated]
    assert score(edited, references="corpus")["Unsupported names - generation"]["percentage"] == 0.5


def test_without_the_counters_edited_names_are_not_called_common(evaluated):
    edited = [each | {"generation": "Tony Blair.", "name_counters": "lost"} for each in evaluated]
    assert "--names" in score(edited)["unavailable"]["Caption rare names - precision"]


@pytest.mark.parametrize("text", ["Tony Blair spoke", "Xq sat with Tony Blair"])
def test_another_taggers_tags_and_style_go_once_any_line_shows_an_edit(text):
    style = {"gen_np": {"basic_ttr": 0.5, "root_ttr": 0.5 * 2**0.5}}
    lines = [line("Xq sat", "Xq sat", **style), line("Zu stood", "Zu sat", **style)]
    assert "tagger:stored" in score(lines)["signature"] and score(lines)["Generation TTR"] == 0.5
    lines[0]["generation"] = text
    assert score(lines) == score(bare(lines))


@pytest.mark.parametrize("text", ["Xq sat with Tony Blair", "Xq sat in Paris", "Xq sat. Tony Blair stood"])
def test_another_taggers_tags_go_from_a_line_that_only_gained_a_name(text):
    edited = line("Xq sat", "Xq sat", tagger="en_core_web_lg-2.1.0") | {"generation": text}
    assert name_scores(score([edited])) == name_scores(score(bare([edited])))


def test_a_file_cannot_name_a_package_to_import_as_its_tagger():
    scores = score([line("Xq sat", "Xq sat", tagger="this-1.0", tagged_texts="of others")])
    assert "tagger:en_core_web_lg" in scores["signature"]
