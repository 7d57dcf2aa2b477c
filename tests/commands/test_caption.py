import csv
import io
import json
import os
import shutil
import subprocess
import sys
from email.message import EmailMessage
from pathlib import Path

import pytest
from lxml import etree

from tests.ingest.photos import desk
from tests.stories import ENGINEER, MAYOR, STORY, TITLE, read_lines, save_photo, story
from tests.support import ROOT, write_corpus
from tests.web import ENGLISH, Site, news_page, png

RDF = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/"'
APART = ("--image", "a.png", "--article", "story.txt")


@pytest.fixture(autouse=True)
def files(isolated):
    save_photo(Path("a.png"))
    Path("story.txt").write_text(STORY)


@pytest.fixture
def tell(tell):
    """With `extractive`, which loads at once, unless a test names another model."""
    return lambda command, *words: tell(command, *["--model", "extractive"] * (command == "caption"), *words)


@pytest.fixture
def model(finished_run):
    return "--model", finished_run / "model.tar.gz"


def corpus_of(*records):
    return write_corpus(Path("corpus"), records)


def described(path):
    return etree.parse(path).xpath("//*[local-name()='description']//*[@xml:lang='x-default']/text()")


def test_extractive_quotes_and_says_nothing_else(tell):
    assert tell("caption", *APART) == (0, f"{MAYOR}\n", "")


def test_hints_and_attention_come_out_in_json(tell, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(STORY.encode("utf-16"))))
    hints = ("--name", "Priya Nair", "--place", "Hunslet", "--date", "3 May")
    (result,) = tell("caption", "--image", "a.png", "--article", "-", *hints, "--attention", "--json").json
    assert (result["image"], result["caption"]) == ("a.png", f"Hunslet, 3 May. {ENGINEER}")
    assert result["attention"]["words"][-1]["text"] == "Nair"


def test_an_archive_is_all_that_a_model_needs(tell, finished_run, monkeypatch):
    shutil.copy(finished_run / "model.tar.gz", "moved.tar.gz")
    monkeypatch.setenv("TELL_CACHE", "empty")
    expected = tell("caption", "--model", "moved.tar.gz", *APART, "--json").json
    assert not Path("empty/corpora").exists() and isinstance(expected[0]["caption"], str)
    no_reader = '{"dataset_reader": "a_plugin_that_is_not_here"}'
    assert tell("caption", "--model", finished_run, *APART, "-o", no_reader, "--json").json == expected


def test_a_plugins_captioner_takes_overrides(tell):
    Path("fixed_plugin.py").write_text(
        "from tell.models.captioner import Caption, Captioner\n"
        "@Captioner.register('fixed')\n"
        "class Fixed(Captioner):\n"
        "    def __init__(self, text: str): self.text = text\n"
        "    def caption(self, examples): print('noise'); return [Caption(self.text) for _ in examples]\n"
    )
    plugin = ("--include-package", "fixed_plugin", "--model", "fixed")
    outcome = tell("caption", *APART, *plugin, "-o", '{text: "Barack Obama waves.\\u001b"}')
    assert outcome.out == "Barack Obama waves.\ufffd\n" and "Not in the article: Barack Obama" in outcome.err


def test_a_url_has_every_photo_captioned_or_explained(tell, model):
    with Site() as site:
        site.routes |= {"/story": news_page(photos=["/a.png", "/gone.png"]), "/a.png": png()}
        quoted = tell("caption", site.url("/story"), "--json").json
        assert [each["caption"] in [*ENGLISH, "The harbour reopens"] for each in quoted] == [True, True]
        assert site.paths == ["/story"]
        outcome = tell("caption", site.url("/story"), *model, "--json")
        first, second = outcome.json
        assert (first["image"], first["error"]) == (site.url("/a.png"), None)
        assert second["caption"] is None and "404" in second["error"] and "1 of 2 photos" in outcome.err


def test_a_saved_page_reaches_a_private_host_only_if_allowed(tell, model):
    with Site() as site:
        site.routes["/a.png"] = png()
        Path("page.html").write_text(news_page(photos=[site.url("/a.png")]))
        for flags, reason in (([], "--allow-host"), (["--no-download"], "downloading is off")):
            outcome = tell("caption", "page.html", *model, *flags)
            assert outcome.code == 1 and reason in outcome.out and not site.connections
        assert tell("caption", "page.html", *model, "--allow-host", "127.0.0.1").code == 0


