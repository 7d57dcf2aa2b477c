import json
import os
import pickle
from collections import Counter
from pathlib import Path

import pytest

from tell import score
from tests.evaluation.lines import line, system, write_lines
from tests.support import record, write_corpus

ROWS = [
    {"caption": "Barack Obama speaks in a Chicago café.", "generation": "Barack Obama speaks in Boston."},
    {"caption": "A dog runs along the beach.", "generation": "A dog runs along the beach"},
]
COUNTERS = {"caption": {"Ann": 2}, "context": {"Ann": 1, "Bo": 4}}
NAMED = [line("Ann met Bo and Cy", "Ann met Bo"), line("Di sat", "Ed sat")]


def test_scores_and_their_two_scales(tell):
    scores = tell("score", write_lines(ROWS), "--json").json
    assert scores["BLEU-1"] == pytest.approx(10 / 11 * 2.718281828 ** (1 - 13 / 11))
    assert scores["Entity person - recall"] == {"count": 1, "total": 1, "percentage": 1.0}
    assert scores["Entity GPE - precision"] == {"count": 0, "total": 1, "percentage": 0.0}
    assert scores["Entity DATE - recall"]["percentage"] is None
    assert "tagger:en_core_web_lg-3.8" in scores["signature"] and "examples:2" in scores["signature"]
    rows = [line.split() for line in tell("score", "g.jsonl").out.splitlines()]
    assert ["CIDEr", f"{100 * scores['CIDEr']:.1f}"] in rows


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
    assert tell("score", "other.json", "--json").json == tell("score", write_lines(ROWS), "--json").json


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
        (json.dumps(line("a", "a", caption_entities=[{"text": "a", "label": None}])), 'needs a "text" and'),
        ("3", "g.jsonl:1: expected an object"),
    ],
)
def test_a_bad_record_is_named_with_its_line(tell, text, message):
    Path("g.jsonl").write_text(text)
    outcome = tell("score", "g.jsonl")
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err


def test_lengths_are_printed_unscaled_and_stored_style_is_used(tell):
    stored = {"caption_np": {"basic_ttr": 0.25}, "gen_readability": {"flesch_reading_ease": "12.5"}}
    path = write_lines([line("a b , b", "a a", **stored)])
    rows = [" ".join(row.split()) for row in tell("score", path).out.splitlines()]
    assert {"Length - reference 3.0", "Unique words - reference 2.0", "Generation TTR 50.0"} < set(rows)
    assert {"Caption TTR 25.0", "Generation Flesch Reading Ease 12.5", "Entity GPE - recall -"} < set(rows)


def test_empty_generations_line_breaks_and_one_line_give_values_and_warnings(tell):
    outcome = tell("score", write_lines([line("Ann\nsat", "")]), "--json", "--intervals")
    assert "empty generations: 1 of 1" in outcome.err and "CIDEr is 0" in outcome.err
    assert outcome.json["Length - reference"] == 2 and outcome.json["ROUGE"] == 0
    assert outcome.json["All names - precision"] == {"count": 0, "total": 0, "percentage": None}
    assert set(outcome.json["intervals"].values()) == {None} and "NaN" not in outcome.out


def test_what_cannot_be_scored_is_shown_with_the_reason(tell):
    scores = tell("score", write_lines(NAMED), "--json").json
    assert scores["METEOR"] is None and "Java was not found" in scores["unavailable"]["METEOR"]
    assert scores["Caption rare names - recall"] is None
    printed = tell("score", "g.jsonl").out
    assert "METEOR is unavailable. Java was not found" in printed and "counters with --names" in printed


def assert_rare_names(scores):
    assert scores["Caption rare names - recall"] == {"count": 1, "total": 3, "percentage": 1 / 3}
    assert scores["Caption rare names - precision"]["total"] == 2
    assert scores["Article rare names - recall"] == {"count": 0, "total": 2, "percentage": 0}


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(COUNTERS).encode(),
        json.dumps(COUNTERS, indent=1).encode("utf-16"),
        *(
            pickle.dumps({key: Counter(each) for key, each in COUNTERS.items()}, version)
            for version in (0, 3, 5)
        ),
    ],
    ids=["json", "utf-16", "pickle 0", "pickle 3", "pickle 5"],
)
@pytest.mark.parametrize("flag", ["--names", "-c"])
def test_name_counters_in_each_form(tell, content, flag):
    Path("counters").write_bytes(content)
    assert_rare_names(tell("score", write_lines(NAMED), flag, "counters", "--json").json)


