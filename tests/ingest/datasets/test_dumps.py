import shutil
from pathlib import Path

import pytest

from tests.data.release_support import reader, write_folder
from tests.ingest.ingested import ingest, texts
from tests.original_data import make_collections, write_archive, write_release
from tests.support import outside_cases


def seen(articles):
    """What a model and its scoring can see."""

    def photo_of(article, position, photo):
        features = {name: each and each.load().tobytes() for name, each in photo.features.items()}
        return position, photo.caption, photo.split or article.split, photo.path.read_bytes(), features

    return [
        (each.id, each.title, texts(each), [photo_of(each, *p) for p in each.photos()]) for each in articles
    ]


@pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])
def test_a_dump_gives_what_its_reader_does(tell, tmp_path, dataset):
    dump, images = write_release(tmp_path / "download", dataset, articles=4)
    expected = seen(reader(dataset, images, path=dump).read())
    assert any(photo[-1]["faces"] and photo[-1]["objects"] for each in expected for photo in each[-1])
    ingested = ingest(tell, dump)
    assert seen(ingested.articles) == expected and not ingested.rejected
    assert seen(ingest(tell, dump.parent).articles) == expected


@pytest.mark.parametrize("place", ["dump", "dump/copy", "dump/copy/articles.bson.gz"])
@pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])
def test_a_dumps_folder_under_another_name(tell, dataset, place):
    write_folder(Path("dump"), "copy", make_collections(dataset, Path("pictures"), 3), gzipped=True)
    photos = ingest(tell, "pictures", place).photos
    assert len(photos) == 6 and all(
        each.path and each.caption and "objects" in each.features for each in photos
    )


def test_what_the_converter_leaves_out_is_listed(tell):
    collections = make_collections("goodnews", Path("images"), 3)
    lost, splits = collections["articles"].pop(), collections["splits"]
    splits[0]["split"], splits[2]["facenet_details"] = "restval", {"embeddings": [[1.0]]}
    ingested = ingest(tell, write_archive(Path("news.archive"), "goodnews", collections, gzipped=False))
    assert len(ingested.photos) == 2
    assert ingested.reasons == {
        f"news.archive splits '{splits[0]['_id']}'": "photo in no split",
        f"news.archive splits '{splits[2]['_id']}'": "malformed document",
        f"news.archive splits '{lost['_id']}_0'": "photo without its article",
        f"news.archive splits '{lost['_id']}_1'": "photo without its article",
    }


def test_without_its_images_a_photo_keeps_its_url_and_features(tell):
    write_archive(Path("nytimes.gz"), "nytimes", make_collections("nytimes", Path("away"), 2))
    shutil.rmtree("away")
    ingested = ingest(tell, "nytimes.gz")
    assert [(each.path, bool(each.url), "faces" in each.features) for each in ingested.photos] == [
        (None, True, True)
    ] * 4
    assert "--images" in ingested.err


def test_a_truncated_dump_stores_nothing(tell, tmp_path):
    dump, _ = write_release(tmp_path, "nytimes", articles=2)
    dump.write_bytes(dump.read_bytes()[:-200])
    ingested = ingest(tell, dump, code=1)
    assert "is truncated" in ingested.err and not ingested.articles


def test_a_dump_of_something_else_says_what_it_holds(tell):
    write_archive(Path("shop.gz"), "shop", {"articles": [{"price": 3}], "orders": []})
    assert (
        "holds no news: it is a MongoDB dump of shop.articles, shop.orders"
        in ingest(tell, "shop.gz", code=1).err
    )
    assert not Path("corpus").exists()


@pytest.mark.parametrize("path", [*outside_cases("formats/mongo/*"), *outside_cases("formats/mongo")])
def test_real_dumps_that_hold_no_news(tell, path):
    assert "holds no news: it is a MongoDB dump of" in ingest(tell, path, code=1).err
