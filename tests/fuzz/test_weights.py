"""The original's checkpoints, Darknet's and Ultralytics' weights, and files of word vectors."""

import gzip
import io
import struct
import zipfile
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from tell.config import build
from tell.encoders.frozen import load_weights, read_weights
from tell.encoders.glove import read_vectors
from tell.encoders.yolo import fill
from tell.reference.original_configs import load_any_config
from tell.reference.original_weights import is_original_checkpoint, trained_weights
from tell.training.experiment import Experiment
from tests.fuzz.mutation import ODD_TEXTS, damage_bytes, damage_text, fuzz
from tests.original_files import WIDTH, checkpoint, write_config

VECTORS = "3 2\nthe 0.5 -1e-3\n. . . 1 2\ncafé 3 4\n"
VECTOR_PIECES = [*" \t\n\r\0-.", "nan", "1e99", "0", "²", "1_0", "9" * 5000, "\x85"]


def damage_weights(weights, random):
    weights, name = dict(weights), random.choice(list(weights))
    if random.random() < 0.5:  # those that the readers look at by name
        name = random.choice([each for each in weights if "proj" in each or ".0.1." in each] or [name])
    tensor = weights.pop(name)
    others = ["decoder.article_attention.input_proj.weight_v", "bert_weight", "resnet.fc.bias"]
    new_name = random.choice([name] * 6 + [random.choice([*weights, *others, *ODD_TEXTS]), f"{name}.x", None])
    changes = [
        *(lambda kind=kind: tensor.to(kind) for kind in (torch.bool, torch.int64, torch.complex64)),
        *(
            tensor.sum,
            tensor.flatten,
            tensor.to_sparse,
            lambda: tensor.to("meta"),
            lambda: tensor * torch.nan,
        ),
        *(lambda: tensor[:0], lambda: tensor[:2], lambda: tensor[None], lambda: tensor, lambda: [1]),
    ]
    return weights | ({} if new_name is None else {new_name: random.choice(changes)()})


def saved(content, random):
    file = io.BytesIO()
    torch.save(content, file, _use_new_zipfile_serialization=random.random() < 0.5)
    return damage_bytes(file.getvalue(), random) if random.random() < 0.25 else file.getvalue()


@pytest.mark.filterwarnings("ignore")
def test_the_originals_checkpoints():
    overrides = f"{{model: {{encoders: {{article: {{type: 'precomputed', name: 'a', width: {WIDTH}}}}}}}}}"
    config = load_any_config(write_config(Path("config.yaml"), contexts=("article",)), overrides)
    model, weights = build(Experiment, config).build_model(), checkpoint({"article": WIDTH})

    def attempt(random):
        Path("best.th").write_bytes(saved(damage_weights(weights, random), random))
        if is_original_checkpoint(read := read_weights(Path("best.th"))):
            load_weights(model, trained_weights(read, model, Path("best.th")))

    fuzz(attempt)


@pytest.mark.filterwarnings("ignore")
def test_yolos_weights():
    """On two layers of its network, since the readers take their sizes from the one that they fill."""
    first = OrderedDict(Conv2d=nn.Conv2d(3, 2, 3, bias=False), BatchNorm2d=nn.BatchNorm2d(2))
    layers = [nn.Sequential(first), nn.Sequential(OrderedDict(Conv2d=nn.Conv2d(2, 2, 1)))]
    network = nn.ModuleDict({"module_list": nn.ModuleList(layers)})
    weights = {name: torch.ones_like(each) for name, each in network.state_dict().items() if each.dim()}
    darknet = (
        struct.pack("<3IQ", 0, 2, 0, 1) + np.ones(sum(map(torch.numel, weights.values())), "<f4").tobytes()
    )

    def attempt(random):
        ultralytics = saved({"model": damage_weights(weights, random), "best_fitness": np.ones(1)}, random)
        Path("yolo").write_bytes(random.choice([damage_bytes(darknet, random), ultralytics]))
        assert all(each.isfinite().all() for each in fill(network, Path("yolo")).state_dict().values())

    fuzz(attempt)


def test_word_vectors():
    def zipped(content, method):
        file = io.BytesIO()
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo("vectors.txt"), content, method)
        return file.getvalue()

    def attempt(random):
        text = random.choice([VECTORS, VECTORS.partition("\n")[2]])
        text = random.choice([text, damage_text(text, random, VECTOR_PIECES)])
        content = text.encode(random.choice(["utf-8", "utf-8", "utf-16"]))
        method = random.choice(
            [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
        )
        content = random.choice([content, gzip.compress(content, mtime=0), zipped(content, method)])
        Path("vectors").write_bytes(random.choice([content, damage_bytes(content, random)]))
        for word, vector in read_vectors(Path("vectors"), 2):
            word.encode()
            assert vector.shape == (2,) and np.isfinite(vector).all()

    fuzz(attempt)
