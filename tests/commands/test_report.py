import base64
import io
import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

from tell.data.corpus import Corpus
from tell.reporting import examples
from tests.evaluation.lines import line, system, write_lines
from tests.reporting.runs import COLOURS, REFERENCES, lines_for, make_corpus, make_run, report

GOOD = ["Ann opens the bridge near Rome", "Bo crosses the river", "a crowd waits for Di"]
POOR = ["Ed shuts a road", "", "Flo waits"]
PARAGRAPHS = [[f"Before photo {number}.", f"After photo {number}."] for number in range(3)]


@pytest.fixture
def corpus():
    make_run("good", lines_for(GOOD))
    make_run("poor", lines_for(POOR))
    return make_corpus()


def image_of(example):
    return Image.open(io.BytesIO(base64.b64decode(example["photo"].partition(",")[2])))


def colours(found):
    return [tuple(255 * (part > 127) for part in image_of(e).getpixel((4, 4))) for e in found.examples]


def test_each_photo_has_its_article_its_reference_and_every_caption(tell, corpus):
    make_run("poor", lines_for(POOR)[::-1])
    found = report(tell, "good", "poor")
    assert [each["reference"] for each in found.examples] == REFERENCES
    assert found.captions() == [list(pair) for pair in zip(GOOD, POOR, strict=True)]
    assert found.paragraphs() == PARAGRAPHS and colours(found) == COLOURS
    assert [each["place"] for each in found.examples] == [1, 1, 1]
    assert [found.summary[key] for key in ("runs", "examples", "photos")] == [["good", "poor"], 3, 3]
    assert (
        found.texts("//*[@id='sampling']") == []
        and "no training log beside good, poor" in found.texts("//*[@id='loss']")[0]
    )


def test_the_scores_are_those_of_tell_table_and_examples_add_up_to_them(tell):
    for seed in (1, 2):
        make_run(f"strong/seed-{seed}", system(0.9, seed))
    make_run("weak", system(0.3))
    arguments = ("strong", "weak", "--columns", "cider,people-r,length")
    found = report(tell, *arguments)
    printed = tell("table", *arguments, "--intervals").out.splitlines()[2:5]
    assert found.texts("//td") == [cell.strip() for row in printed for cell in row.split("|")[3:-1]]
    assert found.texts("//td[@class='best']") == found.texts("//tbody/tr[2]/td")[:2]
    assert found.summary["runs"] == ["strong/seed-1", "strong/seed-2", "weak"]
    mean = sum(each["captions"][2]["cider"] for each in found.examples) / 60
    assert mean == pytest.approx(
        100 * tell("score", "weak/generations.jsonl", "--json").json["CIDEr"], abs=0.05
    )


def test_a_run_that_lacks_a_photo_or_has_another_reference_is_never_shifted(tell, corpus):
    make_run("part", lines_for(POOR)[2:])
    make_run("other", [lines_for(POOR)[0] | {"caption": "an edited caption"}])
    found = report(tell, "part", "good", "other")
    assert found.captions() == [
        [POOR[2], GOOD[2], None],
        [None, GOOD[0], None],
        [None, GOOD[1], None],
        [None, None, POOR[0]],
    ]
    assert "part has captions for 1 of the 4" in found.warnings and "different references" in found.warnings
    assert found.paragraphs()[3] is None


def test_a_run_that_is_not_evaluated_is_named_in_the_page(tell, corpus):
    Path("unfinished").mkdir()
    found = report(tell, "good", "unfinished")
    assert found.summary["runs"] == ["good"]
    assert "unfinished is left out" in found.warnings and "unfinished is left out" in found.err


