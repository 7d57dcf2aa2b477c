"""Every experiment of the paper trains, archives, reloads and evaluates, on a small synthetic release."""

import json
import math
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tell.config import load_config
from tell.resolver import load_model
from tests.original_data import write_release
from tests.support import RESNET, ROBERTA, ROOT
from tests.vlms import IMAGE_SIZE, tiny_vlm

CONFIGS = [
    path for data in ("nytimes", "goodnews") for path in sorted(ROOT.glob(f"expt/{data}/*/config.yaml"))
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The releases, and stand-ins for RoBERTa and GloVe that load at once."""
    from transformers import AutoTokenizer, RobertaConfig, RobertaModel

    folder = tmp_path_factory.mktemp("release")
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(max_position_embeddings=514, **sizes)).save_pretrained(folder / "roberta")
    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(folder / "roberta")
    (folder / "glove.txt").write_text("the 1 0\nfair 0 1\njudges 1 1\n")
    return folder, {data: write_release(folder, data, articles=3) for data in ("nytimes", "goodnews")}


def overrides(config, inputs):
    """Only data location, encoder stand-ins, sizes and budget."""
    folder, releases = inputs
    dump, image_dir = releases[config["dataset_reader"]["type"]]
    article = {
        "glove": {"vectors": str(folder / "glove.txt"), "width": 2},
        "roberta": {"name": str(folder / "roberta")},
    }[config["model"]["encoders"]["article"]["type"]]
    decoder = {"lstm": {"hidden_width": 12}, "dynamic_conv": {"heads": 2, "ffn_width": 8}}[
        config["model"]["decoder"]["type"]
    ]
    return {
        "dataset_reader.path": str(dump),
        "dataset_reader.image_dir": str(image_dir),
        "model.encoders.image.backbone": RESNET,
        **{f"model.encoders.article.{key}": value for key, value in article.items()},
        **{f"model.decoder.{key}": value for key, value in (decoder | {"width": 8}).items()},
        "search.max_tokens": 3,
        "data_loader.examples_per_epoch": 30,  # two steps, since the first has a rate of zero
        "trainer.num_epochs": 1,
    }


def test_there_are_seventeen():
    assert len(CONFIGS) == 17


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_an_experiment_trains_archives_reloads_and_evaluates(path, inputs, tell):
    changes = json.dumps(overrides(load_config(path), inputs))
    metrics = tell("train", path, "-s", "run", "-o", changes, "--json").json
    assert math.isfinite(metrics["best_validation_loss"]) and not metrics["skipped"]

    trained = load_file("run/best.safetensors")
    archive = Path(shutil.move("run/model.tar.gz", "model.tar.gz"))
    shutil.rmtree("run")
    loaded = load_model(archive)
    torch.testing.assert_close(dict(loaded.model.state_dict()), trained, rtol=0, atol=0)
    untrained = dict(loaded.recipe.build_model().named_parameters())
    unchanged = [name for name, start in untrained.items() if start.any() and start.equal(trained[name])]
    assert all(".vocabulary." in name for name in unchanged), "only a band that no caption uses may not learn"

    scores = tell("evaluate", archive, "--json").json
    lines = [json.loads(line) for line in Path("generations.jsonl").read_text().splitlines()]
    assert len(lines) == 2 and all(" with the " in line["caption"] and line["generation"] for line in lines)
    assert 0 <= scores["CIDEr"] <= 10 and not scores["skipped"]


@pytest.mark.parametrize("data", ["nytimes", "goodnews"])
def test_the_best_recipe_dry_runs_at_full_size_and_trains_at_a_tiny_one(data, inputs, generators, tell):
    path, (dump, image_dir) = ROOT / "expt" / data / "best.jsonnet", inputs[1][data]
    assert tell("train", path, "--dry-run", "--json").json["trainable_parameters"] > 139e6
    changes = {
        "dataset_reader.path": str(dump),
        "dataset_reader.image_dir": str(image_dir),
        "model.encoders.image.backbone": RESNET,
        "model.encoders.article.name": generators["bart"],
        "model.decoder.decoder.name": generators["bart"],
        "search.pool.max_tokens": 3,
        "search.pool.min_tokens": 3,
        "search.pool.samples": 4,
        "data_loader": {"batch_size": 2, "examples_per_epoch": 4},
        "trainer.optimizer.lr": 0.01,
        "trainer.num_epochs": 2,
    }
    metrics = tell("train", path, "-s", "run", "-o", json.dumps(changes), "--json").json
    assert (
        metrics["best_validation_loss"]
        < json.loads(Path("run/metrics_epoch_0.json").read_text())["validation_loss"]
    )
    loaded = load_model(Path("run/model.tar.gz")).model
    torch.testing.assert_close(dict(loaded.state_dict()), load_file("run/best.safetensors"), rtol=0, atol=0)
    assert not tell("evaluate", "run/model.tar.gz", "--json").json["skipped"]
    lines = [json.loads(line) for line in Path("generations.jsonl").read_text().splitlines()]
    assert len(lines) == 2 and all(line["generation"] and line["alternatives"] for line in lines)


@pytest.mark.parametrize("data", ["nytimes", "goodnews"])
def test_the_vlm_recipe_trains_on_a_release_at_a_tiny_size(data, inputs, tell):
    dump, image_dir = inputs[1][data]
    changes = {
        "dataset_reader.path": str(dump),
        "dataset_reader.image_dir": str(image_dir),
        "model.name": tiny_vlm("smolvlm"),
        "model.image_size": IMAGE_SIZE,
        "search.pool": {"type": "sample", "samples": 2, "max_tokens": 3},
        "data_loader": {"batch_size": 2, "examples_per_epoch": 4},
        "trainer.num_epochs": 1,
    }
    metrics = tell("train", f"{data}/vlm", "-s", "run", "-o", json.dumps(changes), "--json").json
    assert math.isfinite(metrics["best_validation_loss"]) and not metrics["skipped"]


def test_the_corpus_recipe_and_each_of_its_parts_dry_run(tell):
    paths = [ROOT / "expt/corpus/best.jsonnet", *sorted(ROOT.glob("expt/corpus/parts/*"))]
    best, *rows = (tell("train", path, "--dry-run", "--json").json["trainable_parameters"] for path in paths)
    assert rows[0] == rows[1] < rows[2] < rows[3] == best < rows[4]
