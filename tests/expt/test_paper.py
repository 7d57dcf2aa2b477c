"""The paper's 17 experiments, and their small counterparts for any corpus."""

import json

import pytest
import yaml

from tell.config import build, load_config, resolve
from tell.training.experiment import Experiment
from tests.support import ROOT, outside_cases

# The original's exact count, and Table 4's in millions.
PARAMETERS = {
    "1_lstm_glove": (156_804_721, 157),
    "2_transformer_glove": (148_327_424, 148),
    "3_lstm_roberta": (159_030_272, 159),
    "4_no_image": (124_865_536, 125),
    "5_transformer_roberta": (154_258_432, 154),
    "6_transformer_weighted_roberta": (154_258_457, 154),
    "7_transformer_location_aware": (154_258_457, 154),
    "8_transformer_faces": (171_068_441, 171),
    "9_transformer_objects": (200_461_337, 200),
}
UNUSED = {"1_lstm_glove": 25}  # a layer mix that the original builds beside GloVe, and never reads
EXPERIMENTS = [f"nytimes/{row}" for row in PARAMETERS] + [
    f"goodnews/{row}" for row in PARAMETERS if not row.startswith("7")
]
STEPS = 100 * 4376  # of the original, in full batches


def resolved(name):
    return resolve(Experiment, load_config(ROOT / "expt" / name, allow_unset=True))


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_trainable_parameters_are_the_originals(name):
    row = name.partition("/")[2]
    count, (exact, millions) = (
        build(Experiment, resolved(name)).sizes()["trainable_parameters"],
        PARAMETERS[row],
    )
    assert count == exact - UNUSED.get(row, 0) and round(count / 1e6) == millions


@pytest.mark.reference
@pytest.mark.parametrize("folder", outside_cases("reference/configs/*/*"))
def test_settings_are_the_originals(folder):
    theirs = yaml.safe_load((folder / "config.yaml").read_text())
    ours = resolved(f"{folder.parent.name}/{folder.name}")
    keys = json.loads((folder.parents[2] / "keys" / f"{folder.name}.json").read_text())
    assert PARAMETERS[folder.name] == (keys["trainable_parameters"], keys["paper_table_4_millions"])

    reader, window = theirs["dataset_reader"], ours["window"]
    assert ours["dataset_reader"]["type"] == folder.parent.name
    assert ours["dataset_reader"]["image_dir"].endswith(reader["image_dir"])
    is_located = reader["type"] in ("nytimes_position", "nytimes_faces_ner_matched")
    assert window.get("form", window["type"]) == ("location" if is_located else folder.parent.name)
    assert ours["model"]["max_caption_tokens"] == theirs["model"].get("max_caption_len")
    assert ours["model"]["decoder"]["dropout"] == theirs["model"]["decoder"]["dropout"]

    loader, iterator = ours["data_loader"], theirs["iterator"]
    assert loader["batch_size"] == iterator["batch_size"] - 1
    assert loader["examples_per_epoch"] == iterator["instances_per_epoch"]
    assert loader["bucket_size"] == iterator["max_instances_in_memory"]

    trainer, adam = ours["trainer"], theirs["trainer"]["optimizer"]
    assert trainer["num_epochs"] == theirs["trainer"]["num_epochs"]
    assert {"type": "track_metrics", "patience": trainer["patience"]} in theirs["trainer"]["callbacks"]
    same = {key: adam[key] for key in ("type", "lr", "weight_decay", "max_grad_norm")}
    assert trainer["optimizer"] == same | {
        "betas": [adam["b1"], adam["b2"]],
        "eps": adam["e"],
        "parameter_groups": [],
    }
    assert trainer["learning_rate_scheduler"] == {
        "type": adam["schedule"],
        "warmup": adam["warmup"],
        "length": pytest.approx(adam["t_total"] / STEPS, abs=1e-4),
    }


@pytest.mark.parametrize("row", PARAMETERS)
def test_a_small_row_is_the_papers_row_on_the_small_models_settings(row):
    def design(config):
        model, article = config["model"], config["model"]["encoders"]["article"]
        parts = (
            config["window"]["type"],
            model["decoder"]["type"],
            article["type"],
            article.get("layer_mix"),
        )
        return *parts, model["contexts"], model["max_caption_tokens"]

    small, full = resolved(f"corpus/ablation/{row}"), resolved("corpus/tell.jsonnet")
    assert design(small) == design(resolved(f"nytimes/{row}"))
    assert all(small[section] == full[section] for section in ("trainer", "data_loader", "search"))
    # A change of type replaces a section, so the LSTM rows repeat these, and could fall out of step.
    decoder, convolution = small["model"]["decoder"], full["model"]["decoder"]
    assert all(decoder[key] == convolution[key] for key in decoder.keys() & convolution.keys() - {"type"})
    assert decoder["type"] != "lstm" or decoder["hidden_width"] == 1.5 * decoder["width"]