def test_name_counters_beside_the_file_are_used_and_named(tell):
    Path("name_counters.json").write_text(json.dumps(COUNTERS))
    outcome = tell("score", write_lines(NAMED), "--json")
    assert_rare_names(outcome.json)
    assert "name_counters.json" in outcome.err


def test_names_from_a_corpus_are_those_of_its_training_split_counted_once(tell, tmp_path):
    records = [
        record("Ann Lee smiles.", text="We spoke to Bo Jackson.", split="train"),
        record("Cy Young smiles.", text="We spoke to Di Smith.", split="test"),
        "not an article",
    ]
    arguments = "score", write_lines(NAMED), "--json", "--names", write_corpus(tmp_path / "corpus", records)
    first, second = tell(*arguments), tell(*arguments)
    assert_rare_names(first.json)
    assert "Counting the names" in first.err and "Counting" not in second.err and first.json == second.json
    write_corpus(tmp_path / "corpus", records[1:])
    assert "has no training split" in tell(*arguments).err


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps({"caption": MakesAFolder()}), "mkdir, which could run code"),
        (pickle.dumps(COUNTERS)[:-9], "this pickle is refused"),
        (b'{"caption": {}}', "these are not name counters"),
        (b"", "not valid JSON"),
    ],
    ids=["code", "cut off", "shape", "empty"],
)
def test_bad_name_counters_are_refused(tell, content, message):
    Path("counters").write_bytes(content)
    outcome = tell("score", write_lines(NAMED), "--names", "counters")
    assert outcome.code == 1 and message in outcome.err and not Path("ran").exists()


def test_the_protocol_changes_entities_and_the_signature(tell):
    path = write_lines([line("Zoë sat", "Zoe sat")])
    for protocol, count in (("tell", 0), ("loose", 1)):
        scores = tell("score", path, "--protocol", protocol, "--json").json
        assert (
            scores["Entity all - recall"]["count"] == count and f"protocol:{protocol}|" in scores["signature"]
        )


def test_use_processed(tell):
    path = write_lines([line("Bo sat", "Ann sat", raw_caption="Ann sat", processed_caption_names=["Ann"])])
    raw, processed = (tell("score", path, "--json", *flag).json for flag in ([], ["--use_processed"]))
    assert (raw["ROUGE"], raw["All names - recall"]["count"]) == (1, 0)
    assert (processed["ROUGE"], processed["All names - recall"]["count"]) == (0.5, 1)
    assert "processed_caption_names" in tell("score", write_lines(NAMED), "--use_processed").err


def test_held_tags_are_kept_and_the_rest_are_made(tell):
    path = write_lines([line("Xq sat on it", "Xq sat", caption_names=["sat", "on", "it"]), ROWS[0]])
    outcome = tell("score", path, "--json")
    assert outcome.json["All names - recall"]["total"] == 6 and "holds only some tags" in outcome.err
    assert "+stored|" in outcome.json["signature"]
    anew = tell("score", path, "--json", "--spacy-model", "en_core_web_lg").json
    assert anew["All names - recall"]["total"] <= 4 and "stored" not in anew["signature"]


@pytest.mark.parametrize("key", ["id", "image_path", None])
def test_two_runs_appended_are_read_with_a_warning(tell, key):
    lines = [each | ({key: f"p{number}"} if key else {}) for number, each in enumerate(NAMED)]
    assert "twice" not in tell("score", write_lines(lines)).err
    Path("g.jsonl").write_text(json.dumps(lines, indent=2) + json.dumps(lines))
    outcome = tell("score", "g.jsonl", "--json")
    assert "twice" in outcome.err and "examples:4" in outcome.json["signature"]


