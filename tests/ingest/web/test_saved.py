"""Saved pages, through `tell ingest`."""

import json
import plistlib
from email.message import EmailMessage
from pathlib import Path

import pytest

from tell.ingest.source import Options
from tell.ingest.web.saved import SavedPagesSource
from tests.ingest.support import articles, contents, photos_of, rejections
from tests.support import outside_cases
from tests.web import news_page, png


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def save(page, colour="red", parts="_files"):
    """As a browser does, with an advert's frame and a logo among the parts."""
    page = Path(page)
    folder = page.with_name(page.stem + parts)
    write(page, news_page(f"Story {page.stem}", [f"./{folder.name}/quay.png"]))
    write(folder / "quay.png", png(colour))
    write(folder / "logo.png", png("black"))
    write(folder / "frame.html", news_page("An advert"))


def stored_photos():
    return [Path("corpus", photo["path"]).read_bytes() for each in articles() for photo in photos_of(each)]


def test_a_folder_gives_its_pages_with_their_saved_photos(ingest):
    save("saved/one.html")
    save("saved/html_files/two.HTM", "blue", "-Dateien")
    write("saved/story.php", news_page("Story three", ()))
    write("saved/._one.html", b"\0\5")
    write("saved/wall.html", "<html><body><p>Please enable JavaScript.</p></body></html>")
    ingest("saved")
    assert [each["title"] for each in articles()] == ["Story one", "Story three", "Story two"]
    assert stored_photos() == [png(), png("blue")]
    assert rejections() == [(str(Path("saved/wall.html")), "page not understood")]

    before = contents("corpus")
    Path("saved").rename("moved")
    assert ingest("moved").json["added"] == {"articles": 0, "images": 0}
    assert contents("corpus")["articles.jsonl"] == before["articles.jsonl"]


def test_a_folder_of_parts_beside_its_page_is_no_source(ingest):
    for number in range(12):
        save(f"saved/{number}.html")
    summary = ingest(*sorted(Path("saved").iterdir())).json
    assert (summary["articles"], summary["rejected"]) == (12, 0)


def test_a_photo_archive_with_an_index_page_is_told_from_a_mirrored_site():
    for name in "abc":
        write(f"folder/images/{name}.png", png())
    write("folder/index.html", "<html><body><a href='images/a.png'>a.png</a></body></html>")
    assert not SavedPagesSource.recognises("folder", Options())
    write("folder/story.html", news_page(photos=["images/a.png"]))
    assert SavedPagesSource.recognises("folder", Options())


def test_images_that_no_page_uses_are_mentioned(ingest):
    save("saved/one.html")
    write("saved/loose.png", png())
    assert "leaves out 1 of its images, such as loose.png" in ingest("saved").err


def test_a_photo_that_was_not_saved_awaits_its_file_and_no_download(ingest):
    write("one.html", news_page(photos=["one_files/quay.png"]))
    summary = ingest("one.html").json
    assert (summary["images"], summary["to_download"], rejections()) == (
        1,
        0,
        [("one.html", "missing image")],
    )
    assert "one_files/quay.png" in Path("corpus/rejected.jsonl").read_text()
    write("one_files/quay.png", png())
    ingest("one.html")
    assert (stored_photos(), rejections()) == ([png()], [])


def mhtml(url, page, photo_url):
    message = EmailMessage()
    message.set_content(page, subtype="html", cte="quoted-printable", headers=[f"Content-Location: {url}"])
    message.add_related(png(), "image", "png", headers=[f"Content-Location: {photo_url}"])
    return message.as_bytes()


def web_archive(url, page, photo_url):
    archive = {
        "WebMainResource": {"WebResourceURL": url, "WebResourceData": page.encode()},
        "WebSubresources": [{"WebResourceURL": photo_url, "WebResourceData": png()}],
    }
    return plistlib.dumps(archive, fmt=plistlib.FMT_BINARY)


@pytest.mark.parametrize(("suffix", "pack"), [(".mhtml", mhtml), (".webarchive", web_archive)])
def test_a_page_saved_as_one_file_brings_its_photos(ingest, suffix, pack):
    whole = pack("https://news.test/story", news_page("Café reopens"), "https://news.test/a.png")
    write(f"saved/whole{suffix}", whole)
    write(f"saved/cut{suffix}", whole[:20])
    ingest("saved", "--no-download")
    assert [(each["title"], each["url"]) for each in articles()] == [
        ("Café reopens", "https://news.test/story")
    ]
    assert stored_photos() == [png()]
    assert [reason for _, reason in rejections()] == ["page not understood"]


@pytest.mark.slow
@pytest.mark.parametrize("answers", outside_cases("pages/expected.json"))
def test_every_outside_page_is_stored_or_rejected(ingest, connections, answers):
    summary = ingest(answers.parent, "--no-download").json
    refused = summary["rejected_by_reason"].get("page not understood", 0)
    assert summary["articles"] + refused == len(json.loads(answers.read_bytes()))
    assert summary["images"] == summary["to_download"] > 0 and not connections
