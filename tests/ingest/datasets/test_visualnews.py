import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tell.ingest.datasets import split_run_together
from tests.ingest.ingested import ingest, texts
from tests.ingest.photos.desk import save
from tests.support import outside_cases


def record(number, text="Some text.", has_image=True, **changes):
    image, article = f"./bbc/images/0001/{900 - number}.jpg", f"./bbc/articles/{number}.txt"
    Path("set/origin/bbc/articles").mkdir(parents=True, exist_ok=True)
    if text is not None:
        Path("set/origin", article).write_text(text)
    if has_image:
        save(Path("set/origin", image))
    paths = {"image_path": image, "article_path": article}
    return {"id": number, "caption": f"Photo {number}", "topic": "world", "source": "bbc"} | paths | changes


def write(records, name="data.json"):
    Path("set/origin", name).write_text(json.dumps(records))


@pytest.mark.parametrize(
    "arguments", [["set"], ["set/origin/data.json"], ["set/origin/bbc", "set/origin/data.json"]]
)
def test_photos_of_one_story_are_joined(tell, arguments):
    windows = record(3, "It opened.It rained.", image_path=".\\bbc\\images\\0001\\897.jpg")
    write([record(1, "It opened.It rained."), record(2), windows])
    ingested = ingest(tell, *arguments)
    first, _ = ingested.articles
    assert (texts(first), first.extra) == (["It opened.", "It rained."], {"source": "bbc", "topic": "world"})
    assert sorted(photo.id for _, photo in first.photos()) == ["1", "3"] and not ingested.rejected
    for photo in ingested.photos:
        assert photo.caption == f"Photo {photo.id}"
        assert (
            photo.path.read_bytes()
            == Path(f"set/origin/bbc/images/0001/{900 - int(photo.id)}.jpg").read_bytes()
        )


def test_what_is_missing_is_listed(tell):
    Path("private.txt").write_text("Not news.")
    outside = [
        record(5, article_path="../../private.txt"),
        record(6, article_path=str(Path("private.txt").absolute())),
    ]
    write([record(1), record(2, None), record(3, "Other.", False), record(4, caption=" "), *outside, None])
    ingested = ingest(tell, "set")
    assert [(photo.id, bool(photo.path)) for photo in ingested.photos] == [("1", True), ("3", False)]
    reasons = ["missing article", "missing image", "no caption", *["malformed record"] * 3]
    assert ingested.reasons == {f"data.json '{number}'": each for number, each in enumerate(reasons, start=2)}

    record(3, "Other.")
    again = ingest(tell, "set")
    assert [(photo.id, bool(photo.path)) for photo in again.photos] == [("1", True), ("3", True)]
    assert "data.json '3'" not in again.reasons


def test_a_file_named_for_a_split_gives_it(tell):
    write({"1": record(1)}, "val.json")
    write([record(2, "Other.", split="test")], "more.json")
    ingested = ingest(tell, "set/origin/val.json", "set/origin/more.json")
    assert [each.split for each in ingested.articles] == ["valid", "test"]


@pytest.mark.parametrize(
    "parts",
    [
        ["He left in 2013.", "I stayed."],
        ['He said: "Go on."', '"No," she said.', '"Why?"', "A pause."],
        ["The U.S.Army, bbc.co.uk and Mr. Lee paid 3.5m."],
    ],
)
def test_paragraphs_are_restored(parts):
    assert split_run_together("".join(parts)) == parts


@given(st.text('abAI ."”“?', max_size=30))
def test_splitting_loses_nothing(text):
    assert "".join(split_run_together(text)) == " ".join(text.split())


@pytest.mark.parametrize("path", outside_cases("formats/visualnews*/data.json"))
@pytest.mark.parametrize("as_folder", [False, True])
def test_every_real_record_is_stored_or_listed(tell, path, as_folder):
    expected = {}
    for each in json.loads(path.read_bytes()):
        for kind in ("image", "article"):
            if not (path.parent / each[f"{kind}_path"]).exists():
                expected[f"data.json '{each['id']}'"] = f"missing {kind}"
    ingested = ingest(tell, path.parent if as_folder else path)
    assert ingested.reasons == expected
    assert len(ingested.photos) == len(json.loads(path.read_bytes())) - [*expected.values()].count(
        "missing article"
    )


def test_an_archive_that_was_unpacked_with_its_own_top_folder(tell):
    write([record(1)])
    Path("set/origin/origin").mkdir()
    Path("set/origin/bbc").rename("set/origin/origin/bbc")
    ingested = ingest(tell, "set/origin/data.json")
    assert ingested.photos[0].path.is_file() and not ingested.rejected