def test_a_breakdown_keeps_the_whole_files_document_frequencies(tell):
    lines = system(0.6)
    scores = tell("score", write_lines(lines), "--by", "source", "--json").json
    groups = scores["by"]["source"]
    assert {name: group["examples"] for name, group in groups.items()} == {"desk": 40, "wire": 20}
    assert (2 * groups["desk"]["CIDEr"] + groups["wire"]["CIDEr"]) / 3 == pytest.approx(scores["CIDEr"])
    alone = tell("score", write_lines(lines[:20], "wire.jsonl"), "--json").json
    assert groups["wire"]["BLEU-4"] == alone["BLEU-4"] and groups["wire"]["CIDEr"] != alone["CIDEr"]
    assert ["wire", "20"] in [
        row.split()[:2] for row in tell("score", "g.jsonl", "--by", "source").out.splitlines()
    ]
    assert "Did you mean 'source'?" in tell("score", "g.jsonl", "--by", "sorce").err


def test_a_breakdown_takes_lists_nested_keys_and_gaps(tell):
    lines = [
        line("a", "a", about={"topics": ["x", 3]}),
        line("b", "b", about={"topics": "x"}),
        line("c", "c"),
    ]
    groups = tell("score", write_lines(lines), "--by", "about.topics", "--json").json["by"]["about.topics"]
    assert {name: group["examples"] for name, group in groups.items()} == {"x": 2, "3": 1, "(none)": 1}


def test_a_paired_test_matches_photos_by_id(tell):
    better, worse = write_lines(system(0.8), "better.jsonl"), system(0.4)
    scores = tell("score", better, "--against", write_lines(worse), "--json").json
    test = scores["differences"]["CIDEr"]
    assert test["difference"] == pytest.approx(scores["CIDEr"] - scores["against"]["CIDEr"])
    assert 0 < test["interval"][0] < test["difference"] < test["interval"][1] and test["p"] < 0.01
    again = tell("score", better, "--against", write_lines(worse[::-1]), "--json").json["differences"][
        "CIDEr"
    ]
    assert again["interval"] == pytest.approx(test["interval"])
    assert (
        "only the 50 photos that both have" in tell("score", better, "--against", write_lines(worse[:50])).err
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"id": "other"}, "no photo in common"), ({"caption": "x"}, "different references")],
)
def test_other_photos_cannot_be_paired(tell, change, message):
    other = write_lines([each | change for each in system(0.5)], "other.jsonl")
    outcome = tell("score", write_lines(system(0.5)), "--against", other)
    assert outcome.code == 1 and message in outcome.err


def test_python_gives_what_the_command_prints_and_leaves_the_rows_alone(tell):
    better, worse = system(0.8), system(0.4)
    flags = "--against", write_lines(worse, "worse.jsonl"), "--by", "source", "--intervals", "--json"
    printed = tell("score", write_lines(better), *flags).json
    assert score(better, against=iter(worse), by="source", intervals=True) == printed
    assert score("g.jsonl", against=Path("worse.jsonl"), by=["source"], intervals=True) == printed
    assert better == system(0.8)


def test_each_examples_scores_are_written_and_never_over_an_input(tell):
    scores = tell("score", write_lines(system(0.5)), "--per-example", "each.jsonl", "--json").json
    rows = list(map(json.loads, Path("each.jsonl").read_text().splitlines()))
    assert [row["id"] for row in rows] == [f"photo-{number}" for number in range(60)]
    assert sum(row["CIDEr"] for row in rows) / 60 == pytest.approx(scores["CIDEr"])
    assert {row["Entity all - recall"] for row in rows} == {0, 1} and rows[0]["Entity GPE - recall"] is None
    before = Path("g.jsonl").read_bytes()
    assert (
        tell("score", "g.jsonl", "--per-example", "g.jsonl").code == 1
        and Path("g.jsonl").read_bytes() == before
    )


TRUTHS = {
    7: ["Ann Lee opens the bridge.", "A bridge opens in Leeds."],
    12: ["Tom Ray at the mill."],
    3: ["Unused."],
}
RESULTS = [{"image_id": 12, "caption": "Tom Ray at a mill."}, {"image_id": 7, "caption": "Ann Lee in Leeds."}]
ANNOTATIONS = [
    {"id": 100 + 2 * photo + n, "image_id": photo, "caption": text}
    for photo, texts in TRUTHS.items()
    for n, text in enumerate(texts)
]


