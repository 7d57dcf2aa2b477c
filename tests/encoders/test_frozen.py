"""The catalogue against the configs, the defaults and the files themselves."""

import hashlib
import inspect
import json
import os
import subprocess
import sys
from pathlib import Path

import facenet_pytorch
import pytest
from torchvision import models

from tell.config import build, load_config, resolve
from tell.config.registry import _registry
from tell.encoders import Backbone, Encoder
from tell.encoders.frozen import CATALOGUE, FACENET, GLOVE, YOLO
from tell.reference.original_configs import load_any_config
from tell.text.names import DEFAULT_SPACY_MODEL
from tell.training.experiment import Experiment
from tests.original_files import write_config
from tests.support import ROOT

BY_NAME = {each.name: each for each in CATALOGUE}
ALTERNATIVES = {"yolov3-spp.weights", "facebook/bart-large"}  # which only the docs and comments offer
IMPLIED = {
    "mtcnn": [f"mtcnn/{stage}net.pt" for stage in "pro"],
    "facenet": [FACENET.name],
    "yolov3_spp": [YOLO.name],
}


def names_in(section):
    """Of the pretrained files that a resolved config uses."""
    if not isinstance(section, dict):
        return
    kind = section.get("type")
    yield from IMPLIED.get(kind, ())
    if isinstance(name := section.get("name"), str):
        yield f"timm/{name}" if kind == "timm" else name
    if vectors := section.get("vectors"):
        yield Path(vectors).name
    if model := section.get("spacy_model"):
        yield model
    for value in section.values():
        yield from names_in(value)


@pytest.fixture(scope="module")
def configs():
    paths = [*ROOT.glob("expt/**/config.yaml"), *ROOT.glob("expt/**/*.jsonnet")]
    loaded = [load_config(path, allow_unset=True) for path in paths]
    return [resolve(Experiment, each) for each in loaded if "model" in each]  # others take a trained one's


def test_it_covers_every_config_and_every_default(configs):
    original = resolve(Experiment, load_any_config(write_config(Path("config.yaml"))))
    named = {name for config in (*configs, original) for name in names_in(config)} | {DEFAULT_SPACY_MODEL}
    for part in (each for kind in _registry.values() for each in kind.values()):
        if part.__module__.startswith("tell."):
            name = inspect.signature(part).parameters.get("name")
            named |= {name.default} if name and isinstance(name.default, str) and name.default else set()
    assert named == BY_NAME.keys() - ALTERNATIVES


@pytest.mark.parametrize("key", sorted({each.key for each in CATALOGUE if not each.key.startswith("--")}))
def test_each_key_for_a_local_path_is_in_some_config(configs, key):
    def has(section, keys):
        return not keys or (
            isinstance(section, dict) and keys[0] in section and has(section[keys[0]], keys[1:])
        )

    assert any(has(config, key.split(".")) for config in configs)


@pytest.mark.parametrize("name", IMPLIED["mtcnn"])
def test_mtcnns_checksums_are_the_installed_files(name):
    content = (Path(facenet_pytorch.__file__).parent / "data" / Path(name).name).read_bytes()
    assert hashlib.sha256(content).hexdigest() == BY_NAME[name].sha256


@pytest.mark.parametrize("name", models.list_models(include=["resnet*", "resnext*", "wide_resnet*"]))
def test_a_resnets_file_is_the_one_that_torchvision_names(name, torch_home):
    (missing,) = build(Backbone, {"type": "torchvision", "name": name}).missing_inputs()
    assert models.get_model_weights(name).IMAGENET1K_V1.url in missing.remedy and not missing.blocks
    assert name not in BY_NAME or BY_NAME[name].source in missing.remedy


_LIST_MISSING = """
import json, logging, sys
from tell.config import build, load_config
from tell.encoders import Encoder

rows = (load_config(f"nytimes/{row}") for row in ("1_lstm_glove", "9_transformer_objects"))
encoders = [build(Encoder, each) for row in rows for each in row["model"]["encoders"].values()]
missing = {str(item): item.blocks for each in encoders for item in each.extractor.missing_inputs()}
print(json.dumps([missing, list(sys.modules)]))
"""


def test_the_papers_encoders_say_what_they_lack_without_importing_their_libraries(torch_home):
    environment = os.environ | {"HF_HUB_CACHE": str(torch_home), "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", _LIST_MISSING], env=environment)
    missing, modules = json.loads(printed)
    assert not {"transformers", "timm", "torchvision", "spacy", "facenet_pytorch"} & set(modules)
    for each in (GLOVE, FACENET, GLOVE, YOLO, BY_NAME["resnet152"], BY_NAME["FacebookAI/roberta-large"]):
        assert {blocks for line, blocks in missing.items() if each.source in line} == {each is GLOVE}


@pytest.mark.parametrize(
    "section",
    [
        {"type": "patches", "backbone": {"type": "torchvision", "weights": "gone.pth"}},
        {"type": "patches", "backbone": {"type": "timm", "name": "resnet18", "weights": "gone.pth"}},
        {"type": "objects", "detector": {"type": "detr", "name": "./gone"}, "embedder": "facenet"},
    ],
)
def test_a_local_file_that_is_gone_is_in_the_way(section):
    missing = build(Encoder, section).extractor.missing_inputs()
    assert ["gone" in each.what for each in missing if each.blocks] == [True]
