import json
from pathlib import Path

import pytest

from tell.data import Article, Example, Paragraph, Photo
from tell.evaluation.coco import coco_scores
from tell.evaluation.entities import entity_scores
from tell.evaluation.extractive import ExtractiveCaptioner
from tell.text.tagger import Entity, Tags
from tests.support import outside_cases

ROWS = [
    {"caption": "Barack Obama speaks in a Chicago café.", "generation": "Barack Obama speaks in Boston."},
    {"caption": "A dog runs along the beach.", "generation": "A dog runs along the beach"},
]


def write_rows(rows, name="g.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


@pytest.mark.reference
@pytest.mark.parametrize("tagged", [True, False], ids=["stored tags", "tagged here"])
@pytest.mark.parametrize("path", outside_cases("reference/metrics*/generations.jsonl"))
def test_scores_match_the_originals_script(tell, path, tagged):
    expected = json.loads(path.with_name("expected.json").read_text())
    if not tagged:
        rows = map(json.loads, path.read_text().splitlines())
        path = write_rows({key: row[key] for key in ("caption", "generation")} for row in rows)
    scores = tell("score", path, "--json").json
    assert len(scores) == 19
    for key in scores.keys() - {"signature"}:
        assert scores[key] == pytest.approx(expected[key], abs=1e-6), key


def test_scores_and_their_two_scales(tell):
    scores = tell("score", write_rows(ROWS), "--json").json
    assert scores["BLEU-1"] == pytest.approx(10 / 11 * 2.718281828 ** (1 - 13 / 11))
    assert scores["Entity person - recall"] == {"count": 1, "total": 1, "percentage": 1.0}
    assert scores["Entity GPE - precision"] == {"count": 0, "total": 1, "percentage": 0.0}
    assert scores["Entity DATE - recall"]["percentage"] is None
    assert "tagger:en_core_web_lg-3.8" in scores["signature"] and "examples:2" in scores["signature"]
    rows = [line.split() for line in tell("score", "g.jsonl").out.splitlines()]
    assert ["CIDEr", f"{100 * scores['CIDEr']:.1f}"] in rows


def test_punctuation_is_ignored_and_case_is_not():
    references = ["one two, three four.", "five six seven eight"]
    assert coco_scores(references, ["one two three four", "five six seven eight!"])["CIDEr"] == pytest.approx(
        10
    )
    assert coco_scores(references, [each.upper() for each in references])["ROUGE"] == 0


@pytest.mark.parametrize(
    ("references", "texts"), [(["a b"], ["a b"]), (["", "."], ["a", ""]), (["a", "b"], ["", ""])]
)
def test_empty_and_single_captions_give_a_cider_of_zero(references, texts):
    assert coco_scores(references, texts)["CIDEr"] == 0


def test_matches_are_unclipped_and_need_the_label():
    reference = Tags(["Ann", "Ann", "Rome"], [Entity("Paris", "GPE")])
    scores = entity_scores([(reference, Tags(["Ann"], [Entity("Paris", "PERSON")]))])
    assert scores["All names - recall"] == {"count": 2, "total": 3, "percentage": 2 / 3}
    assert scores["All names - precision"]["count"] == 1
    assert scores["Entity all - recall"]["count"] == 0


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2).encode(),
        "\n\n".join(json.dumps(row, indent=1) for row in ROWS).encode("utf-8-sig"),
        "\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS).encode("utf-16"),
        "\r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS).encode("cp1252"),
    ],
    ids=["list", "pretty", "utf-16", "cp1252"],
)
def test_generations_read_the_same_however_they_were_saved(tell, content):
    Path("other.json").write_bytes(content)
    assert tell("score", "other.json", "--json").json == tell("score", write_rows(ROWS), "--json").json


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "g.jsonl: it is empty"),
        (
            json.dumps(ROWS[0]) + '\n\n{"caption": "a"\n',
            "g.jsonl:3: the record that starts here is not valid JSON",
        ),
        (json.dumps(ROWS[0]) + '\n{"caption": "a"}', 'g.jsonl:2: "generation" is missing'),
        ('[{"caption": null, "generation": ""}]', 'g.jsonl:1: item 1: "caption" is missing'),
        ("3", "g.jsonl:1: expected an object"),
    ],
)
def test_a_bad_record_is_named_with_its_line(tell, text, message):
    Path("g.jsonl").write_text(text)
    outcome = tell("score", "g.jsonl")
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err


def extractive(body, title=None):
    article = Article([Photo() if text is None else Paragraph(text) for text in body], title)
    examples = [Example(article, position, None, None) for position, _ in article.photos()]
    return [caption.text for caption in ExtractiveCaptioner().caption(examples)]


def test_extractive_quotes_a_named_sentence_near_each_photo():
    first, second = "Mayor Ann Lee opened the bridge in Leeds.", "Chief Tom Ray closed the road in York."
    filler = "It rained for much of the day there."
    assert extractive([f"{filler} {first}", None, filler, filler, filler, None, second]) == [first, second]


def test_extractive_falls_back_on_the_title():
    assert extractive([None, " "], "Only a title") == ["Only a title"]
    assert extractive([None]) == [""]
