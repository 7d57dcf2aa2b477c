import csv
import json

import pytest

from tell.evaluation.metrics import known_scores
from tell.reference.paper import DATASETS, REFERENCE_FIGURES, paper_rows
from tests.evaluation.lines import write_lines
from tests.support import outside_cases

COLUMNS = {score.column for score in known_scores().values()}
CASES = outside_cases("reference/metrics*/generations.jsonl")


def assert_matches(scores, path, skipped=(), ttr_tolerance=0):
    expected = json.loads(path.with_name("expected.json").read_text())
    assert [key for key in scores if key not in ("signature", "unavailable")] == list(expected)
    for key in expected.keys() - skipped:
        tolerance = pytest.approx(expected[key], abs=1e-6, rel=ttr_tolerance if "TTR" in key else 0)
        assert scores[key] == tolerance, key


@pytest.mark.reference
@pytest.mark.parametrize("path", CASES)
def test_scores_match_the_originals_script(tell, java, path):
    assert_matches(tell("score", path, "--names", path.with_name("name_counters.json"), "--json").json, path)


@pytest.mark.reference
@pytest.mark.parametrize("path", CASES)
def test_they_match_from_the_two_texts_alone(tell, path):
    rows = map(json.loads, path.read_text().splitlines())
    bare = write_lines({key: row[key] for key in ("caption", "generation")} for row in rows)
    scores = tell("score", bare, "--names", path.with_name("name_counters.json"), "--json").json
    assert_matches(scores, path, skipped={"METEOR"}, ttr_tolerance=0.005)


def column_name(heading):
    short = {"entity": "entities", "person": "people", "proper_noun": "names", "caption_length": "length"}
    stem, _, way = heading.rpartition("_") if heading.endswith(("precision", "recall")) else (heading, "", "")
    stem = (short | {"fre": "flesch"}).get(stem, stem).removesuffix("_proper_noun")
    return f"{stem}-{way[0]}" if way else stem


@pytest.mark.parametrize("path", outside_cases("paper-results.csv"))
def test_the_papers_figures_are_as_printed(path):
    records = list(csv.DictReader(path.read_text().splitlines()))
    for dataset, title in DATASETS.items():
        ours = {str(row.number): row.figures for row in paper_rows(dataset)} | {
            "": REFERENCE_FIGURES[dataset]
        }
        printed = [record for record in records if record["dataset"] == title]
        assert ours == {
            record["paper_row"]: {
                column_name(k): v for k, v in record.items() if v and column_name(k) in COLUMNS
            }
            for record in printed
        }
        assert [(row.title, row.experiment or "") for row in paper_rows(dataset)] == [
            (record["model"], record["experiment"]) for record in printed if record["paper_row"]
        ]