def test_a_corpus_that_has_moved_is_said_to_be_missing_until_it_is_given(tell, corpus, monkeypatch):
    Path("good/config.json").write_text(json.dumps({"dataset_reader": {"path": str(corpus)}}))
    shutil.move(corpus, "moved")
    found = report(tell, "good")
    assert found.captions() == [[text] for text in GOOD] and found.examples[1]["title"] == "Title 1"
    assert found.paragraphs() == [None] * 3 and [each["photo"] for each in found.examples] == [None] * 3
    assert all(
        part in found.warnings for part in ("No article", "No readable image", str(corpus), "--corpus")
    )

    found = report(tell, "good", "--corpus", "moved")
    assert (found.paragraphs(), colours(found), found.warnings) == (PARAGRAPHS, COLOURS, "")
    monkeypatch.setenv("TELL_CORPUS", "moved")
    assert report(tell, "good").paragraphs() == PARAGRAPHS


def test_another_corpus_with_the_same_ids_is_not_taken_for_it(tell):
    make_run("good", lines_for(GOOD))
    make_corpus("other", ["one", "two", "three"])
    found = report(tell, "good", "--corpus", "other")
    assert (found.summary["articles"], found.summary["photos"]) == (0, 0)


def test_a_caption_with_its_accents_apart_is_found(tell):
    references = ["Zoe\u0308 sails"]
    make_corpus(references=references)
    found = report(tell, make_run("run", lines_for(["Zoë waves"], references=references)))
    assert found.paragraphs() == PARAGRAPHS[:1] and found.examples[0]["captions"][0]["names"] == [[0, 3, 1]]


def test_lines_without_ids_are_paired_and_found_by_a_reference_that_is_unique(tell):
    references = ["twice", "once", "twice"]
    make_corpus(references=references)
    write_lines([line(each, f"first {each}") for each in references[:2]], "first.jsonl")
    write_lines([line(each, f"second {each}") for each in references[1:]], "second.jsonl")
    found = report(tell, "first.jsonl", "second.jsonl", "--corpus", "corpus")
    assert found.captions() == [["first twice", "second twice"], ["first once", "second once"]]
    assert found.paragraphs() == [None, PARAGRAPHS[1]] and "text of the reference" in found.warnings


def test_the_originals_lines_bring_their_own_text(tell):
    Image.new("RGB", (8, 8), COLOURS[2]).save("abc.jpg")
    lines = [line(text, text, context=f"Title\nAbout {text}", image_path="abc.jpg") for text in ("x", "y")]
    found = report(
        tell, write_lines([each | {"web_url": f"https://a.example/{n}"} for n, each in enumerate(lines)])
    )
    assert found.paragraphs() == [["Title", "About x"], ["Title", "About y"]]
    assert colours(found) == [COLOURS[2]] * 2 and '"context"' in found.warnings


def test_photos_are_sampled_with_the_best_and_the_worst_and_a_damaged_one_is_passed_over(tell):
    references = [f"the photo of item{number} and thing{number}" for number in range(30)]
    texts = [f"a photo of item{number}" for number in range(30)]
    texts[7], texts[21] = references[7], "nothing"
    make_run("run", lines_for(texts, references=references))
    corpus = make_corpus(references=references)
    found = report(tell, "run", "--photos", 2)
    assert [number for number, each in enumerate(found.examples) if "photo" in each] == [7, 21]
    assert "embeds 2 of the 30 photos" in found.texts("//*[@id='sampling']")[0]

    (corpus / "images/7.png").write_bytes(b"not an image")
    found = report(tell, "run", "--photos", 2)
    assert found.summary["photos"] == 2 and "for 1 of the 30 photos" in found.warnings
    assert [report(tell, "run", "--photos", most).summary["photos"] for most in ("all", 0)] == [29, 0]


def test_a_large_photo_is_shrunk_and_set_upright(tell, corpus):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (1200, 600)).save(corpus / "images/0.png", "JPEG", exif=exif, comment="private")
    image = image_of(report(tell, "good").examples[0])
    assert image.size == (240, 480) and "comment" not in image.info and not image.getexif()


