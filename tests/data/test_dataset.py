import gzip
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tell.common import DataError, TellError, fingerprints
from tell.data import images as image_checks
from tell.data.article import article_from_json, article_to_json
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.data.example import LeadWindow
from tell.data.readers import CorpusReader
from tests.support import record, write_corpus


def scan(folder, *splits):
    return Scan(Corpus(folder), LeadWindow(), splits or ["train"])


def references(dataset):
    return [reference for _, reference in dataset]


def test_bad_items_are_named_by_line_and_counted_by_reason(tmp_path, caplog):
    write_corpus(
        tmp_path,
        [
            record("good"),
            '{"body": [',
            "",
            record(path="gone.png"),
            record(path="cut.jpg"),
            record(caption=None),
            {"body": [{"type": "paragrap"}]},
            record(split="trian"),
            record(""),
        ],
    )
    Image.effect_noise((99, 99), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:2000])
    found = scan(tmp_path)
    assert references(found.require("train")) == ["good", ""]
    assert found.skips.counts == {
        "malformed line": 2,
        "missing image": 1,
        "unreadable image": 1,
        "no caption": 1,
        "unknown split": 1,
    }
    for expected in (
        ":2: malformed line",
        ":4: missing image",
        ":5: unreadable image",
        "Did you mean 'paragraph'",
    ):
        assert expected in caplog.text
    assert "articles.jsonl: Skipped 6 (malformed line: 2" in caplog.text


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "Add articles"),
        ([record(path="gone.png")], "missing image: 1"),
        ([record(split="test")], r"other splits \(test: 1\)"),
    ],
)
def test_nothing_usable_is_an_error_that_says_why(tmp_path, records, message):
    with pytest.raises(DataError, match=message):
        scan(write_corpus(tmp_path, records)).require("train")


def test_a_compressed_file_is_refused_before_it_is_read_line_by_line():
    Path("dump.gz").write_bytes(gzip.compress(json.dumps(record()).encode()))
    with pytest.raises(DataError, match="is compressed, or is a database dump"):
        Corpus(Path("dump.gz"))


def test_a_photos_own_split_wins_and_spellings_agree(tmp_path):
    mixed = record("a", split="train")
    mixed["body"].append({"type": "image", "path": "a.png", "caption": "b", "split": "Val"})
    found = scan(write_corpus(tmp_path, [mixed, record("c")]), "train", "valid")
    assert (references(found.dataset("train")), references(found.dataset("valid"))) == (["a", "c"], ["b"])


def test_an_example_holds_no_caption_of_any_photo(tmp_path):
    article = record("SECRET one")
    article["body"].append({"type": "image", "path": "a.png", "caption": "SECRET two", "credit": "SECRET"})
    for example, reference in scan(write_corpus(tmp_path, [article])).require("train"):
        assert "SECRET" in reference
        assert "SECRET" not in repr(example) + example.passage.text


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\n\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_corpus_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    file = write_corpus(tmp_path, [record("Zoë’s café"), record("two", path=".\\a.png")]) / "articles.jsonl"
    file.write_bytes(file.read_text("utf-8").replace("\n", newline).encode(encoding))
    assert references(scan(tmp_path).require("train")) == ["Zoë’s café", "two"]


def test_line_separators_and_half_emoji_stay_in_their_line(tmp_path):
    write_corpus(tmp_path, [record("a\u2028b"), json.dumps(record("c\ud83d"))])
    assert references(scan(tmp_path).require("train")) == ["a\u2028b", "c\ufffd"]


def test_a_corpus_that_changes_under_a_run_is_noticed(tmp_path):
    dataset = scan(write_corpus(tmp_path, [record("one")])).require("train")
    write_corpus(tmp_path, [record("two")])
    with pytest.raises(DataError, match="changed while in use"):
        dataset[0]


def test_an_image_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    decoded = []
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", -(10**9))
    monkeypatch.setattr(image_checks, "load_image", decoded.append)
    write_corpus(tmp_path, [record()])
    first, again = (scan(tmp_path).require("train")[0].example.image.digest for _ in range(2))
    assert first == again and len(decoded) == 1
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "a.png")
    assert scan(tmp_path).require("train")[0].example.image.digest != first


def test_a_newer_corpus_is_refused(tmp_path):
    (write_corpus(tmp_path, [record()]) / "corpus.json").write_text(
        '{"format": "tell-corpus", "version": 99}'
    )
    with pytest.raises(TellError, match="version 99"):
        Corpus(tmp_path)


def test_unknown_keys_are_kept(tmp_path):
    source = record(path=str(tmp_path / "a.png"), source="wire", tags=[1])
    source["body"][1]["width"] = 64
    (article,) = CorpusReader(write_corpus(tmp_path, [source])).read()
    assert article_to_json(article) == source


scalars = (
    st.none() | st.integers() | st.sampled_from(["paragraph", "image", "a"]) | st.lists(st.none(), max_size=1)
)
items = st.dictionaries(st.sampled_from(["type", "text", "path", "caption", "id", "other"]), scalars)


@given(
    st.fixed_dictionaries({"body": st.lists(items | scalars, max_size=2)}, optional={"title": scalars})
    | scalars
)
def test_any_record_is_refused_cleanly_or_survives_a_round_trip(source):
    try:
        article = article_from_json(source, Path())
    except DataError:
        return
    assert article_from_json(article_to_json(article), Path()) == article


def test_an_image_that_changes_under_a_run_is_noticed(tmp_path):
    example, _ = scan(write_corpus(tmp_path, [record()])).require("train")[0]
    Image.new("RGB", (9, 9), "blue").save(tmp_path / "a.png")
    with pytest.raises(DataError, match="changed while in use"):
        example.image.load()


def test_checking_images_needs_no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TELL_CACHE", str(write_corpus(tmp_path, [record()]) / "a.png"))
    assert len(scan(tmp_path).require("train")) == 1
