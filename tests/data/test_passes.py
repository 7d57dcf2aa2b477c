"""What is cached about a large corpus is used, and is never stale."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tell.common import DataError, fingerprints
from tell.config import Configurable, build
from tell.data import Article, Paragraph, corpus, passes
from tell.data import images as image_checks
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.data.example import LeadWindow, Window
from tell.data.readers import CorpusReader, cache_corpus
from tell.encoders.encoder import PrecomputedEncoder
from tell.training.workflow import train
from tests.support import record, tiny_config, write_corpus


@pytest.fixture(autouse=True)
def parsed(tmp_path, monkeypatch):
    """Makes every corpus large and every file settled, with no spot checks. Gives the lines parsed."""
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(corpus, "_LARGE_BYTES", 0)
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", -(10**9))
    monkeypatch.setattr(passes, "_SPOT_CHECKS", 0)
    lines, parse = [], Corpus.parse
    monkeypatch.setattr(Corpus, "parse", lambda self, raw: lines.append(raw) or parse(self, raw))
    return lines


def scan(folder, window=None):
    return Scan(Corpus(folder), window or LeadWindow(), ["train", "valid"])


def test_a_second_scan_reads_no_line_and_reports_the_same(tmp_path, parsed, caplog):
    write_corpus(tmp_path, [record(), record(path="gone.png"), "{", record(split="test")])
    first, said = scan(tmp_path), caplog.messages
    parsed.clear()
    caplog.clear()
    second = scan(tmp_path)
    assert not parsed and caplog.messages == said
    assert second.skips.counts == {"missing image": 1, "malformed line": 1}
    assert second.require("train").fingerprint() == first.require("train").fingerprint()
    with pytest.raises(DataError, match="test: 1"):
        second.require("valid")


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: (folder / "a.png").unlink(),
        lambda folder: Image.new("RGB", (9, 9)).save(folder / "a.png"),
        lambda folder: Image.new("RGB", (9, 9)).save(folder / "gone.png"),
        lambda folder: (folder / "articles.jsonl").write_text('{"body": []}'),
    ],
)
def test_a_change_to_any_file_is_seen(tmp_path, change):
    before = scan(write_corpus(tmp_path, [record(), record(path="gone.png")])).dataset("train").fingerprint()
    change(tmp_path)
    assert scan(tmp_path).dataset("train").fingerprint() != before


def test_a_passing_failure_to_read_an_image_is_not_remembered(tmp_path, monkeypatch):
    def fail(path):
        raise DataError("input/output error")

    with monkeypatch.context() as patch:
        patch.setattr(image_checks, "load_image", fail)
        assert not scan(write_corpus(tmp_path, [record()])).dataset("train")
    assert len(scan(tmp_path).dataset("train")) == 1


def test_a_file_that_may_still_be_changing_is_not_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "SETTLING_NANOSECONDS", 10**12)
    passes.cached_pass("key", lambda watch: watch.add(tmp_path) or {"value": np.ones(1)})
    assert passes.cached_pass("key", lambda watch: {"value": np.zeros(1)})["value"] == 0


def test_a_damaged_or_unusable_cache_only_costs_time(tmp_path, monkeypatch):
    scan(write_corpus(tmp_path, [record()]))
    (file,) = (tmp_path / "cache").glob("passes*")
    file.write_bytes(file.read_bytes().replace(b'"found"', b'"fiend"'))
    assert len(scan(tmp_path).dataset("train")) == 1
    file.write_bytes(file.read_bytes()[:200])
    assert len(scan(tmp_path).dataset("train")) == 1
    monkeypatch.setenv("TELL_CACHE", str(tmp_path / "a.png"))
    assert len(scan(tmp_path).dataset("train")) == 1


def test_a_measure_is_kept_for_each_window(tmp_path, parsed):
    def lengths(words):
        dataset = scan(tmp_path, LeadWindow(words, "goodnews")).dataset("train")
        return dataset.measure("Lengths", None, lambda each, _: len(each.example.passage.text), int).tolist()

    write_corpus(tmp_path, [record(text="a b c")])
    assert (lengths(1), lengths(2)) == ([1], [3])
    parsed.clear()
    assert lengths(1) == [1] and not parsed


def test_stored_features_are_checked_again_only_when_they_change(tmp_path, parsed):
    article = record()
    article["body"][1]["features"] = {"x": "x.npy"}
    np.save(tmp_path / "x.npy", np.ones((1, 3)))
    dataset = scan(write_corpus(tmp_path, [article])).dataset("train")
    PrecomputedEncoder("x", 3).extractor.check_data([dataset])
    parsed.clear()
    PrecomputedEncoder("x", 3).extractor.check_data([dataset])
    assert not parsed
    with pytest.raises(DataError, match="expects"):
        PrecomputedEncoder("x", 4).extractor.check_data([dataset])
    np.save(tmp_path / "x.npy", np.full((2, 3), np.nan))
    with pytest.raises(DataError, match="not finite"):
        PrecomputedEncoder("x", 3).extractor.check_data([dataset])


def test_a_readers_unchanged_articles_are_not_scanned_again(tmp_path, parsed):
    articles = list(CorpusReader(write_corpus(tmp_path, [record()])).read())
    scan(cache_corpus(articles).folder)
    parsed.clear()
    assert len(scan(cache_corpus(articles).folder).dataset("train")) == 1 and not parsed


def test_a_second_run_reads_at_most_what_it_trains_on_and_gets_the_same_loss(tmp_path, parsed):
    folder = write_corpus(tmp_path / "corpus", [record("word " * n) for n in range(1, 9)])
    changes = {"trainer.num_examples": 2, "trainer.sample_captions": 0}
    config = tiny_config({"dataset_reader": {"type": "corpus", "path": str(folder)}} | changes)
    first = train(config, tmp_path / "first")
    parsed.clear()
    assert train(config, tmp_path / "second")["training_loss"] == first["training_loss"]
    assert len(parsed) <= 2


def words(dataset, each=lambda labelled, _: labelled.example.passage.text.encode()):
    (column,) = dataset.columns("Words", [passes.Measure("words", each)])
    return [column.row(index) for index in range(len(dataset))]


def test_an_interrupted_pass_goes_on_at_its_block(tmp_path, parsed, monkeypatch):
    monkeypatch.setattr(passes, "_BLOCK_SIZE", 2)
    texts = ["a", "", "ccc", "stop", "e"]
    write_corpus(tmp_path, [record(text=text) for text in texts])

    def stopping(labelled, _):
        if labelled.example.passage.text == "stop":
            raise KeyboardInterrupt
        return labelled.example.passage.text.encode()

    with pytest.raises(KeyboardInterrupt):
        words(scan(tmp_path).dataset("train"), stopping)
    parsed.clear()
    assert words(scan(tmp_path).dataset("train")) == [text.encode() for text in texts]
    assert len(parsed) == 3


def test_a_slow_pass_over_a_small_corpus_is_remembered(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "_LARGE_BYTES", 10**9)
    write_corpus(tmp_path, [record(text="a")])
    words(scan(tmp_path).dataset("train"))
    assert words(scan(tmp_path).dataset("train"), lambda *_: b"again") == [b"again"]
    monkeypatch.setattr(passes, "_SLOW_SECONDS", -1)
    words(scan(tmp_path).dataset("train"))
    assert words(scan(tmp_path).dataset("train"), lambda *_: b"again") == [b"a"]


def test_a_spot_check_sees_a_change_that_no_key_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "_SPOT_CHECKS", 8)
    words(scan(write_corpus(tmp_path, [record()])).dataset("train"))
    assert words(scan(tmp_path).dataset("train"), lambda *_: b"changed") == [b"changed"]


@pytest.mark.parametrize("named", ["lists/stop.txt", "lists"])
def test_an_edit_to_a_file_that_a_part_names_is_seen(tmp_path, named):
    class Without(Window):
        def __init__(self, path: Path):
            self._word = (path / "stop.txt" if path.is_dir() else path).read_text()

        def select(self, article, position):
            text = article.body[0].text.replace(self._word, "")
            return LeadWindow().select(Article([Paragraph(text)]), 0)

    Window.register("without", exist_ok=True)(Without)
    write_corpus(tmp_path, [record(text="ab")])
    Path("lists").mkdir()
    for word, left in (("a", b"b"), ("b", b"a")):
        Path("lists/stop.txt").write_text(word)
        window = build(Window, {"type": "without", "path": named})
        assert words(scan(tmp_path, window).dataset("train")) == [left]


def test_a_part_counts_by_its_config_however_it_keeps_that():
    class Without(Configurable):
        def __init__(self, words: list[str]):
            self._words = set(words)

    parts = [build(Without, {"words": words}) for words in ([], ["Advertisement"], [])]
    parts[2]._calls = 1
    plain, changed, used = map(fingerprints.settings_digest, parts)
    assert plain == used != changed
