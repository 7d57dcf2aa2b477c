"""Label smoothing and gradient checkpointing, for every kind of model."""

import math
from pathlib import Path

import pytest
import torch
from torch.nn import functional

import tell
from tell.config import build
from tell.decoders import Decoder
from tell.training.experiment import Experiment
from tests.gpu.support import small_config
from tests.support import batch_of, make_example
from tests.vlms import IMAGE_SIZE, tiny_vlm

every_kind = pytest.mark.parametrize("kind", ["dynamic_conv", "lstm", "bart", "vlm"])


def config_of(kind, dropout):
    if kind == "vlm":
        model = {"type": "vlm", "name": tiny_vlm("smolvlm"), "image_size": IMAGE_SIZE}
        return small_config() | {"model": model | {"tuning": {"freeze_layers": 1}}}
    return small_config(kind, {"model.decoder" + ".decoder.tuning" * (kind == "bart") + ".dropout": dropout})


def model_and_batch(kind, dropout=0):
    model = build(Experiment, config_of(kind, dropout)).build_model()
    model.load_pretrained()
    examples = [make_example(Path("a.png"), text=text) for text in ("Ann Lee opens the harbour", "Rain")]
    return model.train(), batch_of(
        model, examples, [model.caption_ids(each) for each in ("Ann Lee", "Rain in it")]
    )


@every_kind
def test_label_smoothing_is_torchs_on_the_steps_of_a_search_and_only_in_training(kind):
    model, batch = model_and_batch(kind)
    plain = model(batch)["caption"].sum
    model.label_smoothing = 0.2
    smoothed = model(batch)["caption"].sum
    smoothed.backward()
    assert all(each.grad.isfinite().all() for each in model.parameters() if each.grad is not None)
    torch.testing.assert_close(model.eval()(batch)["caption"].sum, plain)

    with torch.no_grad():  # the way that a plugin's decoder takes
        log_probs = Decoder.distributions(model.decoder, batch.caption_ids, model.encode(batch)).log_probs
    real = batch.caption_mask[:, 1:]
    logits = log_probs[real].clamp(min=-30 if kind != "vlm" else log_probs[log_probs.isfinite()].min())
    expected = functional.cross_entropy(
        logits, batch.caption_ids[:, 1:][real], reduction="sum", label_smoothing=0.2
    )
    assert smoothed.item() == pytest.approx(expected.item() / math.log(2), rel=1e-3) and smoothed != plain


@every_kind
def test_gradient_checkpointing_keeps_fewer_activations_and_changes_no_gradient(kind):
    model, batch = model_and_batch(kind, dropout=0.3)

    def backward():
        kept = []
        torch.manual_seed(0)
        model.zero_grad()
        with torch.autograd.graph.saved_tensors_hooks(lambda each: kept.append(1) or each, lambda each: each):
            loss = model(batch)["caption"].sum
        loss.backward()
        return len(kept), {name: each.grad for name, each in model.named_parameters()}

    all_kept, expected = backward()
    assert model.use_gradient_checkpointing()
    kept, gradients = backward()
    assert kept < 0.7 * all_kept
    torch.testing.assert_close(gradients, expected, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("static", [False, True])
def test_the_trainer_applies_both(world, static):
    def loss(name, **options):
        return tell.train(world.config(name, num_epochs=1, static_shapes=static, **options), name)[
            "training_loss"
        ]

    smoothed = loss("smoothed", label_smoothing=0.3)
    assert loss("both", label_smoothing=0.3, gradient_checkpointing=True) == pytest.approx(smoothed)
    assert loss("plain") != pytest.approx(smoothed)
