import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.stories import ENGINEER, MAYOR, STORY, read_lines, save_photo, story
from tests.support import write_corpus


def write_input(*records):
    return write_corpus(Path("in"), records) / "articles.jsonl"


def test_each_line_in_gives_one_line_out(tell):
    save_photo(Path("here.png"))
    file = write_input(
        {"id": 7, "article": STORY, "image": "a.png"},
        "{torn",
        {"article": "story.txt", "image": "here.png", "names": ["Priya Nair"], "date": "3 May", "nmae": 1},
        story("a.png", "b.png", title=None),
        {"id": "x", "article": STORY, "image": "gone.png"},
        {"article": STORY, "place": 5},
        story(),
        [],
    )
    Path("in/story.txt").write_text(STORY)
    outcome = tell("predict", "extractive", file, "--batch-size", 3)
    lines = read_lines(outcome.out)
    assert [each["caption"] for each in lines] == [MAYOR, None, f"3 May. {ENGINEER}", MAYOR, *[None] * 4]
    assert [each["id"] for each in lines[:5]] == [7, None, None, "line-4_0", "x"]
    assert [each["image"] for each in lines[3]["photos"]] == ["in/a.png", "in/b.png"]
    for message in (":2: not valid JSON", ":5: in/gone.png does not exist", ":6: the place must", "'nmae'"):
        assert message in outcome.err
    assert outcome.code == 0 and tell("predict", "extractive", file, "--json").json == lines


def test_allennlps_flags_work(tell, finished_run):
    file = write_input(story("a.png"))
    flags = ("--cuda-device", -1, "--weights-file", finished_run / "best.safetensors", "--predictor", "any")
    printed = tell("predict", finished_run / "model.tar.gz", file, *flags, "--output-file", "out.jsonl").out
    assert Path("out.jsonl").read_text() == printed and read_lines(printed)[0]["error"] is None
    flags = ("--use-dataset-reader", "--silent", "--output-file", "again.jsonl")
    assert tell("predict", finished_run, "in", *flags)[:2] == (0, "")
    assert read_lines(Path("again.jsonl").read_text())[0]["caption"] == read_lines(printed)[0]["caption"]


def test_a_line_from_a_pipe_is_answered_before_the_next_is_read(tell, monkeypatch, capsys):
    answered = []

    def lines():
        for text in (MAYOR, ENGINEER):
            yield json.dumps({"article": text}).encode()
            answered.append(json.loads(capsys.readouterr().out)["caption"])

    written = lines()
    pipe = SimpleNamespace(readline=lambda size: next(written, b""))
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=pipe))
    assert tell("predict", "extractive", "-").code == 0 and answered == [MAYOR, ENGINEER]


@pytest.mark.parametrize(
    ("records", "arguments", "message"),
    [
        ([], ["gone.jsonl"], "no such file"),
        ([], ["in"], "is empty"),
        (["{torn"], ["in"], "No photo got a caption"),
        ([{"url": "story.txt"}], ["in"], "must begin with http"),
        ([{"url": "https://news.test/a"}], ["in", "--no-download"], "downloading is off"),
        ([story("a.png")], ["in", "--silent"], "nowhere"),
        ([story("a.png")], ["in", "--output-file", "in/articles.jsonl"], "would replace"),
    ],
)
def test_bad_input_is_explained(tell, records, arguments, message):
    write_input(*records)
    outcome = tell("predict", "extractive", *arguments)
    assert outcome.code == 1 and message in outcome.err
