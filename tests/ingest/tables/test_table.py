"""The layouts of the hub's data sets, and a desk's sheet of photos to caption."""

import json
from datetime import datetime
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from tell.ingest import Job, Rejection
from tell.ingest.tables.table import is_sheet, read_sheet
from tests.ingest.support import articles, captions, photo, photos_of, rejections, story, write_table
from tests.support import record, write_corpus

NUMBERS = {"train": range(6), "validation": range(6, 8), "test": range(8, 10)}
BY_SPLIT = {f"Scene {n}.": name.removesuffix("ation") for name, numbers in NUMBERS.items() for n in numbers}


@pytest.fixture
def ingest(tell):
    return lambda *sources: tell("ingest", *sources, "-o", "corpus", "--no-download", "--json")


def by_split():
    return {x["caption"]: x.get("split") or each["split"] for each in articles() for x in photos_of(each)}


def write(file, rows):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    if file.endswith(".csv"):
        write_table(rows, file)
    elif file.endswith(".parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), file)
    else:
        Path(file).write_text("".join(json.dumps(row) + "\n" for row in rows))


def embedded(number, name=None):
    return {"bytes": photo(f".made/{number}.png", number).read_bytes(), "path": name}


def image_folder(table, caption="caption"):
    """Each split's folder has the same file names."""
    for split, numbers in NUMBERS.items():
        names = {n: photo(f"ds/{split}/{place}.png", n).name for place, n in enumerate(numbers)}
        rows = [{"file_name": names[n], caption: f"Scene {n}.", "article": f"Story {n}."} for n in numbers]
        write(f"ds/{split}/{table}", rows)


@pytest.mark.parametrize("table", ["metadata.jsonl", "metadata.csv", "metadata.parquet", "captions.csv"])
@pytest.mark.parametrize("sources", [["ds"], [f"ds/{split}" for split in NUMBERS]])
def test_an_image_folder_keeps_its_splits(ingest, table, sources):
    image_folder(table)
    for source in sources:
        assert "warning" not in ingest(source).err
    assert by_split() == BY_SPLIT
    assert len(list(Path("corpus/images").rglob("*.png"))) == 10


def test_one_table_above_the_splits_folders(ingest):
    rows = [
        {"file_name": f"{split}/{photo(f'ds/{split}/{n}.png', n).name}", "text": f"Scene {n}."}
        for split, numbers in NUMBERS.items()
        for n in numbers
    ]
    write("ds/metadata.csv", rows)
    assert "no column for the story" in ingest("ds").err
    assert by_split() == BY_SPLIT and all(len(each["body"]) == 1 for each in articles())


def test_text_is_the_caption_beside_an_article(ingest):
    image_folder("metadata.jsonl", caption="text")
    ingest("ds/test/metadata.jsonl")
    assert [[x.get("text") or x["caption"] for x in each["body"]] for each in articles()] == [
        [f"Scene {n}.", f"Story {n}."] for n in (8, 9)
    ]


def test_a_table_is_in_the_split_of_its_name_only_beside_another(ingest):
    ingest(write_table([story(number) for number in range(10)], "test.csv"))
    assert set(by_split().values()) == {"train", "valid", "test"}
    ingest(write_table([story(20)], "news_train.csv"), write_table([story(0, date="2019-01-01")], "val.csv"))
    assert by_split()["Scene 20."] == "train"


@pytest.mark.parametrize("name", ["../../private.png", "ABSOLUTE"])
def test_a_data_set_cannot_name_the_users_other_files(ingest, name):
    name = name.replace("ABSOLUTE", str(photo("private.png").absolute()))
    write("ds/train/metadata.jsonl", [{"file_name": name, "caption": "Mine.", "article": "A story."}])
    assert ingest("ds").code == 1 and [reason for _, reason in rejections()] == ["missing image"]


@pytest.mark.parametrize("has_article", [True, False])
def test_img2datasets_folders(ingest, has_article):
    for n in range(4):
        stem = photo(f"out/0000{n // 2}/{n:09}.jpg", n).with_suffix("")
        row = {
            "caption": f"Scene {n}.",
            "url": f"https://example.com/{n}.jpg",
            "key": stem.name,
            "status": "success",
        }
        stem.with_suffix(".json").write_text(
            json.dumps(row | ({"article": f"Story {n}."} if has_article else {}))
        )
        stem.with_suffix(".txt").write_text(row["caption"])
        write(f"out/0000{n // 2}.parquet", [row])
    assert "leaves out" not in ingest("out").err and rejections() == []
    assert captions() == [[f"Scene {n}."] for n in range(4)]
    image, *text = articles()[3]["body"]
    assert image["url"] == "https://example.com/3.jpg" and "path" in image and "key" not in articles()[3]
    assert text == [{"type": "paragraph", "text": "Story 3."}] * has_article


@pytest.mark.parametrize("pattern", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet"])
def test_parquet_with_images_inside(ingest, pattern):
    for split, numbers in NUMBERS.items():
        rows = [
            {"id": place, "image": embedded(n, f"{n}.png" if n else None), "caption": f"Scene {n}."}
            | {"article": f"Story {n}.", "date": datetime(2020, 1, 1 + n, 9), "meta": {"desk": "Arts"}}
            for place, n in enumerate(numbers)
        ]
        write(f"ds/{pattern.format(split)}", rows)
    Path("ds/README.md").write_text("A data set.")
    ingest("ds")
    assert by_split() == BY_SPLIT and rejections() == []
    article = next(each for each in articles() if each["date"] == "2020-01-04")
    (image,) = photos_of(article)
    assert Path("corpus", image["path"]).read_bytes() == embedded(3)["bytes"]
    assert (image["original_file"], article["meta_desk"]) == ("3.png", "Arts")
    assert ingest("ds").json["already_stored"] == 10 and not Path("corpus/.ingest").exists()


def test_parquet_with_lists_and_bad_images(ingest):
    broken = {"bytes": b"No picture.", "path": "x.png"}
    cells = [
        ([embedded(1), embedded(2)], ["One.", "Two."]),
        ([embedded(3)], ["First.", "Second."]),
        ([broken], ["X."]),
    ]
    write(
        "a.parquet", [{"images": images, "captions": texts, "article": f"{texts}"} for images, texts in cells]
    )
    ingest("a.parquet")
    assert captions() == [["One.", "Two."], ["First."]]
    assert rejections() == [("a.parquet, row 3", "unreadable image")]


def test_an_article_in_two_splits_takes_a_correction_in_one(ingest):
    def shard(split, number, caption):
        write(
            f"ds/{split}-0.parquet", [{"image": embedded(number), "caption": caption, "article": "One text."}]
        )

    shard("train", 1, "One."), shard("test", 2, "Two.")
    ingest("ds")
    shard("train", 1, "Corrected.")
    assert ingest("ds").json["updated"] == 1
    assert by_split() == {"Corrected.": "train", "Two.": "test"}


@pytest.mark.parametrize("source", ["ds", "ds/data/train-0.parquet"])
def test_a_parquet_file_that_cannot_be_used_is_named(ingest, source):
    write("ds/data/train-0.parquet", [{"pixels": embedded(1), "label": "A cat."}])
    assert "--columns image=NAME,caption=NAME" in ingest(source).err
    Path("ds/data/train-0.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "train-0.parquet is not a whole Parquet file" in ingest(source).err


def test_a_sheet_gives_each_photo_its_own_hints():
    files = [photo(f"photos/{n}.png", n) for n in range(3)]
    rows = [
        {
            "story": "One.\n[photo]\nTwo.",
            "image": "0.png",
            "names": "Tom Okafor, Ann Lee",
            "date": "1 June 2019",
        },
        {"story": "One.\n[photo]\nTwo.", "image": "1.png", "place": "Leeds", "date": "last Friday"},
        {"image": "2.png", "names": "Lee, Ann; Bo Chen"},
        {"story": "Three.", "image": "gone.png"},
    ]
    first, second, bad = read_sheet(Path(write_table(rows)), Job())
    photos = [photo for found in (first, second) for _, photo in found.article.photos()]
    assert [(each.path, each.extra["file"]) for each in photos] == [(file, file.name) for file in files]
    assert [each.extra["hints"] for each in photos] == [
        {"names": ["Tom Okafor", "Ann Lee"], "date": "2019-06-01"},
        {"place": "Leeds", "date": "last Friday"},
        {"names": ["Lee, Ann", "Bo Chen"]},
    ]
    assert (first.article.texts(), second.article.texts()) == (("One.", None, None, "Two."), (None,))
    assert isinstance(bad, Rejection) and bad.reason == "missing image"


def test_a_corpus_is_no_sheet():
    write("rows.jsonl", [{"body": "A story.", "image": "a.png"}])
    assert is_sheet(Path("rows.jsonl")) and not is_sheet(
        write_corpus(Path("old"), [record()]) / "articles.jsonl"
    )
