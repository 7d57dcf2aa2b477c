import numpy as np
import pytest
import torch

from tell.config import build
from tell.training import LearningRateScheduler, Optimizer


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
