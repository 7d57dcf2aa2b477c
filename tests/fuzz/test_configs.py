"""Configs, overrides and the original's configs, as far as the check of every key."""

import json
from pathlib import Path

import pytest
import yaml

from tell.config import load_config, resolve
from tell.config.parsing import apply_overrides, merge, merge_overrides
from tell.reference.original_configs import load_any_config, translate_config
from tell.training.experiment import Experiment
from tests.fuzz.mutation import ODD_TEXTS, ODD_VALUES, damage_bytes, damage_text, damage_value, fuzz
from tests.original_files import write_config
from tests.support import SAMPLE

YAML = """extends: base.yaml
store: &store {}
trainer:
  <<: *store
  num_epochs: 2
model: {contexts: [image]}
"""
TAGS = "int float bool null binary set omap pairs map seq timestamp merge value"
YAML_PIECES = [
    *"[]{}:,-?|>&*!%@'\"\n\t\0=~",
    *(f"!!{tag} " for tag in TAGS.split()),
    *("&store ", "*store ", "<<: ", "---\n", "${HOME}", '"\\ud800"', '"\\UFFFFFFFF"', '"\\0"', ".nan"),
    *("0x", "1:2", "2019-13-45", "0x" + "f" * 5000, "[" * 200, "a" * 5000, "c.yaml"),
]
JSONNET = """local base = import 'base.json';
base + {trainer+: {num_epochs: std.length([1, 2]) * 2}, random_seed: 1}
"""
JSONNET_PIECES = [
    *"[]{}():,+-*/%$'\"\n\0\\",
    *("self", "super", "null", "error 'x'", "import ", "importstr ", "importbin ", "function(x) ", "1e999"),
    *(
        "'c.jsonnet'",
        "'.'",
        "'\\u0000'",
        "'\\ud800'",
        "extends: 'c.jsonnet', ",
        "std.extVar('x')",
    ),
]


@pytest.fixture
def config():
    """Written out in full, so that every key can be hit."""
    config = resolve(Experiment, load_config(SAMPLE))
    Path("base.json").write_text(json.dumps(config))
    Path("base.yaml").write_text("random_seed: 1")
    return config


@pytest.fixture
def original():
    return yaml.safe_load(write_config(Path("original.yaml")).read_text())


def check(config):
    json.dumps(resolve(Experiment, config), allow_nan=False, ensure_ascii=False).encode()


def overrides_for(config, random):
    keys, node = [], config
    while isinstance(node, dict | list) and node and (not keys or random.random() < 0.8):
        keys.append(random.choice(list(node) if isinstance(node, dict) else range(len(node))))
        node = node[keys[-1]]
    keys += random.choice([[], [], [random.choice(ODD_TEXTS)], ["a"] * 2000])
    return {".".join(map(str, keys)): random.choice([damage_value(node, random), random.choice(ODD_VALUES)])}


def test_values(config):
    fuzz(lambda random: check(damage_value(config, random)))


@pytest.mark.parametrize(
    ("name", "text", "pieces"),
    [("c.yaml", YAML, YAML_PIECES), ("c.jsonnet", JSONNET, JSONNET_PIECES)],
    ids=["yaml", "jsonnet"],
)
def test_text(config, name, text, pieces):
    def attempt(random):
        content = damage_text(text, random, pieces).encode()
        Path(name).write_bytes(damage_bytes(content, random) if random.random() < 0.1 else content)
        loaded = load_any_config(Path(name))
        json.dumps(loaded, ensure_ascii=False).encode()
        check(merge(config, loaded))

    fuzz(attempt)


def test_overrides(config):
    fuzz(lambda random: check(apply_overrides(config, overrides_for(config, random))))


def test_the_originals_configs(original):
    def attempt(random):
        if random.random() < 0.7:
            check(translate_config(damage_value(original, random)))
        else:
            check(translate_config(merge_overrides(original, overrides_for(original, random))))

    fuzz(attempt)
