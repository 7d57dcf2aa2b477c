import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torchvision import models
from transformers import AutoTokenizer, RobertaConfig, RobertaModel

from tell.resolver import load_model
from tests.original_files import checkpoint, write_config
from tests.support import ROOT, generator_model, record, tiny_config, write_corpus

FINETUNE = ROOT / "expt/corpus/finetune.jsonnet"
STILL = {"trainer.optimizer.lr": 1e-12, "trainer.num_epochs": 1, "search.max_tokens": 3}


@pytest.fixture
def finetune(tell, tmp_path, monkeypatch):
    records = [
        record(f"Caption {number}.", split=split)
        for number, split in enumerate(["train"] * 9 + ["valid", "test"])
    ]
    monkeypatch.setenv("TELL_CORPUS", str(write_corpus(tmp_path / "corpus", records)))

    def run(model, changes=None, *flags):
        monkeypatch.setenv("TELL_MODEL", str(model))
        return tell(
            "train", FINETUNE, "-s", "tuned", "-o", json.dumps(STILL | (changes or {})), "--json", *flags
        )

    return run


def test_training_begins_with_the_models_design_and_weights_and_ends_without_need_of_it(finetune, run, tell):
    before = load_file(run / "best.safetensors")
    still = finetune(run / "model.tar.gz").json
    torch.testing.assert_close(load_file("tuned/best.safetensors"), before)
    moved = finetune(run, {"trainer.optimizer.lr": 0.01, "trainer.num_epochs": 3}, "-f").json
    assert moved["best_validation_loss"] < still["best_validation_loss"] - 0.5
    shutil.rmtree(run)
    assert (
        tell("evaluate", "tuned").code == 0
        and load_model(Path("tuned/model.tar.gz")).config["start_from"] is None
    )


def test_an_original_checkpoint_keeps_its_resnet_and_can_take_copying(finetune, tell, generators):
    resnet = models.resnet18().state_dict()
    torch.save(
        checkpoint({"image": 512, "article": 16}) | {f"resnet.{key}": each for key, each in resnet.items()},
        "best.th",
    )
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    RobertaModel(RobertaConfig(max_position_embeddings=514, **sizes)).save_pretrained("roberta")
    AutoTokenizer.from_pretrained(generators["bart"]).save_pretrained("roberta")
    encoders = {
        "article": {"name": str(Path("roberta").absolute())},
        "image": {"backbone": {"name": "resnet18"}},
    }
    changes = json.dumps({"model": {"encoders": encoders}})
    assert (
        tell(
            "convert",
            write_config(Path("config.yaml")),
            "best.th",
            "-o",
            "old.tar.gz",
            "--overrides",
            changes,
        ).code
        == 0
    )

    old = load_model(Path("old.tar.gz"))
    outcome = finetune(
        "old.tar.gz", {"model.decoder": {"type": "copy", "decoder": old.config["model"]["decoder"]}}
    )
    assert outcome.code == 0 and "start untrained" in outcome.err and "decoder.query" in outcome.err
    for saved in ("tuned", "tuned/model.tar.gz"):
        model = load_model(Path(saved)).model
        torch.testing.assert_close(model.decoder.decoder.state_dict(), old.model.decoder.state_dict())
        assert model.extractors["image"].backbone.network.conv1.weight.equal(resnet["conv1.weight"])


def test_lora_on_top_of_a_trained_generator_keeps_what_that_had_learned(finetune, tell, generators):
    changes = {"model": generator_model(generators["bart"])}
    Path("first.json").write_text(
        json.dumps(tiny_config({"trainer.optimizer": {"type": "adamw", "lr": 0.05}}) | changes)
    )
    assert tell("train", "first.json", "-s", "first").code == 0
    full = finetune("first").json
    lora = {f"model.{part}.tuning.lora": {"rank": 2} for part in ("decoder", "encoders.article")}
    assert finetune("first", lora, "-f").json["best_validation_loss"] == pytest.approx(
        full["best_validation_loss"]
    )
    first, tuned = (
        load_file("first/best.safetensors"),
        load_model(Path("tuned/model.tar.gz")).model.state_dict(),
    )
    assert all(tuned[name].equal(each) for name, each in first.items()) and len(tuned) > len(first)


def test_a_start_that_is_absent_or_of_another_size_or_about_to_be_deleted_is_refused(finetune, run):
    assert "start_from: absent.tar.gz: there is no such" in finetune("absent.tar.gz").err
    assert "have no place in this model" in finetune(run, {"model.decoder.width": 32}).err
    assert not Path("tuned").exists()
    shutil.move(run, "tuned")
    assert (
        "which this command reads" in finetune("tuned/model.tar.gz", None, "-f").err
        and Path("tuned/model.tar.gz").exists()
    )
