"""Copies of the shipped configs, with the same parts and paths, that train in a second."""

import json
import re
from pathlib import Path
from typing import Any

from tell.config import load_config
from tell.config.parsing import merge
from tests.support import RESNET, ROOT

_BY_KEY = {
    "backbone": RESNET,
    "match": None,
    "hint_share": 0,
    "freeze_layers": 1,
    "examples_per_epoch": 4,
    "batch_size": 4,
    "num_epochs": 1,
}
_SHORT = {"max_tokens": 4, "min_tokens": 2}
_BY_TYPE = {
    "synthetic": {"train": 2, "valid": 1, "test": 1},
    "dynamic_conv": {"width": 16, "heads": 2, "ffn_width": 16, "kernel_sizes": [3], "band_factor": 4},
    "lstm": {"width": 16, "hidden_width": 16, "band_factor": 4},
    "greedy": {"max_tokens": 4},
    "beam": _SHORT,
    "sample": _SHORT | {"samples": 3},
}


def write_tiny_configs(folder: Path, by_type: dict[str, dict[str, Any]]) -> None:
    """`by_type` has the keys that lead to stand-ins for pretrained files and data sets."""
    for file in [*ROOT.glob("expt/**/*"), *ROOT.glob("examples/**/*")]:
        if file.suffix in (".yaml", ".jsonnet"):
            config = _shrink(load_config(file, allow_unset=True), _BY_TYPE | by_type)
            text = json.dumps(merge(config, {"trainer": {"device": "cpu", "precision": "fp32"}}))
            variable = r'"${\1}"' if file.suffix == ".yaml" else r"std.extVar('\1')"
            copy = folder / file.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(re.sub(r'"\$(\w+)"', variable, text))


def _shrink(section: Any, by_type: dict[str, dict[str, Any]]) -> Any:
    if not isinstance(section, dict):
        return section
    small = {key: _BY_KEY[key] if key in _BY_KEY else _shrink(each, by_type) for key, each in section.items()}
    if "detector" in section and not section.get("stored"):
        small |= {"detector": "mtcnn", "embedder": RESNET}
    return small | by_type.get(section.get("type"), {})
