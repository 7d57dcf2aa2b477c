import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin
from PIL.ExifTags import Base as Tag

from tell.common import DataError
from tell.data.hints import Hints
from tell.ingest.photos.metadata import MetadataReader, read_metadata
from tell.ingest.photos.standards import photoshop_resources, read_iptc
from tests.ingest.photos.desk import UTF_8, alternatives, iptc, packet, raw, save, xmp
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


def read(**standards):
    return read_metadata(save("a.jpg", **standards))


@pytest.mark.parametrize(("suffix", "standard"), FORMS)
def test_every_standard_in_every_format(suffix, standard):
    metadata = read_metadata(save(f"a.{suffix}", **{standard: STANDARDS[standard]}))
    assert (metadata.caption, metadata.problems) == (CAPTION, ())


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (iptc(declared=None, caption=CAPTION), CAPTION),
        (iptc("cp1252", None, caption=CAPTION), CAPTION),
        (iptc("mac_roman", None, caption=CAPTION), CAPTION),
        (iptc("mac_roman", None, caption="José Núñez in Malmö’s port."), "José Núñez in Malmö’s port."),
        (iptc("cp1250", None, caption="Lech Wałęsa mówi w Łodzi."), "Lech Wałęsa mówi w Łodzi."),
        (iptc(caption=CAPTION.encode().decode("latin-1")), CAPTION),
        (iptc("cp1252", b"\x1b-A", caption=CAPTION), CAPTION),
        (iptc("cp1252", UTF_8, caption=CAPTION), CAPTION),
        (iptc("iso8859-2", b"\x1b-B", caption="Wałęsa w Łodzi"), "Wałęsa w Łodzi"),
        (iptc("iso8859-5", b"\x1b(B\x1b-L", caption="Мост открыт"), "Мост открыт"),
        (iptc(caption="Zoë at the café".encode()[:-1]), "Zoë at the caf"),
        (iptc("cp1252", None, caption="Zoë’s first day at the café"), "Zoë’s first day at the café"),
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
        {Tag.UserComment: b"UNICODE\0" + CAPTION.encode() + b"\0"},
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


def test_hints_have_the_people_in_order_from_a_path_or_from_bytes():
    path = save("a.jpg", xmp(people=["Tom Okafor", "Ann Lee"], City="Leeds", DateCreated="2019-06-01"))
    expected = Hints(["Tom Okafor", "Ann Lee"], "Leeds", "June 1, 2019")
    assert read_metadata(path).hints == read_metadata(Path("upload"), path.read_bytes()).hints == expected


def test_a_whole_teams_names_leave_the_other_hints():
    assert read(xmp=xmp(people=[f"Player {n}" for n in range(60)], City="Leeds")).hints == Hints(
        place="Leeds"
    )


def test_keywords_are_no_people():
    assert not read(iptc=iptc(keywords=["Breaking News", "Do Not Publish"])).hints


def test_a_short_field_is_read_in_the_charset_of_the_others():
    assert read(
        iptc=iptc("mac_roman", None, caption="The café’s owner at the fête.", city="Orléans")
    ).place == ("Orléans",)


def test_each_field_comes_from_the_best_standard_that_has_it():
    Path("a.xmp").write_text('<?xml version="1.0" encoding="UTF-16"?>' + xmp("Sidecar."), encoding="utf-16")
    standards = {
        "xmp": xmp("XMP.", City="Leeds"),
        "iptc": iptc(caption="IPTC.", city="York", country="England"),
        "exif": {Tag.ImageDescription: "In EXIF.", Tag.DateTimeOriginal: "2019:06:01 10:00:00"},
    }
    assert (read(**standards).place, read(**standards).date) == (("Leeds", "England"), "2019-06-01")
    assert read(**standards).caption == "Sidecar."
    Path("a.xmp").unlink()
    for best in list(standards):
        assert read(**standards).caption.lower().endswith(f"{best}.")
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
    assert MetadataReader("dmy").read(path).date == "2024-02-01"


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