def test_past_the_budget_only_the_text_around_a_photo_is_kept(tell, monkeypatch):
    monkeypatch.setattr(examples, "WHOLE_CHARACTERS", 1)
    make_run("good", lines_for(GOOD))
    file = make_corpus() / "articles.jsonl"
    file.write_text(file.read_text().replace("Before", "far " * 200 + "\\n" + "word " * 200 + "Before"))
    found = report(tell, "good")
    *cut, whole = found.paragraphs()  # the last has the highest score
    assert len(whole) == 3 and [each["place"] for each in found.examples] == [1, 1, 2]
    for number, (before, after) in enumerate(cut):
        assert (
            before.startswith("… word") and before.endswith(f"Before photo {number}.") and len(before) < 210
        )
        assert after == f"After photo {number}."
    assert "For 2 examples" in found.texts("//*[@id='sampling']")[0]
    assert list(map(len, report(tell, "good", "--photos", "all").paragraphs())) == [3, 3, 3]


def test_lines_without_tags_are_tagged(tell):
    texts = ("Barack Obama speaks in Chicago.", "Barack Obama speaks in Paris.")
    found = report(
        tell, write_lines([dict(zip(("caption", "generation"), texts, strict=True))]), "--columns", "cider"
    )
    caption = found.examples[0]["captions"][0]
    assert (caption["names"], caption["missed"]) == ([[0, 12, 1], [23, 28, 0]], [1])


def test_a_trained_run_has_its_curves_and_articles_on_any_split(tell, run):
    assert tell("evaluate", run, "--split", "valid", "--shuffle-images").code == 0
    found = report(tell, run / "evaluations/shuffled-valid")
    assert [found.summary[key] for key in ("examples", "photos", "articles", "warnings")] == [4, 4, 4, []]
    for example, paragraphs in zip(found.examples, found.paragraphs(), strict=True):
        assert example["reference"].partition(" with ")[0] in paragraphs[example["place"] - 1]
    metrics = json.loads((run / "metrics.json").read_text())
    assert len(found.html.xpath("//figure[1]//circle")) == metrics["steps"]
    assert found.texts("//figure[last()]//circle")[-1].endswith(
        f"{metrics['validation_loss']:.4g} at epoch 2"
    )
    assert found.texts("//*[@class='badge']") == ["Synthetic data"]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["absent", "-o", "r.html"], 1, "no such run"),
        (["corpus", "-o", "r.html"], 1, "tell evaluate RUN"),
        (["good", "-o", "poor/generations.jsonl"], 1, "left alone"),
        (["good", "-o", "poor"], 1, "is a folder"),
        (["good", "-o", "r.html", "--corpus", "absent"], 1, "no corpus here"),
        (["good", "-o", "r.html", "--columns", "cidre"], 1, "Did you mean 'cider'?"),
        (["good", "-o", "r.html", "--photos", "some"], 2, "whole number or 'all'"),
    ],
)
def test_bad_arguments_change_nothing(tell, corpus, arguments, code, message):
    before = {file: file.read_bytes() for file in Path().rglob("*.*")}
    outcome = tell("report", *arguments)
    assert (outcome.code, outcome.out) == (code, "") and message in outcome.err
    assert {file: file.read_bytes() for file in Path().rglob("*.*")} == before


def test_an_article_is_read_a_few_times_however_many_photos_it_has(tell, monkeypatch):
    references = [f"photo {number}" for number in range(40)]
    body = [
        item
        for each in references
        for item in ({"type": "paragraph", "text": f"Before {each}."}, {"type": "image", "caption": each})
    ]
    make_corpus(references=["unused"], body=body)
    parsed, parse = [], Corpus.parse
    monkeypatch.setattr(Corpus, "parse", lambda *arguments: parsed.append(1) or parse(*arguments))
    found = report(tell, write_lines([line(each, each) for each in references]), "--corpus", "corpus")
    assert [each["place"] for each in found.examples] == list(range(1, 41)) and len(parsed) <= 3