def test_saved_pages_bring_their_own_photos(tell, model):
    save_photo(Path("page_files/boats.png"))
    Path("page.html").write_text(news_page(photos=["page_files/boats.png"]))
    bundle = EmailMessage()
    bundle.add_related(news_page(), subtype="html", headers=["Content-Location: https://news.test/story"])
    bundle.add_related(png(), "image", "png", headers=["Content-Location: https://news.test/a.png"])
    Path("page.mhtml").write_bytes(bundle.as_bytes())
    results = tell("caption", "page.html", "gone.html", "page.mhtml", *model, "--no-download", "--json").json
    assert [bool(each["error"]) for each in results] == [False, True, False]
    assert (results[1]["id"], results[1]["article_id"]) == (None, "gone.html")


def test_a_corpus_streams_a_line_a_photo_and_goes_on_past_faults(tell):
    hinted = {"path": "a.png", "hints": {"names": ["Priya Nair"]}, "caption": "Old.", "split": "test"}
    corpus = corpus_of(story("a.png", hinted, title=None), "{torn", story({"hints": {"name": "Ann"}}, id="x"))
    outcome = tell("caption", corpus, "--place", "Leeds")
    lines = read_lines(outcome.out)
    assert [each["caption"] for each in lines] == [MAYOR, f"Leeds. {ENGINEER}", None, None]
    assert "articles.jsonl:2: not valid JSON" in outcome.err and "Did you mean 'names'" in lines[3]["error"]
    for flags, expected in ((["--split", "test"], "line-1_1"), (["--skip-captioned"], "line-1_0")):
        assert [e["id"] for e in tell("caption", corpus, *flags, "--json").json if e["caption"]] == [expected]


def test_csv_keeps_text_as_text(tell):
    formula = '=HYPERLINK("x", "Zoë"), said\nAnn Lee.'
    corpus = corpus_of(story({"path": "a.png", "id": "@id"}, texts=[formula], title=None))
    assert tell("caption", corpus, "--output", "out/captions.csv").out == ""
    content = Path("out/captions.csv").read_text(encoding="utf-8")
    assert content == "\ufeff" + tell("caption", corpus, "--format", "csv").out
    (row,) = csv.DictReader(io.StringIO(content[1:]))
    assert (row["caption"], row["id"]) == ("'" + formula.replace("\n", " "), "'@id")


def test_sidecars_change_no_photo_and_lose_nothing(tell):
    names = ["a.png", "a.jpg", "new.png", "rated.png", "captioned.png", "broken.png"]
    corpus = corpus_of(story(*names, "gone.png", texts=["Ann Lee & <Bo>\x01 won."], title=None))
    photos = {path: path.read_bytes() for path in (save_photo(corpus / name) for name in names)}
    kept = '<!-- a note --><rdf:Description rdf:about="uuid:1" dc:source="Zoë"/>'
    rated = f'<?xpacket begin=""?><rdf:RDF {RDF}>{kept}</rdf:RDF><?xpacket end="w"?>'
    captioned = f'<rdf:RDF {RDF}><rdf:Description dc:description="Mine."/></rdf:RDF>'
    for name, content in (("rated.png.xmp", rated), ("captioned.XMP", captioned), ("broken.xmp", "<x")):
        (corpus / name).write_text(content, encoding="utf-8")
    (corpus / "rated.png.xmp").chmod(0o640)

    outcome = tell("caption", corpus, "--format", "xmp")
    assert outcome.code == 0 and "broken.xmp cannot be read as XMP" in outcome.err and "2 of 7" in outcome.err
    for name in ("a.png.xmp", "a.jpg.xmp", "new.xmp", "rated.png.xmp"):
        assert described(corpus / name) == ["Ann Lee & <Bo>  won."]
    merged = (corpus / "rated.png.xmp").read_text(encoding="utf-8")
    assert kept in merged and merged.count("xpacket") == merged.count("uuid:1") == 2
    assert (corpus / "rated.png.xmp").stat().st_mode & 0o777 == 0o640
    assert [(corpus / name).read_text() for name in ("captioned.XMP", "broken.xmp")] == [captioned, "<x"]
    assert photos == {path: path.read_bytes() for path in photos} and len(list(corpus.iterdir())) == 13
    again = tell("caption", corpus, "--format", "xmp", "-r", "--json").json
    assert [Path(each["image"]).name for each in again] == ["broken.png", "gone.png"]


