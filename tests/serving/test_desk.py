"""A picture desk's whole day in the browser, from dropped photos to captioned files."""

import csv
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tell.api import load
from tell.data.corpus import Corpus
from tests.browser import browser, open_page  # noqa: F401
from tests.ingest.photos.desk import heic, needs_exiftool, raw
from tests.serving.page import add, captions, opened, write
from tests.serving.support import THREE_MARKS, marked_photo, tagged, tags_in, xmp
from tests.vlms import IMAGE_SIZE, tiny_vlm

# ruff: noqa: F811 (fixtures are imported, and then named as arguments)

THEIRS = "Passengers board the last ferry at Hunslet."
EDITED = "Mayor Ann Lee opens the bridge in Leeds, as Wałęsa looks on."


@pytest.fixture(params=["tiny", pytest.param("shipped", marks=pytest.mark.slow)])
def model(request):
    if request.param == "shipped":
        return load()
    small = {"search": {"type": "greedy", "max_tokens": 5}, "model.image_size": IMAGE_SIZE}
    return load(f"vlm:{tiny_vlm('smolvlm')}", overrides=small)


def card(page, name):
    return page.locator(".card", has=page.get_by_role("heading", name=name, exact=True))


def approve(page, name, label="Approve"):
    """Gives the approved caption and alt text."""
    card(page, name).get_by_role("button", name=label, exact=True).click()
    return [
        card(page, name).get_by_label(each).input_value().strip() for each in ("Your caption", "Alt text")
    ]


def save(page, button, count=1):
    """Presses a download button, and gives a folder with all that came of it, unpacked."""
    downloads, folder = [], Path(button.lower())
    page.on("download", listener := lambda each: downloads.append(each))
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text(f"captions in {folder}-")
    while len(downloads) < count:
        page.wait_for_timeout(20)
    page.remove_listener("download", listener)
    for download in downloads:
        download.save_as(path := folder / download.suggested_filename)
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                archive.extractall(folder)
            path.unlink()
    return folder


@needs_exiftool
def test_a_day_from_dropped_photos_to_captioned_files(open_page, serve, model, monkeypatch):
    asked, run = [], model.run
    monkeypatch.setattr(model, "run", lambda requests: asked.extend(requests) or run(requests))
    # No request could hold the first story's photos, nor all of the approved ones.
    page = opened(open_page, serve(model, photos=1, bytes=80_000))

    page.get_by_role("button", name="New story").click()
    page.get_by_label("Headline").fill("Leeds opens its new bridge")
    page.get_by_label("Article", exact=True).fill(THREE_MARKS)
    ribbon = tagged(
        marked_photo((1400, 1000)), people=["Ann Lea", "Bo Chen"], city="Leeds", date="2024-05-03"
    )
    add(
        page,
        ("ribbon.jpg", ribbon),
        ("ferry.jpg", tagged(marked_photo((1000, 1400)), caption=THEIRS)),
        ("cables.dng", raw("cables.dng").read_bytes()),
        ("cables.xmp", xmp(people=["Priya Nair"])),
        ("notes.jpg", b"Not a photo."),
    )
    expect(card(page, "notes.jpg")).to_contain_text("not an image")
    hints = [card(page, "ribbon.jpg").get_by_label(each, exact=True) for each in ("Names", "Place", "Date")]
    assert [each.input_value() for each in hints[:2]] == ["Ann Lea, Bo Chen", "Leeds"]
    assert "May" in hints[2].input_value() and "2024" in hints[2].input_value()
    page.get_by_label("Style", exact=True).select_option("ap")
    page.get_by_label("Also write alt text").check()
    write(page)
    assert [(each.hints.over(each.metadata).names, each.style) for each in asked[1:]] == [
        (("Ann Lea", "Bo Chen"), "ap"),
        ((), "ap"),
        (("Priya Nair",), "ap"),
    ]
    assert captions(page)[1] == THEIRS and len(set(captions(page)[:3])) == 3

    hints[0].fill("Ann Lee, Bo Chen")
    card(page, "ribbon.jpg").get_by_role("button", name="Write again").click()
    expect(page.get_by_role("status")).to_contain_text("approved")
    assert asked[-1].hints.over(asked[-1].metadata).names == ("Ann Lee", "Bo Chen")
    assert "Ann Lea" not in captions(page)[0]
    card(page, "ribbon.jpg").get_by_label("Your caption").fill(EDITED)
    expect(card(page, "ribbon.jpg").locator(".warning")).to_contain_text("Bo Chen")
    approved = {"ribbon.jpg": approve(page, "ribbon.jpg")}

    before, count = captions(page), len(asked)
    page.reload()
    expect(page.get_by_role("status")).to_have_text("1 of 4 photos approved. 1 failed.")
    assert captions(page) == before and hints[0].input_value() == "Ann Lee, Bo Chen" and len(asked) == count
    assert page.get_by_label("Style", exact=True).input_value() == "ap"

    card(page, "ferry.jpg").get_by_role("radio").nth(1).check()
    expect(card(page, "ferry.jpg").locator(".existing")).to_contain_text(THEIRS)
    approved["ferry.jpg"] = approve(page, "ferry.jpg", "Approve, and replace the file's")
    approved["cables.xmp"] = approve(page, "cables.dng")

    page.get_by_role("button", name="New story").click()  # and leave it without one
    pair = [("spare.jpg", marked_photo()), ("spare.dng", raw("spare.dng").read_bytes())]
    add(page, ("wall.heic", heic("wall.heic").read_bytes()), *pair)
    write(page)
    assert not any(asked[-1].article.texts()) and not asked[-1].hints.over(asked[-1].metadata)
    approved["wall.heic"] = approve(page, "wall.heic")
    expect(page.get_by_role("status")).to_have_text("4 of 6 photos approved. 1 failed.")
    assert all(caption and 0 < len(alt_text) <= 250 for caption, alt_text in approved.values())

    tags = tags_in(save(page, "Photos"))
    assert set(tags) == {*approved, "cables.dng"}
    for name, texts in approved.items():
        assert [str(tags[name][each]) for each in ("Description", "AltTextAccessibility")] == texts
    assert tags["ribbon.jpg"]["Caption-Abstract"] == EDITED and tags["ribbon.jpg"]["City"] == "Leeds"
    assert tags["ribbon.jpg"]["PersonInImage"] == ["Ann Lee", "Bo Chen"]

    (sheet,) = save(page, "Sheet").iterdir()
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    assert [row["image"] for row in rows] == ["ribbon.jpg", "ferry.jpg", "cables.dng", "wall.heic"]
    assert (rows[0]["caption"], rows[0]["names"]) == (EDITED, "Ann Lee; Bo Chen")

    corpus = Corpus(save(page, "Corpus") / "approved")
    photos = [photo for line in corpus.lines() for _, photo in corpus.parse(line.raw).photos()]
    assert [photo.caption for photo in photos] == [caption for caption, _ in approved.values()]


@needs_exiftool
def test_a_day_past_one_downloads_limit_comes_in_parts(open_page, serve, echo):
    page = opened(open_page, serve(echo, download_files=2))
    add(page, *[(f"{number}.jpg", marked_photo()) for number in range(3)])
    for number in range(3):
        page.get_by_label("Your caption").nth(number).fill(f"Typed as number {number}.")
        page.get_by_role("button", name="Approve", exact=True).first.click()
    tags = tags_in(save(page, "Photos", count=2))
    assert [tags[f"{number}.jpg"]["Description"] for number in range(3)] == captions(page)
