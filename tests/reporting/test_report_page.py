"""The report in Chromium. `open_page` fails a test whose page throws or asks another host for anything."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tell.config import build
from tell.data import DatasetReader
from tell.evaluation.generations import articles_of
from tests.browser import PHONE, browser, open_page  # noqa: F401
from tests.evaluation.lines import system
from tests.reporting.runs import lines_for, make_corpus, make_run, report


@pytest.fixture
def show(tell, open_page):  # noqa: F811
    """Opens a copy that lies alone, so the file must be complete in itself."""

    def show_(*arguments, **options):
        Path("alone").mkdir(exist_ok=True)
        copy = shutil.copy(report(tell, *arguments).file, Path("alone").absolute())
        return open_page(Path(copy).as_uri(), **options)

    return show_


def texts(where, selector):
    return where.locator(selector).all_text_contents()


def ids(page):
    return texts(page, ".card > header small")


def test_a_trained_model_beside_the_baseline(tell, run, show):
    corpus = build(DatasetReader, json.loads((run / "config.json").read_text())["dataset_reader"]).corpus()
    scores = tell("evaluate", run, "--json").json
    assert tell("evaluate", "extractive", corpus.file, "--output-dir", "extractive").code == 0
    page = show(run, "extractive")

    assert texts(page, "#scores tbody tr:last-child td")[2].startswith(
        f"{100 * scores['extractive']['CIDEr']:.1f} "
    )
    assert page.locator(".chart polyline").count() == page.locator(".values").count() >= 2
    files = [Path(each, "generations.jsonl").read_text().splitlines() for each in (run, "extractive")]
    titles = {article.id: article.title for article in articles_of(corpus)}
    cards = page.locator(".card").all()
    assert len(cards) == 4
    for card, *lines in zip(cards, *(map(json.loads, each) for each in files), strict=True):
        written = [lines[0]["caption"], *(each["generation"] for each in lines)]
        assert texts(card, ".caption .text") == [text for text in written if text.strip()]
        assert card.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") > 0
        assert texts(card, "h3") == [titles[lines[0]["article_id"]]]
        assert lines[0]["caption"].partition(" with ")[0] in card.locator(".story").inner_text()


def test_names_are_marked_by_sign_as_well_as_colour(show):
    references = ["😀 Ann and Bo in Oslo", "another one"]
    make_corpus(references=references)
    first = lines_for(["🎉 Ann in Rome", ""], references=references)
    first[0]["generated_sources"] = [{"name": "Ann", "place": {"position": 0}}, {"name": "Rome"}]
    make_run("first", first)
    make_run("second", lines_for(["Bo alone", "x"], references=references)[:1])
    page = show("first", "second")
    card, other = page.locator(".card").all()
    reference, caption, _ = card.locator(".caption").all()

    marked = [texts(caption, f"mark.{kind}") for kind in ("right", "wrong", "missed")]
    assert marked == [["Ann"], ["Rome"], ["Bo", "Oslo"]]
    assert texts(caption, ".aside")[1] == "Not in the article: Rome"
    signs = caption.locator("mark").evaluate_all(
        "all => all.map(e => getComputedStyle(e, '::after').content)"
    )
    assert "✓" in signs[0] and "✗" in signs[1] and "○" in signs[2]
    asides = texts(other, ".caption .aside")
    assert asides == ["The caption is empty.", "This run has no caption for this photo."]

    assert texts(reference, "mark.missed") == ["Oslo"]
    page.get_by_role("checkbox", name="second").uncheck()
    assert texts(reference, "mark.missed") == ["Bo", "Oslo"] and card.locator(".caption").count() == 2


def test_sorting_and_paging_reach_every_example_and_draw_one_page(tell, show):
    make_run("strong", system(0.8))
    make_run("weak", system(0.4))
    examples = report(tell, "strong", "weak").examples
    page = show("strong", "weak")

    def every_page():
        found = ids(page)
        for _ in range(2):
            page.get_by_label("Next page").click()
            assert page.locator(".card").count() == 20
            found += ids(page)
        return found

    def ranked(merit):
        return [each["id"] for each in sorted(examples, key=lambda each: -merit(*each["captions"]))]

    assert every_page() == [f"photo-{number}" for number in range(60)]
    assert page.get_by_role("status").inner_text() == "41–60 of 60 examples"
    page.get_by_label("Sort by").select_option(label="CIDEr, highest first")
    assert every_page() == ranked(lambda strong, weak: strong["cider"] + weak["cider"])
    page.get_by_label("Sort by").select_option(label="ROUGE, lowest first")
    page.locator("[name=basis]").select_option(label="weak")
    assert ids(page) == ranked(lambda _, weak: -weak["rouge"])[:20]
    page.get_by_label("Sort by").select_option(label="Widest gap in CIDEr")
    page.get_by_label("Page", exact=True).fill("99")
    page.keyboard.press("Enter")
    assert ids(page) == ranked(lambda strong, weak: abs(strong["cider"] - weak["cider"]))[40:]


def test_the_view_and_each_example_have_an_address(show, open_page):  # noqa: F811
    make_run("strong", system(0.8))
    make_run("weak & <co>", system(0.4))
    page = show("strong", "weak & <co>")

    def view(tab):
        return ids(tab), texts(tab, ".caption strong"), tab.get_by_role("searchbox").input_value()

    fresh = view(page)
    page.get_by_role("searchbox").press_sequentially("photo")
    page.get_by_label("Sort by").select_option(label="CIDEr, lowest first")
    page.get_by_label("Next page").click()
    both = view(page)
    page.get_by_role("checkbox", name="weak").uncheck()
    page.get_by_role("link", name="Scores").click()
    assert page.get_by_role("status").inner_text().startswith("21–40")
    chosen = view(page)
    page.reload()
    assert view(page) == view(open_page(page.url)) == chosen != both

    page.go_back()
    expect(page.get_by_role("checkbox", name="weak")).to_be_checked()
    assert view(page) == both
    link = page.get_by_role("link", name="Link to this example").nth(7).evaluate("link => link.href")
    card = open_page(link).locator(".card.addressed")
    expect(card).to_be_in_viewport()
    assert texts(card, "header > small")[0] == both[0][7]
    for _ in range(3):
        page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")
    assert view(page) == fresh


def test_search(show):
    references = ["Zoë O’Shea sails", "Bo (left) sails home", "Cy Sørensen goes home to Mali"]
    make_corpus(references=references)
    make_run("run", lines_for(["a boat", "a ship for Ali", "a house"], references=references))
    page = show("run", "--photos", 2)

    def search(words):
        page.get_by_role("searchbox").fill(words)
        return [int(each[1]) for each in ids(page)]

    expected = {"zoe o'shea": [0], "HOME sails": [1], '"home sails"': [], "(left": [1], "ship": [1]}
    expected |= {"a2_1": [2], '"title 1"': [1], '"after photo 2"': [2], "": [0, 1, 2]}
    expected = {"sorensen": [2], "ali": [1, 2], '"Ali"': [1], "“sail”": []} | expected
    assert {words: search(words) for words in expected} == expected
    page.get_by_label("Only with a photo").check()
    assert len(ids(page)) == page.locator(".card img").count() == 2
    page.get_by_label("Search articles too").uncheck()
    assert search("after") == [] and page.get_by_role("status").inner_text() == "0 found"


def test_a_match_far_from_the_photo_is_quoted(show):
    texts_before = ["The Zeppelin landed.", *["It rained. " * 40] * 3]
    body = [{"type": "paragraph", "text": text} for text in texts_before]
    make_corpus(references=["Ann"], body=[*body, {"type": "image", "caption": "Ann"}, body[1]])
    lines = lines_for(["Ann"], references=["Ann"])
    page = show(make_run("run", [lines[0] | {"id": "a0_4"}]))
    assert "Zeppelin" not in page.locator(".card").inner_text()
    page.get_by_role("searchbox").fill("zeppelin")
    assert texts(page, ".found") == ["Found in the article: …The Zeppelin landed.…"]


def test_users_text_stays_text(show):
    markup = '</script><!--<script><img src="x" onerror="alert(1)">{{ 7 * 7 }} &amp; \\u0041 \u2028.'
    references, name = [f"Ann {markup}", "Bo"], "<b onclick=alert(1)>&amp;"
    text = markup + " and more" * 80
    body = [{"type": "paragraph", "text": text}, {"type": "image", "caption": references[0]}]
    make_corpus(references=references[:1], title=markup, date=markup, url="javascript:alert(1)", body=body)
    lines = lines_for([markup + "\ud83d", "Bo"], references=references)
    lines[0]["caption_entities"] = [{"text": "alert(1)", "label": "ORG"}]
    page = show(make_run(name, lines))
    card = page.locator(".card").first

    assert texts(card, ".text") == [references[0], markup + "\ufffd"] and texts(card, "h3") == [markup]
    card.get_by_role("button", name="Whole article").click()
    assert texts(card, ".whole p") == [text, "Photo"] and texts(card, ".whole b") == ["alert(1)"]
    assert page.locator("#scores tbody th").inner_text().strip() == name and name in page.title()
    assert page.locator("[onerror], [onclick], .card h3 a").count() == 0


def test_it_fits_a_phone_in_the_dark(show):
    references = ["Ann " + "unbroken" * 30, "Bo"]
    make_corpus(references=references, title="x" * 200)
    runs = [make_run(name * 60, lines_for(references, references=references)) for name in "ab"]
    page = show(*runs, **PHONE, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    dark = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="light")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert int(dark[4:].split(",")[0]) < 60 and int(light[4:].split(",")[0]) > 200
