import pytest

from tell.config import build
from tell.training.schedules import LearningRateScheduler


def test_a_longer_schedule_warms_up_for_longer_and_ends_above_zero():
    schedule = build(LearningRateScheduler, {"warmup": 0.2, "length": 2})
    assert [schedule.factor(each) for each in (0, 0.2, 0.4, 1)] == pytest.approx([0, 0.5, 1, 0.625])
