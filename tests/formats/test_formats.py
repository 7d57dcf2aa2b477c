"""Every release opens what every earlier one wrote. If one of these fails, mend the code, not the fixture."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import tell as library
from tell.common.formats import VERSIONS
from tell.data.readers import CorpusReader
from tell.encoders.glove import WordExtractor
from tell.models.archive import read_archive
from tests.faults.results import results
from tests.faults.saved import repack

FOLDERS = sorted(Path(__file__).parent.glob("v*"), key=lambda folder: int(folder.name[1:]))
MANIFESTS = {"corpus": "corpus/corpus.json", "store": "store/store.json", "run": "run/meta.json"}
STORE = "-o", '{"store.path": "store"}'
CAPTION = "--image", "photo.png", "--article", "story.txt"


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name)
def expected(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def test_a_corpus_is_read_whole(tell, expected):
    articles = list(CorpusReader(Path("corpus")).read())
    photos = [photo for article in articles for _, photo in article.photos()]
    assert [each.split for each in articles] == ["train", "train", "valid", "valid", "test", "test"]
    assert {each.body[0].text: each.body[1].caption for each in articles} == expected["captions"]
    assert {(each.date, each.extra["source"]) for each in articles} == {("2020-01-02", "synthetic")}
    assert photos[0].features["faces"].load().tolist() == [[0.5, -1.0]] and photos[1].features == {
        "faces": None
    }
    copied = tell("ingest", "corpus", "-o", "copy", "--json").json
    assert (copied["images"], copied["rejected"]) == (6, 0)


def test_a_store_is_used_and_nothing_is_computed_again(tell, expected, monkeypatch):
    monkeypatch.setattr(WordExtractor, "extract", lambda *_: pytest.fail("it was computed again"))
    before = results(Path("store"))
    outcome = tell("prepare", "run/config.json", *STORE, "--json")
    assert outcome.json["not_stored"] == {"article": 0} and "warning" not in outcome.err
    assert tell("train", "run/config.json", "-s", "run", "-r", *STORE).code == 0
    assert results(Path("store")) == before


def test_a_run_goes_on_from_its_checkpoint_to_the_weights_that_it_got_then(tell, expected):
    outcome = tell("train", "run/config.json", "-s", "run", "-r", "--json")
    assert f"Going on from step {expected['step']}," in outcome.err and "warning" not in outcome.err
    assert outcome.json["best_validation_loss"] == pytest.approx(expected["best_validation_loss"], abs=2e-3)
    # Without the optimiser's state, each of the steps that are left would move a weight by about 0.02.
    then = read_archive(Path("model.tar.gz")).weights
    torch.testing.assert_close(load_file("run/best.safetensors"), then, atol=2e-3, rtol=0)
    assert [step for step, _ in results(Path("run"))["log: step/loss"]] == list(range(1, 41))


def test_a_run_is_evaluated(tell, expected):
    tell("train", "run/config.json", "-s", "run", "-r")
    assert tell("evaluate", "run", "--json").json["ROUGE"] == 1
    lines = map(json.loads, Path("run/generations.jsonl").read_text().splitlines())
    assert [line["generation"] for line in lines] == list(expected["captions"].values())


def test_an_archive_writes_the_captions_that_it_wrote_then(expected, caplog):
    photo = shutil.copy(next(Path("corpus/images").rglob("*.png")), "photo.png")
    for folder in ("corpus", "store", "run"):
        shutil.rmtree(folder)
    model = library.load("model.tar.gz", device="cpu")
    assert {text: model.caption(text, photo).text for text in expected["captions"]} == expected["captions"]
    assert "WARNING" not in caplog.text


def test_the_newest_fixtures_are_of_this_releases_versions():
    stamps = {kind: json.loads((FOLDERS[-1] / name).read_text()) for kind, name in MANIFESTS.items()}
    with tarfile.open(FOLDERS[-1] / "model.tar.gz") as archive:
        stamps["archive"] = json.load(archive.extractfile("meta.json"))
    assert all(stamp["version"] == VERSIONS[kind] for kind, stamp in stamps.items())


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("corpus", "train run/config.json -s new"),
        ("corpus", "prepare run/config.json"),
        ("corpus", "evaluate model.tar.gz corpus"),
        ("corpus", "evaluate extractive corpus"),
        ("corpus", "stats corpus"),
        ("corpus", "ingest corpus -o new"),
        ("corpus", "ingest photo.png -o corpus"),
        ("corpus", "score generations.jsonl --names corpus"),
        ("store", "train run/config.json -s new STORE"),
        ("store", "prepare run/config.json STORE"),
        ("store", "evaluate run STORE"),
        ("store", "caption --model model.tar.gz CAPTION STORE"),
        ("run", "train config.json -s run -r"),
        ("run", "train config.json -s run -f"),
        ("run", "train run/config.json -s new"),
        ("run", "evaluate run"),
        ("run", "caption --model run CAPTION"),
        ("run", "stats run"),
        ("run", "table run"),
        ("run", "report run -o new.html"),
        ("archive", "evaluate model.tar.gz"),
        ("archive", "caption --model model.tar.gz CAPTION"),
        ("archive", "predict model.tar.gz generations.jsonl"),
        ("archive", "serve --model model.tar.gz --port 0"),
        ("archive", 'train config.json -s new -o {"start_from":"model.tar.gz"}'),
    ],
)
def test_a_newer_one_is_refused_by_name_and_left_alone(tell, tmp_path, kind, command):
    shutil.copytree(FOLDERS[-1], tmp_path, dirs_exist_ok=True)
    shutil.copy(next(Path("corpus/images").rglob("*.png")), "photo.png")
    shutil.copy("run/config.json", "config.json")
    Path("story.txt").write_text("Maria won.")
    for file in ("generations.jsonl", "run/generations.jsonl"):
        Path(file).write_text('{"caption": "Maria wins", "generation": "Omar waits"}\n')
    newer = {"version": VERSIONS[kind] + 1}
    if kind == "archive":
        repack(Path("model.tar.gz"), meta=lambda meta: meta | newer)
    else:
        manifest = Path(MANIFESTS[kind])
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | newer))
    before = results(Path(kind))

    words = {"STORE": STORE, "CAPTION": CAPTION}
    outcome = tell(*(each for word in command.split() for each in words.get(word, [word])))
    assert outcome.code == 1 and f"this {kind} has format version {newer['version']}" in outcome.err
    assert "Upgrade tell" in outcome.err and results(Path(kind)) == before
