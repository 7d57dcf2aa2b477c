from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base as Tag

from tell.ingest.photos.iptc import photoshop_resources, read_iptc
from tell.ingest.photos.metadata import read_metadata
from tests.ingest.photos.desk import UTF_8, alternatives, iptc, packet, save, xmp
from tests.support import outside_cases

CAPTION = "Zoë O’Hara & José at the café."
STANDARDS = {
    "xmp": xmp(CAPTION),
    "iptc": iptc(caption=CAPTION),
    "exif": {Tag.ImageDescription: CAPTION.encode()},
}
FORMS = [
    (s, name) for s in ("jpg", "tif", "png", "webp") for name in STANDARDS if (s, name) != ("webp", "iptc")
]


def read(sidecar=None, **standards):
    return read_metadata(save("a.jpg", **standards), sidecar)


@pytest.mark.parametrize(("suffix", "standard"), FORMS)
def test_every_standard_in_every_format(suffix, standard):
    metadata = read_metadata(save(f"a.{suffix}", **{standard: STANDARDS[standard]}))
    assert (metadata.caption, metadata.problems) == (CAPTION, ())


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (iptc(declared=None, caption=CAPTION), CAPTION),
        (iptc("cp1252", None, caption=CAPTION), CAPTION),
        (iptc("cp1252", b"\x1b-A", caption=CAPTION), CAPTION),
        (iptc("cp1252", UTF_8, caption=CAPTION), CAPTION),
        (iptc("iso8859-2", b"\x1b-B", caption="Wałęsa w Łodzi"), "Wałęsa w Łodzi"),
        (iptc("iso8859-5", b"\x1b(B\x1b-L", caption="Мост открыт"), "Мост открыт"),
        (iptc(caption="Zoë at the café".encode()[:-1]), "Zoë at the caf"),
        (iptc("cp1252", None, caption="At the café"), "At the café"),
        (iptc(caption="Two\r\nlines.\0\0") + b"\0\0junk", "Two lines."),
        (b"\x1c\x02\x78\x80\x02\x00\x05Long.", "Long."),
    ],
)
def test_iptc_charsets_and_padding(block, expected):
    assert read(iptc=block).caption == expected


@pytest.mark.parametrize(
    "tags",
    [
        {Tag.ImageDescription: CAPTION.encode("cp1252")},
        {Tag.XPComment: f"{CAPTION}\0".encode("utf-16-le")},
        {Tag.UserComment: b"UNICODE\0" + CAPTION.encode("utf-16-le")},
        {Tag.UserComment: b"UNICODE\0" + CAPTION.encode("utf-16-be")},
        {
            Tag.UserComment: b"ASCII\0\0\0" + CAPTION.encode(),
            Tag.ImageDescription: "OLYMPUS DIGITAL CAMERA  ",
        },
    ],
)
def test_exif_charsets(tags):
    assert read(exif=tags).caption == CAPTION


@pytest.mark.parametrize(
    "text",
    [
        packet(attributes='dc:description="Right."'),
        packet("<dc:description>Right.</dc:description>"),
        packet(alternatives("dc:description", {"de": "Falsch.", "en": "Wrong.", "x-default": "Right."})),
        packet(alternatives("dc:description", {"de": "Falsch.", "x-default": " ", "en-GB": "Right."})),
        packet(alternatives("dc:description", {"fr": "Right.", "de": "Falsch."})),
        packet(
            '<mm:Pantry><rdf:Description dc:description="Wrong."/></mm:Pantry>'
            "<dc:description>Right.</dc:description>"
        ),
        xmp("Right.\x0b").replace("dc:", "core:").replace(":dc=", ":core=") + "\0\0",
    ],
)
def test_xmp_forms(text):
    assert read(xmp=text).caption == "Right."


def test_people_and_places_in_structures():
    region = '<mwg:Regions rdf:parseType="Resource"><mwg:RegionList><rdf:Bag><rdf:li>'
    region += '<rdf:Description mwg:Name="Ann Lee"/></rdf:li></rdf:Bag></mwg:RegionList></mwg:Regions>'
    shown = '<ext:LocationShown><rdf:Bag><rdf:li rdf:parseType="Resource"><ext:City>Leeds</ext:City></rdf:li>'
    metadata = read(xmp=packet(f"{region}{shown}</rdf:Bag></ext:LocationShown>"))
    assert (metadata.people, metadata.place) == (("Ann Lee",), ("Leeds",))


