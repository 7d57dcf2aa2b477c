"""A plugin's kinds of model, further losses and pretrained weights, from training to a caption."""

import json
import logging
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tell import load
from tell.common import TellError
from tell.resolver import load_model
from tell.training.workflow import train
from tests.gpu.support import small_config
from tests.models.parts import PARTS, WIDTH
from tests.support import record, write_corpus
from tests.training.test_trainer import interrupt, last_weights

STORY = "Rain in Leeds."
TWO_LOSSES = {"model.type": f"{PARTS}.WithSecondLoss"}
HALVES = ["bfloat16", "float16"]


def test_a_second_loss_is_logged_apart_and_leaves_bits_a_token_alone():
    plain = train(small_config(), Path("plain"))
    idle = train(small_config(changes=TWO_LOSSES | {"model.weight": 0}), Path("idle"))
    for key in ("training_loss", "best_validation_loss"):
        assert idle[key] == pytest.approx(plain[key], abs=1e-5)
    assert idle["training_size_loss"] > 0 and "training_size_loss" not in plain
    assert json.loads(Path("idle/metrics.json").read_text())["best_validation_size_loss"] > 0
    board = EventAccumulator("idle/log").Reload()
    assert len(board.Scalars("step/size_loss")) == len(board.Scalars("step/loss")) == 8
    assert board.Scalars("epoch/validation_size_loss")[-1].value == pytest.approx(
        idle["validation_size_loss"]
    )


def test_a_second_loss_is_learned_and_micro_batches_do_not_change_its_update():
    train(small_config(), Path("plain"))
    train(small_config(changes=TWO_LOSSES), Path("whole"))
    train(small_config(changes=TWO_LOSSES | {"data_loader.micro_batch_size": 3}), Path("parts"))
    plain, whole, parts = map(last_weights, ("plain", "whole", "parts"))
    torch.testing.assert_close(parts, whole, atol=2e-4, rtol=0)
    assert (whole["encoders.article.mix.weights"] - plain["encoders.article.mix.weights"]).norm() > 2e-3


@pytest.mark.parametrize("tokenizer", ["Letters", "PaddedWithItsEnd"])
def test_another_kind_of_model_learns_to_write_and_to_stop(tell, tokenizer, tmp_path):
    captions = {"aaaa": "a", "zzzzzz": "zzx"}
    records = [
        record(caption, text=text, split=split)
        for split in ("train", "test")
        for text, caption in captions.items()
    ]
    changes = {
        "dataset_reader": {"path": str(write_corpus(tmp_path / "corpus", records))},
        "search.max_tokens": 8,
    }
    changes |= {"data_loader.batch_size": 2, "data_loader.examples_per_epoch": 80, "trainer.num_epochs": 1}
    config = small_config(changes=changes | {"trainer.optimizer.lr": 0.01})
    decoder = config["model"]["decoder"] | {"tokenizer": {"type": f"{PARTS}.{tokenizer}"}}
    train(config | {"model": {"type": f"{PARTS}.ByteModel", "decoder": decoder}}, Path("run"))
    expected = [" ".join(map(str, each.encode())) for each in captions.values()]
    results = load("run/model.tar.gz", device="cpu").caption(list(captions), "corpus/a.png")
    assert [each.text for each in results] == expected
    assert tell("evaluate", "run").code == 0


def config_with(part, dtype="float32", **keys):
    torch.manual_seed(0)
    save_file({"weight": torch.randn(50_000, WIDTH).to(getattr(torch, dtype))}, "table.safetensors")
    config = small_config(changes={"trainer.checkpoint_minutes": 0})
    section = {"type": f"{PARTS}.{part}", "file": "table.safetensors", "dtype": dtype}
    config["model"]["encoders"] = {"article": section | keys}
    return config


def caption(model):
    return load(model, device="cpu").caption(STORY, write_corpus(Path("corpus"), []) / "a.png").text


@pytest.mark.parametrize("early", [True, False], ids=["constructor", "load_pretrained"])
def test_only_what_building_the_model_would_not_give_again_is_saved(early, monkeypatch, caplog):
    config = config_with("Pretrained", early=early)
    train(config, Path("whole"))
    files = [*Path("whole/checkpoints").iterdir(), Path("whole/best.safetensors"), Path("whole/model.tar.gz")]
    assert max(each.stat().st_size for each in files) < Path("table.safetensors").stat().st_size / 4

    interrupt(config, "run", 5, monkeypatch)
    train(config, Path("run"), recover=True)
    torch.testing.assert_close(last_weights("run"), last_weights("whole"), atol=0, rtol=0)

    best = load_file("run/best.safetensors")
    encoder = load_model(Path("run/model.tar.gz"), overrides='{"random_seed": 5}').model.encoders["article"]
    assert encoder.table.weight.equal(load_file("table.safetensors")["weight"])
    for name in ("random.weight", "average", "norm.running_mean", "trained.weight"):
        assert (
            encoder.state_dict()[name].equal(best[f"encoders.article.{name}"])
            and encoder.state_dict()[name].any()
        )
    assert caption("run/model.tar.gz") == caption("whole") and "other pretrained" not in caplog.text

    save_file({"weight": torch.zeros(50_000, WIDTH)}, "table.safetensors")
    caption("run/model.tar.gz")
    assert "other pretrained weights" in caplog.text
    with pytest.raises(TellError, match="have changed"):
        train(config, Path("run"), recover=True)


@pytest.mark.parametrize("part", ["Pretrained", "Extracting"])
@pytest.mark.parametrize("dtype", HALVES)
def test_a_part_with_half_weights_trains_and_captions(part, dtype, caplog):
    metrics = train(config_with(part, dtype), Path("run"))
    first = json.loads(Path("run/metrics_epoch_0.json").read_text())
    assert metrics["skipped_steps"] == 0 and metrics["training_loss"] < first["training_loss"]
    if part == "Extracting":
        Path("table.safetensors").unlink()  # the archive has these weights
    caplog.clear()
    assert caption("run/model.tar.gz") and all(each.levelno < logging.WARNING for each in caplog.records)


def test_missing_data_is_reported_before_a_part_is_built(tell):
    config = small_config(changes={"dataset_reader": {"path": "absent"}})
    config["model"]["encoders"] = {"article": {"type": f"{PARTS}.Unbuildable"}}
    Path("config.json").write_text(json.dumps(config))
    save_file({}, "best.safetensors")
    for command in (["train", "-s", "run"], ["prepare"], ["evaluate", "-m", "best.safetensors"]):
        outcome = tell(*command, "config.json")
        assert outcome.code == 1 and "absent" in outcome.err, command
