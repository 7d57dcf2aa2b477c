"""Packed weights, and the finalised models that have them."""

import json
from copy import deepcopy
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from tell import load
from tell.common import ConfigurationError
from tell.config import build
from tell.data import Context
from tell.decoders.decoder import xavier_linear
from tell.encoders import Encoder, onednn
from tell.encoders.features import FeatureSource
from tell.encoders.onednn import Int8Weight, PackedWeight
from tell.encoders.store import FeatureStore
from tell.generation import Search
from tell.models import Batch, Model
from tell.models.collator import Collator
from tell.training.workflow import train
from tests.gpu.support import CAPTIONS, article_of, every_model, model_section, task_config
from tests.support import ROBERTA, extract, make_example, text_example

CPU = torch.device("cpu")
needs_x86 = pytest.mark.skipif(not PackedWeight.runs_on(CPU), reason="needs an x86 CPU with AVX2")


@pytest.fixture(autouse=True, scope="module")
def small_matrices_too():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onednn, "_SMALLEST", 0)
        yield


def error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()


def packed(layer, kind):
    layer = deepcopy(layer)
    kind.put_into(layer)
    return layer


@needs_x86
@given(st.sampled_from([7, 24, 64]), st.sampled_from([(), (1,), (2, 5)]), st.booleans())
def test_a_packed_product_is_exact_and_an_int8_one_is_close(width, rows, bias):
    torch.manual_seed(0)
    layer, x = nn.Linear(width, 50, bias), torch.randn(*rows, width)
    torch.testing.assert_close(packed(layer, PackedWeight)(x), layer(x))
    assert 0 < error(packed(layer, Int8Weight)(x), layer(x)) < 0.04


@needs_x86
@pytest.mark.parametrize("kind", [PackedWeight, Int8Weight])
def test_a_large_layer_of_the_papers_decoders_takes_a_packed_weight(kind):
    layer, x = xavier_linear(1024, 512), torch.randn(3, 1, 1024)
    assert error(packed(layer, kind)(x), layer(x)) < 0.04 and packed(layer, kind)(x[:0]).shape == (0, 1, 512)


@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("shape", [(2, 3), (5,), (1,), (), (0,), (2, 0)], ids=str)
def test_a_large_linear_map_has_torchs_values_and_gradients(shape, bias, monkeypatch):
    monkeypatch.setattr(onednn, "_beats_mkl", lambda: PackedWeight.runs_on(CPU))
    sizes = [(*shape, 1024), (512, 1024), (512,)][: 2 + bias]
    leaves = [(0.1 * torch.randn(size)).requires_grad_() for size in sizes]
    outputs = onednn.linear(*leaves), nn.functional.linear(*leaves)
    torch.testing.assert_close(*outputs)
    for loss in (torch.sum, lambda output: output.square().sum()):
        torch.testing.assert_close(
            *(torch.autograd.grad(loss(e), leaves, retain_graph=True) for e in outputs)
        )


@needs_x86
def test_int8_keeps_small_channels_beside_a_huge_one_and_small_tokens_beside_large():
    torch.manual_seed(0)
    layer, x = nn.Linear(256, 64, bias=False), torch.randn(3, 256)
    x[:, 5], layer.weight.data[:, 5] = 60, 0
    x *= torch.tensor([[1e-3], [1e3], [0]])
    found, expected = packed(layer, Int8Weight)(x), layer(x)
    # Unturned, a step of 60 / 127 would make an error of 0.14.
    assert max(map(error, found[:2], expected[:2])) < 0.08 and not found[2].any()


@needs_x86
def test_an_int8_weight_takes_no_rows_and_autocast_and_is_ordinary_elsewhere():
    layer, x = nn.Linear(32, 8), torch.randn(2, 32).bfloat16()
    rounded = packed(layer, Int8Weight)
    assert rounded(torch.zeros(2, 0, 32)).shape == (2, 0, 8)
    with torch.autocast("cpu", torch.bfloat16):
        mixed = rounded(x)
    assert torch.equal(mixed, rounded(x.float()))
    torch.testing.assert_close(rounded.state_dict(), layer.state_dict(), atol=0, rtol=0)


