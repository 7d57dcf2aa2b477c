import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import Base as Tag

from tell.api.embedding import CaptionedCopies, Sidecars
from tell.common import DataError, TellError
from tell.data.images import load_image
from tell.ingest.photos.metadata import read_metadata
from tests.ingest.photos.desk import (
    alternatives,
    exiftool,
    heic,
    iptc,
    needs_exiftool,
    packet,
    raw,
    save,
    tags_of,
    xmp,
)
from tests.support import ROOT

OURS, THEIRS = "Zoë Wałęsa opens the bridge.", "Crowds cross the river at noon."
DESK, OUT = Path("desk"), Path("out")
OF_RELEASE_0_1 = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" rdf:about=""><dc:description><rdf:Alt>'
    f'<rdf:li xml:lang="x-default">{THEIRS}</rdf:li></rdf:Alt></dc:description></rdf:Description>'
    "</rdf:RDF></x:xmpmeta>\n"
)


def contents(folder):
    return {str(each.relative_to(folder)): each.read_bytes() for each in folder.rglob("*") if each.is_file()}


def sidecar(name, text):
    (DESK / name).write_text(text, encoding="utf-8")


def beside(photo, caption=OURS, **options):
    with Sidecars(DESK, None) as writer:
        return writer.write(photo, caption, **options)


def embed(photo, caption=OURS, **options):
    with CaptionedCopies(DESK, OUT) as writer:
        return writer.write(photo, caption, **options)


def test_our_sidecar_is_no_reference_and_is_replaced_until_a_person_edits_it():
    photo, file = save("desk/a.jpg"), DESK / "a.xmp"
    assert beside(photo, "First.") and beside(photo)
    once = file.read_text()
    assert beside(photo) and file.read_text() == once and OURS in once and "First" not in once
    assert read_metadata(photo).caption is None and sorted(contents(DESK)) == ["a.jpg", "a.xmp"]
    sidecar("a.xmp", once.replace("opens", "closes"))
    assert not beside(photo, "Third.") and read_metadata(photo).caption == OURS.replace("opens", "closes")


def test_a_sidecar_keeps_all_that_it_had():
    photo = save("desk/a.jpg", exif={Tag.ImageDescription: "OLYMPUS DIGITAL CAMERA"})
    others = "<!-- a note --><dc:source>Zoë</dc:source>"
    blank = alternatives("dc:description", {"x-default": "OLYMPUS DIGITAL CAMERA"})
    sidecar("a.JPG.xmp", packet(blank + others, 'photoshop:CaptionWriter="KI"'))
    (file := DESK / "a.JPG.xmp").chmod(0o640)
    assert beside(photo, "First.") and beside(photo, "Ann & <Bo>\x01 won.")
    text = file.read_text()
    assert others in text and "; KI<" in text and text.count("xpacket") == 2 and "OLYMPUS" not in text
    assert "Ann &amp; &lt;Bo&gt;  won." in text and file.stat().st_mode & 0o777 == 0o640


def test_two_photos_of_one_stem_get_a_sidecar_each_and_a_raw_pair_gets_one():
    raw("desk/b.NEF")
    for photo in [save(f"desk/{name}") for name in ("a.jpg", "a.png", "b.jpg")]:
        beside(photo)
    assert sorted(each.name for each in DESK.glob("*.xmp")) == ["a.jpg.xmp", "a.png.xmp", "b.xmp"]


def test_sidecars_in_a_folder_begin_as_copies_and_never_leave_it():
    inside, outside = save("desk/2024/a.jpg"), save("elsewhere/b.jpg")
    sidecar("2024/a.xmp", xmp(City="Leeds"))
    before = contents(DESK)
    with Sidecars(DESK, OUT) as writer:
        assert not writer.has(inside) and writer.write(inside, OURS) and writer.write(outside, OURS)
    assert sorted(contents(OUT)) == ["2024/a.xmp", "b.xmp"] and contents(DESK) == before
    assert "Leeds" in (OUT / "2024/a.xmp").read_text()
    with Sidecars(DESK, OUT) as writer:
        assert writer.has(inside)


def test_a_damaged_sidecar_is_named_and_left_alone():
    photo = save("desk/a.jpg")
    sidecar("a.xmp", "<x")
    with pytest.raises(DataError, match=r"a\.xmp cannot be read as XMP"):
        beside(photo)
    assert (DESK / "a.xmp").read_text() == "<x"


