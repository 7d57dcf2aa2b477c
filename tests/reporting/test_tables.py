import csv
import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.evaluation.lines import system, write_lines
from tests.support import ROOT

SKILLS = {"4_no_image": 0.3, "5_transformer_roberta": 0.9, "6_transformer_weighted_roberta": 0.5}


def make_run(folder, skill=0.5, seed=0, config=None, **keys):
    write_lines(system(skill, seed, **keys), f"{folder}/generations.jsonl")
    if config:
        Path(folder, "config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def out():
    for name, skill in SKILLS.items():
        for seed in (1, 2):
            make_run(f"out/{name}/seed-{seed}", skill, seed, decoding="greedy")
    make_run("out/extractive", 0.1, decoding="none")
    return sorted(Path("out").iterdir())


def rows(tell, *arguments):
    return {row["name"]: row for row in tell("table", *arguments, "--json").json["rows"]}


def cells(markdown):
    return [
        [cell.strip() for cell in row[2:-2].split(" | ")] for row in markdown.splitlines() if row[:1] == "|"
    ]


def test_seeds_give_a_mean_and_a_deviation_however_they_are_named(tell, out):
    table = rows(tell, *out)
    assert list(table) == [*SKILLS, "extractive"]
    assert table == rows(tell, *sorted(Path("out").glob("*/seed-*")), *out)
    seeds = [tell("score", file, "--json").json["CIDEr"] for file in table["4_no_image"]["runs"]]
    mean, deviation = statistics.mean(seeds), statistics.stdev(seeds)
    score = table["4_no_image"]["scores"]["CIDEr"]
    assert len(seeds) == 2 and (score["value"], score["sd"]) == pytest.approx((mean, deviation))
    outcome = tell("table", *out, "--columns", "cider")
    assert ["4_no_image", "2", f"{100 * mean:.1f} ± {100 * deviation:.1f}"] in cells(outcome.out)
    assert "warning" not in outcome.err


def test_runs_whose_configs_differ_only_by_seed_are_one_row(tell):
    configs = {"a": (1, 8), "b": (2, 8), "wider": (3, 16), "again": (1, 8)}
    for name, (seed, width) in configs.items():
        make_run(name, seed=seed, config={"random_seed": seed, "width": width})
    assert list(rows(tell, *configs)) == ["a, b", "wider", "again"]


def test_the_papers_figures_stand_beside_ours(tell, out):
    printed = tell("table", *out, "--paper").out
    headings, _, *body = cells(printed)
    cider = {row[0]: row[headings.index("CIDEr (paper)")] for row in body}
    assert cider["4_no_image"].endswith(" (33.9)") and cider["9_transformer_objects"] == "- (54.4)"
    assert len(cider) == 10 and "(" not in cider["extractive"]
    assert "older tagger" in printed and "NYTimes800k figures are shown by default" in printed
    chosen = rows(tell, *out, "--paper-dataset", "goodnews")
    assert chosen["4_no_image"]["scores"]["CIDEr"]["paper"] == 0.409


def test_the_data_set_comes_from_the_reader(tell):
    for dataset in ("nytimes", "goodnews"):
        make_run(f"{dataset[0]}/4_no_image/serialization", config={"dataset_reader": {"type": dataset}})
    table = rows(tell, "n/4_no_image", "g/4_no_image", "--paper")
    assert [table[f"{each}/4_no_image"]["scores"]["CIDEr"]["paper"] for each in "ng"] == [0.339, 0.409]
    printed = tell("table", "g/4_no_image", make_run("baseline"), "--paper").out
    assert "GoodNews" in printed and "NYTimes800k" not in printed and "another corpus" not in printed


@pytest.mark.parametrize(
    ("name", "count"), [("table3", 9), ("table5", 7), ("table6", 7), ("table7", 6), ("all", 26)]
)
def test_each_of_the_papers_tables_can_be_chosen(tell, name, count):
    table = rows(tell, make_run("4_no_image"), "--paper", "--columns", name)
    in_paper = [score["paper"] is not None for score in table["4_no_image"]["scores"].values()]
    assert in_paper == [True] * count + [False] * (2 if name == "all" else 0)  # F1 and unsupported are ours
    assert ("references" in table) == (name in ("table6", "all"))


def test_the_references_row_and_unavailable_columns(tell):
    printed = tell("table", make_run("run"), "--paper", "--columns", "length,meteor").out
    assert cells(printed)[2] == ["references", "Ground truths", "8.0 (18.4)", "-"]
    assert cells(printed)[3][-1] == "unavailable" and "Java was not found" in printed


def test_csv_has_a_number_to_a_field(tell, out):
    arguments = *out, "--paper", "--intervals", "--format", "csv"
    row = {each["Run"]: each for each in csv.DictReader(tell("table", *arguments).out.splitlines())}[
        "4_no_image"
    ]
    assert float(row["CIDEr low"]) < float(row["CIDEr"]) < float(row["CIDEr high"])
    assert (row["CIDEr paper"], row["Seeds"]) == ("33.9", "2") and float(row["CIDEr sd"]) > 0


@pytest.mark.parametrize(
    ("form", "escaped"),
    [
        ("md", r"| =a\|b_c 5%\&\\d, "),
        ("csv", '"\'=a|b_c 5%&\\d,"'),
        ("latex", r"=a\textbar{}b\_c 5\%\&\textbackslash{}d,"),
    ],
)
def test_a_runs_name_stays_text(tell, form, escaped):
    assert escaped in tell("table", make_run("=a|b_c\n5%&\\d,"), "--format", form).out


def test_latex_rows_have_a_cell_for_each_column(tell, out):
    first, *lines = tell("table", *out, "--format", "latex", "--columns", "rouge,cider").out.splitlines()
    assert first == r"\begin{tabular}{llrr}" and r"$\pm$" in lines[3]
    assert [each.count(" & ") for each in lines if each.endswith(r"\\")] == [3] * 5


@pytest.mark.parametrize("change", [{"tagger": "other"}, {"decoding": "beam"}, {"articles": 20}])
def test_differing_signatures_are_warned_of(tell, change):
    outcome = tell("table", make_run("a"), make_run("b", **change))
    assert "warning: The signatures differ" in outcome.err and "The signatures differ" in outcome.out


def test_which_of_the_papers_orderings_hold(tell, out):
    for seed in (1, 2):
        make_run(f"out/7_transformer_location_aware/seed-{seed}", 0.5, seed)
    arguments = "table", *Path("out").iterdir(), "--orderings"
    found = [
        (row["name"][0], row["against"][0], row["ordering"])
        for row in tell(*arguments, "--json").json["rows"]
    ]
    assert found == [("5", "4", "holds"), ("6", "5", "reversed"), ("7", "6", "undecided")]
    assert cells(tell(*arguments).out)[2][-2:] == ["+6.4", "holds"]


def test_every_row_against_one(tell, out):
    table = rows(tell, *out, "--against", "extractive")
    assert list(table) == list(SKILLS) and all(row["interval"][0] > 0 for row in table.values())


def test_stray_files_and_unfinished_runs_are_left_out_with_a_warning(tell, out):
    Path("out/table.md").touch()
    Path("out/4_no_image/seed-3").mkdir()
    outcome = tell("table", *Path("out").iterdir())
    assert outcome.code == 0 and "table.md is left out" in outcome.err and "seed-3 is left out" in outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "no such run"),
        (["."], "tell evaluate"),
        (["run", "--columns", "cidre"], "Did you mean 'cider'?"),
        (["run", "--against", "rn"], "Did you mean 'run'?"),
        (["run", "--orderings"], "needs two of the paper's rows"),
    ],
)
def test_bad_arguments(tell, arguments, message):
    make_run("run")
    outcome = tell("table", *arguments)
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err


def test_stored_statistics_are_used_until_they_are_out_of_date(tell, run):
    scores = tell("evaluate", run, "--protocol", "loose", "--json").json
    outcome = tell("table", run, "--intervals", "--json")
    (row,) = outcome.json["rows"]
    assert "Scoring" not in outcome.err
    assert row["scores"]["ROUGE"]["value"] == scores["ROUGE"] and row["signatures"] == [scores["signature"]]
    assert "protocol:tell" in rows(tell, run, "--protocol", "tell")["run"]["signatures"][0]

    stored = run / "generations.statistics.npz"
    whole = stored.read_bytes()
    stored.write_bytes(whole[:-40])
    assert rows(tell, run)["run"]["scores"]["ROUGE"]["value"] == scores["ROUGE"]
    stored.write_bytes(whole)
    make_run(run, skill=1)
    assert rows(tell, run)["run"]["scores"]["ROUGE"]["value"] == 1


def test_a_table_needs_neither_torch_nor_spacy():
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); from tell.commands import main; "
        "code = main(['table', 'run', '--paper', '--intervals']); "
        "sys.exit(code or 'torch' in sys.modules or 'spacy' in sys.modules)"
    )
    make_run("run")
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
