import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from tell.training.run_folder import RunFolder
from tests.support import ROOT, SAMPLE, record, tiny_config, write_corpus

CORPUS_CONFIG = ROOT / "expt/corpus/tell.jsonnet"


@pytest.fixture
def config():
    Path("config.json").write_text(json.dumps(tiny_config()))
    return "config.json"


def snapshot(folder):
    return {
        file: file.read_bytes() for file in Path(folder).rglob("*") if file.is_file() and file.name != ".lock"
    }


@pytest.mark.parametrize("program", ["tell", "allennlp"])
@pytest.mark.parametrize("command", [[], ["evaluate"]])
def test_help_answers_without_torch(program, command):
    script = Path(sys.executable).with_name(program)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", script, *command, "--help"], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.startswith(f"usage: {program}")
    assert "tell.commands" in done.stderr and "torch" not in done.stderr


def test_a_dry_run_of_the_papers_sizes_needs_no_data_or_weights(tell):
    resnet = {"type": "torchvision", "name": "resnet152", "weights": "absent.pth"}
    paper = {
        "model.decoder": {},
        "model.encoders.article": "roberta",
        "model.encoders.image.backbone": resnet,
        "model.encoders.faces.embedder": {"type": "facenet", "weights": "absent.pt"},
        "model.encoders.objects.embedder": resnet,
    }
    sizes = tell("train", CORPUS_CONFIG, "-s", "run", "--dry-run", "--json", "-o", json.dumps(paper)).json
    assert sizes["trainable_parameters"] == 200_461_337
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.decoder.widht": 8}, "model.decoder.widht: unknown key. Did you mean 'width'?"),
        ({"model.encoders.image.backbone.type": "tim"}, "model.encoders.image.backbone.type: no Backbone"),
        ({"model.contexts": ["imag"]}, "model: contexts: no encoder is called 'imag'. Did you mean 'image'?"),
        ({"model.decoder.heads": 5}, "model.decoder: width (64) must be"),
        ({"trainer.optimizer.learning_rate": 1}, "trainer.optimizer.learning_rate: unknown key"),
        ({"trainer.validation_metric": "cider"}, "Did you mean '+CIDEr'?"),
        ({"trainer.num_epochs": None}, "trainer: there is no budget"),
        ({"trainer.precision": "fp16", "trainer.device": "cpu"}, "fp16 needs a GPU"),
    ],
)
def test_a_wrong_config_stops_before_the_data_is_read(tell, overrides, message):
    outcome = tell(
        "train", SAMPLE, "-s", "run", "-o", json.dumps(overrides | {"dataset_reader": {"path": "absent"}})
    )
    assert (outcome.code, outcome.out) == (1, "") and message in outcome.err
    assert not Path("run").exists()


def test_no_usable_photo_stops_before_any_network_loads(tell, tmp_path, monkeypatch):
    monkeypatch.setenv("TELL_CORPUS", str(write_corpus(tmp_path / "corpus", [record(path="gone.jpg"), "{"])))
    monkeypatch.setattr(
        "tell.encoders.frozen.FrozenNetwork.network", property(lambda self: pytest.fail("loaded"))
    )
    for command in (["train", CORPUS_CONFIG, "-s", "run"], ["prepare", CORPUS_CONFIG]):
        outcome = tell(*command)
        assert outcome.code == 1 and "no usable photo" in outcome.err
        assert (
            "articles.jsonl:1: missing image" in outcome.err
            and "articles.jsonl:2: malformed line" in outcome.err
        )
    assert not Path("run").exists()


def test_the_default_folder_is_beside_the_config_and_prepare_fills_its_store(tell, config):
    store = '{"store": {"path": "store"}}'
    report = tell("prepare", config, "-o", store, "--json").json
    assert (
        report["examples"] == {"train": 14, "valid": 4, "test": 4}
        and report["store_bytes"] > 22 * 49 * 512 * 2
    )
    outcome = tell("train", config, "-o", store, "--json")
    assert outcome.json == json.loads(Path("serialization/metrics.json").read_text())
    assert "All features are in the store" in outcome.err


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ([], 1, "already holds a run"),
        (["-r", "-f"], 2, "not allowed with"),
        (["-r", "-o", '{"trainer.optimizer.lr": 0.5}'], 1, "trainer.optimizer.lr was 0.003 and is now 0.5"),
        (["-f", "-o", '{"dataset_reader": {"path": "absent"}}'], 1, "there is no corpus here"),
        (["-f", "-o", '{"store.path": "run/store"}'], 1, "which this command reads"),
    ],
)
def test_a_run_is_left_whole_when_training_is_refused(tell, run, config, options, code, message):
    before = snapshot(run)
    outcome = tell("train", config, "-s", run, *options)
    assert outcome.code == code and message in outcome.err
    assert snapshot(run) == before