PLACES = {
    "xmp": lambda: save("desk/a.jpg", xmp(THEIRS)),
    "iptc": lambda: save("desk/a.jpg", iptc=iptc(caption=THEIRS)),
    "exif": lambda: save("desk/a.jpg", exif={Tag.ImageDescription: THEIRS}),
    "tiff": lambda: sidecar(
        "a.xmp", packet("", f'xmlns:t="http://ns.adobe.com/tiff/1.0/" t:ImageDescription="{THEIRS}"')
    ),
    "language": lambda: sidecar(
        "a.xmp", packet(alternatives("dc:description", {"x-default": "CAPTION TK", "de": THEIRS}))
    ),
    "upper case": lambda: sidecar("A.XMP", xmp(THEIRS)),
    "second sidecar": lambda: (sidecar("a.jpg.xmp", xmp()), sidecar("a.xmp", xmp(THEIRS))),
    "raw": lambda: raw("desk/a.dng", xmp(THEIRS)),
    "raw's sidecar": lambda: (raw("desk/a.nef"), sidecar("a.nef.xmp", xmp(THEIRS))),
    "photoshop": lambda: (DESK / "a.psd").write_bytes(b"8BPS" + xmp(THEIRS).encode()),
}
UNSURE = {
    "too long": lambda: save("desk/a.jpg", xmp("A long caption. " * 700)),
    "damaged": lambda: save("desk/a.jpg", xmp(THEIRS)[:-90]),
    "draft": lambda: save("desk/a.jpg", xmp("Mayor TKTK opens the bridge in Leeds on Monday.")),
    "release 0.1": lambda: sidecar("a.xmp", OF_RELEASE_0_1),
}


@pytest.mark.parametrize("write", [beside, pytest.param(embed, marks=needs_exiftool)])
@pytest.mark.parametrize("place", PLACES | UNSURE)
def test_a_persons_caption_is_never_replaced_or_hidden(write, place):
    photo = save("desk/a.jpg")
    (PLACES | UNSURE)[place]()
    before = contents(DESK)
    assert read_metadata(photo).caption == (THEIRS if place in PLACES else None)
    assert not write(photo) and contents(DESK) == before
    assert contents(OUT) == (before if write is embed else {})


@pytest.mark.parametrize("write", [beside, pytest.param(embed, marks=needs_exiftool)])
def test_a_credit_that_stood_alone_follows_every_new_caption(write):
    photo = save("desk/a.jpg")
    sidecar("a.xmp", xmp("(AP Photo/Kim Ito)"))
    assert write(photo, "First.") and write(photo)
    assert f">{OURS}\n(AP Photo/Kim Ito)<" in ((OUT if write is embed else DESK) / "a.xmp").read_text()


@needs_exiftool
def test_exiftool_reads_a_sidecar_and_saving_an_old_one_makes_it_a_persons():
    beside(save("desk/a.jpg"), alt_text="A bridge.")
    (tags,) = tags_of("desk/a.xmp")
    assert (tags["XMP:Description"], tags["XMP:AltTextAccessibility"]) == (OURS, "A bridge.")
    sidecar("b.xmp", OF_RELEASE_0_1)
    exiftool("-overwrite_original", "-Rating=3", "desk/a.xmp", "desk/b.xmp")
    assert [read_metadata(save(f"desk/{name}.jpg")).caption for name in "ab"] == [None, THEIRS]


@needs_exiftool
def test_every_format_gets_its_caption_and_keeps_its_pixels():
    names = ["a.jpg", "b.tif", "c.png", "d.webp", "e.avif", "f.gif", "g.jp2", "-h %d\n$.jpg", "i.bmp"]
    DESK.mkdir()
    for name in names:
        Image.effect_noise((16, 16), 50).convert("RGB").save(DESK / name)
    shutil.copy("desk/c.png", "desk/misnamed.jpg")
    photos = [*DESK.iterdir(), heic("desk/j.HEIC"), raw("desk/k.dng")]
    before = contents(DESK)
    with CaptionedCopies(DESK, OUT) as writer:
        assert all(writer.write(each, OURS, "A bridge.") for each in photos)
    assert contents(DESK) == before and set(contents(OUT)) == {*before, "i.xmp", "k.xmp"}
    assert contents(OUT)["k.dng"] == before["k.dng"]
    for photo in photos:
        copy = read_metadata(OUT / photo.name)
        assert (copy.has_our_caption, copy.caption, copy.problems) == (True, None, ()), photo
        assert load_image(OUT / photo.name).tobytes() == load_image(photo).tobytes()
    for tags in tags_of(*(each for each in OUT.iterdir() if each.suffix not in (".bmp", ".dng"))):
        assert (tags["XMP:Description"], tags["XMP:AltTextAccessibility"]) == (OURS, "A bridge.")
        if tags["File:FileType"] in ("JPEG", "TIFF", "PNG"):
            assert (tags["IPTC:Caption-Abstract"], tags["IPTC:Writer-Editor"]) == (
                OURS,
                tags["XMP:CaptionWriter"],
            )


