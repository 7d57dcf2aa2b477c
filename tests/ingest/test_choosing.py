import re
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from tell.ingest.ingesting import kinds
from tests.ingest.photos.desk import save, xmp
from tests.ingest.support import articles, photo, story, write_table
from tests.support import ROOT, record, write_corpus
from tests.web import news_page


def test_each_argument_finds_its_own_kind_and_keeps_its_turn(tell):
    Path("page.html").write_text(news_page("From a page", photos=["https://example.com/a.png"]))
    exif = Image.Exif()
    exif[ExifTags.Base.ImageDescription] = "Crowds on the quay on Monday."
    with Image.open(photo("desk/quay.jpg", 50)) as image:
        image.copy().save("desk/quay.jpg", exif=exif)
    Path("desk/quay.txt").write_text("The harbour reopened on Monday.")
    write_table([story(1, image="1.png")])
    write_corpus(Path("old"), [record(id="old")])

    sources = ["desk", "page.html", "photos", "table.csv", "old"]
    summary = tell("ingest", *sources, "-o", "corpus", "--no-download", "--json").json
    assert (summary["articles"], summary["rejected"], summary["to_download"]) == (4, 0, 1)
    desk, page, row, old = articles()
    assert desk["body"][0]["caption"] == "Crowds on the quay on Monday."
    assert (page["title"], row["id"], old["id"]) == ("From a page", "a1", "old")

    again = tell("ingest", *sources, "-o", "corpus", "--no-download", "--json").json
    assert (again["already_stored"], again["added"]["images"], again["rejected"]) == (4, 0, 0)


def test_the_docs_name_every_built_in_kind():
    table = (ROOT / "docs/ingest.md").read_text().partition("| Flag |")[0]
    built_in = {name for name, kind in kinds().items() if kind.__module__.startswith("tell.")}
    assert built_in <= set(re.findall(r"`(\w+)`", table))


@pytest.mark.parametrize("flags", [[], ["--type", "pages"], ["--type", "table"], ["--type", "urls"]])
@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("crawl.warc", f"WARC/1.0\r\n\r\n{news_page('One')}\r\nWARC/1.0\r\n\r\n{news_page('Two')}", "WARC"),
        ("story.html", '<?xml version="1.0"?><newsItem><html><p>A story.</p></html></newsItem>', "NewsML"),
        ("list.csv", "%PDF-1.7\n", "PDF"),
    ],
    ids=["warc", "newsml", "pdf"],
)
def test_a_format_that_is_not_read_is_refused_by_name(tell, name, content, kind, flags):
    Path(name).write_text(content)
    outcome = tell("ingest", name, "-o", "corpus", "--no-download", *flags)
    assert outcome.code == 1 and kind in outcome.err and not Path("corpus").exists()


def test_so_is_a_folder_that_has_nothing_else(tell):
    Path("wire").mkdir()
    Path("wire/story.xml").write_text('<?xml version="1.0"?><newsItem/>')
    assert "story.xml: this is NewsML" in tell("ingest", "wire", "-o", "corpus").err


def test_a_folder_of_photos_names_the_pages_and_tables_that_it_leaves_out(tell):
    for name in "ab":
        save(f"desk/{name}.jpg", xmp(f"Photo {name}."))
    Path("desk/index.html").write_text("<html><p>Our photos</p></html>")
    Path("desk/old").mkdir()
    write_table([story(1, image="../../photos/1.png")], "desk/old/table.csv")
    write_table([{"name": "Ann", "phone": 1}], "desk/old/staff.csv")
    err = tell("ingest", "desk", "-o", "corpus").err
    assert "1 of its web pages, such as index.html" in err
    assert f"1 of its tables, such as {Path('old/table.csv')}" in err
    assert "leaves out" not in tell("ingest", "desk", "desk/index.html", "desk/old", "-o", "corpus").err


def test_a_folder_of_tables_and_pages_says_how_to_get_the_pages_too(tell):
    Path("mixed").mkdir()
    Path("mixed/page.html").write_text(news_page("From a page", photos=["https://example.com/a.png"]))
    write_table([story(1, image="../photos/1.png")], "mixed/table.csv")
    first = tell("ingest", "mixed", "-o", "corpus", "--no-download", "--json")
    assert first.json["articles"] == 1 and "--type pages" in first.err
    assert (
        tell("ingest", "mixed", "-o", "corpus", "--no-download", "--type", "pages", "--json").json["articles"]
        == 2
    )
