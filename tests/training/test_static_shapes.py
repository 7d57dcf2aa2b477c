"""Static shapes change no result, need no data on the host, and leave no work on text for the step."""

from unittest.mock import Mock

import pytest
import torch
from torch.optim import adam

from tell.config import build
from tell.data import Context
from tell.data.batch import Packed
from tell.data.corpus import Corpus
from tell.data.dataset import Scan
from tell.data.example import LocationWindow
from tell.encoders.features import fill_store
from tell.models.collator import Collator
from tell.text.tokenizer import PretrainedTokenizer
from tell.training.experiment import Experiment, Runtime
from tell.training.feed import Feed, store_mixed
from tell.training.step import Stepper
from tests.distributed.parts import Letters
from tests.gpu.support import small_config
from tests.support import CPU

BATCH = [0, 3, 5, 8]
META = torch.device("meta")
STORE = {"store": {"path": "store", "max_gb": 1}}


def prepare(config, runtime, freeze=False):
    experiment = build(Experiment, config)
    model = experiment.build_model()
    model.load_pretrained()
    dataset = Scan(experiment.dataset_reader.corpus(), experiment.window, ["train"]).require("train")
    for extractor in model.extractors.values():
        extractor.fingerprint()  # while its weights still have values
    sources = experiment.feature_sources(model, runtime.device)
    if freeze:
        store_mixed(model, sources, experiment.store, [dataset])
    elif config["store"]["max_gb"]:
        fill_store(experiment.store, sources, [dataset])
    feed = Feed(dataset, Collator(model, sources, runtime.device, runtime.static_shapes))
    return Stepper(experiment, model, runtime), feed


@pytest.mark.parametrize(
    ("model", "changes", "freeze"),
    [
        ("dynamic_conv", {}, False),
        ("dynamic_conv", STORE | {"model.contexts": ["article", "image"]}, False),
        ("dynamic_conv", {"data_loader.micro_batch_size": 3}, False),
        ("dynamic_conv", {}, True),
        ("dynamic_conv", STORE, True),
        ("lstm", {}, False),
        ("bart", {}, False),
    ],
    ids=["in step", "stored", "in parts", "frozen mix", "stored frozen mix", "lstm", "bart"],
)
def test_losses_and_gradients_are_the_ordinary_steps(model, changes, freeze, monkeypatch):
    monkeypatch.setattr(Stepper, "_apply_gradients", lambda self, totals: totals)
    found = []
    for static in (False, True):
        stepper, feed = prepare(small_config(model, changes), Runtime(CPU, "fp32", static), freeze)
        totals, batch = stepper.train(feed, BATCH, 0, 0.5), feed.batch(BATCH)
        found.append((totals, {name: each.grad for name, each in stepper.model.named_parameters()}))
        assert (batch.inputs["article"].mask.size(1) == 64) == (batch.caption_ids.size(1) % 32 == 1) == static
    torch.testing.assert_close(*found, atol=1e-5, rtol=1e-3)


@pytest.mark.parametrize("model", ["dynamic_conv", "bart"])
@pytest.mark.parametrize("static", [False, True])
def test_a_step_reads_no_text_and_makes_one_copy(model, static, monkeypatch):
    stepper, feed = prepare(small_config(model), Runtime(CPU, "fp32", static))
    for owner, name in (
        (Corpus, "parse"),
        (LocationWindow, "select"),
        (PretrainedTokenizer, "split"),
        (Letters, "split"),
    ):
        monkeypatch.setattr(owner, name, Mock(side_effect=AssertionError(name)))
    moves, move = [], Packed.to
    monkeypatch.setattr(Packed, "to", lambda *arguments: moves.append(1) or move(*arguments))
    stepper.train(feed, BATCH, 0, 0.5, [[1, 2]])
    stepper.loss(feed, [1, 2])
    assert len(moves) == 2


@pytest.mark.parametrize("static", [False, True])
def test_cudnns_attention_is_off_only_while_shapes_vary(static):
    (stepper, feed), seen = prepare(small_config(), Runtime(CPU, "fp32", static)), []
    for module in (stepper.model.decoder, stepper.model.extractors["article"].network):
        module.register_forward_hook(lambda *_: seen.append(torch.backends.cuda.cudnn_sdp_enabled()))
    stepper.train(feed, BATCH, 0, 0.5)
    assert set(seen) == {static} and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.fixture
def meta(monkeypatch):
    """Its tensors have no values, and take the branches of a GPU. torch lacks a few things there."""
    autocast, is_enabled = torch.autocast, torch.is_autocast_enabled
    monkeypatch.setattr(torch, "autocast", lambda _, *rest, **options: autocast("cpu", *rest, **options))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda *_: is_enabled("cpu"))
    fused = torch._fused_adamw_

    def with_a_plain_rate(*tensors, lr, **options):
        assert lr.is_meta and options["found_inf"].is_meta
        fused(*tensors, lr=0.1, **options)

    monkeypatch.setattr(torch, "_fused_adamw_", with_a_plain_rate)
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", Mock(), raising=False)


@pytest.mark.parametrize(
    ("model", "optimizer", "precision"),
    [("dynamic_conv", "bert_adam", "fp16"), ("lstm", "adamw", "fp16"), ("bart", "adamw", "bf16")],
)
def test_the_whole_step_needs_no_values(meta, model, optimizer, precision):
    changes = {"trainer.optimizer.type": optimizer, "trainer.grad_norm": 1, "model.max_caption_tokens": 2}
    stepper, feed = prepare(small_config(model, changes), Runtime(META, precision, True))
    assert stepper.train(feed, BATCH, 0, 0.5).is_meta and stepper.loss(feed, BATCH).is_meta
    assert len(stepper._optimizer.state) == len(stepper._parameters)


@pytest.mark.parametrize("model", ["dynamic_conv", "bart"])
def test_the_ordinary_step_does_need_values(meta, model):
    stepper, feed = prepare(small_config(model), Runtime(META, "fp32", False))
    with pytest.raises((RuntimeError, NotImplementedError), match=r"nonzero|item\(\)"):
        stepper.train(feed, BATCH, 0, 0.5)


@pytest.mark.parametrize("kind", ["dynamic_conv", "lstm"])
@pytest.mark.parametrize("copy", [False, True])
@torch.no_grad()
def test_the_decoding_step_needs_no_values(meta, kind, copy):
    config = small_config(kind)
    if copy:
        config["model"]["decoder"] = {"type": "copy", "decoder": config["model"]["decoder"]}
    model = build(Experiment, config).build_model()
    model.finalise(META, "fp16")
    row = {"vectors": torch.ones(5, 16, dtype=torch.float16), "token_ids": torch.arange(5)}
    state = model.decoder.start({"article": Context.collate([row] * 3, META)})
    ids = torch.zeros(3, dtype=torch.long, device=META)
    for _ in range(2):
        log_probs, best, state = model.decoder.likeliest(ids, state, 2)
        ids = best[:, 0]
    assert (log_probs.shape, log_probs.dtype) == ((3, 2), torch.float32)