def test_sidecars_can_go_to_another_folder_which_they_never_leave(tell):
    corpus = corpus_of(story("2024/b.png", "../a.png", title=None))
    save_photo(corpus / "2024/b.png")
    (corpus / "2024/b.xmp").write_text(f'<rdf:RDF {RDF}><rdf:Description dc:source="Mine"/></rdf:RDF>')
    assert tell("caption", corpus, "--format", "xmp", "--output", "out").code == 0
    assert described("out/2024/b.xmp") == [MAYOR] and "Mine" in Path("out/2024/b.xmp").read_text()
    assert len(list(Path("out").rglob("*.xmp"))) == 2 and not described(corpus / "2024/b.xmp")
    assert not Path("a.xmp").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Give either"),
        (["--article", "story.txt"], "go together"),
        (["--image", "a.png"], "no story"),
        ([*APART, "--alt-text"], "cannot write alt text"),
        ([*APART, "--format", "embed"], "--output FOLDER"),
        (["story.txt"], "no photo was found"),
        (["gone.html"], "no such page"),
        (["--image", "story.txt", "--article", "story.txt"], "story.txt is not an image"),
        (["--image", "a.png", "--article", "gone"], "gone: No such file"),
        ([*APART, "--model", "gone"], "no such run folder"),
        ([*APART, "--attention"], "only in JSON"),
        ([*APART, "--output", "out.xlsx"], ".jsonl or .csv"),
        ([*APART, "--output", "a.png", "--format", "csv"], "would replace"),
        (["corpus", "--output", "corpus/articles.jsonl"], "would replace"),
        (["corpus", "--split", "test"], "no photo in the split 'test'"),
        (["corpus", "--format", "csv", "--json"], "both say"),
    ],
)
def test_bad_input_is_explained(tell, arguments, message):
    corpus_of(story("a.png"))
    outcome = tell("caption", *arguments)
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err


def test_each_of_several_single_file_pages_keeps_its_photos(tell, model):
    for name in "ab":
        bundle, url = EmailMessage(), f"https://news.test/{name}.png"
        bundle.add_related(news_page(photos=[url]), subtype="html")
        bundle.add_related(png(), "image", "png", headers=[f"Content-Location: {url}"])
        Path(f"{name}.mhtml").write_bytes(bundle.as_bytes())
    results = tell("caption", "a.mhtml", "b.mhtml", *model, "--no-download", "--json").json
    assert [each["error"] for each in results] == [None, None]


def test_a_folder_of_photos_gets_sidecars_beside_those_without_a_caption(tell):
    desk.save("desk/bridge-1.jpg")
    desk.save("desk/bridge-2.jpg", desk.xmp("Crowds cross the river at noon."))
    Path("desk/bridge.txt").write_text(STORY)
    Path("desk/raw.heic").write_bytes(b"")
    results = tell("caption", "desk", "--format", "xmp", "--json").json
    assert [(Path(each["image"]).name, bool(each["error"])) for each in results] == [
        ("bridge-1.jpg", False),
        ("bridge-2.jpg", False),
        ("raw.heic", True),
    ]
    assert {file.name: described(file) for file in Path("desk").glob("*.xmp")} == {"bridge-1.xmp": [TITLE]}


