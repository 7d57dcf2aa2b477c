"""Mixed precision learns what fp32 does, and fp16's loss scale does its job."""

import math
from functools import cache
from pathlib import Path

import pytest
import torch

from tell.models import Model, TransformAndTell
from tell.models.model import CAPTION
from tell.training.run_folder import load_checkpoint
from tell.training.workflow import train
from tests.gpu.support import CAPTIONS, captions_of, every_model, task_config
from tests.support import scale_loss

FIRST_SCALE = 2.0**16
TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@pytest.fixture(autouse=True)
def eager(monkeypatch):
    """These tests watch each step from Python, which a replayed graph would pass by."""
    monkeypatch.setattr(TransformAndTell, "capturable", False)


def record_losses(patch):
    """Gives a list that gets each training step's loss, and the type of its products."""
    forward, steps = Model.forward, []

    def recording(model, *inputs):
        losses = forward(model, *inputs)
        if model.training:
            ones, loss = torch.ones(1, 1, device=model.device), losses[CAPTION]
            steps.append(((loss.sum / loss.count).item(), (ones @ ones).dtype))
        return losses

    patch.setattr(Model, "forward", recording)
    return steps


@pytest.fixture(scope="module")
def exact_losses(tmp_path_factory):
    """By model, of each step in fp32 on the CPU."""

    @cache
    def losses(model):
        folder = tmp_path_factory.mktemp(model)
        with pytest.MonkeyPatch.context() as patch:
            steps = record_losses(patch)
            train(task_config(folder, model, "cpu"), folder / "run")
        assert captions_of(folder / "run", "cpu") == CAPTIONS
        return [loss for loss, _ in steps]

    return losses


@every_model
@pytest.mark.parametrize("precision", ["bf16", pytest.param("fp16", marks=pytest.mark.slow)])
def test_mixed_precision_has_the_loss_and_the_captions_of_fp32(
    device, precision, model, exact_losses, tmp_path, monkeypatch
):
    exact, steps = exact_losses(model), record_losses(monkeypatch)
    metrics = train(task_config(tmp_path, model, device, precision), tmp_path / "run")
    losses, types = zip(*steps, strict=True)
    assert set(types) == {TYPES[precision]}
    assert losses[0] == pytest.approx(exact[0], rel=0.01)
    assert losses[-1] == pytest.approx(exact[-1], abs=0.2)
    if precision == "bf16":  # fp16 skips a step or two while it finds its scale
        assert metrics["skipped_steps"] == 0 and list(losses[:5]) == pytest.approx(exact[:5], rel=0.05)
    assert captions_of(tmp_path / "run", device) == CAPTIONS


def disturb(patch, overflow_at=None, stop_at=None):
    """Gives a list that gets the weights as each training step finds them."""
    forward, weights = Model.forward, []

    def disturbed(model, *inputs):
        if not model.training:
            return forward(model, *inputs)
        if len(weights) == stop_at:
            raise KeyboardInterrupt
        weights.append(torch.cat([each.detach().flatten() for each in model.state_dict().values()]))
        # Such a loss and its gradients are finite in fp32.
        return scale_loss(forward(model, *inputs), 1e6 if len(weights) - 1 == overflow_at else 1)

    patch.setattr(Model, "forward", disturbed)
    return weights


def scaler_of(run):
    return load_checkpoint(Path(run) / "checkpoints")["scaler"]


@pytest.mark.parametrize("model", ["dynamic_conv", "bart"])
def test_an_overflow_is_skipped_and_halves_the_scale(device, model, tmp_path, monkeypatch):
    weights = disturb(monkeypatch, overflow_at=8)
    metrics = train(task_config(tmp_path, model, device, "fp16", steps=11), Path("run"))
    assert [torch.equal(weights[step], weights[step + 1]) for step in (7, 8, 9)] == [False, True, False]
    assert scaler_of("run")["scale"] == FIRST_SCALE / 2 ** metrics["skipped_steps"] < FIRST_SCALE
    assert math.isfinite(metrics["training_loss"]) and math.isfinite(metrics["best_validation_loss"])


def test_the_scale_survives_a_resume(device, tmp_path, monkeypatch):
    config = task_config(tmp_path, "bart", device, "fp16", steps=11)
    config["trainer"]["checkpoint_minutes"] = 0
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        disturb(patch, overflow_at=7, stop_at=9)
        train(config, Path("run"))
    before = scaler_of("run")
    train(config, Path("run"), recover=True)
    assert before["scale"] < FIRST_SCALE
    assert scaler_of("run") == before | {"_growth_tracker": before["_growth_tracker"] + 2}
