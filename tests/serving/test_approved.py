"""Downloads of approved captions, through the API."""

import csv
import io
import json
import tempfile
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tell.data.corpus import Corpus
from tell.data.prompt import Prompt
from tell.serving.approved import file_name
from tell.training.workflow import train
from tests.ingest.photos.desk import needs_exiftool, raw
from tests.serving.support import SCENES, STORY, THREE_MARKS, encoded, marked_photo, tagged, tags_in, xmp
from tests.support import text_example, tiny_config

PHOTO = marked_photo()
TEAM = [f"Player Number {number}" for number in range(60)]
THEIRS = "Ann Lee waits for the ferry in Leeds. (Photo by Bo Chen)"


@pytest.fixture
def client(serve, extractive, tmp_path, monkeypatch):
    """No request may leave a file behind."""
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield serve(extractive, bytes=100_000)
    assert not [*scratch.glob("tell-*"), *scratch.glob("tmp*")]


def download(client, form, *photos, **story):
    """Each photo has `files`, a list of names and contents, of which the first is its own."""
    files = [each for photo in photos for each in photo["files"]]
    numbers = iter(range(len(files)))
    listed = [
        photo | {"name": photo["files"][0][0], "files": [next(numbers) for _ in photo["files"]]}
        for photo in photos
    ]
    data = {"format": form, "stories": json.dumps([story | {"photos": listed}])}
    return client.post("/api/download", data=data, files=[("file", each) for each in files])


def unpacked(reply, folder="unpacked"):
    assert reply.status_code == 200, reply.text
    zipfile.ZipFile(io.BytesIO(reply.content)).extractall(folder)
    return Path(folder)


@needs_exiftool
def test_only_an_unedited_caption_is_marked_as_ours_and_the_pixels_stay(client):
    photos = [
        {"files": [("a.jpg", PHOTO)], "caption": "As the model wrote it.", "alt_text": "Two squares."},
        {"files": [("b.jpg", PHOTO)], "caption": "Wałęsa, as -edited.", "edited": True},
    ]
    folder = unpacked(download(client, "photos", *photos))
    tags = tags_in(folder)
    assert sorted(path.name for path in folder.iterdir()) == ["a.jpg", "b.jpg"]
    assert [tags[name]["Description"] for name in ("a.jpg", "b.jpg")] == [each["caption"] for each in photos]
    assert tags["a.jpg"]["AltTextAccessibility"] == "Two squares."
    assert tags["a.jpg"]["CaptionWriter"].startswith("tell") and "CaptionWriter" not in tags["b.jpg"]
    assert Image.open(folder / "a.jpg").tobytes() == Image.open(io.BytesIO(PHOTO)).tobytes()


@needs_exiftool
@pytest.mark.parametrize("where", ["inside", "sidecar"])
def test_a_persons_caption_is_shown_whole_and_replaced_only_once_it_was(client, where):
    texts = {"caption": THEIRS, "alt_text": "A woman on a quay."}
    files = {
        "inside": [("a.jpg", tagged(PHOTO, **texts))],
        "sidecar": [("a.jpg", PHOTO), ("a.xmp", xmp(**texts))],
    }[where]
    shown = client.post("/api/photo", files=list(zip(("image", "companion"), files, strict=False))).json()
    assert (shown["caption"], shown["alt_text"]) == tuple(texts.values())

    new = {"files": files, "caption": "A new caption.", "alt_text": "New alt text."}
    for unseen in (new, new | {"replaces": "Some other caption."}):
        refused = download(client, "photos", unseen)
        assert refused.status_code == 422 and THEIRS in refused.json()["error"]

    def written(photo, folder):
        found = tags_in(unpacked(download(client, "photos", photo), folder))
        assert len(found) == len(files)
        return found[files[-1][0]]["Description"], found[files[-1][0]]["AltTextAccessibility"]

    assert written(new | {"caption": THEIRS}, "kept") == tuple(texts.values())
    seen = {"replaces": shown["caption"], "replaces_alt_text": shown["alt_text"]}
    assert written(new | seen, "replaced") == ("A new caption.", "New alt text.")
    assert written(new | seen | {"caption": THEIRS}, "described") == (THEIRS, "New alt text.")


@needs_exiftool
def test_a_raw_file_stays_as_it_is_and_its_sidecar_keeps_its_other_fields(client):
    content = raw("a.dng").read_bytes()
    files = [("a.dng", content), ("a.xmp", xmp(extra="<xmp:Rating>4</xmp:Rating>"))]
    folder = unpacked(download(client, "photos", {"files": files, "caption": "A red wall."}))
    sidecar = tags_in(folder)["a.xmp"]
    assert (sidecar["Description"], sidecar["Rating"]) == ("A red wall.", 4)
    assert (folder / "a.dng").read_bytes() == content


@needs_exiftool
def test_photos_of_one_name_are_all_kept_and_a_bad_one_is_reported(client):
    names = ["a.jpg", "a.jpg", "../../A.JPG", "-b.jpg"]
    photos = [{"files": [(name, PHOTO)], "caption": f"Caption {n}."} for n, name in enumerate(names)]
    reply = download(client, "photos", {"files": [("notes.jpg", b"Notes.")], "caption": "None."}, *photos)
    folder = unpacked(reply)
    found = sorted(tags["Description"] for tags in tags_in(folder).values() if "Description" in tags)
    assert found == [each["caption"] for each in photos] and reply.headers["Photos-Left-Out"] == "1"
    reasons = (folder / "left-out.txt").read_text()
    assert reasons.startswith("notes.jpg") and "scratch" not in reasons


