import unicodedata
from pathlib import Path

import pytest
from PIL.ExifTags import Base as Tag

from tests.ingest.ingested import ingest, texts
from tests.ingest.photos.desk import iptc, save, xmp

CAPTION = "Mayor Ann Lee waves from the new bridge over the Aire on Saturday."
STORY = "Café opens\n\nThe mayor’s café opened,\nand crowds came.\n\nIt rained.\n"
PARAGRAPHS = ["The mayor’s café opened, and crowds came.", "It rained."]
SAVED = {
    "clean": STORY.encode(),
    "bom": STORY.encode("utf-8-sig"),
    "utf-16": STORY.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": STORY.replace("\n", " \r").replace("It ", "It\xa0").encode("cp1252"),
    "accents apart": unicodedata.normalize("NFD", STORY).encode(),
    "markdown": f"# {STORY}".encode(),
}


def photos(*names):
    for name in names:
        save(f"desk/{name}", xmp(f"Caption of {Path(name).stem}."))


def stories(**by_name):
    for name, text in by_name.items():
        Path(f"desk/{name}.txt").write_text(text, encoding="utf-8")


def by_story(ingested):
    return {
        " ".join(texts(each)): [photo.caption[11:-1] for _, photo in each.photos()]
        for each in ingested.articles
    }


@pytest.mark.parametrize("form", SAVED)
def test_a_photo_with_its_story(tell, form):
    original = save("desk/cafe.jpg", iptc=iptc(caption=f"{CAPTION} (AP Photo/Tom Okafor)", date="20190601"))
    Path("desk/CAFE.TXT").write_bytes(SAVED[form])
    ingested = ingest(tell, "desk")
    (article,), (photo,) = ingested.articles, ingested.photos
    assert (article.title, article.date, texts(article)) == ("Café opens", "2019-06-01", PARAGRAPHS)
    assert (photo.caption, photo.credit) == (CAPTION, "AP Photo/Tom Okafor")
    assert photo.path.read_bytes() == original.read_bytes() and not ingested.rejected


def test_a_story_may_say_where_its_photo_stands(tell):
    photos("a.jpg")
    stories(a="Before.\n\n[Photo]\n\nAfter.")
    (article,) = ingest(tell, "desk").articles
    assert (texts(article), article.photos()[0][0]) == (["Before.", "After."], 1)


def test_without_a_story_the_metadata_is_the_article(tell):
    place = {"City": "Leeds", "Country": "England", "DateCreated": "2019-06-01T23:30:00-05:00"}
    save("desk/a.jpg", xmp(CAPTION, "GB-BRIDGE", ["Ann Lee", "Tom Okafor"], Headline="Bridge opens", **place))
    (article,) = ingest(tell, "desk").articles
    assert (article.title, article.date) == ("Bridge opens", "2019-06-01")
    assert texts(article) == ["Ann Lee, Tom Okafor.", "Leeds, England.", "Saturday, June 1, 2019."]


@pytest.mark.parametrize(
    "story", [None, CAPTION, f"Caption: {CAPTION}", f"{CAPTION[:28]}\n{CAPTION[28:]}\n\n"]
)
def test_the_caption_is_never_the_article(tell, story):
    copies = iptc(title=CAPTION[:40], headline=CAPTION.upper(), city="Leeds")
    save("desk/a.jpg", xmp(CAPTION, CAPTION, [CAPTION]), copies, {Tag.XPTitle: CAPTION.encode("utf-16-le")})
    if story:
        stories(a=story)
    (article,) = ingest(tell, "desk").articles
    assert (article.title, texts(article)) == (None, ["Leeds."])


def test_no_caption_of_a_shoot_gets_into_its_story(tell):
    save("desk/a.jpg", xmp("The crowd.", Headline=CAPTION))
    save("desk/b.jpg", xmp(CAPTION))
    stories(story=f"It opened at noon.\n{CAPTION}\nIt rained.")
    (article,) = ingest(tell, "desk").articles
    assert (article.title, texts(article)) == (None, ["It opened at noon.", "It rained."])


