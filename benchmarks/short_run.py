"""Counts how often real runs of the paper's configs call each stage.

The runs are NYTimes800k's at 1:2000, on synthetic articles, with tiny networks. The splits, the epochs, the
photos to an article and the store's budget keep their proportions.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from PIL import Image
from torch import nn
from transformers import AutoConfig, AutoModel, AutoTokenizer

from benchmarks.stand_ins import ROBERTA
from tell.config import load_config
from tell.data.batch import Features
from tell.encoders.backbones import Backbone
from tell.encoders.roberta import FrozenMix, TextExtractor
from tell.encoders.store import FeatureFolder
from tell.encoders.vision import PatchExtractor
from tell.models.collator import Collator
from tell.training.run import TrainingJob
from tell.training.workflow import train_all

BUDGET_BYTES = 3e6
"""Of the store, for each example at full size."""
PHOTOS = {"train": 382, "valid": 4, "test": 11}
_EPOCH = 33
_SECOND_PHOTO = 0.76  # the share of articles that have one
_TOKENS = _WIDTH = 32
_WORDS = "city court river school market bridge storm mayor team film bank farm road church port".split()  # noqa: SIM905


class _StandIn(Backbone):
    """One patch, as large beside the tiny RoBERTa's layers as ResNet-152's 49 are beside the real ones."""

    name, input_size, width = "stand-in", 8, 196

    def load(self) -> nn.Module:
        torch.manual_seed(0)
        return nn.Conv2d(3, self.width, self.input_size)


def kind_of(features: Features) -> str:
    return "patches" if "boxes" in features else "layers" if features["vectors"].dim() == 3 else "one_layer"


def count_calls(configs: Sequence[Path], changes: dict[str, Any] | None = None) -> Counter[str]:
    """Trains them together. `train` and `validate` are the examples that each run visits."""
    calls: Counter[str] = Counter()
    if "stand_in" not in Backbone.list_available():
        Backbone.register("stand_in")(_StandIn)
    with TemporaryDirectory() as temporary, ExitStack() as stack:

        def count(owner: type, method: str, stages: Callable[[Any], Iterable[str]]) -> None:
            real = getattr(owner, method)

            def counted(self: Any, given: Any) -> Any:
                calls.update(stages(given))
                return real(self, given)

            stack.enter_context(patch.object(owner, method, counted))

        count(TextExtractor, "extract", lambda examples: ["roberta"] * len(examples))
        count(PatchExtractor, "extract", lambda examples: ["resnet"] * len(examples))
        count(FrozenMix, "derive", lambda _: ["mix"])
        count(
            Collator, "pack", lambda rows: (f"read_{kind_of(each)}" for each in chain(*rows.inputs.values()))
        )
        count(FeatureFolder, "add", lambda entries: (f"write_{kind_of(each)}" for each in entries.values()))

        folder = Path(temporary)
        _write_inputs(folder)
        jobs = [
            TrainingJob(_shrunk(each, folder, changes or {}), folder / each.parent.name) for each in configs
        ]
        ((calls["train"], epochs),) = {(each["examples"], each["epoch"] + 1) for each in train_all(jobs)}
    calls["validate"] = epochs * PHOTOS["valid"]
    return calls


def _shrunk(path: Path, folder: Path, changes: dict[str, Any]) -> dict[str, Any]:
    full = load_config(path)
    model, article = full["model"], full["model"]["encoders"]["article"]
    if article["type"] == "glove":
        article = article | {"vectors": str(folder / "glove.txt"), "width": 2, "max_tokens": 1}
    else:
        article = article | {"name": str(folder / "roberta"), "max_tokens": _TOKENS}
    decoder = {
        "type": "dynamic_conv",
        "width": 2,
        "heads": 1,
        "ffn_width": 2,
        "kernel_sizes": [1],
        "band_factor": 2,
    }
    budget = BUDGET_BYTES * sum(PHOTOS.values()) * (_TOKENS * _WIDTH) / (512 * 1024)
    small = {
        "dataset_reader": {"type": "corpus", "path": str(folder)},
        "window.max_words" if full["window"]["type"] == "lead" else "window.max_tokens": _TOKENS,
        # The release brings its faces and objects, so no network runs for them.
        "model.contexts": [name for name in model["contexts"] if name in ("image", "article")],
        "model.encoders.article": article,
        "model.encoders.image": {"type": "patches", "backbone": "stand_in", "resize": 8},
        "model.decoder": decoder,
        "data_loader.examples_per_epoch": _EPOCH,
        "trainer.patience": None,
        "trainer.sample_captions": 0,
        "trainer.device": "cpu",
        "trainer.precision": "fp32",
        "store": {"path": str(folder / "store"), "max_gb": budget / 1e9},
    }
    return load_config(path, json.dumps(small | changes))


def _write_inputs(folder: Path) -> None:
    random = Random(0)
    sizes = {"hidden_size": _WIDTH, "num_attention_heads": 1, "intermediate_size": 2}
    AutoModel.from_config(AutoConfig.from_pretrained(ROBERTA, **sizes)).save_pretrained(folder / "roberta")
    AutoTokenizer.from_pretrained(ROBERTA).save_pretrained(folder / "roberta")
    (folder / "glove.txt").write_text("".join(f"{word} 1 {number}\n" for number, word in enumerate(_WORDS)))

    def paragraph(words: int) -> dict[str, str]:
        return {"type": "paragraph", "text": " ".join(random.choices(_WORDS, k=words))}

    lines = []
    for split, left in PHOTOS.items():
        while left:
            body = [paragraph(3), paragraph(_TOKENS)]
            for _ in range(min(left, 1 + (random.random() < _SECOND_PHOTO))):
                left, name = left - 1, f"{split}-{left}.png"
                Image.frombytes("RGB", (8, 8), random.randbytes(192)).save(folder / name)
                photo = {"type": "image", "path": name, "caption": "The"}
                body += [paragraph(_TOKENS), photo, paragraph(_TOKENS)]
            lines.append(json.dumps({"split": split, "body": body}) + "\n")
    (folder / "articles.jsonl").write_text("".join(lines))