@needs_exiftool
@pytest.mark.parametrize("suffix", ["jpg", "tif", "png"])
@pytest.mark.parametrize("charset", ["utf-8", "cp1252", "mac_roman"])
@pytest.mark.parametrize("caption", [OURS, "Zoë’s café is open again."])
def test_all_other_fields_stay_byte_for_byte(caption, charset, suffix):
    block = iptc(charset, None, creator="José Müller", keywords=["été", "news"], instructions="At the café")
    photo = save(f"desk/a.{suffix}", xmp(people=["Tom", "Ann"], City="Leeds"), block, {Tag.Make: "Acme"})
    embed(photo, caption)
    before, after = tags_of(photo, copy := OUT / photo.name)
    kept = {key for key in before if key.startswith(("XMP:", "EXIF:")) and "Offset" not in key}
    assert {key: before[key] for key in kept}.items() <= after.items()
    fields = ("-b", "-charset", "iptc=utf8", "-By-line", "-Keywords", "-SpecialInstructions")
    assert exiftool(*fields, copy) == exiftool(*fields, photo) != b""
    assert after["XMP:Description"] == caption and not read_metadata(copy).is_protected
    assert suffix != "jpg" or after["Photoshop:IPTCDigest"] == after["File:CurrentIPTCDigest"]
    if charset != "mac_roman":  # Windows-1252 has no ł
        assert after.get("IPTC:Caption-Abstract") == (
            None if (caption, charset) == (OURS, "cp1252") else caption
        )


@needs_exiftool
def test_a_declared_charset_takes_the_caption():
    block = iptc("iso8859-2", b"\x1b-B", city="Łódź")
    embed(save("desk/a.jpg", iptc=block))
    assert OURS.encode("iso8859-2") in (OUT / "a.jpg").read_bytes()
    copy = read_metadata(OUT / "a.jpg")
    assert (copy.place, copy.has_our_caption, copy.is_protected) == (("Łódź",), True, False)


@needs_exiftool
def test_iptc_that_ends_in_junk_stays_as_it_is():
    embed(save("desk/a.jpg", iptc=(block := iptc(city="Leeds") + b"\0\0junk")))
    assert block in (OUT / "a.jpg").read_bytes() and read_metadata(OUT / "a.jpg").has_our_caption


@needs_exiftool
def test_metadata_that_fills_several_segments_of_a_jpeg_stays():
    photo, words = save("desk/a.jpg"), [f"{number:063}x" for number in range(999)]
    Path("arguments").write_text(
        "".join(f"-{tag}={each}\n" for each in words for tag in ("IPTC:Keywords", "Subject"))
    )
    exiftool("-overwrite_original", "-@", "arguments", "-IPTC:City=Leeds", photo)
    assert read_metadata(photo).place == ("Leeds",) and embed(photo)
    (tags,) = tags_of("out/a.jpg")
    assert (tags["IPTC:Keywords"], tags["XMP:Subject"], tags["XMP:Description"]) == (words, words, OURS)


@needs_exiftool
def test_an_older_charset_is_left_as_it_is_under_a_plain_caption():
    embed(save("desk/a.jpg", iptc=iptc("cp1252", None, creator="Peña")), "A bridge.")
    (tags,) = tags_of("out/a.jpg")
    assert tags["IPTC:By-line"] == "Peña" and "IPTC:CodedCharacterSet" not in tags


@needs_exiftool
def test_an_edit_that_only_the_iptc_has_still_wins():
    embed(save("desk/a.jpg", xmp(City="Leeds"), iptc(city="York"), digest_of=iptc(city="Leeds")))
    assert read_metadata(OUT / "a.jpg").place == ("York",)