def test_a_sheet_gives_each_row_its_hints_and_names_the_desks_files(tell):
    for name in ("ribbon", "ferry"):
        save_photo(Path(f"day/{name}.jpg"))
    Path("day/today.csv").write_text(
        "article,image,names,place,date\n"
        f'"{MAYOR} José Núñez was the first across.",ribbon.jpg,José Núñez,Hunslet,2019-06-01\n'
        'Ferries stayed in port.,ferry.jpg,"Priya Nair, Bo Chen, and Al Roe",Leith,\n'
        "A third story.,gone.jpg,,,\n",
        encoding="utf-8",
    )
    outcome = tell("caption", "day/today.csv", "--format", "csv")
    rows = [row for row in csv.DictReader(io.StringIO(outcome.out)) if not row["error"]]
    assert [(row["image"], row["file"], row["caption"]) for row in rows] == [
        ("day/ribbon.jpg", "ribbon.jpg", "Hunslet, June 1, 2019. José Núñez was the first across."),
        ("day/ferry.jpg", "ferry.jpg", "Priya Nair, Bo Chen and Al Roe in Leith."),
    ]
    assert "gone.jpg" in outcome.err


def test_photos_of_a_folder_bring_their_hints_and_get_captions_of_their_own(tell):
    desk.save("desk/a.jpg", desk.xmp(people=["Priya Nair"], City="Hunslet"))
    for name in "bc":
        desk.save(f"desk/{name}.jpg")
    Path("desk/story.txt").write_text(STORY)
    for sources in (["desk"], sorted(Path("desk").iterdir(), reverse=True)):
        captions = [each["caption"] for each in tell("caption", *sources, "--json").json]
        assert captions[0] == f"Hunslet. {ENGINEER}" and len(set(captions)) == len(captions) == 3
    assert not any(
        each["hints"]["names"] for each in tell("caption", "desk", "--json", "--ignore-metadata").json
    )


def test_a_captioner_that_cannot_see_makes_no_caption_of_metadata(tell):
    desk.save("desk/dated.jpg", desk.xmp(DateCreated="2019-06-01"))
    desk.save("desk/full.jpg", desk.xmp(people=["Priya Nair"], City="Hunslet", Headline="Bridge opening"))
    desk.save("desk/keywords.jpg", iptc=desk.iptc(keywords=["Breaking News", "Do Not Publish"]))
    outcome = tell("caption", "desk", "--format", "xmp", "--json")
    assert (
        outcome.code == 1 and ["no story" in each["error"] for each in json.loads(outcome.out)] == [True] * 3
    )
    assert not list(Path("desk").glob("*.xmp"))


def test_each_image_stands_at_its_own_mark(tell):
    Path("story.txt").write_text(f"{MAYOR}\n[photo]\nIt rained.\n{ENGINEER}\n[photo]\n")
    results = tell("caption", *APART, "--image", save_photo(Path("b.png")), "--json").json
    assert [(each["position"], each["caption"]) for each in results] == [(1, MAYOR), (4, ENGINEER)]


def test_a_quotation_loads_no_tagger_and_is_printed_in_utf_8():
    Path("story.txt").write_text("Lech Wałęsa spoke in Gdańsk.", encoding="utf-8")
    script = (
        "import sys; from tell.commands import main; main(sys.argv[1:]); "
        "assert not {'spacy', 'transformers', 'openai'} & sys.modules.keys()"
    )
    words = [sys.executable, "-c", script, "caption", "--model", "extractive", *APART, "--format", "csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    assert "Wałęsa" in subprocess.run(words, env=environment, capture_output=True, check=True).stdout.decode()


@pytest.mark.skipif(not shutil.which("exiftool"), reason="it needs ExifTool")
def test_copies_can_go_inside_the_days_folder_again_but_never_over_its_photos(tell):
    desk.save("today/a.jpg")
    Path("today/story.txt").write_text(STORY)
    embed = ("caption", "today", "--format", "embed", "--json", "--output")
    for flags in ([], ["--name", "Priya Nair"], ["--name", "Bo Chen"]):
        assert [each["image"] for each in tell(*embed, "today/done", *flags).json] == ["today/a.jpg"]
    desk.save("today/more/b.jpg")
    assert tell(*embed, "today").code == tell(*embed, "today/more").code == 1


def test_a_corpus_gives_the_names_that_its_photos_had(tell):
    desk.save("today/ribbon.jpg")
    Path("today/story.txt").write_text(STORY)
    assert tell("ingest", "today", "--uncaptioned", "-o", "corpus").code == 0
    assert [each["file"] for each in tell("caption", "corpus", "--json").json] == ["ribbon.jpg"]
