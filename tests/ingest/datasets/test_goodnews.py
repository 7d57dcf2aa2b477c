import json
from pathlib import Path

import pytest

from tests.ingest.ingested import ingest, texts
from tests.ingest.photos.desk import save
from tests.support import outside_cases

A, B, C = ("a" * 24, "b" * 24, "c" * 24)
ARTICLES = {
    A: {
        "images": {"10": "Ten.", "0": "\n<b>Zero</b> &amp; more. [1]\n", "2": "\n\n"},
        "headline": {"main": "A fair"},
        "abstract": None,
        "article_url": "https://example.com/2016/12/13/world/fair.html",
        "article": "It opened.\n\nIt rained.",
    },
    B: {"images": {"1": "One.", "3": "Three."}, "article": "No headline.", "headline": {}},
}


def write(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(value))


@pytest.fixture
def pictures():
    """Their bytes by name. One is missing, and one has no caption."""
    write("raw/captioning_dataset.json", ARTICLES)
    names = [f"{A}_0", f"{A}_1", f"{A}_2", f"{A}_10", f"{B}_3"]
    return {name: save(f"raw/images/{name}.jpg").read_bytes() for name in names}


@pytest.mark.parametrize("arguments", [["raw"], ["raw/captioning_dataset.json"], ["raw/images", "raw"]])
def test_captions_and_images_pair_by_key(tell, pictures, arguments):
    ingested = ingest(tell, *arguments)
    captions = {f"{A}_0": "Zero & more.", f"{A}_2": "", f"{A}_10": "Ten.", f"{B}_3": "Three."}
    assert [(each.id, each.caption) for each in ingested.photos] == list(captions.items())
    assert all(each.path.read_bytes() == pictures[each.id] for each in ingested.photos)
    first, second = ingested.articles
    assert (first.id, first.title, first.date, texts(first)) == (
        A,
        "A fair",
        "2016-12-13",
        ["It opened.", "It rained."],
    )
    assert second.title is None
    assert ingested.reasons == {f"captioning_dataset.json '{B}_1'": "missing image"}


@pytest.mark.parametrize("flag", [[], ["--images"]])
def test_a_renamed_file_with_its_images_elsewhere(tell, pictures, flag):
    Path("raw/images").rename("elsewhere")
    Path("raw/captioning_dataset.json").rename("raw/sample.json")
    assert len(ingest(tell, "raw/sample.json", *flag, "elsewhere").photos) == 4


def test_splits_and_urls_join_by_key(tell, pictures):
    write("raw/img_splits.json", {f"{B}_1": "test", f"{A}_10": "val", f"{A}_0": "train", f"{C}_0": "train"})
    write("raw/img_urls_all.json", {B: {"0": "http://127.0.0.1/0.jpg", "1": "http://127.0.0.1/1.jpg"}})
    ingested = ingest(tell, "raw")
    assert [(each.id, each.split, each.url, bool(each.path)) for each in ingested.photos] == [
        (f"{A}_0", "train", None, True),
        (f"{A}_10", "valid", None, True),
        (f"{B}_1", "test", "http://127.0.0.1/1.jpg", False),
    ]
    assert ingested.reasons == {
        f"captioning_dataset.json '{A}_2'": "photo in no split",
        f"captioning_dataset.json '{B}_0'": "no caption",
        f"captioning_dataset.json '{B}_3'": "photo in no split",
        f"img_splits.json '{C}_0'": "missing article",
    }


def test_bad_records_cost_only_themselves(tell, pictures):
    bad = {
        "null": None,
        "empty": {"article": None, "images": {"0": "A."}},
        "bare": {"article": "A.", "images": {}},
    }
    write(
        "raw/captioning_dataset.json", bad | {"..": {"article": "A.", "images": {"/0": "A."}}, A: ARTICLES[A]}
    )
    ingested = ingest(tell, "raw")
    assert [each.id for each in ingested.articles] == [A]
    reasons = ["malformed article", "missing article", "no photo", "malformed article"]
    assert [each["reason"] for each in ingested.rejected] == reasons


def test_a_download_that_broke_off_says_so(tell):
    Path("captioning_dataset.json").write_text(json.dumps(ARTICLES)[:50])
    assert "captioning_dataset.json is cut short" in ingest(tell, "captioning_dataset.json", code=1).err


@pytest.mark.parametrize("path", outside_cases("formats/goodnews*/captioning_dataset.json"))
def test_real_records(tell, path):
    records = json.loads(path.read_bytes())
    expected = {
        f"{key}_{i}": text.strip() for key, each in records.items() for i, text in each["images"].items()
    }
    ingested = ingest(tell, path)
    assert {each.id: each.caption for each in ingested.photos} == expected
    for photo in ingested.photos:
        assert photo.path.read_bytes() == (path.parent / "images" / f"{photo.id}.jpg").read_bytes()
    ingest(tell, path.parent, output="from-folder")
    assert Path("from-folder/articles.jsonl").read_bytes() == Path("corpus/articles.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("place", "more"),
    [
        ("raw/images/images", []),
        ("raw/goodnews/resized", []),
        ("own/top", ["own"]),
        ("own/top", ["--images", "own"]),
    ],
)
def test_an_archive_that_was_unpacked_with_its_own_top_folder(tell, pictures, place, more):
    Path("raw/images").rename("moved")
    Path(place).parent.mkdir()
    Path("moved").rename(place)
    assert len(ingest(tell, "raw", *more).photos) == 4