@every_model
@pytest.mark.parametrize("int8", [False, pytest.param(True, marks=needs_x86)])
@torch.no_grad()
def test_a_finalised_model_predicts_as_before(model, int8):
    torch.manual_seed(0)
    model = build(Model, model_section(model)).eval()
    model.load_pretrained()
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight) * weight.requires_grad  # LoRA starts at zero
    examples, ids = [text_example(each) for each in CAPTIONS], torch.tensor([model.caption_ids("Lee")] * 2)
    shapes = {"image": (49, 512), "article": (5, 3, 16)}
    extracted = {
        name: Context(torch.randn(2, *shape), torch.ones(2, shape[0], dtype=torch.bool))
        for name, shape in shapes.items()
    }
    batch = Batch(
        extracted | Collator(model, {}, CPU, static=False).batch(examples).inputs, examples=examples
    )

    def predictions():
        found, contexts = model.find_captions(batch, build(Search, {"max_tokens": 2}))
        return [best.ids for (best,) in found], model.decoder(ids, contexts).log_probs

    written, log_probs = predictions()
    model.finalise(CPU, "int8" if int8 else "auto")
    assert not any("lora" in name or "parametrizations" in name for name, _ in model.named_parameters())
    if int8:
        assert 1e-5 < error(predictions()[1], log_probs) < 0.05
    else:
        torch.testing.assert_close(predictions(), (written, log_probs), atol=1e-4, rtol=0)


@needs_x86
@pytest.mark.parametrize("layer_mix", [True, False])
def test_int8_features_are_close_and_never_meet_exact_ones(tmp_path, layer_mix):
    store, example = FeatureStore(tmp_path / "store"), make_example(tmp_path / "a.png", text=CAPTIONS[1])

    def open_source(int8):
        extractor = build(Encoder, {"type": "roberta", "name": ROBERTA, "layer_mix": layer_mix}).extractor
        for network in extractor.networks() if int8 else ():
            network.use_int8()
        return FeatureSource(extractor, store, CPU)

    exact, rounded = open_source(False), open_source(True)
    assert exact.extractor.fingerprint() != rounded.extractor.fingerprint()
    first = extract(rounded, [example]).vectors.float()
    assert 1e-3 < error(first, extract(exact, [example]).vectors.float()) < 0.1
    rounded.release()
    assert torch.equal(extract(rounded, [example]).vectors.float(), first)


@needs_x86
@pytest.mark.slow
def test_the_key_reaches_evaluate_and_load(tell, tmp_path):
    store = {"store": {"path": "store"}}
    config = task_config(tmp_path, "dynamic_conv", "cpu") | store
    train(config, Path("run"))
    folders, int8 = set(Path("store").glob("*/")), {"inference_precision": "int8"}
    evaluated = tell(
        "evaluate", "run", "--cuda-device", -1, "--include-trained", "-o", json.dumps(int8 | store)
    )
    assert evaluated.code == 0 and "other pretrained weights" not in evaluated.err
    assert len(set(Path("store").glob("*/")) - folders) == 1 and not Path("run/generations.jsonl").exists()
    (file,) = Path("run/evaluations").glob("*/generations.jsonl")
    assert [json.loads(line)["generation"] for line in file.read_text().splitlines()] == CAPTIONS
    model = load("run/model.tar.gz", overrides=int8, device="cpu")
    assert model.caption(article_of(CAPTIONS[1]), "corpus/a.png").text == CAPTIONS[1]


@pytest.mark.parametrize(("device", "has_avx2"), [("cuda", True), ("mps", True), ("cpu", False)])
def test_int8_is_refused_where_it_cannot_run(device, has_avx2, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": has_avx2}, raising=False)
    with pytest.raises(ConfigurationError, match=f"int8 runs only on .* '{device}' .* to fp32"):
        build(Model, model_section("bart")).finalise(torch.device(device), "int8")
