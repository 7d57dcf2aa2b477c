"""A saved model, on a machine that has only local copies of its pretrained files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, snapshot_download

from tell.training.workflow import train
from tests.support import RESNET, ROBERTA, ROOT, record, tiny_config, write_corpus

DETR = "facebook/detr-resnet-50"


@pytest.mark.slow
def test_an_archive_captions_the_same_offline_from_local_paths(tell, tmp_path):
    corpus = write_corpus(tmp_path / "corpus", [record(split="train"), record(split="test")])
    objects = {
        "type": "objects",
        "detector": {"type": "detr", "size": 64, "confidence": 0},
        "embedder": RESNET,
    }
    changes = {
        "dataset_reader": {"type": "corpus", "path": str(corpus)},
        "model.encoders.objects": objects | {"max_objects": 1},
        "model.contexts": ["image", "article", "objects"],
    }
    train(tiny_config(changes), Path("run"))
    assert tell("evaluate", "run/model.tar.gz", "--include-trained", "--output-dir", "online").code == 0

    def folder(name):
        return snapshot_download(name, local_files_only=True, allow_patterns="config.json")

    Path("roberta").symlink_to(folder(ROBERTA))
    Path("resnet.safetensors").write_bytes(
        Path(hf_hub_download(f"timm/{RESNET['name']}", "model.safetensors")).read_bytes()
    )
    local = {
        "window.tokenizer": {"name": "roberta"},
        "model.decoder.tokenizer.name": "roberta",
        "model.encoders.article.name": "~/roberta",
        "model.encoders.image.backbone.weights": "resnet.safetensors",
        "model.encoders.objects.embedder.weights": "resnet.safetensors",
        "model.encoders.objects.detector.name": folder(DETR),
    }
    bare = {"HF_HUB_OFFLINE": "1", "HOME": str(tmp_path), "PYTHONPATH": str(ROOT)}
    bare |= {name: str(tmp_path / "empty") for name in ("HF_HOME", "HF_HUB_CACHE", "TELL_CACHE")}
    command = [
        "-m",
        "tell",
        "evaluate",
        "--include-trained",
        "run/model.tar.gz",
        "--output-dir",
        "offline",
        "-o",
        json.dumps(local),
    ]
    done = subprocess.run([sys.executable, *command], env=os.environ | bare, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Path("offline/generations.jsonl").read_text() == Path("online/generations.jsonl").read_text()