@needs_exiftool
def test_any_text_is_written_as_it_is():
    photo = save("desk/a.jpg")
    awkward = [
        "-execute",
        "One.\n-o\n\ntwo",
        "$5 for ${Make;die} @ 100% \\n",
        "#1 &amp; &#65; <b>",
        "橋 🌉",
        "1e3",
    ]
    with CaptionedCopies(DESK, OUT) as writer:
        for number, text in enumerate(awkward):
            writer.write(save(f"desk/{number}.jpg"), f"{text}.")

        @settings(max_examples=15, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
        @given(st.text(min_size=1))
        def stays_ours(text):
            assert writer.write(photo, f"A {text}") and read_metadata(OUT / "a.jpg").has_our_caption

        stays_ours()
    found = tags_of(*(OUT / f"{number}.jpg" for number in range(len(awkward))))
    assert [(each["XMP:Description"], each["IPTC:Caption-Abstract"]) for each in found] == [
        (f"{text}.",) * 2 for text in awkward
    ]


@needs_exiftool
def test_a_long_caption_is_cut_between_letters_in_iptc_alone_and_stays_ours():
    embed(save("desk/a.jpg"), long := "A" + "é" * 1500)
    (tags,) = tags_of("out/a.jpg")
    assert (tags["XMP:Description"], tags["IPTC:Caption-Abstract"]) == (long, long[:1000])
    assert not read_metadata(OUT / "a.jpg").is_protected


@needs_exiftool
@pytest.mark.parametrize("tag", ["XMP:Description", "IPTC:Caption-Abstract"])
def test_a_copy_is_ours_to_replace_until_a_person_edits_it(tag):
    photo = save("desk/a.jpg")
    assert embed(photo, "First.") and embed(photo) and tags_of("out/a.jpg")[0][tag] == OURS
    assert list(contents(OUT)) == ["a.jpg"]
    exiftool("-overwrite_original", f"-{tag}={THEIRS}", "out/a.jpg")
    edited = contents(OUT)
    assert not embed(photo, "Third.") and contents(OUT) == edited
    assert read_metadata(OUT / "a.jpg").caption == THEIRS


@needs_exiftool
def test_an_earlier_file_is_kept_if_it_differs_by_more_than_our_caption():
    photos = [save("desk/rated.jpg"), save("desk/other.jpg"), raw("desk/raw.dng")]
    with CaptionedCopies(DESK, OUT) as writer:
        assert all(writer.write(each, "First.") for each in photos)
    exiftool("-overwrite_original", "-Rating=5", "out/rated.jpg")
    (OUT / "other.jpg").write_text("No photo.")
    before = contents(OUT)
    with CaptionedCopies(DESK, OUT) as writer:
        assert all(writer.write(each, OURS) for each in photos)
    kept = {name: content for name, content in contents(OUT).items() if name not in before}
    assert kept == {f"{name}.old-1.jpg": before[f"{name}.jpg"] for name in ("rated", "other")}


def test_a_second_writer_of_sidecars_is_refused():
    photo = save("desk/a.jpg")
    with Sidecars(DESK, None), pytest.raises(TellError, match="another command"):
        beside(photo)


@needs_exiftool
def test_a_persons_alt_text_stays():
    photo = save("desk/a.jpg")
    exiftool("-overwrite_original", "-AltTextAccessibility=Mine.", photo)
    embed(photo, alt_text="Ours.")
    assert tags_of("out/a.jpg")[0]["XMP:AltTextAccessibility"] == "Mine."


@needs_exiftool
def test_an_editor_can_replace_a_caption_in_every_field_with_their_own():
    photo = save("desk/a.jpg", xmp(THEIRS), iptc(caption=THEIRS), {Tag.ImageDescription: THEIRS})
    sidecar("a.xmp", xmp(THEIRS))
    assert embed(photo, ours=False, replace=True) and read_metadata(OUT / "a.jpg").caption == OURS
    assert not any(THEIRS.encode() in each for each in contents(OUT).values())


@needs_exiftool
@pytest.mark.parametrize("people", [["Zoë Wałęsa", "Lee, Ann"], []])
@pytest.mark.parametrize("caption", [OURS, None])
def test_corrected_names_replace_the_photos_own(caption, people):
    photos = [save("desk/a.jpg", xmp(people=["Tom"])), raw("desk/b.dng")]
    for name in "ab":
        sidecar(f"{name}.xmp", xmp(people=["Bo", "Tom"]))
    for photo in photos:
        embed(photo, caption, people=people)
        assert read_metadata(OUT / photo.name).people == tuple(people)
    assert tags_of("out/a.jpg")[0].get("XMP:PersonInImage", []) == people


@needs_exiftool
def test_photos_of_one_name_do_not_collide():
    photos = [save(f"{folder}/a.jpg") for folder in ("desk", "desk/2", "card one", "card two")]
    with CaptionedCopies(DESK, OUT) as writer:
        for each in photos:
            writer.write(each, OURS)
    pictures = [load_image(each).tobytes() for each in OUT.rglob("a.jpg")]
    assert sorted(pictures) == sorted(load_image(each).tobytes() for each in photos)


@needs_exiftool
def test_a_corpuss_photos_get_their_own_names_back(tell):
    save("desk/one/a.jpg"), save("desk/two/a.jpg"), raw("desk/two/b.NEF")
    for folder in ("one", "two"):
        (DESK / folder / "story.txt").write_text(f"Mayor Ann Lee opened bridge {folder} in Leeds on Monday.")
    assert tell("ingest", "desk", "--uncaptioned", "-o", "corpus").code == 0
    command = ("caption", "corpus", "--model", "extractive", "--format", "embed", "--output", "out", "--json")
    assert len(tell(*command).json) == 3 and tell(*command, "-r").json == []
    assert sorted(contents(OUT)) == ["2/a.jpg", "a.jpg", "b.NEF", "b.xmp"]


@needs_exiftool
def test_the_output_folder_may_hold_no_original():
    photo = save("desk/a.jpg")
    with pytest.raises(TellError, match="which this command reads"), CaptionedCopies(DESK, DESK, [photo]):
        pass
    with CaptionedCopies(DESK, DESK) as writer, pytest.raises(DataError, match="in the output folder"):
        writer.write(photo, OURS)


@needs_exiftool
def test_a_photo_that_exiftool_refuses_costs_only_itself():
    cut, whole = save("desk/cut.tif"), save("desk/whole.jpg")
    cut.write_bytes(cut.read_bytes()[:-50])
    with CaptionedCopies(DESK, OUT) as writer:
        with pytest.raises(DataError, match=r"cut\.tif.*ExifTool"):
            writer.write(cut, OURS)
        writer.write(whole, OURS)
    assert list(contents(OUT)) == ["whole.jpg"]


def test_an_exiftool_that_is_missing_or_broken_is_explained(tmp_path, monkeypatch):
    path = os.environ["PATH"]
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TellError, match=r"needs ExifTool.*Install it"):
        CaptionedCopies(DESK, OUT)
    monkeypatch.setenv("PATH", f"{tmp_path}:{path}")
    (tmp_path / "exiftool").write_text("#!/bin/sh\necho no Perl here >&2; exit 1")
    (tmp_path / "exiftool").chmod(0o755)
    with pytest.raises(TellError, match=r"ExifTool stopped.*no Perl here"):
        embed(save("desk/a.jpg"))


