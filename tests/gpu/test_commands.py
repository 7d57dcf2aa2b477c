"""Preparing, evaluating and captioning on the device give what they do on the CPU."""

import json
from pathlib import Path

import pytest
import torch

from tell import load
from tell.common import ConfigurationError
from tell.config import build
from tell.data.dataset import Scan
from tell.training.experiment import Experiment
from tell.training.workflow import train
from tests.encoders.portraits import draw_group
from tests.gpu.support import CAPTIONS, article_of, captions_of, every_model, needs_gpu, task_config
from tests.support import RESNET, extract_all

pytestmark = pytest.mark.slow


def test_prepare_stores_the_features_that_the_cpu_computes(tell, device, tmp_path):
    config = task_config(tmp_path, "dynamic_conv", device) | {"store": {"path": "store"}}
    config["model"]["encoders"]["faces"] = {"type": "faces", "detector": "mtcnn", "embedder": RESNET}
    config["model"]["contexts"].append("faces")
    draw_group(160, 120).save("corpus/a.png")
    Path("config.json").write_text(json.dumps(config))
    assert not any(tell("prepare", "config.json", "--json").json["not_stored"].values())

    def features(store):
        experiment = build(Experiment, config | {"store": {"path": store}})
        sources = experiment.feature_sources(experiment.build_model(), torch.device("cpu"))
        dataset = Scan(experiment.dataset_reader.corpus(), experiment.window, ["test"]).require("test")
        examples = [example for example, _ in dataset]
        are_stored = {each.folder.get(each.key(examples[0])) is not None for each in sources.values()}
        return extract_all(sources, examples), are_stored

    (stored, all_found), (computed, none_found) = features("store"), features("empty")
    assert (all_found, none_found) == ({True}, {False}) and stored["faces"].mask.size(1) == 2
    for name, expected in computed.items():
        assert torch.equal(stored[name].mask, expected.mask)
        # A GPU convolves in TF32, which may also move a face's box by a pixel.
        error = (stored[name].vectors - expected.vectors).float().norm() / expected.vectors.float().norm()
        assert error < (0.2 if name == "faces" else 0.01)


@every_model
def test_a_model_from_the_cpu_is_evaluated_searched_and_traced(tell, device, model, tmp_path):
    train(task_config(tmp_path, model, "cpu"), tmp_path / "run")
    live = json.dumps({"store": {"path": "empty", "max_gb": 0}})
    number = 0 if device == "cuda" else -1
    flags = "--cuda-device", number, "--include-trained", "-o", live, "--output-dir", "out"
    assert tell("evaluate", "run", *flags).code == 0
    lines = Path("out/generations.jsonl").read_text().splitlines()
    assert [json.loads(line)["generation"] for line in lines] == CAPTIONS

    pool = {"type": "sample", "samples": 6, "temperature": 0.2, "max_tokens": 8}
    for search in (
        {"type": "beam", "max_tokens": 8, "length_penalty": 0},
        {"type": "consensus", "pool": pool},
    ):
        assert captions_of(tmp_path / "run", device, search=search) == CAPTIONS
    result = load("run", device=device).caption(article_of(CAPTIONS[1]), "corpus/a.png", attention=True)
    assert [word.text for word in result.attention.words] == CAPTIONS[1].split()


@needs_gpu
def test_int8_is_refused_on_a_gpu(finished_run):
    with pytest.raises(ConfigurationError, match="int8 runs only on"):
        load(finished_run, device="cuda", overrides={"inference_precision": "int8"})