@pytest.mark.parametrize("field", ["ImageDescription", "UserComment", "copied to XMP"])
@pytest.mark.parametrize(
    "text",
    [
        *(
            "OLYMPUS DIGITAL CAMERA",
            "KONICA MINOLTA DIGITAL CAMERA",
            "SONY DSC",
            "SAMSUNG CSC",
            "<KENOX S630>",
        ),
        *("Digital StillCamera", "DigitalCamera", "SANYO DIGITAL_CAMERA", "JVC Digital Video Camera"),
        *("Exif_JPEG_PICTURE", "DCIM\\100GOPRO\\GOPR0001.", "default", "cof", "Canon EOS 5D", "---"),
        *("Created with GIMP", "Processed with VSCO with a6 preset", "IMG_0042", "fair_07", "a.JPG"),
        *(
            "filter: 0; intensity: 0.0; module: photo",
            "Enter caption here",
            "Untitled",
            "oplus_32",
        ),
        *("DCF 1.0", "hdrpl", "burst", "zqx", "GCM_TAG", "R: 120 G: 250 B: 170 X:30111 Y: 0 Ver:01.02"),
        *("ISO=100 EV=0 mode=night", "LEAD Technologies Inc. V1.01", "0 1 0 12"),
    ],
)
def test_what_no_person_wrote(text, field):
    exif = {Tag.Make: "Canon", Tag.Model: "Canon EOS 5D"}
    exif |= {Tag.UserComment: b"ASCII\0\0\0" + text.encode()} if field == "UserComment" else {270: text}
    metadata = read_metadata(save("fair_07.jpg", xmp(text) if field == "copied to XMP" else None, exif=exif))
    assert (metadata.caption, metadata.is_protected, metadata.note) == (None, False, None)


@pytest.mark.parametrize("standard", ["xmp", "exif"])
@pytest.mark.parametrize(
    "text",
    [
        *("Ann Lee", "A man holds an Olympus digital camera.", "A Canon EOS 5D on show", "橋が開通"),
        *("Left: Ann; Centre: Bob; Right: Cy", "DJI 400 drones fly over Leeds.", "Made with love in Leeds"),
        *("Leeds 2019", "Covid19 ward", "Leeds: 3, York: 1 at the final whistle", "ANN LEE OPENS THE BRIDGE"),
    ],
)
def test_what_a_person_did(text, standard):
    exif = {Tag.Make: "Canon", Tag.Model: "Canon EOS 5D"} | (
        {270: text.encode()} if standard == "exif" else {}
    )
    metadata = read(xmp=xmp(text) if standard == "xmp" else None, exif=exif)
    assert (metadata.caption, metadata.is_protected) == (text, True)


@pytest.mark.parametrize(
    "text",
    [
        "AUTO HDR",
        "Canon PowerShot",
        "Shot with NOMO INS W.",
        "Photo taken with Focos",
        b"\xff\xfe\xe9",
        b"a \x01\x02 b \x03 c",
    ],
)
def test_a_short_label_or_binary_data_in_exif_is_the_cameras(text):
    assert read(exif={Tag.Make: "Canon", Tag.ImageDescription: text}).caption is None


@pytest.mark.parametrize("text", ["ANN LEE", "Apple Park", "Apple pickers at work"])
def test_a_few_words_that_a_program_copied_into_exif_are_a_persons(text):
    assert read(xmp=xmp(text), exif={Tag.Make: "Apple", Tag.ImageDescription: text}).caption == text


def test_one_word_is_a_caption_in_a_field_that_only_people_fill():
    assert read(xmp=xmp("David"), exif={Tag.ImageDescription: "David"}).caption == "David"
    assert read(iptc=iptc(caption="sunset")).caption == "sunset"
    assert read(exif={Tag.ImageDescription: "Portrait"}).caption is None


@pytest.mark.parametrize(
    ("written", "caption", "credit"),
    [
        ("TOPSHOT - Ann &amp; <i>Bo</i> wave. (Photo by Kim Ito / AFP)", "Ann & Bo wave.", "Kim Ito / AFP"),
        ("The bridge (tokafor)", "The bridge", "tokafor"),
        ("CAPTION TK", None, "tokafor"),
    ],
)
def test_a_caption_is_cleaned_as_any_other_sources(written, caption, credit):
    metadata = read(iptc=iptc(caption=written, creator="tokafor"))
    assert (metadata.caption, metadata.credit, metadata.is_protected) == (caption, credit, bool(caption))


def test_a_raw_files_own_metadata():
    assert read_metadata(raw("a.dng", xmp(CAPTION, City="Leeds"))).place == ("Leeds",)
    assert read_metadata(Path("upload"), raw("b.nef", caption=CAPTION).read_bytes()).caption == CAPTION


def test_a_twins_caption_counts_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    raw("A.DNG", xmp(CAPTION))
    assert read().caption == CAPTION
    with pytest.raises(DataError, match=r"A\.DNG.*\[photos\]"):
        read_metadata(Path("A.DNG"))


@pytest.mark.parametrize("path", outside_cases("images/*", lambda path: path.suffix not in (".md", ".json")))
def test_awkward_images_have_readable_metadata(path):
    assert read_metadata(path).problems == ()