@pytest.mark.parametrize("option", ["-f", "-r", "-q"])
def test_a_folder_that_is_no_run_is_never_touched(tell, config, option):
    Path("mine").mkdir()
    for name in ("config.json", "meta.json", "metrics.json"):
        Path("mine", name).write_text("{}")
    before = snapshot("mine")
    outcome = tell("train", config, "-s", "mine", option)
    assert outcome.code == 1 and "not a run folder" in outcome.err and snapshot("mine") == before


def test_force_replaces_a_run_and_follows_no_link(tell, run, config):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    (run / "link").symlink_to(Path("mine").absolute())
    assert (
        tell("train", config, "-s", run, "-f", "-o", '{"trainer.num_epochs": 1}', "--json").json["steps"] == 4
    )
    assert not (run / "metrics_epoch_1.json").exists() and Path("mine/notes.txt").exists()


def test_two_processes_cannot_share_a_run(tell, run, config):
    with FileLock(run / ".lock"):
        outcome = tell("train", config, "-s", run, "-f")
    assert outcome.code == 1 and "another command" in outcome.err and (run / "model.tar.gz").exists()


def test_all_four_contexts_train_and_evaluate(tell, tmp_path, monkeypatch):
    records = [record(f"Caption {split}.", split=split) for split in ("train", "train", "valid", "test")]
    monkeypatch.setenv("TELL_CORPUS", str(write_corpus(tmp_path / "corpus", records)))
    tiny = {
        "model.decoder.width": 16,
        "model.encoders.objects.detector.size": 64,
        "model.encoders.objects.detector.confidence": 0,
        "search.max_tokens": 3,
        "trainer.num_epochs": 2,
    }
    metrics = tell("train", CORPUS_CONFIG, "-s", "run", "-o", json.dumps(tiny), "--json").json
    assert metrics["best_epoch"] == 1
    monkeypatch.delenv("TELL_CORPUS")
    assert "examples:1" in tell("evaluate", "run", "--json").json["signature"]


PLUGIN = """
import torch
from tell.data import Context
from tell.encoders import Encoder

@Encoder.register("position")
class Position(Encoder):
    def __init__(self, width: int):
        super().__init__()
        self.width, self.table = width, torch.nn.Embedding(9, width)

    def load_pretrained(self):
        torch.nn.init.constant_(self.table.weight, 7)

    def forward(self, examples, extracted):
        print("noise")
        positions = torch.tensor([[example.position] for example in examples])
        return Context(self.table(positions), positions >= 0)
"""


def test_a_plugins_encoder_needs_no_extractor_and_starts_from_its_pretrained_weights(tell, config):
    Path("my_encoder.py").write_text(PLUGIN)
    model = '{"model.encoders.where": {"type": "position", "width": 4}, "model.contexts": ["where"]}'
    assert tell("train", config, "-s", "run", "-o", model, "--include-package", "my_encoder", "--json").json
    table = load_file("run/best.safetensors")["encoders.where.table.weight"]
    assert table[0, 0].item() == pytest.approx(7) and 1e-4 < abs(table[2, 0] - 7) < 0.1


def test_a_full_gpu_says_what_to_lower_and_recovering_allows_it(tell, config, monkeypatch):
    def full(*inputs):
        raise torch.OutOfMemoryError

    with monkeypatch.context() as patch:
        patch.setattr("tell.models.Model.forward", full)
        assert "Lower data_loader.micro_batch_size" in tell("train", config).err
    assert tell("train", config, "-r", "-o", '{"data_loader.micro_batch_size": 2}').code == 0


@pytest.mark.parametrize("splits", [["train"], ["train", "test"]])
def test_a_corpus_with_nothing_held_out_is_pointed_out_before_training(tell, config, tmp_path, splits):
    corpus = write_corpus(tmp_path / "corpus", [record(split=split) for split in splits])
    overrides = {"dataset_reader": {"path": str(corpus)}, "trainer.num_epochs": 1}
    outcome = tell("train", config, "-o", json.dumps(overrides))
    assert outcome.code == 0 and ("No photo is in the split 'test'" in outcome.err) == ("test" not in splits)


def test_a_run_from_before_a_key_was_added_has_its_default(run):
    config = json.loads((run / "config.json").read_text())
    older = copy.deepcopy(config)
    del older["model"]["encoders"]["image"]["keep_crops"]
    (run / "config.json").write_text(json.dumps(older))
    assert RunFolder(run).differences(config) == []
    config["model"]["encoders"]["image"]["keep_crops"] = True
    assert RunFolder(run).differences(config) == ["model.encoders.image.keep_crops was False and is now True"]