def test_a_caption_alone_is_kept_with_a_warning(tell):
    photos("a.jpg")
    ingested = ingest(tell, "desk")
    assert by_story(ingested) == {"": ["a"]} and "no story, headline" in ingested.err


def test_which_story_each_photo_gets(tell):
    photos(
        "a.jpg",
        "fair-1.png",
        "fair2.webp",
        "fairy.tif",
        "copy.jpg",
        "shoot/x.jpg",
        "shoot/y.jpg",
        "trip/photos/z.jpg",
    )
    stories(a="Own.", copy="Own.\n", fair="Series.", lost="No photo.", README="Not a story.")
    stories(**{"shoot/draft 3": "Shared.", "shoot/notes": "Not a story.", "trip/story": "Above."})
    ingested = ingest(tell, "desk")
    assert by_story(ingested) == {
        "Own.": ["a", "copy"],
        "Series.": ["fair-1", "fair2"],
        "": ["fairy"],
        "Shared.": ["x", "y"],
        "Above.": ["z"],
    }
    assert ingested.reasons == {"lost.txt": "unused story"}


@pytest.mark.parametrize("name", ["a.xmp", "a.jpg.xmp", "A.XMP"])
def test_a_sidecar_comes_first(tell, name):
    photos("a.jpg")
    Path("desk", name).write_text(xmp(CAPTION), encoding="utf-8")
    assert [each.caption for each in ingest(tell, "desk").photos] == [CAPTION]


def test_each_rejection_is_listed_with_its_reason(tell):
    photos("good.jpg", "side.jpg", "told.jpg", "._good.jpg", ".thumbnails/t.jpg")
    save("desk/bare.jpg", exif={Tag.ImageDescription: "OLYMPUS DIGITAL CAMERA"})
    files = {
        "broken.jpg": b"<html>",
        "side.xmp": b"<x",
        "told.txt": "é".encode() + b"\xff.",
        "phone.heic": b".",
    }
    for name, content in (files | {"good.cr2": b"."}).items():
        Path("desk", name).write_bytes(content)
    ingested = ingest(tell, "desk")
    assert by_story(ingested) == {"": ["good"]}
    assert ingested.reasons == {
        "bare.jpg": "no caption",
        "broken.jpg": "unreadable image",
        "phone.heic": "unreadable image",
        "side.jpg": "unreadable sidecar",
        "told.jpg": "unreadable story",
    }
    kept = ingest(tell, "desk", "--uncaptioned", output="all")
    assert [each.caption for each in kept.photos] == [None, "Caption of good."]


def test_files_from_a_shell_pattern_read_as_their_folder_does(tell):
    photos("a.jpg", "b.jpg", "c.jpg")
    stories(story="Shared.")
    ingested = ingest(tell, "desk/a.jpg", "desk/b.jpg", "desk/story.txt")
    assert (by_story(ingested), ingested.rejected) == ({"Shared.": ["a", "b"]}, [])


def test_folders_named_for_splits_are_kept(tell):
    photos("train/a.jpg", "val/2019/b.jpg", "Test/c.jpg")
    found = {each.id: each.split for each in ingest(tell, "desk").articles}
    assert found == {"a": "train", "b": "valid", "c": "test"}


def test_running_again_adds_only_what_is_new(tell):
    photos("one/IMG_0001.jpg", "shoot/a.jpg")
    stories(**{"shoot/story": "Shared.", "one/IMG_0001": "First."})
    first = ingest(tell, "desk", output="desk/corpus")
    assert ingest(tell, "desk", output="desk/corpus").articles == first.articles
    photos("two/IMG_0001.jpg", "shoot/b.jpg")
    stories(**{"two/IMG_0001": "Second."})
    again = ingest(tell, "desk", output="desk/corpus")
    assert by_story(again) == {"First.": ["IMG_0001"], "Second.": ["IMG_0001"], "Shared.": ["a", "b"]}
    assert not again.rejected
