import shutil
from pathlib import Path

import pytest

from tell.common import ConfigurationError
from tell.config import experiments as finding
from tell.config import load_config
from tell.config.experiments import default_run_folder, experiments, find_config, find_table, match_config
from tests.support import ROOT, SAMPLE


def write(name, text="random_seed: 7"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return Path(name)


def test_every_shipped_config_is_found_by_each_spelling():
    files = {*ROOT.glob("expt/**/*.yaml"), *ROOT.glob("expt/**/*.jsonnet")}
    assert set(experiments().values()) == files
    for name, file in experiments().items():
        as_in_docs = file.relative_to(ROOT).as_posix()
        spellings = (name, f"{name}/", f"./expt/{name}", as_in_docs, as_in_docs.replace("/", "\\"))
        assert {find_config(Path(each)) for each in spellings} == {file}
        assert {default_run_folder(Path(each)) for each in spellings} == {Path("runs", name)}


@pytest.mark.parametrize("own", ["corpus/best", "corpus/best.yaml", "corpus/best/config.jsonnet"])
def test_a_file_of_the_users_wins_and_has_its_run_beside_it(own):
    file = write(own)
    assert find_config(Path("corpus/best")) == file
    assert default_run_folder(Path("corpus/best")) == file.parent / "serialization"


def test_a_folder_without_a_config_hides_no_name():
    write("sample/articles.jsonl")
    assert find_config(Path("sample")) == SAMPLE


def test_a_path_into_a_checkout_is_the_users_file():
    assert default_run_folder(SAMPLE) == SAMPLE.parent / "serialization"


def test_no_run_goes_into_the_installed_package(tmp_path, monkeypatch):
    shipped = shutil.copytree(SAMPLE.parent, tmp_path / "tell/expt/sample")
    monkeypatch.setattr(finding, "_PACKAGE", tmp_path / "tell")
    monkeypatch.setattr(finding, "EXPERIMENTS", shipped.parent)
    assert default_run_folder(shipped / "config.yaml") == Path("runs/sample")
    write(shipped / "serialization/config.json", "{}")
    assert list(experiments()) == ["sample"] and match_config("sample/serialization") is None


@pytest.mark.parametrize(
    ("wrong", "offered"),
    [
        ("corpus/bset", "Did you mean corpus/best"),
        ("expt/nytimes/9_transformer_object/config.yaml", "Did you mean nytimes/9_transformer_objects"),
        ("4_no_image", "goodnews/4_no_image, nytimes/4_no_image"),
        ("Sample", "Did you mean sample"),
        ("../pyproject.toml", "such as sample"),
        ("x" * 5000, "such as sample"),
    ],
    ids=lambda each: each[:20],
)
def test_a_wrong_name_gets_the_near_ones(wrong, offered):
    with pytest.raises(ConfigurationError, match="there is no config here") as raised:
        load_config(wrong)
    assert offered in str(raised.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mine.yaml", "extends: sample\nrandom_seed: 7"),
        ("mine.yaml", "extends: expt/sample/config.yaml\nrandom_seed: 7"),
        ("mine.jsonnet", "(import 'sample') + {random_seed: 7}"),
    ],
)
def test_a_users_config_builds_on_a_shipped_one(name, text):
    assert load_config(write(f"own/{name}", text)) == load_config(SAMPLE) | {"random_seed": 7}


def test_extends_prefers_the_file_beside_it_and_offers_near_names():
    write("own/sample.yaml")
    assert load_config(write("own/mine.yaml", "extends: sample")) == {"random_seed": 7}
    with pytest.raises(ConfigurationError, match="Did you mean corpus/best"):
        load_config(write("own/mine.yaml", "extends: corpus/bset"))


def test_tables():
    assert find_table(Path("expt/corpus/ablation")) == ROOT / "expt/corpus/ablation"
    assert find_table(Path("nytimes")) == ROOT / "expt/nytimes"
    write("nytimes/row/config.yaml")
    assert find_table(Path("nytimes")) == Path("nytimes")
    with pytest.raises(ConfigurationError, match="corpus/ablation, corpus/parts, goodnews, nytimes"):
        find_table(Path("corpus"))


def test_commands_take_a_name(tell):
    assert tell("train", "sample", "--dry-run", "--json").json["trainable_parameters"] > 0
    untrained = tell("evaluate", "sample")
    assert untrained.code == 1 and "runs/sample has no trained weights" in untrained.err
    for command in ("train", "prepare", "evaluate"):
        wrong = tell(command, "corpus/bset")
        assert wrong.code == 1 and "corpus/best" in wrong.err


def test_a_file_may_have_the_name_of_the_experiment_that_it_extends():
    assert load_config(write("sample.yaml", "extends: sample\nrandom_seed: 7")) == load_config(SAMPLE) | {
        "random_seed": 7
    }


def test_a_corpus_in_place_of_a_config_gets_the_command():
    write("corpus/articles.jsonl", "")
    with pytest.raises(ConfigurationError, match="TELL_CORPUS=corpus tell train corpus/vlm"):
        find_config(Path("corpus"))
