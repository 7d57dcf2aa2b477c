"""Every command that takes data takes it by any of its names."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tell import score
from tell.common import TellError
from tell.resolver import open_data
from tests.support import ROOT, record, write_corpus


@pytest.fixture
def corpus(run, tmp_path):
    """The run is made to say that it was trained on this."""
    corpus = write_corpus(tmp_path / "corpus", [record("Ann Lee smiles.", id="a")])
    config = json.loads((run / "config.json").read_text()) | {"dataset_reader": {"path": str(corpus)}}
    for file in (run / "config.json", Path("own.json")):
        file.write_text(json.dumps(config))
    Path("one.json").write_bytes((corpus / "articles.jsonl").read_bytes())
    return corpus


@pytest.mark.parametrize(
    "typed", ["corpus", "corpus/articles.jsonl", "one.json", "run", "run/config.json", "own.json", "own"]
)
def test_a_corpus_is_found_from_itself_a_run_or_a_config(corpus, typed):
    assert open_data(Path(typed)).corpus.file.read_bytes() == (corpus / "articles.jsonl").read_bytes()


def test_an_archive_and_a_run_stand_for_their_corpus(corpus, run):
    assert open_data(run / "model.tar.gz").is_synthetic
    results = [{"id": "a_1", "caption": "Ann Lee smiles."}]
    assert score(results, references=run, spacy_model="none")["ROUGE"] == 1


def test_only_a_config_that_the_user_names_may_import_or_be_jsonnet(corpus, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("uninvited.py").write_text("open('ran', 'w')")
    Path("theirs").mkdir()
    Path("theirs/config.yaml").write_text("dataset_reader: {type: uninvited.Reader}")
    Path("program").mkdir()
    Path("program/config.jsonnet").write_text('{dataset_reader: {path: "cor" + "pus"}}')
    for folder, said in (("theirs", "--include-package uninvited"), ("program", "Jsonnet")):
        with pytest.raises(TellError, match=said):
            open_data(Path(folder))
    assert not Path("ran").exists() and open_data(Path("program/config.jsonnet")).is_users_own


def test_a_folder_with_a_jsonnet_config_stands_for_the_run_in_it(tell, run):
    Path("mine").mkdir()
    Path("mine/config.jsonnet").write_text("error 'never run'")
    run.rename("mine/serialization")
    assert tell("evaluate", "mine", "--spacy-model", "none").code == 0
    for typed in ("mine", "mine/config.jsonnet", "mine/serialization/config.json"):
        assert tell("table", typed, "--json").json["rows"][0]["name"] == "mine"


def test_a_corpus_given_as_the_model_is_named_as_one(tell, corpus):
    assert "is a corpus" in tell("evaluate", corpus).err


def test_finding_data_needs_no_torch(corpus):
    program = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); import pathlib, tell.resolver; "
        "tell.resolver.open_data(pathlib.Path('run')); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
