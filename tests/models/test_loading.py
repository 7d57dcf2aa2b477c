"""Loading a trained model: what it imports, in which precisions it captions, and what it never fetches."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import PreTrainedModel

from tell import load
from tell.config import build
from tell.encoders import Encoder
from tell.encoders import onednn as packing
from tell.encoders.onednn import PackedWeight
from tell.models.archive import pretrained_digests, write_archive
from tell.models.weights import load_pretrained
from tell.training.experiment import Experiment
from tell.training.workflow import train
from tests.gpu.support import allow_fp16_on_the_cpu, every_model, small_config, tiny
from tests.models.parts import PARTS
from tests.support import CPU, RESNET, ROBERTA, ROOT, tiny_config, write_corpus
from tests.training.test_trainer import interrupt, last_weights

STORY = "Ann Lee opened the new harbour in Leeds."


@pytest.fixture
def photo():
    return write_corpus(Path("corpus"), []) / "a.png"


def test_loading_and_captioning_import_no_trainer(finished_run, photo):
    script = f"import sys, tell; tell.load(sys.argv[1]).caption('Rain.', '{photo}'); print(*sys.modules)"
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    modules = subprocess.check_output(
        [sys.executable, "-c", script, finished_run], env=variables, text=True
    ).split()
    assert "tell.resolver" in modules and not [each for each in modules if each.startswith("tell.training")]


@every_model
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_each_decoder_captions_and_traces_in_half_precision(model, precision, photo, monkeypatch):
    allow_fp16_on_the_cpu(monkeypatch)
    config = small_config(model, {"search": {"type": "beam", "beam_size": 2, "max_tokens": 3}})
    built = build(Experiment, config).build_model()
    load_pretrained(built)
    write_archive(Path("model.tar.gz"), config, built, pretrained_digests(built))
    loaded = load("model.tar.gz", device="cpu", overrides={"inference_precision": precision})
    result = loaded.caption(STORY, photo, attention=True)
    assert {each.element_size() for each in loaded.pipeline.captioner.model.decoder.parameters()} == {2}
    assert result.text and [word.text for word in result.attention.words] == result.text.split()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_file_of_half_weights_loads(finished_run, dtype, photo):
    weights = load_file(finished_run / "best.safetensors")
    save_file({name: each.to(dtype) for name, each in weights.items()}, "half.safetensors")
    captions = [
        load(finished_run, weights=each).caption(STORY, photo).text for each in (None, "half.safetensors")
    ]
    assert captions[0] == captions[1]


def test_a_run_that_wrote_out_fp32_goes_on_from_a_config_that_leaves_it_to_auto(monkeypatch):
    config = small_config(changes={"trainer.checkpoint_minutes": 0})
    interrupt(config, "run", 3, monkeypatch)
    saved = json.loads(Path("run/config.json").read_text())
    saved["inference_precision"] = saved["model"]["encoders"]["article"]["precision"] = "fp32"
    del saved["trainer"]["static_shapes"], saved["trainer"]["compile"]
    Path("run/config.json").write_text(json.dumps(saved))
    assert train(config, Path("run"), recover=True)["steps"] == 8


def test_no_model_may_fetch_kernels(monkeypatch):
    asked = []
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(
        PreTrainedModel,
        "set_use_kernels",
        lambda _, wanted, *rest, **more: asked.append(wanted),
        raising=False,
    )
    config = small_config("bart", {"model.contexts": ["article", "frozen", "plugin"]})
    config["model"]["encoders"]["frozen"] = {"type": "roberta", "name": tiny(ROBERTA)}
    config["model"]["encoders"]["plugin"] = {"type": f"{PARTS}.FromTransformers", "name": tiny(ROBERTA)}
    model = build(Experiment, config).build_model()
    load_pretrained(model)
    pretrained_digests(model)
    assert not any(asked) and len(asked) in (0, 5)  # an older transformers has no such method
    assert "USE_HUB_KERNELS" not in os.environ


def test_mtcnn_stays_on_the_cpu_on_a_mac():
    extractor = build(Encoder, {"type": "faces", "detector": "mtcnn", "embedder": RESNET}).extractor
    for network in extractor.networks():
        network.move_to(torch.device("mps"))
    assert (extractor.detector.device, extractor.embedder.device.type) == (CPU, "mps")


class Without:
    """torch, or a part of it, as tell would see it if some names were gone."""

    def __init__(self, real, *gone):
        self._real, self._gone = real, gone

    def __getattr__(self, name):
        if name.startswith(self._gone):
            raise AttributeError(name)
        found = getattr(self._real, name)
        return Without(found, *self._gone) if name in ("cpu", "ops") else found


@pytest.mark.parametrize("gone", [("mkldnn", "onednn"), ("get_capabilities", "_is_")])
def test_training_and_captioning_need_no_private_call(gone, finished_run, photo, monkeypatch):
    expected = load(finished_run, device="cpu").caption(STORY, photo).text
    monkeypatch.setattr(packing, "_SMALLEST", 0)
    for module in ("encoders.onednn", "common.runtime"):
        monkeypatch.setattr(f"tell.{module}.torch", Without(torch, *gone))
    train(tiny_config(), Path("run"))
    torch.testing.assert_close(last_weights("run"), last_weights(finished_run), atol=1e-4, rtol=0)
    assert not PackedWeight.runs_on(CPU) and load("run", device="cpu").caption(STORY, photo).text == expected
