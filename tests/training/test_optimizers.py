import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import tell
from tell.common import ConfigurationError
from tell.config import build, load_config
from tell.training import LearningRateScheduler, Optimizer
from tell.training.experiment import Experiment


def test_bert_adam_clips_each_tensor_and_corrects_no_bias():
    random = np.random.default_rng(0)
    expected = [random.normal(size=4) for _ in range(2)]
    parameters = [torch.nn.Parameter(torch.tensor(each)) for each in expected]
    optimizer = build(Optimizer, {"lr": 0.1, "weight_decay": 0.01}, model_parameters=enumerate(parameters))
    means, squares = [0, 0], [0, 0]
    for _ in range(4):
        for index, scale in enumerate((10, 0.001)):  # only the first is clipped
            gradient = scale * random.normal(size=4)
            parameters[index].grad = torch.tensor(gradient)
            gradient = gradient * min(1, 0.1 / np.linalg.norm(gradient))
            means[index] = 0.9 * means[index] + 0.1 * gradient
            squares[index] = 0.98 * squares[index] + 0.02 * gradient**2
            expected[index] -= 0.1 * (
                means[index] / (np.sqrt(squares[index]) + 1e-6) + 0.01 * expected[index]
            )
        optimizer.step()
    np.testing.assert_allclose([each.detach().numpy() for each in parameters], expected, atol=1e-6)


def test_the_papers_schedule():
    schedule = build(LearningRateScheduler, {})
    assert [schedule.factor(each) for each in (0, 0.025, 0.05, 0.525, 1)] == pytest.approx(
        [0, 0.5, 1, 0.5, 0]
    )
    assert build(LearningRateScheduler, {"warmup": 0}).factor(0) == 1


def test_a_longer_schedule_warms_up_for_longer_and_ends_above_zero():
    schedule = build(LearningRateScheduler, {"warmup": 0.2, "length": 2})
    assert [schedule.factor(each) for each in (0, 0.2, 0.4, 1)] == pytest.approx([0, 0.5, 1, 0.625])


def test_the_cosine_schedule_is_that_of_transformers():
    from transformers import get_cosine_schedule_with_warmup

    theirs = get_cosine_schedule_with_warmup(torch.optim.SGD([torch.zeros(1)]), 10, 100).lr_lambdas[0]
    ours = build(LearningRateScheduler, {"type": "cosine", "warmup": 0.1})
    assert [ours.factor(step / 100) for step in range(101)] == pytest.approx(list(map(theirs, range(101))))
    assert build(LearningRateScheduler, {"type": "cosine", "floor": 0.1}).factor(1) == pytest.approx(0.1)


@pytest.mark.parametrize("kind", ["bert_adam", "adamw"])
def test_a_parameter_takes_the_settings_of_the_first_group_that_finds_it(kind):
    named = {name: torch.nn.Parameter(torch.ones(1)) for name in ("a.weight", "a.bias", "b.weight", "b.bias")}
    groups = [[["bias$"], {"weight_decay": 0}], [[r"^a\."], {"lr": 0.2}]]
    section = {"type": kind, "lr": 0.1, "weight_decay": 1, "parameter_groups": groups}
    optimizer = build(Optimizer, section, model_parameters=named.items())
    for each in named.values():
        each.grad = torch.zeros(1)
    optimizer.step()
    assert [each.item() for each in named.values()] == pytest.approx([0.8, 1, 0.9, 1])


@pytest.mark.parametrize("static", [False, True])
def test_each_group_follows_the_schedule_from_its_own_rate(world, static):
    config = world.config("one", num_epochs=1, static_shapes=static)
    tell.train(config, "run", {"trainer.optimizer.parameter_groups": [[["^decoder"], {"lr": 0}]]})
    first = build(Experiment, load_config(config)).build_model().state_dict()
    moved = [name for name, each in load_file("run/best.safetensors").items() if not each.equal(first[name])]
    assert moved == ["encoders.article.mix.weights"]


@pytest.mark.parametrize(
    ("group", "message"),
    [
        ([["decodr"], {}], "'decodr' finds no trainable parameter"),
        ([["("], {}], "is no regular expression"),
        ([["bias"], {"rate": 1}], "unknown key"),
    ],
)
def test_a_wrong_group_is_found_by_a_dry_run(world, group, message):
    with pytest.raises(ConfigurationError, match=rf"trainer\.optimizer.*parameter_groups\.0.*{message}"):
        tell.train(world.config(), overrides={"trainer.optimizer.parameter_groups": [group]}, dry_run=True)
