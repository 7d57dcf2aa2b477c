"""What the nytimes and goodnews readers make of the original's documents."""

import json
from collections import Counter
from itertools import count

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tell.common import DataError
from tell.data.dataset import Scan
from tell.data.example import LeadWindow, LocationWindow
from tell.encoders.encoder import PrecomputedEncoder
from tell.text.tokenizer import Tokenizer, Tokens
from tests.data.release_support import content, examples, reader, write_folder
from tests.original_data import make_collections, tags, write_archive

DATA_SETS = pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])


def read(folder, dataset, collections, **keys):
    path = write_archive(folder / "dump.gz", dataset, collections)
    return reader(dataset, folder / "images", path=path, **keys)


def with_images(folder, *stems):
    (folder / "images").mkdir(exist_ok=True)
    for stem in stems:
        Image.new("RGB", (4, 4)).save(folder / "images" / f"{stem}.jpg")
    return folder


@DATA_SETS
def test_every_photo_has_its_own_caption_faces_and_objects(tmp_path, dataset):
    collections = make_collections(dataset, tmp_path / "images", 6)
    objects = {each["_id"]: each["object_features"] for each in collections["objects"]}
    articles, expected = {each["_id"]: each for each in collections["articles"]}, {}
    for each in collections.get("splits", []):
        caption = articles[each["article_id"]]["images"][each["image_index"]]
        expected[each["_id"]] = (each["split"].replace("val", "valid"), caption, each)
    for article in articles.values():
        for each in (article["parsed_section"][index] for index in article.get("image_positions", [])):
            expected[each["hash"]] = (article["split"], each["text"], each)

    source = read(tmp_path, dataset, collections)
    for split in ("train", "valid", "test"):
        found = examples(source, split)
        assert [each.article.id for each, _ in found] == sorted(each.article.id for each, _ in found)
        for example, reference in found:
            key = example.image.path.stem
            *labels, owner = expected.pop(key)
            assert labels == [split, reference]
            faces = owner.get("facenet_details", {}).get("embeddings", [])
            for name, width, values in (("faces", 512, faces), ("objects", 2048, objects.get(key, []))):
                vectors = PrecomputedEncoder(name, width).extractor.read_stored(example)["vectors"]
                assert np.array_equal(vectors, np.array(values, np.float16).reshape(-1, width))
    assert not expected
    assert "PROPN" not in source.corpus().file.read_text()


@DATA_SETS
def test_the_dumps_form_and_order_do_not_matter(tmp_path, dataset):
    collections = make_collections(dataset, tmp_path / "images", 4)
    backwards = {name: documents[::-1] for name, documents in reversed(collections.items())}
    expected = content(read(tmp_path, dataset, collections))
    for path in (
        write_archive(tmp_path / "objects-first", dataset, backwards, gzipped=False, block=99),
        write_folder(tmp_path / "plain", dataset, collections),
        write_folder(tmp_path / "gzipped", dataset, backwards, gzipped=True),
    ):
        assert content(reader(dataset, tmp_path / "images", path=path)) == expected


class Letters(Tokenizer):
    def split(self, text):
        return Tokens([0] * len(text), [])


def original_lead(title, sections, limit):
    items = [title.strip()] if title.strip() else []
    items += [each["text"].strip() for each in sections if each["type"] == "paragraph"]
    past = (n + 1 for n in range(len(items)) if len(" ".join(items[: n + 1]).split()) > limit)
    return "\n".join(items[: next(past, None)]).strip()


def original_location(title, sections, p, limit):
    texts = {index: each["text"] for index, each in enumerate(sections) if each["type"] == "paragraph"}
    k = min(texts, default=len(sections) - 1)
    taken, pieces = [k] if texts else [], len(title.strip())
    for d in count(1):
        for index in (p - d, p + d):
            if index in texts and index > k:
                taken.append(index)
                pieces += len(texts[index])
        if pieces >= limit or (p - d - 1 <= k and p + d + 1 >= len(sections)):
            return "\n".join([title.strip(), *(texts[index] for index in sorted(taken))]).strip()


