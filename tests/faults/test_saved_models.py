"""A run folder or an archive from someone else. Every place and server named here is the test's own."""

import json
import os
import shutil
import sys
import tarfile
from pathlib import Path
from typing import get_args

import pytest
import torch

from tell.common import TellError
from tell.config import registry
from tell.config.schema import _arguments
from tell.models import archive as archives
from tell.training.run_folder import _checksum, newest_first
from tests.faults.processes import run_forked
from tests.faults.saved import member, repack, with_config

CODE = "open('ran', 'w').close()\n"


@pytest.fixture
def caption(tell, world):
    Path("story.txt").write_text("Maria wins the prize in Oslo")
    story = "--article", Path("story.txt").absolute(), "--image", world.corpus / "images/0.png"
    return lambda model, *more: tell("caption", "--model", model, *story, "--json", *more)


def test_members_that_point_elsewhere_are_neither_written_nor_followed(run, caption, tmp_path):
    archive, other = run / "model.tar.gz", tmp_path / "other.json"
    expected = caption(archive).json
    other.write_text("{}")
    repack(
        archive,
        member("../climbed", b"x"),
        member(str(tmp_path / "absolute"), b"x"),
        member("config.json", type=tarfile.SYMTYPE, linkname=str(other)),
        member("weights.safetensors", type=tarfile.LNKTYPE, linkname="meta.json"),
        member("frozen.safetensors", type=tarfile.FIFOTYPE),
        member("plugin.py", CODE.encode()),
    )
    before = set(tmp_path.rglob("*"))
    assert caption(archive).json == expected and set(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ([member("weights.safetensors", bytes(2 * 10**7))], "bytes when unpacked"),
        ([member("padding", bytes(2 * 10**7))], "bytes when unpacked"),
        ([member("x", pax_headers={"comment": "a" * 2 * 10**7})], "bytes when unpacked"),
        ([member("config.json", b" " * (10**6 + 1))], "config.json has 1,000,001 bytes"),
        ([member("config.json", b"[" * 10**5)], "levels of nesting"),
        ([member("config.json", b"[]")], "not a whole model archive"),
        ([member("config.json", b"import 'other.jsonnet'")], "not a whole model archive"),
        ([member("padding")] * 1000, "limit of 1,000 files"),
    ],
    ids=["weights", "padding", "header", "large", "deep", "list", "Jsonnet", "many"],
)
def test_an_archive_cannot_take_the_memory(run, monkeypatch, extra, message):
    monkeypatch.setattr(archives, "_ALWAYS_UNPACKED_BYTES", 2 * 10**6)
    repack(run / "model.tar.gz", *extra)
    with pytest.raises(TellError, match=message):
        archives.read_archive(run / "model.tar.gz")


@pytest.mark.parametrize("way", ["run", "run/config.json", "run/model.tar.gz", "unstamped", "resumed"])
def test_a_dotted_type_imports_nothing(tell, run, caption, tmp_path, monkeypatch, way):
    Path("uninvited.py").write_text(CODE)
    monkeypatch.syspath_prepend(tmp_path)
    with_config(run, lambda config: config | {"window": "uninvited.Window"})
    if way == "unstamped":
        for name in ("meta.json", "model.tar.gz"):
            (run / name).unlink()
        torch.save({}, run / "best.th")
    if way == "resumed":
        outcome = tell("train", "run/config.json", "-s", "run", "-r")
    else:
        outcome = caption("run" if way == "unstamped" else way)
    assert outcome.code == 1 and "--include-package uninvited" in outcome.err and not Path("ran").exists()


def test_a_list_of_plugins_in_a_runs_folder_is_not_obeyed(run, caption, monkeypatch):
    (run / ".allennlp_plugins").write_text("stowaway")
    (run / "stowaway.py").write_text(CODE)
    monkeypatch.chdir(run)
    outcome = caption(".")
    assert outcome.code == 0 and ".allennlp_plugins is ignored" in outcome.err and not Path("ran").exists()


class Pickled:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_a_pickle_in_a_checkpoint_or_in_weights_is_not_run(run, resume, caption):
    for file in newest_first(run / "checkpoints"):
        with file.open("w+b") as stream:
            torch.save({"model": Pickled()}, stream)
            stream.write(_checksum(stream, stream.tell()))
    assert "no checkpoint can be read" in resume().err

    def change(config):
        config["model"]["encoders"]["image"]["backbone"]["weights"] = str(file)
        return config

    with_config(run, change)
    assert "holds more than plain weights" in caption(run).err and not Path("ran").exists()


