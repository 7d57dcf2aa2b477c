"""The catalogue against the docs, the configs, the defaults and the files themselves."""

import hashlib
import inspect
import re
from pathlib import Path

import facenet_pytorch
import pytest

from tell.config import load_config, resolve
from tell.config.registry import _registry
from tell.encoders.catalogue import CATALOGUE, FACENET, YOLO
from tell.reference.original_configs import load_any_config
from tell.text.tagger import DEFAULT_SPACY_MODEL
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


def test_the_docs_show_the_catalogue():
    section = (ROOT / "docs/pretrained.md").read_text().partition("## The catalogue")[2].partition("\n## ")[0]
    rows = [line.strip("| ").replace("`", "").split(" | ") for line in re.findall(r"(?m)^\| `.*", section)]
    assert rows == [
        *(
            [each.name, each.source, each.licence or "unknown", each.sha256 or "unknown"]
            for each in CATALOGUE
        ),
        *([each.name, each.preprocessing, each.key] for each in CATALOGUE),
    ]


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


def test_resnet152_is_the_file_that_the_loader_asks_torchvision_for():
    from torchvision.models import ResNet152_Weights

    assert BY_NAME["resnet152"].source == ResNet152_Weights.IMAGENET1K_V1.url