@pytest.mark.parametrize(
    "references",
    [
        {
            "info": {},
            "images": [{"id": n, "file_name": f"{n}.jpg"} for n in TRUTHS],
            "annotations": ANNOTATIONS,
        },
        ANNOTATIONS,
        TRUTHS,
        [{"id": str(photo), "references": texts} for photo, texts in TRUTHS.items()],
    ],
    ids=["coco", "list", "by id", "lists"],
)
@pytest.mark.parametrize(
    "results", [RESULTS, {each["image_id"]: each["caption"] for each in RESULTS}], ids="ab"
)
def test_results_are_paired_with_all_their_references_by_id(tell, results, references):
    Path("results.json").write_text(json.dumps(results))
    Path("references.json").write_text(json.dumps(references, indent=1))
    scores = tell("score", "results.json", "--references", "references.json", "--json").json
    inline = [{"caption": TRUTHS[each["image_id"]], "generation": each["caption"]} for each in RESULTS]
    assert scores == score(inline) == score(results, references=references)
    # A name is right if any reference has it, and each reference's names are to be recalled.
    assert scores["All names - precision"]["percentage"] == 1 and scores["All names - recall"]["total"] == 5


def test_a_corpus_gives_references_articles_and_rare_names(tell, tmp_path):
    records = [
        record("Ann Lee smiles.", split="train"),
        record("Ann Lee meets Tom Ray.", text="Ann Lee spoke.", split="test", id="a", source="wire"),
    ]
    corpus = write_corpus(tmp_path / "corpus", records)
    results = write_lines([{"image_id": "a_1", "caption": "Ann Lee meets Sarah Cole."}])
    scores = tell("score", results, "--references", corpus, "--by", "source", "--json").json
    assert scores["Unsupported names - generation"] == {"count": 1, "total": 2, "percentage": 0.5}
    assert scores["Caption rare names - recall"]["total"] == 2 and list(scores["by"]["source"]) == ["wire"]
    assert score(results, references=corpus / "articles.jsonl", by="source") == scores


@pytest.mark.parametrize(
    ("results", "flags", "message"),
    [
        (
            RESULTS,
            [],
            '"image_id", "caption". Name the two with --generation-key and --reference-key, or give --ref',
        ),
        (
            [{"image_id": 8, "caption": "a"}],
            ["--references", "r.json"],
            "such as 8, have no reference in r.json",
        ),
        ([{"caption": "a"}], ["--references", "r.json"], 'no "image_id" or "id"'),
        (
            [{"id": 7, "caption": "a", "generation": None}],
            ["--references", "r.json"],
            '"generation" is missing',
        ),
        ([{"theirs": "a", "ours": "b"}], [], 'The keys here are: "theirs", "ours"'),
        ([{"gt": "a", "gen": ["b", "c"]}], [], "several texts"),
    ],
)
def test_what_cannot_be_paired_is_refused_with_the_keys_found(tell, results, flags, message):
    Path("r.json").write_text(json.dumps(ANNOTATIONS))
    outcome = tell("score", write_lines(results), *flags)
    assert outcome.code == 1 and message in outcome.err


def test_references_that_are_given_replace_a_lines_own_with_their_tags():
    rows = [line("Nobody", "Ann Lee in Leeds.", id=7, caption_names=[], caption_entities=[])]
    assert score(rows, references=TRUTHS)["All names - recall"]["total"] == 3


def test_a_second_scoring_needs_neither_spacy_nor_an_answer_from_java(java, monkeypatch):
    first = score(ROWS)
    monkeypatch.setattr("spacy.language.Language.pipe", None)
    monkeypatch.setattr("subprocess.run", None)
    assert score(ROWS) == first and first["METEOR"] > 0


def test_a_difference_in_decoding_is_named_without_the_settings_that_agree(tell):
    files = [write_lines(system(0.5, decoding=f"beam,size={n},max_tokens=9"), f"{n}.jsonl") for n in (2, 3)]
    assert (
        ": size=2 in 2.jsonl; size=3 in against 3.jsonl."
        in tell("score", files[0], "--against", files[1]).err
    )
