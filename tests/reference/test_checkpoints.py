"""The original's best.th, through `evaluate` and `convert`."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import models

from tell.config import build
from tell.reference.original_configs import load_any_config
from tell.reference.original_weights import trained_weights
from tell.resolver import load_model
from tell.training.experiment import Experiment
from tests.original_data import write_release
from tests.original_files import WIDTH, checkpoint, write_config
from tests.support import OUTSIDE, RESNET, outside_cases, record, write_corpus

ARTICLE = {"type": "precomputed", "name": "article", "width": WIDTH}
WIDTHS = {"image": 512, "article": WIDTH}


def stand_ins(backbone=None):
    backbone = backbone or {"name": "resnet18"}
    encoders = {"article": ARTICLE, "image": {"backbone": backbone}}
    return json.dumps({"model": {"encoders": encoders}, "search": {"max_tokens": 3}})


def resnet(name="resnet18"):
    torch.manual_seed(0)
    weights = models.get_model(name).state_dict()
    weights["bn1.running_mean"] += 0.25
    return {f"resnet.{key}": each for key, each in weights.items()}


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path / "expt" / "config.yaml")


@pytest.fixture
def corpus(tmp_path):
    records = [record(f"Caption {number}.") for number in range(2)]
    for each in records:
        each["body"][1]["features"] = {"article": "article.npy"}
    folder = write_corpus(tmp_path / "corpus", records)
    np.save(folder / "article.npy", np.ones((3, WIDTH), dtype=np.float32))
    return folder


def backbone_of(loaded):
    return loaded.model.extractors["image"].backbone


def test_an_archive_captions_as_the_pair_does_with_the_checkpoints_resnet(tell, config, corpus):
    best = config.parent / "serialization" / "best.th"
    best.parent.mkdir()
    torch.save(checkpoint(WIDTHS) | resnet(), best, _use_new_zipfile_serialization=False)
    assert tell("evaluate", config, corpus, "-o", stand_ins(), "--output-dir", "pair").code == 0
    assert tell("convert", config, best, "-o", "model.tar.gz", "--overrides", stand_ins()).code == 0
    best.unlink()
    assert tell("evaluate", "model.tar.gz", corpus, "--output-dir", "archive").code == 0
    assert Path("pair/generations.jsonl").read_text() == Path("archive/generations.jsonl").read_text()
    statistics = backbone_of(load_model(Path("model.tar.gz"))).network.state_dict()["bn1.running_mean"]
    assert statistics.eq(0.25).all()


def test_data_may_be_the_dump_which_then_gives_the_rare_names(tell, config, tmp_path, monkeypatch):
    monkeypatch.delattr("tell.data.dumps.mongo_server.MongoServer")
    dump, _ = write_release(tmp_path / "data", "nytimes", articles=3)
    torch.save(checkpoint({"image": 512, "article": 300}), "best.th")
    Path("glove.txt").write_text("the" + " 1" * 300)
    encoders = {"article": {"vectors": "glove.txt"}, "image": {"backbone": RESNET}}
    overrides = {"model": {"type": "transformer_glove", "encoders": encoders}, "search.max_tokens": 3}
    scores = tell("evaluate", config, dump, "-m", "best.th", "-o", json.dumps(overrides), "--json").json
    assert scores["split"] == "test" and scores["Caption rare names - recall"]["total"] > 0


def test_a_corpus_file_of_any_name_is_not_taken_for_a_dump(config, corpus):
    torch.save(checkpoint(WIDTHS), "best.th")
    file = (corpus / "articles.jsonl").rename(corpus / "june.jsonl")
    overrides = json.dumps(json.loads(stand_ins()) | {"dataset_reader.path": "dump.gz"})
    assert load_model(config, Path("best.th"), overrides, file).config["dataset_reader"]["type"] == "corpus"


@pytest.mark.parametrize(("held", "reason"), [(None, "it holds none"), ("resnet34", "does not fit")])
def test_a_resnet_that_cannot_be_used_is_reported(config, caplog, held, reason):
    torch.save(checkpoint(WIDTHS) | (resnet(held) if held else {}), "best.th")
    loaded = load_model(config, Path("best.th"), stand_ins(RESNET))
    assert backbone_of(loaded).own_weights is None and reason in caplog.text


@pytest.mark.parametrize(
    ("widths", "layer_mix", "name"),
    [
        ({"image": 512, "article": 300}, False, "2_transformer_glove"),
        ({"article": WIDTH}, False, "4_no_image"),
        (WIDTHS, True, "6_transformer_weighted_roberta or 7_transformer_location_aware"),
        (WIDTHS | {"faces": 512, "obj": 2048}, True, "9_transformer_objects"),
    ],
)
def test_weights_of_another_variant_are_refused_by_name(tell, config, widths, layer_mix, name):
    torch.save(checkpoint(widths, layer_mix), "best.th")
    outcome = tell("convert", config, "best.th", "-o", "model.tar.gz")
    assert outcome.code == 1 and f"holds the weights of {name} (" in outcome.err
    assert "describes 5_transformer_roberta (" in outcome.err and not Path("model.tar.gz").exists()


class Payload:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (checkpoint(WIDTHS) | {"extra": Payload()}, "more than plain weights"),
        ({"optimizer": {"state": {}}}, "not a plain table of weights"),
        (checkpoint(WIDTHS) | {"pointer.weight": torch.zeros(1)}, "'pointer.weight' is no weight"),
        (checkpoint(WIDTHS | {"image": 24}), "the weights are of another model"),
    ],
)
def test_a_wrong_checkpoint_is_an_error_and_runs_nothing(tell, config, corpus, content, message):
    torch.save(content, "best.th")
    outcome = tell("evaluate", config, corpus, "-m", "best.th", "-o", stand_ins())
    assert outcome.code == 1 and message in outcome.err and "best.th" in outcome.err
    assert not Path("ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("share", [0, 0.0001, 0.002, 0.5, 0.999])
def test_a_cut_off_checkpoint_is_called_damaged(tell, config, zipped, share):
    torch.save(checkpoint(WIDTHS), "best.th", _use_new_zipfile_serialization=zipped)
    content = Path("best.th").read_bytes()
    Path("best.th").write_bytes(content[: int(share * len(content))])
    assert "best.th: this is damaged" in tell("convert", config, "best.th", "-o", "model.tar.gz").err


def test_convert_replaces_nothing_unasked(tell, config):
    torch.save(checkpoint(WIDTHS), "best.th")
    Path("model.tar.gz").write_text("precious")
    convert = ("convert", config, "best.th", "--overrides", stand_ins(), "-o")
    assert "-f" in tell(*convert, "model.tar.gz").err and Path("model.tar.gz").read_text() == "precious"
    assert "with --overrides" in tell(*convert, '{"dataset_reader.path": "data/dump.gz"}').err
    assert "this command reads" in tell(*convert, "best.th", "-f").err
    assert tell(*convert, "model.tar.gz", "-f").code == 0 and tarfile.is_tarfile("model.tar.gz")


def test_an_archive_of_allennlps_says_how_to_convert_it(tell):
    Path("weights.th").touch()
    with tarfile.open("model.tar.gz", "w:gz") as archive:
        archive.add("weights.th")
    assert "tell convert" in tell("evaluate", "model.tar.gz").err


@pytest.mark.reference
@pytest.mark.parametrize("keys", outside_cases("reference/keys/*.json"))
def test_every_full_size_checkpoint_fits_its_config(keys):
    config = load_any_config(OUTSIDE / "reference/configs/nytimes" / keys.stem / "config.yaml")
    with torch.device("meta"):
        model = build(Experiment, config).build_model()
    shapes = json.loads(keys.read_text())["keys"]
    original = {name: torch.zeros(()).expand(shape) for name, shape in shapes.items()}
    weights = trained_weights(original, model, keys)
    assert {name: each.shape for name, each in weights.items()} == {
        name: each.shape for name, each in model.state_dict().items()
    }
