import numpy as np
import pytest

from tell.evaluation import Metric
from tell.evaluation.statistics import PhotoKey, Statistics, intervals, paired_test

NAMES = ("one", "other")


def run(values, photos_an_article=1):
    photos = [PhotoKey(f"a{row // photos_an_article}", f"p{row}", "", "same") for row in range(len(values))]
    return Statistics(
        {"CIDEr": np.stack([values, np.ones(len(values))], 1)},
        photos,
        {},
        {"cider": Metric.by_name("cider")()},
    )


def width(*seeds):
    low, high = intervals(seeds)["CIDEr"]
    return high - low


@pytest.fixture
def values():
    return np.random.default_rng(1).normal(size=400)


def test_an_interval_has_the_textbook_width_and_is_repeatable(values):
    assert width(run(values)) == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert intervals([run(values)]) == intervals([run(values).select(range(399, -1, -1))])


def test_more_captions_of_the_same_articles_do_not_narrow_it(values):
    assert width(run(values.repeat(4), photos_an_article=4)) == pytest.approx(width(run(values)))
    assert width(run(values.repeat(4))) < 0.6 * width(run(values))


def test_seeds_that_disagree_widen_it(values):
    assert width(run(values), run(values)) == pytest.approx(width(run(values)))
    assert width(run(values - 1), run(values + 1)) > 2


def test_pairing_finds_a_gain_far_smaller_than_the_intervals(values):
    test = paired_test([run(values + 0.01)], [run(values)], NAMES)["CIDEr"]
    assert test.interval == pytest.approx((0.01, 0.01)) and test.p < 0.01


def test_a_run_does_not_differ_from_itself(values):
    assert paired_test([run(values)], [run(values)], NAMES)["CIDEr"] == (0, (0, 0), 1)


def test_chance_differences_are_seldom_significant():
    pairs = np.random.default_rng(2).normal(size=(100, 2, 60))
    ps = np.array([paired_test([run(one)], [run(other)], NAMES)["CIDEr"].p for one, other in pairs])
    assert (ps < 0.05).mean() <= 0.12 and 0.35 < (ps < 0.5).mean() < 0.65