texts = st.text("ab \n\xa0", max_size=6)
kinds = st.sampled_from(["paragraph", "paragraph", "caption", "unlisted caption", "video"])


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.none() | texts, st.lists(st.tuples(kinds, texts), max_size=9)), max_size=8),
    st.integers(1, 12),
)
def test_nytimes_windows_give_the_originals_text(tmp_path_factory, drawn, limit):
    articles, lead, location = [], [], []
    for number, (title, items) in enumerate([*drawn, ("", [("caption", "a")])]):
        sections = [{"type": kind.split()[-1], "text": text, "hash": "h"} for kind, text in items]
        positions = [index for index, (kind, _) in enumerate(items) if kind == "caption"]
        article = {"_id": str(number), "split": "test", "headline": {} if title is None else {"main": title}}
        articles.append(article | {"parsed_section": sections, "image_positions": positions})
        for p in positions:
            if caption := sections[p]["text"].strip():
                lead.append((original_lead(title or "", sections, limit), caption))
                location.append((original_location(title or "", sections, p, limit), caption))
    source = read(with_images(tmp_path_factory.mktemp("windows"), "h"), "nytimes", {"articles": articles})
    for window, expected in ((LeadWindow(limit), lead), (LocationWindow(Letters(), limit), location)):
        assert [
            (each.passage.text, caption) for each, caption in examples(source, "test", window)
        ] == expected


def goodnews_photo(article, index, split):
    return {"_id": f"{article}_{index}", "article_id": article, "image_index": str(index), "split": split}


@settings(max_examples=25)
@given(st.lists(st.tuples(texts, texts, st.booleans(), texts), min_size=1, max_size=9), st.integers(1, 6))
def test_goodnews_windows_give_the_originals_text(tmp_path_factory, drawn, limit):
    articles, expected = [], []
    for number, (title, body, has_title, caption) in enumerate(drawn):
        context = f"{title.strip()}\n\n{body}" if has_title else body
        article = {"_id": str(number), "headline": {"main": title}, "article": "not this"}
        articles.append(article | {"context": context, "images": {"0": "not this", "7": caption}})
        expected.append((" ".join(context.strip().split(" ")[:limit]), caption.strip()))
    splits = [goodnews_photo(each["_id"], 7, "test") for each in articles]
    folder = with_images(tmp_path_factory.mktemp("windows"), *(each["_id"] for each in splits))
    source = read(folder, "goodnews", {"articles": articles, "splits": splits})
    found = examples(source, "test", LeadWindow(limit, "goodnews"))
    assert [(each.passage.text, caption) for each, caption in found] == expected


def test_goodnews_validates_on_the_lowest_ids_and_another_limit_needs_no_dump(tmp_path):
    places = [("b", 0, "val"), ("a", 2, "val"), ("a", 10, "val"), ("a", 0, "train"), ("b", 1, "test")]
    splits = [goodnews_photo(*each) for each in places]
    captions = dict.fromkeys(["0", "1", "2", "10"], "")
    articles = [{"_id": key, "context": "Text.", "images": captions} for key in "ab"]
    with_images(tmp_path, *(each["_id"] for each in splits))
    first = read(tmp_path, "goodnews", {"articles": articles, "splits": splits}, eval_limit=1)
    first.corpus()
    first.path.unlink()
    for limit, expected in ((None, ["a_10", "a_2", "b_0"]), (2, ["a_10", "a_2"]), (1, ["a_10"])):
        source = reader("goodnews", tmp_path / "images", path=first.path, eval_limit=limit)
        scan = Scan(source.corpus(), LeadWindow(), ["train", "valid", "test"])
        ids = [[each.photo.id for each, _ in scan.dataset(split)] for split in ("train", "valid", "test")]
        assert ids == [["a_0"], expected, ["b_1"]] and not scan.skips.counts


def counters(source):
    return json.loads((source.corpus().folder / "name_counters.json").read_text())


def test_nytimes_names_are_counted_in_training_articles_only(tmp_path):
    def article(key, split, title, paragraph, caption):
        sections = [
            {"type": kind, "text": text, "hash": "h", "parts_of_speech": tags(text)}
            for kind, text in (("paragraph", paragraph), ("caption", caption))
        ]
        headline = {"main": title, "parts_of_speech": tags(title)}
        return {"_id": key, "split": split, "headline": headline, "parsed_section": sections}

    articles = [
        article("a", "train", "In Oslo", "Omar met Omar", "Nina waves"),
        article("b", "train", "Oslo", "Nina", "Nina Patel") | {"image_positions": [1]},
        article("c", "valid", "Denver", "Helen", "Grace"),
    ]
    assert counters(read(with_images(tmp_path, "h"), "nytimes", {"articles": articles})) == {
        "caption": {"Nina": 2, "Patel": 1},
        "context": {"Oslo": 2, "Omar": 2, "Nina": 1},
    }