def test_keywords_stand_in_for_people():
    block = iptc(
        caption="Bridge Opens", keywords=["politics", "Ann Lee", "Bridge Opens", "Ursula von der Leyen"]
    )
    assert read(iptc=block).people == ("Ann Lee", "Ursula von der Leyen")
    assert read(iptc=block, xmp=xmp(people=["Tom Okafor"])).people == ("Tom Okafor",)


def test_each_field_comes_from_the_best_standard_that_has_it():
    Path("a.xmp").write_text('<?xml version="1.0" encoding="UTF-16"?>' + xmp("Sidecar."), encoding="utf-16")
    standards = {
        "sidecar": Path("a.xmp"),
        "xmp": xmp("XMP.", City="Leeds"),
        "iptc": iptc(caption="IPTC.", city="York", country="England"),
        "exif": {Tag.ImageDescription: "EXIF.", Tag.DateTimeOriginal: "2019:06:01 10:00:00"},
    }
    assert (read(**standards).place, read(**standards).date) == (("Leeds", "England"), "2019-06-01")
    for best in list(standards):
        assert read(**standards).caption.lower() == f"{best}."
        del standards[best]


@pytest.mark.parametrize(
    ("now", "then", "expected"),
    [("Edited.", "Old text.", "Edited."), ("Other.", "Other.", "Old text."), ("Old te", "Old", "Old text.")],
)
def test_iptc_wins_if_it_was_edited_after_the_xmp(now, then, expected):
    assert (
        read(xmp=xmp("Old text."), iptc=iptc(caption=now), digest_of=iptc(caption=then)).caption == expected
    )


@pytest.mark.parametrize(
    ("written", "expected"),
    [("20190601", "2019-06-01"), ("20190600", "2019-06"), ("19450000", "1945"), ("00000000", "2001-02-03")],
)
def test_the_desks_date_comes_before_the_cameras(written, expected):
    metadata = read(iptc=iptc(date=written), exif={Tag.DateTimeOriginal: "2001:02:03 23:59:00"})
    assert (metadata.date, metadata.problems) == (expected, ())


def test_an_ambiguous_date_is_not_guessed():
    path = save("a.jpg", xmp(DateCreated="01/02/2024"))
    assert read_metadata(path).date is None and "--date-order" in read_metadata(path).problems[0]
    assert read_metadata(path, date_order="dmy").date == "2024-02-01"


@pytest.mark.parametrize(
    "text",
    [
        xmp("Cut")[:-90],
        '<!DOCTYPE a [<!ENTITY e "Entity.">]>' + packet("<dc:description>&e;</dc:description>"),
    ],
)
def test_bad_xmp_is_named_and_leaves_the_rest(text):
    metadata = read(xmp=text, iptc=iptc(caption="IPTC."))
    assert metadata.caption == "IPTC." and "its XMP cannot be read" in metadata.problems[0]


@pytest.mark.parametrize("words", [2, 30, 300])
def test_iptc_of_any_size_in_a_png(words):
    assert (
        read_metadata(save("a.png", iptc=iptc(caption="word " * words))).caption.split() == ["word"] * words
    )


def test_a_pngs_own_description():
    chunks = PngImagePlugin.PngInfo()
    chunks.add_text("Description", CAPTION)
    Image.new("RGB", (2, 2)).save("a.png", pnginfo=chunks)
    assert read_metadata(Path("a.png")).caption == CAPTION


@pytest.mark.parametrize(
    ("creator", "agency", "expected"),
    [
        ("Ann Lee", "AP", "Ann Lee/AP"),
        ("Ann Lee", "Ann Lee/AP", "Ann Lee/AP"),
        ("", "AP", "AP"),
        ("", "", None),
    ],
)
def test_the_credit_from_its_own_fields(creator, agency, expected):
    assert read(iptc=iptc(caption="A bridge.", creator=creator, credit=agency)).credit == expected


@given(
    st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff")),
    st.sampled_from([UTF_8, None]),
)
def test_any_utf8_comes_back_from_iptc(text, declared):
    assert read_iptc(iptc(declared=declared, caption=text))["caption"] == [text]


@given(st.binary(max_size=40))
def test_damaged_blocks_keep_what_came_before(junk):
    assert read_iptc(iptc(caption="Kept.") + b"\x1c\x09" + junk)["caption"][0] == "Kept."
    assert photoshop_resources(b"8BIM\4\4\0\0\0\0\0\2ok8BIM\5" + junk)[0x0404] == b"ok"


@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_awkward_images_have_readable_metadata(path):
    assert read_metadata(path).problems == ()
