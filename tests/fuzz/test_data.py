"""Corpora, `predict`'s lines, stored features and the release's dumps."""

import gzip
import io
import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import bson
import numpy as np
import pytest

from tell.api.requests import RequestMaker
from tell.api.sources import QuestionReader
from tell.common import DataError
from tell.data import StoredFeature
from tell.data.article import article_to_json
from tell.data.corpus import Corpus
from tell.data.dataset import ALL, Scan
from tell.data.dumps.mongo import Dump, decode_bson
from tell.data.example import LeadWindow
from tell.ingest.stories import StoryReader
from tests.data.release_support import reader, write_folder
from tests.fuzz.mutation import ODD_VALUES, damage_bytes, damage_text, damage_value, fuzz
from tests.original_data import make_collections, write_archive
from tests.support import record, write_corpus

TEXT_VALUES = [*ODD_VALUES, "\ud83d", "a.png", "a.npy", "image", "paragraph"]
BSON_VALUES = [
    *ODD_VALUES,
    b"\xff",
    datetime(1, 1, 1),
    bson.ObjectId(bytes(12)),
    bson.Regex("("),
    bson.MinKey(),
]
BSON_VALUES += [bson.Decimal128("1e6000"), bson.DatetimeMS(2**62), bson.Code("x"), bson.DBRef("a", 1)]
HEADER_PIECES = [
    *"(){}[],:'-\0",
    "0",
    "9" * 30,
    "-1",
    "True",
    "None",
    "O",
    "V8",
    "U1",
    "c8",
    "f16",
    ">f2",
    "1.5",
]


def article():
    each = record(title="A title", id="a", date="2019-06-01", split="train")
    features = {"faces": {"path": "a.npy", "rows": [0, 1]}, "objects": "a.npy"}
    each["body"][1] |= {"features": features, "hints": {"names": ["Ann Lee"], "place": "Leeds"}}
    return each


def damaged_lines(good, random):
    content = "".join(f"{json.dumps(each)}\n" for each in (damage_value(good, random, TEXT_VALUES), good))
    encoded = content.encode(random.choice(["utf-8", "utf-8", "utf-8", "utf-16"]))
    return damage_bytes(encoded, random) if random.random() < 0.25 else encoded


def test_a_corpus():
    folder = write_corpus(Path("corpus"), [])
    np.save(folder / "a.npy", np.ones((2, 3)))

    def attempt(random):
        (folder / "articles.jsonl").write_bytes(damaged_lines(article(), random))
        scan = Scan(Corpus(folder), LeadWindow(), [ALL])
        for example, _ in scan.dataset(ALL):
            example.passage.text.encode()
            json.dumps(article_to_json(example.article))
            for feature in filter(None, example.photo.features.values()):
                feature.load()
        if scan.skips.counts:
            raise DataError(scan.skips.summary())

    fuzz(attempt)


def test_the_lines_that_predict_reads():
    folder = write_corpus(Path("corpus"), [])
    question = {"article": "Some text.", "image": "a.png", "title": "A title", "names": ["Ann Lee"], "id": 1}

    def attempt(random):
        good = random.choice([question, question | {"article": article()}, article()])
        (folder / "articles.jsonl").write_bytes(damaged_lines(good, random))
        for each in QuestionReader(folder, RequestMaker(StoryReader(download=False))):
            json.dumps(each.id, allow_nan=False)
            for photo in each.photos:
                photo.ready(needs_pixels=True)

    fuzz(attempt)


def test_stored_features():
    saved = io.BytesIO()
    np.save(saved, np.arange(24, dtype=np.float32).reshape(2, 3, 4))
    start, header, values = saved.getvalue()[:10], saved.getvalue()[10:128], saved.getvalue()[128:]

    def attempt(random):
        changed = damage_text(header.decode().strip(), random, HEADER_PIECES).encode().ljust(len(header))
        by_header = start + changed[: len(header)] + values
        Path("a.npy").write_bytes(random.choice([by_header, damage_bytes(saved.getvalue(), random)]))
        assert np.isfinite(StoredFeature(Path("a.npy"), random.choice([None, (1, 2)])).load()).all()

    fuzz(attempt)


@pytest.mark.parametrize("form", ["archive", "folder"])
def test_the_bytes_of_a_dump(form):
    collections = {"a": [{"_id": n, "text": "x" * n, "more": [{}]} for n in range(5)], "b": [{"_id": "only"}]}
    if form == "archive":
        file = path = write_archive(Path("dump"), "db", collections, gzipped=False, block=2)
        content = file.read_bytes()
    else:
        path = write_folder(Path("dump"), "db", collections, gzipped=True)
        file = path / "db/a.bson.gz"
        content = gzip.decompress(file.read_bytes())

    def attempt(random):
        inside, outside = damage_bytes(content, random), damage_bytes(gzip.compress(content, mtime=0), random)
        file.write_bytes(random.choice([inside, gzip.compress(inside), gzip.compress(inside), outside]))
        dump = Dump(path, "db", list(collections))
        dump.survey()
        for document in dump.documents(dict.fromkeys(collections, 0)):
            decode_bson(document.raw, path)

    fuzz(attempt)


@pytest.mark.parametrize("dataset", ["nytimes", "goodnews"])
def test_the_documents_of_a_dump(dataset, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)
    collections = make_collections(dataset, Path("images"), articles=1)

    def attempt(random):
        name = random.choice(["articles", *collections])
        first, *others = collections[name]
        damaged = damage_value(first, random, BSON_VALUES)
        try:
            write_archive(Path("dump"), dataset, collections | {name: [damaged, *others]}, gzipped=False)
        except (TypeError, bson.InvalidDocument):
            return  # MongoDB could not have held it
        shutil.rmtree("converted", ignore_errors=True)
        list(reader(dataset, "images", path="dump", corpus_dir="converted").read())

    fuzz(attempt)