def test_goodnews_counts_once_all_the_names_of_an_article_with_a_training_photo(tmp_path):
    collections = make_collections("goodnews", tmp_path / "images", 3)
    collections["splits"][2]["split"] = "train"  # one of the second article's two photos
    counted = collections["articles"][:2]
    texts = {
        "caption": " ".join(caption for each in counted for caption in each["images"].values()),
        "context": " ".join(each["context"] for each in counted),
    }
    assert counters(read(tmp_path, "goodnews", collections)) == {
        part: Counter(tag["text"] for tag in tags(text) if tag["pos"] == "PROPN")
        for part, text in texts.items()
    }


def test_a_dump_without_tags_or_objects_gives_neither(tmp_path, caplog):
    collections = make_collections("goodnews", tmp_path / "images", 1)
    assert counters(read(tmp_path, "goodnews", collections))
    del collections["objects"]
    for key in ("caption_parts_of_speech", "context_parts_of_speech"):
        del collections["articles"][0][key]
    source = read(tmp_path, "goodnews", collections)
    assert not (source.corpus().folder / "name_counters.json").exists()
    assert "It has no `objects`" in caplog.text
    with pytest.raises(DataError, match="has no 'objects'"):
        PrecomputedEncoder("objects", 2048).extractor.read_stored(examples(source, "train")[0].example)


def test_bad_documents_are_named_and_are_counted_at_every_start(tmp_path, caplog):
    collections = make_collections("nytimes", tmp_path / "images", 6)
    articles = collections["articles"]
    del articles[3]["split"]
    articles[4]["parsed_section"][2]["hash"] = "../elsewhere"
    articles[5]["parsed_section"][2]["facenet_details"] = {"embeddings": [[1.0, 2.0]]}
    collections["objects"][0]["object_features"][0][5] = float("nan")
    source = read(tmp_path, "nytimes", collections)
    assert [each.position for each, _ in examples(source, "train")] == [4]
    assert f"objects '{collections['objects'][0]['_id']}': malformed document" in caplog.text
    caplog.clear()
    reader("nytimes", tmp_path / "images", path=source.path).corpus()
    assert "article in no split: 1, malformed document: 3" in caplog.text


def test_goodnews_photos_without_an_article_or_a_caption_are_counted(tmp_path, caplog):
    collections = make_collections("goodnews", tmp_path / "images", 2)
    del collections["articles"][1], collections["articles"][0]["images"]["1"]
    assert len(examples(read(tmp_path, "goodnews", collections), "train")) == 1
    assert "photo without its article: 2" in caplog.text and "no caption: 1" in caplog.text


@pytest.mark.parametrize("same_name", [False, True])
@pytest.mark.parametrize("write", [write_archive, write_folder])
@pytest.mark.parametrize(
    ("wanted", "given", "title"),
    [("nytimes", "goodnews", "GoodNews"), ("goodnews", "nytimes", "NYTimes800k")],
)
def test_the_other_data_sets_dump_is_named(tmp_path, wanted, given, title, write, same_name):
    collections = make_collections(given, tmp_path / "images", 1)
    path = write(tmp_path / "dump", wanted if same_name else given, collections)
    with pytest.raises(DataError, match=f"(holds|looks like) {title}"):
        reader(wanted, tmp_path / "images", path=path).corpus()


def test_a_database_of_another_name_is_offered(tmp_path):
    path = write_archive(tmp_path / "dump", "nyt", make_collections("nytimes", tmp_path / "images", 1))
    with pytest.raises(DataError, match=r"it has nyt\)\. Correct dataset_reader.database"):
        reader("nytimes", tmp_path / "images", path=path).corpus()
    assert len(examples(reader("nytimes", tmp_path / "images", path=path, database="nyt"), "train")) == 2


def test_a_database_with_no_photo_is_an_error(tmp_path):
    with pytest.raises(DataError, match="no captioned photo"):
        read(with_images(tmp_path, "h"), "nytimes", {"articles": []}).corpus()
