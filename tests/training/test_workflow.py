"""`tell.train`: what it takes, what it records, and what it never deletes."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from statistics import harmonic_mean

import numpy as np
import pytest
import torch
from huggingface_hub import ModelCard

import tell
from tell.common import ConfigurationError, DataError, TellError
from tell.common.fingerprints import file_digest
from tell.config import load_config, registry
from tell.evaluation.metrics import Metric, Score
from tell.models.archive import read_archive
from tell.models.card import write_card
from tests.commands.test_train import snapshot
from tests.examples.test_training_examples import FACES, write_people
from tests.support import ROOT, record, write_corpus


def losses(metrics):
    return metrics["training_loss"], metrics["validation_loss"]


@pytest.fixture(scope="module")
def trained(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "run"
    tell.train(world.config("one", num_epochs=1), folder)
    return folder


@pytest.fixture
def run(trained):
    return shutil.copytree(trained, Path("run"))


def test_every_form_of_config_and_overrides_trains_as_the_command_does(world, request):
    path, changes = world.config("one", num_epochs=1), {"trainer.optimizer.lr": 0.01}
    printed = request.getfixturevalue("tell")(
        "train", path, "-s", "command", "-o", json.dumps(changes), "--json"
    ).json
    torch.manual_seed(1)
    random_state, config = torch.get_rng_state(), load_config(path)
    config["dataset_reader"]["path"] = world.corpus
    before = repr(config)
    results = [
        tell.train(path, Path("path"), changes),
        tell.train(str(path), "text", overrides="{'trainer.optimizer.lr': 1 / 100}"),
        tell.train(config, "dict", {"trainer.optimizer.lr": np.float64(0.01), "random_seed": np.int64(0)}),
        tell.train({"extends": path, "trainer": {"optimizer": {"lr": 0.01}}}, "extended"),
    ]
    thread = threading.Thread(target=lambda: results.append(tell.train(path, "thread", changes)))
    thread.start()
    thread.join()
    assert list(map(losses, results)) == [losses(printed)] * 5 and results[0].keys() == printed.keys()
    assert repr(config) == before and torch.get_rng_state().equal(random_state)


def test_a_shipped_name_needs_no_folder_and_a_dict_does():
    assert tell.train("sample", dry_run=True)["contexts"] == {"image": 512, "article": 768}
    with pytest.raises(TellError, match="Give a run folder"):
        tell.train(load_config("sample"))
    with pytest.raises(ConfigurationError, match="cannot hold"):
        tell.train("sample", "run", {"model.decoder": torch.nn.ReLU()})
    with pytest.raises(TellError, match="only one of them"):
        tell.train("sample", "run", recover=True, force=True)


def _weights(world, config):
    config["model"]["encoders"]["image"]["backbone"]["weights"] = shutil.copy(
        world.folder / "resnet.safetensors", "run"
    )


def _tokenizer(world, config):
    config["model"]["decoder"]["tokenizer"]["name"] = shutil.copytree(world.folder / "roberta", "run/words")


def _corpus(world, config):
    config["dataset_reader"]["path"] = shutil.copytree(world.corpus, "run/corpus")


def _photos(world, config):
    config["dataset_reader"]["path"] = shutil.copytree(world.corpus, "corpus")
    shutil.move("corpus/images", "run/images")
    Path("corpus/images").symlink_to(Path("run/images").absolute())


def _folder_around(world, config):
    shutil.copytree(world.corpus, ".", dirs_exist_ok=True)
    Path("run/post.md").write_text("A plugin's reader of this folder could read this.")
    config["dataset_reader"]["path"] = "."


def _link(world, config):
    Path("run/data").symlink_to(world.corpus)
    config["dataset_reader"]["path"] = "run/data"


def _parent(world, config):
    Path("run/base.json").write_text("{}")
    config["extends"] = "run/base.json"


def _own_config(world, config):
    config["extends"] = "run/config.json"


def _plugin(world, config):
    Path("run/desk_window.py").write_text(
        "from tell.data.example import LeadWindow\nclass Own(LeadWindow): ..."
    )
    sys.path.append("run")
    config["window"] = "desk_window.Own"


def _store(world, config):
    config["store"] = {"path": "run/store"}


def _start(world, config):
    config["start_from"] = "run"


@pytest.mark.parametrize(
    "place",
    [
        _weights,
        _tokenizer,
        _corpus,
        _photos,
        _folder_around,
        _link,
        _parent,
        _own_config,
        _plugin,
        _store,
        _start,
    ],
)
def test_force_deletes_nothing_that_the_run_reads(world, run, place, request):
    request.addfinalizer(lambda: sys.modules.pop("desk_window", None))
    config = json.loads(world.config("one", num_epochs=1).read_text())
    place(world, config)
    Path("new.json").write_text(json.dumps(config))
    before = snapshot(run)
    with pytest.raises(TellError, match="which this command reads"):
        tell.train("new.json", run, force=True)
    assert before.items() <= snapshot(run).items()


def test_force_spares_what_another_of_its_runs_reads(world, trained):
    shutil.copytree(trained, "rows/a")
    configs = [world.config("a"), Path("b.json")]
    configs[1].write_text(json.dumps({"extends": str(configs[0]), "start_from": "rows/a/model.tar.gz"}))
    with pytest.raises(TellError, match="which this command reads"):
        tell.train(configs, "rows", force=True)
    assert Path("rows/a/model.tar.gz").exists()


def test_a_model_knows_its_training_photos_and_those_of_the_model_that_it_started_from(world, run):
    def known(archive):
        digests = [file_digest(world.corpus / f"images/{each}.png") for each in range(8)]
        return [number for number, each in enumerate(digests) if read_archive(archive).trained_on(each)]

    assert known(run / "model.tar.gz") == [0, 2, 4, 6]
    file = shutil.copytree(world.corpus, Path("swapped")) / "articles.jsonl"
    file.write_text(file.read_text().replace('"train"', '"unused"').replace('"test"', '"train"'))
    tell.train(
        world.config("one", num_epochs=1), "next", {"dataset_reader.path": "swapped", "start_from": run}
    )
    assert known(Path("next/model.tar.gz")) == [0, 2, 3, 4, 6, 7]


def test_a_placeholder_for_every_photo_is_not_taken_for_one_that_was_trained_on(world):
    records = [
        record(f"Maria {word}", split=split) for word in ("wins", "waits") for split in ("train", "test")
    ]
    tell.train(
        world.config("one", num_epochs=1), "run", {"dataset_reader.path": write_corpus(Path("c"), records)}
    )
    assert "examples:2" in tell.evaluate("run", spacy_model="none")["signature"]


def test_no_run_goes_on_or_starts_from_one_whose_tokeniser_has_changed(world, run):
    file = shutil.copytree(world.folder / "roberta", Path("edited").absolute()) / "tokenizer.json"
    file.write_text(
        file.read_text().replace("Maria", "?").replace("David", "Maria").replace('"?"', '"David"')
    )
    config = run / "config.json"
    config.write_text(config.read_text().replace(str(world.folder / "roberta"), str(file.parent)))
    with pytest.raises(TellError, match=r"tokeniser of model\.\S+ has changed"):
        tell.train(config, run, recover=True)
    with pytest.raises(TellError, match=r"start_from: .* has changed"):
        tell.train(world.config(), "next", {"start_from": run})


def test_the_card_has_the_hubs_header_and_the_scores_and_no_private_path(world, run, tmp_path):
    assert "has not been scored" in (run / "README.md").read_text()
    meta = json.loads((run / "meta.json").read_text())
    meta["pretrained"] |= {"image: resnet18.a1_in1k": "", "article: someone/unlisted": ""}
    (run / "meta.json").write_text(json.dumps(meta))
    scores = {"CIDEr": 0.25, "skipped": {}, "signature": f"case:mixed|tagger:{tmp_path}/spacy|examples:6"}
    (run / "scores.json").write_text(json.dumps(scores))
    write_card(run)

    card = ModelCard.load(run / "README.md")
    assert card.data.base_model == ["timm/resnet18.a1_in1k", "someone/unlisted"]
    assert [(each.metric_type, each.metric_value) for each in card.data.eval_results] == [("CIDEr", 0.25)]
    assert (
        "`timm/resnet18.a1_in1k` | Apache-2.0" in card.text and "`someone/unlisted` | Not known" in card.text
    )
    assert "case:mixed|tagger:(local)|examples:6" in card.text and "type: dynamic_conv" in card.text
    assert str(tmp_path.parent) not in card.content

    (run / "README.md").write_text(edited := card.content.replace("A news photo", "Our"))
    write_card(run)
    assert (run / "README.md").read_text() == edited


def test_without_data_a_papers_config_names_all_that_is_missing(monkeypatch):
    monkeypatch.setenv("TORCH_HOME", "torch")
    with pytest.raises(DataError) as caught:
        tell.train("goodnews/2_transformer_glove", "run", {"dataset_reader.path": "absent.gz"})
    for part in ("absent.gz", "images_processed", "glove.840B.300d", "resnet152", "https://", "tell demo"):
        assert part in str(caught.value)
    assert not Path("run").exists()


@pytest.mark.slow
def test_that_error_waits_for_no_heavy_library():
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "tell",
        "train",
        ROOT / "expt/nytimes/9_transformer_objects",
    ]
    done = subprocess.run([*command, "-s", "run"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 1 and "tell demo" in done.stderr and "torch" in imported
    assert not imported & {"transformers", "torchvision", "timm", "spacy", "torch._dynamo", "accelerate"}


def test_a_run_does_not_go_on_after_a_photos_stored_features_have_changed(world):
    changes = {
        "dataset_reader.path": write_people(Path("people")),
        "model.contexts": ["faces"],
        "model.encoders.faces": FACES,
        "data_loader.batch_size": 40,
    }
    config = world.config("one", num_epochs=1)
    assert losses(tell.train(config, "run", changes)) == losses(
        tell.train(config, "run", changes, recover=True)
    )
    np.save("people/0.npy", -np.load("people/0.npy"))
    with pytest.raises(TellError, match="have changed"):
        tell.train(config, "run", changes, recover=True)


class Epochs(Metric):
    """Is highest the third time, which is after the second epoch: the first is the check before training."""

    scores, by_default, calls = (Score("Second epoch"),), False, 0

    def measure(self, generations):
        if not all(each.article and each.reference for each in generations) or Epochs.calls < 0:
            raise TellError("Its model is not installed.")
        Epochs.calls += 1
        return {"Second epoch": [float(Epochs.calls == 3)] * len(generations)}


def test_a_plugins_score_picks_the_best_epoch_and_one_that_cannot_be_had_costs_nothing(
    world, run, monkeypatch
):
    monkeypatch.setitem(registry._registry[Metric], "epochs", Epochs)
    config = world.config("scored", validation_metric="+Second epoch")
    metrics = tell.train(config, "scored")
    assert (metrics["best_epoch"], metrics["best_validation_Second epoch"], metrics["epoch"]) == (1, 1, 2)
    Epochs.calls, before = -1, snapshot(run)
    with pytest.raises(TellError, match="Its model is not installed"):
        tell.train(config, run, force=True)
    assert snapshot(run) == before


def test_entity_f1_in_validation_is_what_evaluate_gives(world):
    file = shutil.copytree(world.corpus, Path("corpus")) / "articles.jsonl"
    file.write_text(re.sub(r'"caption": "[^"]*"', '"caption": "Maria wins in Oslo"', file.read_text()))
    config = world.config("entities", validation_metric="+Entity all - F1", num_epochs=6)
    metrics = tell.train(config, "run", {"dataset_reader.path": "corpus"})
    scores = tell.evaluate("run", split="valid")
    f1 = harmonic_mean([scores[f"Entity all - {each}"]["percentage"] for each in ("precision", "recall")])
    assert metrics["best_validation_Entity all - F1"] == pytest.approx(f1) != 0
    card = Path("run/README.md").read_text()
    assert scores["signature"] in card and "| `Entity all - recall` |" in card
