import unicodedata
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.ExifTags import Base as Tag

from tell.ingest.photos.folders import CaptionCopies
from tests.ingest.ingested import ingest, texts
from tests.ingest.photos.desk import heic, iptc, raw, save, xmp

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
    stories(**{"shoot/Shoot": "Shared.", "shoot/notes": "Not a story.", "trip/story": "Above."})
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
        "told.txt": b"%PDF-1.4",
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


def test_a_text_file_is_a_story_only_by_its_name(tell):
    photos("a.jpg")
    stories(contacts="Source: Pat Quill, 0113 496 0000.")
    ingested = ingest(tell, "desk")
    assert (by_story(ingested), ingested.reasons) == ({"": ["a"]}, {"contacts.txt": "unused story"})


def test_a_story_in_another_format_is_read_or_refused_by_name(tell):
    photos("word.jpg", "page.jpg", "print.jpg")
    with zipfile.ZipFile("desk/word.docx", "w") as document:
        names = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
        body = "<w:body><w:p><w:r><w:t>From Word.</w:t></w:r></w:p></w:body>"
        document.writestr("word/document.xml", f"<w:document {names}>{body}</w:document>")
    Path("desk/page.html").write_text('<p>From a page.</p><img src="https://example.com/other.jpg">')
    for name in ("print.pdf", "lost.pdf"):
        Path("desk", name).write_bytes(b"%PDF-1.4")
    ingested = ingest(tell, "desk", "--type", "photos", "--no-download")
    assert by_story(ingested) == {"From Word.": ["word"], "From a page.": ["page"]}
    assert ingested.reasons == {"print.jpg": "unreadable story", "lost.pdf": "unused story"}
    assert "print.pdf" in ingested.err


def test_each_photo_takes_its_own_mark(tell):
    photos("a-1.jpg", "a-2.jpg")
    stories(a="One.\n\n[photo]\n\nTwo.\n\n[photo]\n\nThree.")
    (article,) = ingest(tell, "desk").articles
    assert [(at, each.caption) for at, each in article.photos()] == [
        (1, "Caption of a-1."),
        (3, "Caption of a-2."),
    ]


def test_a_date_or_keywords_are_no_story(tell):
    save(
        "desk/a.jpg",
        iptc=iptc(caption=CAPTION, date="20190601", keywords=["Do Not Publish"], creator="Kim Ito"),
    )
    save("desk/b.jpg", xmp(people=["Ann Lee"], City="Leeds", DateCreated="2019-06-01"))
    assert [texts(each) for each in ingest(tell, "desk", "--uncaptioned").articles] == [[], []]


def test_heic_and_raw_files_are_photos_and_a_pair_is_one(tell):
    heic("desk/phone.HEIC"), save("desk/pair.JPG")
    raw("desk/pair.dng", xmp("Caption of pair.")), raw("desk/alone.nef", orientation=6)
    for name in ("phone", "alone"):
        Path(f"desk/{name}.xmp").write_text(xmp(f"Caption of {name}."), encoding="utf-8")
    stories(story="Shared.")
    ingested = ingest(tell, "desk")
    assert (by_story(ingested), ingested.rejected) == ({"Shared.": ["alone", "pair", "phone"]}, [])


SENTENCE = "Mayor Ann Lee opens the new bridge over the Aire in Leeds, England, on June 1, 2019."


def echoes(field, captions):
    return CaptionCopies(captions).are_echoed_in(field)


@pytest.mark.parametrize(
    "copy", [SENTENCE, SENTENCE.upper(), f"{SENTENCE[:32]}...", f"LEEDS: {SENTENCE} (AP)", SENTENCE[10:70]]
)
def test_copies_of_a_caption(copy):
    assert echoes(copy, ["Another.", SENTENCE])


def test_a_short_caption_lightly_edited():
    assert echoes("Ann Lee opens bridge", ["Ann Lee opens the bridge."])


@pytest.mark.parametrize("headline", ["Leeds gets its bridge", "Mayor Ann Lee", "New bridge opens in Leeds"])
def test_a_real_headline_is_no_copy(headline):
    assert not echoes(headline, [SENTENCE])


@given(
    st.text(st.characters(categories=["Ll", "Lo", "Zs"]), min_size=1).filter(str.strip), st.integers(64, 256)
)
def test_any_caption_cut_to_fit_a_field_is_a_copy(caption, limit):
    caption = " ".join((caption * 5).split())
    assert echoes(caption[:limit], [caption])
