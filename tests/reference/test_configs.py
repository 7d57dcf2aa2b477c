"""The original's config.yaml, translated."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tell.common import ConfigurationError
from tell.config import load_config, resolve
from tell.reference.original_configs import load_any_config
from tell.training.experiment import Experiment
from tests.original_data import write_release
from tests.original_files import write_config
from tests.support import RESNET, ROBERTA, ROOT, outside_cases


def translated(overrides=None, **options):
    path = write_config(Path("config.yaml"), **options)
    return resolve(Experiment, load_any_config(path, json.dumps(overrides or {})))


def test_the_originals_settings_become_ours():
    config = translated(contexts=("image", "article", "faces"), layer_mix=True, reader="goodnews_flattened")
    assert config["model"]["contexts"] == ["image", "article", "faces"]
    assert config["model"]["encoders"]["article"]["layer_mix"] is True
    assert (config["dataset_reader"]["type"], config["window"]["form"]) == ("goodnews", "goodnews")
    assert (config["data_loader"]["batch_size"], config["trainer"]["patience"]) == (4, 7)
    assert config["trainer"]["learning_rate_scheduler"]["length"] == 1


@pytest.mark.parametrize(
    "overrides",
    [
        {"trainer": {"optimizer": {"lr": 0.5}, "callbacks": {"1": {"patience": 2}}}, "store": {"max_gb": 3}},
        {"trainer.optimizer.lr": 0.5, "trainer.callbacks.1.patience": 2, "store.max_gb": 3},
    ],
)
def test_overrides_merge_and_may_use_our_keys_too(overrides):
    expected = translated()
    expected["trainer"]["optimizer"]["lr"], expected["trainer"]["patience"] = 0.5, 2
    expected["store"]["max_gb"] = 3
    assert translated(overrides) == expected


def test_a_reader_of_ours_replaces_the_originals_and_keeps_its_window(tmp_path):
    config = translated({"dataset_reader": {"type": "corpus", "path": "."}}, reader="nytimes_position")
    assert config["dataset_reader"] == {"type": "corpus", "path": str(tmp_path.resolve())}
    assert config["window"]["type"] == "location"


@pytest.mark.parametrize(
    "overrides",
    [
        {"dataset_reader": {"type": "nytimes", "path": "dump.gz"}},
        {"dataset_reader.type": "nytimes", "dataset_reader.path": "dump.gz"},
    ],
)
def test_naming_our_nytimes_reader_does_not_change_the_window(overrides, caplog):
    expected = translated({"dataset_reader.path": "dump.gz"}, reader="nytimes_position")
    assert translated(overrides, reader="nytimes_position") == expected
    assert expected["window"]["type"] == "location" and "window is kept" in caplog.text


def test_the_cpu_may_be_asked_for_in_text_as_an_environment_variable_gives_it():
    assert translated({"trainer.cuda_device": "-1"})["trainer"]["device"] == "cpu"


def test_a_schedule_that_outlasts_the_budget_is_kept_with_a_warning(caplog):
    assert translated({"trainer.optimizer.t_total": 20})["trainer"]["learning_rate_scheduler"]["length"] == 10
    assert "over 20 steps, but the budget is 2" in caplog.text


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dataset_reader.use_caption_names": True}, "use_caption_names: this shows the model part of the"),
        ({"model.type": "transformer_pointer"}, "model.type: the original's copying models"),
        ({"model.sampling_topk": 5}, "model.sampling_topk: 5 is not supported. Set it to 1"),
        ({"model.decoder.relu_dropout": 0.1}, "model.decoder.relu_dropout: 0.1 is not supported"),
        ({"model.decoder.decoder_layers": 2}, "give a size for each of the 2 layers"),
        ({"iterator.batch_sze": 2}, "iterator.batch_sze: unknown key. Did you mean 'batch_size'"),
        ({"trainer.num_epoch": 2}, "trainer.num_epoch: unknown key. Did you mean 'num_epochs'"),
        ({"trainer.optimizer.parameter_groups": [[["^decoder"], {"lr": 1}]]}, "settings of their own"),
        ({"trainer.no_grad": []}, "trainer.no_grad"),
        ({"test_data_path": "valid"}, "another --split"),
    ],
)
def test_no_setting_is_dropped_unseen(overrides, message):
    with pytest.raises(ConfigurationError, match=message):
        translated(overrides)


KEYS = [
    *("dataset_reader", "dataset_reader.type", "dataset_reader.token_indexers", "dataset_reader.n_faces"),
    *("model", "model.type", "model.contexts", "model.encoders", "model.decoder", "model.decoder.embedder"),
    *("model.decoder.decoder_layers", "model.decoder.decoder_kernel_size_list", "iterator.batch_size"),
    *("iterator.instances_per_epoch", "trainer.callbacks", "trainer.callbacks.1", "trainer.num_epochs"),
    *("trainer.optimizer", "trainer.optimizer.t_total", "trainer.optimizer.parameter_groups"),
]
VALUES = st.sampled_from([None, 0, -1, 2.5, True, "", "x", [], [1], [[1, 2]], {}, {"type": []}, {"a": 1}])


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(KEYS), VALUES)
def test_any_value_anywhere_is_translated_or_refused_cleanly(key, value):
    try:
        config = translated({key: value})
    except ConfigurationError:
        return
    assert resolve(Experiment, config) == config


def test_train_and_evaluate_take_an_original_config_and_its_flags(tell, tmp_path):
    dump, images = write_release(tmp_path / "release", "nytimes")
    config = write_config(tmp_path / "expt/config.yaml", ("image", "article", "faces", "obj"), layer_mix=True)
    encoders = {"image": {"backbone": RESNET}, "article": {"name": ROBERTA, "max_tokens": 16}}
    overrides = {"dataset_reader": {"path": str(dump), "image_dir": str(images)}, "model.encoders": encoders}
    flags = ("-o", json.dumps(overrides | {"search.max_tokens": 3}), "-g", "-q", "--json")
    assert tell("train", config, *flags).json["steps"] == 2
    assert "CIDEr" in tell("evaluate", config, "-s", "_again", *flags).json
    assert list(config.parent.glob("serialization/**/generations_again.jsonl"))
    assert tell("train", config, "-e", "elsewhere", *flags).code == 0
    assert Path("elsewhere/model.tar.gz").exists()


@pytest.mark.reference
@pytest.mark.parametrize("folder", outside_cases("reference/configs/*/*"))
def test_each_of_our_experiments_is_the_originals(folder):
    ours = resolve(Experiment, load_config(ROOT / "expt" / folder.parent.name / folder.name))
    theirs = resolve(Experiment, load_any_config(folder))
    for config in (ours, theirs):
        del config["store"]  # the original has none
        model = config["model"]
        model["encoders"] = {name: model["encoders"][name] for name in model["contexts"]}
    length = ours["trainer"]["learning_rate_scheduler"].pop("length")
    assert theirs["trainer"]["learning_rate_scheduler"].pop("length") == pytest.approx(length, abs=1e-3)
    assert ours == theirs