@needs_exiftool
def test_a_kill_leaves_no_damaged_file_and_no_process(tmp_path, monkeypatch):
    photos = [save(f"desk/{number}.jpg") for number in range(60)]
    before = contents(DESK)
    (spy := Path("bin/exiftool").absolute()).parent.mkdir()
    spy.write_text(
        f'#!/bin/sh\necho start >> "{spy}.log"\n{shutil.which("exiftool")} "$@"\necho end >> "{spy}.log"\n'
    )
    spy.chmod(0o755)
    script = (
        "from pathlib import Path; from tell.api.embedding import CaptionedCopies\n"
        "with CaptionedCopies(Path('desk'), Path('out')) as writer:\n"
        "    for each in sorted(Path('desk').iterdir()): writer.write(each, 'Ours.'); print(flush=True)\n"
        "    input()"
    )
    paths = {"PATH": f"{spy.parent}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | paths, **pipes) as process:
        assert all(process.stdout.readline() for _ in range(20))
        process.send_signal(signal.SIGKILL)
    log = Path(f"{spy}.log")
    for _ in range(600):
        if "end" in log.read_text():
            break
        time.sleep(0.1)
    assert log.read_text().split() == ["start", "end"] and contents(DESK) == before
    for copy in OUT.glob("*.jpg"):
        assert read_metadata(copy).has_our_caption
        assert load_image(copy).tobytes() == load_image(DESK / copy.name).tobytes()
    with CaptionedCopies(DESK, OUT) as writer:
        assert 0 <= sum(writer.write(each, "Ours.") for each in photos if not writer.has(each)) <= 40
    assert set(contents(OUT)) == set(before)
