"""Odd inputs that once ended in a traceback, or were read only in part."""

import json
from pathlib import Path

import pytest

from benchmarks import ingest_inputs as inputs
from tell.ingest import read_page
from tell.ingest.datasets import goodnews_caption
from tell.ingest.documents import starts_as_page
from tell.ingest.web.links import list_lines
from tests.ingest.pages.story import figure, story
from tests.ingest.support import articles, captions, rejections, write_table

URL = "https://example.com/a.jpg"
ROW = {"article": "A story.", "image": URL, "caption": "Kept."}


@pytest.fixture
def ingest(tell):
    return lambda source: tell("ingest", source, "-o", "corpus", "--no-download")


@pytest.mark.parametrize("form", ["{},\n{}", "[{}, {}]"])
def test_a_cell_of_lists_within_lists(ingest, form):
    deep = json.dumps(ROW).replace('"A story."', "[" * 400 + "]" * 400)
    ingest(inputs.write("a.jsonl", form.format(deep, json.dumps(ROW))))
    assert (captions(), [reason for _, reason in rejections()]) == ([["Kept."]], ["over a limit"])


def test_a_key_that_comes_after_many_others_is_kept(ingest):
    rows = [ROW | {f"key{number}": 1 for number in range(600)}, ROW | {"article": "Another.", "desk": "Arts"}]
    ingest(inputs.write("a.jsonl", "\n".join(map(json.dumps, rows))))
    assert articles()[1]["desk"] == "Arts"


@pytest.mark.parametrize(
    "between", ["<div>" * 300, "</html>", "\ufffe<br>"], ids=["deep", "end", "no character"]
)
def test_html_in_a_cell_is_read_to_its_end(ingest, between):
    ingest(write_table([ROW | {"article": f"<p>First.</p>{between}<p>Last.</p>"}]))
    assert articles()[0]["body"][-1]["text"] == "Last."


@pytest.mark.parametrize("name", ["a" * 300, "file://~%00"], ids=["long", "null"])
def test_a_name_that_no_file_can_have(ingest, name):
    ingest(write_table([ROW, ROW | {"image": name}]))
    records = json.loads(Path(inputs.visualnews(2)).read_text())
    records[0]["article_path"] = records[1]["image_path"] = name.replace(":", "")
    ingest(inputs.write("data.json", json.dumps(records)))
    assert [reason for _, reason in rejections()] == ["missing image", "missing article", "missing image"]


def test_a_character_reference_with_thousands_of_digits():
    assert goodnews_caption(f"A &#{'9' * 5000}; [sic] cat [") == "A \ufffd  cat ["


def test_a_credit_followed_by_nothing_visible():
    article = read_page(story(figure(caption="<b>Tom Reyes/AP</b> <i>\u200b</i>")), uncaptioned=True)
    assert [(each.caption, each.credit) for _, each in article.photos()] == [(None, "Tom Reyes/AP")]


def test_a_long_caption_in_an_attribute_is_not_cut():
    caption = ("The river rose again. " * 150).strip()
    article = read_page(story(f'<img src="$img1" data-caption="{caption}">'))
    assert article.photos()[0][1].caption == caption


def test_an_address_followed_by_many_brackets():
    (line,) = list_lines(f"{URL}(b){').' * 200_000}")
    assert line.urls == [f"{URL}(b)"]


@pytest.mark.parametrize("encoding", [None, "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("start", "is_page"),
    [
        ("\n<!DOCTYPE html>", True),
        ('<?xml version="1.0"?>' + "<!-- saved -->\n" * 9 + "<HTML>", True),
        ("<article><h1>", True),
        ("<b>LEEDS</b> The river rose.", False),
        ("<!-- a draft --> The river rose. <!-- b --><html>", False),
        ('<?xml version="1.0"?><rss>', False),
    ],
)
def test_a_page_is_told_from_a_text_by_its_start(start, is_page, encoding):
    assert starts_as_page(start.encode(encoding) if encoding else start) is is_page