@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "stowaway", "auto_map": {"AutoConfig": "code.Config", "AutoModel": "code.Model"}},
        {"attn_implementation": "stowaway/kernel"},
    ],
    ids=["auto_map", "kernel"],
)
def test_a_pretrained_folders_code_is_not_run(run, world, caption, monkeypatch, settings):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    theirs = str(world.folder / "roberta")
    folder = shutil.copytree(theirs, run / "roberta")
    (folder / "code.py").write_text(CODE)
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | settings)
    )
    with_config(run, lambda config: json.loads(json.dumps(config).replace(theirs, str(folder))))
    outcome = caption(run / "model.tar.gz")
    assert outcome.code == 1 and ("custom code" in outcome.err or "asks for code" in outcome.err)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(["evaluate", "run", "CORPUS"], marks=pytest.mark.slow),
        pytest.param(["evaluate", "run/model.tar.gz", "CORPUS"], marks=pytest.mark.slow),
        pytest.param(["stats", "run"], marks=pytest.mark.slow),
        pytest.param(["report", "run", "-o", "report.html"], marks=pytest.mark.slow),
    ],
    ids=" ".join,
)
def test_no_place_or_server_of_its_choosing_is_used(tell, run, world, monkeypatch, command):
    from tell.data.dumps import mongo_server as server

    asked = []

    def note(self, host, port, *rest):
        asked.append((host, port))
        raise TellError("There is no server in this test.")

    monkeypatch.setattr(server.MongoServer, "__init__", note)
    Path("images").mkdir()
    Path("images/a.jpg").touch()
    (run / "generations.jsonl").write_text(json.dumps({"caption": "Maria wins", "generation": "Omar"}))
    reader = {"type": "nytimes", "image_dir": "images", "corpus_dir": "chosen/corpus"}
    reader |= {"mongo_host": "theirs.invalid", "mongo_port": 1}
    with_config(run, lambda config: config | {"dataset_reader": reader, "store": {"path": "chosen/store"}})
    outcome = tell(*(world.corpus if each == "CORPUS" else each for each in command))
    assert "sets dataset_reader.mongo_host to 'theirs.invalid'" in outcome.err
    assert set(asked) == {("localhost", 27017)} and not Path("chosen").exists()


def test_a_saved_store_holds_only_if_it_is_given_again(tell, world, caption, tmp_path):
    store = json.dumps({"store": {"path": str(tmp_path / "mine")}})
    assert tell("train", world.config("one", num_epochs=1), "-s", "run", "-o", store).code == 0
    assert "sets store.path to" in caption("run").err
    assert tell("train", "run/config.json", "-s", "run", "-r", "-o", store).code == 0


def test_every_key_that_names_a_path_has_been_judged():
    """A new one that is written to belongs in tell/config/trust.py."""

    def has_path(annotation):
        return annotation is Path or any(map(has_path, get_args(annotation)))

    def below(kind):
        return {kind, *(each for child in kind.__subclasses__() for each in below(child))}

    ours = [each for each in below(registry.Configurable) if each.__module__.startswith("tell.")]
    keys = {
        key for each in ours for key, argument in _arguments(each).items() if has_path(argument.annotation)
    }
    assert keys == {"path", "weights", "vectors", "image_dir", "start_from", "corpus_dir", "examples"}


@pytest.mark.parametrize("name", ["out.log", "log", "checkpoints", "best_by_step", ".lock", "evaluations"])
def test_a_link_in_a_run_is_not_written_through(tell, run, resume, name):
    Path("mine").mkdir()
    Path("mine/step_0.pt").write_text("mine")
    if (run / name).exists():
        (run / name).rename("aside")
    (run / name).symlink_to(Path("mine/step_0.pt" if "." in name else "mine").absolute())
    outcome = tell("evaluate", run, "--split", "valid") if name == "evaluations" else resume()
    assert outcome.code == 1 and f"{name} is a link" in outcome.err
    assert [file.read_text() for file in Path("mine").iterdir()] == ["mine"]


PLUGIN = """
from tell.data.example import LeadWindow, Window
Window.register("{name}", exist_ok=True)(LeadWindow)
"""


@pytest.mark.parametrize("name", ["opening", "lead"])
def test_a_missing_plugin_is_named_even_if_it_replaced_a_part(tell, world, caption, name):
    Path("desk_parts").mkdir()
    Path("desk_parts/__init__.py").touch()
    Path("desk_parts/windows.py").write_text(PLUGIN.format(name=name))
    plugin, config = ["--include-package", "desk_parts"], world.config("one", num_epochs=1)
    trained = run_forked(["train", config, "-s", "run", "-o", json.dumps({"window": name}), *plugin], Path())
    assert trained.code == 0 and "desk_parts" not in sys.modules
    for model in ("run", "run/model.tar.gz"):
        outcome = caption(model)
        assert outcome.code == 1 and f"the Window '{name}' from the plugin 'desk_parts'" in outcome.err
    story = "--article", "story.txt", "--image", world.corpus / "images/0.png"
    assert run_forked(["caption", "--model", "run/model.tar.gz", *story, *plugin], Path()).code == 0