@needs_exiftool
@pytest.mark.parametrize(
    ("people", "given", "expected"),
    [
        (["Ann Lea", "Bo Chen"], {"names": "Bo Chen and Ann Lee"}, ["Bo Chen", "Ann Lee"]),
        (["Ann Lea", "Bo Chen"], {"names": ""}, None),
        (["Ann Lea", "Bo Chen"], {}, ["Ann Lea", "Bo Chen"]),
        ([], {"names": "Lee, Ann; Bo Chen"}, ["Lee, Ann", "Bo Chen"]),
        (TEAM, {"names": "Ann Lee"}, TEAM),
    ],
    ids=["corrected", "cleared", "not given", "added", "too many to be shown"],
)
def test_corrected_names_go_into_the_copy(client, people, given, expected):
    photo = {"files": [("a.jpg", tagged(PHOTO, people=people))], "caption": "A caption."} | given
    assert tags_in(unpacked(download(client, "photos", photo)))["a.jpg"].get("PersonInImage") == expected


def test_without_exiftool_the_reason_is_given(client, monkeypatch):
    monkeypatch.setenv("PATH", "")
    reply = download(client, "photos", {"files": [("a.jpg", PHOTO)], "caption": "A caption."})
    assert reply.status_code == 501 and "ExifTool" in reply.json()["error"]


def test_a_sheets_cells_stay_text(client):
    photo = {"name": "=a.jpg", "caption": '=HYPERLINK("x"), Wałęsa', "names": "Ann Lee and Bo Chen"}
    stories = [{"title": "@Home", "photos": [photo]}]
    reply = client.post("/api/download", json={"format": "sheet", "stories": stories})
    assert reply.content.startswith(b"\xef\xbb\xbf")
    (row,) = csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig")))
    assert (row["image"], row["caption"]) == ("'=a.jpg", f"'{photo['caption']}")
    assert (row["names"], row["headline"]) == ("Ann Lee; Bo Chen", "'@Home")


def test_a_corpus_has_each_photo_in_its_place_and_a_later_one_corrects_it(client, tell):
    story = {"id": "bridge", "title": "Bridge opens", "article": THREE_MARKS}
    third = {"id": "c", "files": [("c.jpg", PHOTO)], "number": 3}
    next_day = {"id": "d", "files": [("d.jpg", marked_photo((100, 400)))], "caption": "Another photo."}
    for photo, about in [
        (third | {"caption": "Priya Nare at work."}, story),
        (third | {"caption": "Priya Nair at work. (Photo by Bo Chen)"}, story),
        (next_day, {"id": "fair", "article": STORY}),
    ]:
        folder = unpacked(download(client, "corpus", photo, **about))
        assert tell("ingest", folder / "approved", "-o", "house").code == 0

    corpus = Corpus(Path("house"))
    article, other = [corpus.parse(line.raw) for line in corpus.lines()]
    assert [photo.caption for _, photo in other.photos()] == ["Another photo."]
    ((position, photo),) = article.photos()
    assert (photo.caption, article.body[position + 1].text) == ("Priya Nair at work.", SCENES[2])
    assert (photo.split or article.split) == "train" and photo.path.is_file()
    assert not any(b"scratch" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_a_download_has_a_limit_of_its_own(serve, extractive):
    client = serve(extractive, bytes=3 * len(PHOTO), download_bytes=8 * len(PHOTO))
    photo = {"files": [("a.jpg", PHOTO)], "caption": "A caption."}
    assert [download(client, "sheet", *[photo] * count).status_code for count in (5, 9)] == [200, 413]
    in_memory = {"format": "sheet", "stories": [], "file": [encoded(PHOTO)] * 4}
    assert client.post("/api/download", json=in_memory).status_code == 413


@pytest.mark.parametrize(
    ("stories", "status", "reason"),
    [
        ("[", 400, "not valid JSON"),
        ("[]", 422, "`stories`"),
        ('[{"photos": [{"name": "a.jpg"}]}]', 422, "`stories.0.photos.0.caption`"),
        ('[{"photos": [{"name": "a.jpg", "caption": " ", "files": [0]}]}]', 422, "caption"),
        ('[{"photos": [{"name": "a.jpg", "caption": "A.", "files": [-1]}]}]', 422, "indices into `file`"),
    ],
)
def test_a_bad_list_is_told_why(client, stories, status, reason):
    reply = client.post("/api/download", data={"format": "corpus", "stories": stories}, files={"file": PHOTO})
    assert reply.status_code == status and reason in reply.json()["error"]


@given(st.text(st.sampled_from("./\\ a:\0\né\ud83d"), max_size=300))
def test_any_name_becomes_one_plain_file_name(given_name):
    name = file_name(given_name)
    assert Path("folder", name).parent == Path("folder") and not name.startswith(".")
    assert 0 < len(name.encode()) <= 200 and not set(name) & set("\\:\0\n") and file_name(name) == name


def test_a_corpus_gives_a_prompt_its_examples_and_can_be_trained_on(client):
    photos = [
        {"files": [(f"{n}.jpg", marked_photo(size))], "caption": f"The desk's caption {n}."}
        for n, size in enumerate([(320, 240), (100, 400)])
    ]
    folder = unpacked(download(client, "corpus", *photos, article=THREE_MARKS)) / "approved"
    assert "The desk's caption" in Prompt(examples=folder).text(text_example("Another story."))
    reader = {"type": "corpus", "path": str(folder)}
    train(tiny_config({"dataset_reader": reader, "trainer.num_epochs": 1}), Path("run"))
    assert Path("run/model.tar.gz").is_file()
