import numpy as np
import pytest
from scipy.stats import binomtest

from calibrant._stats.intervals import mean_bounds


@pytest.mark.parametrize(("passes", "items"), [(0, 10), (1, 30), (17, 40), (99, 100), (25, 25)])
def test_a_share_of_single_items_gets_the_clopper_pearson_interval(passes, items):
    expected = binomtest(passes, items).proportion_ci(method="exact")
    assert mean_bounds([1.0] * passes + [0.0] * (items - passes)) == pytest.approx(tuple(expected))


def test_groups_that_agree_within_count_as_one_item_each():
    grouped = mean_bounds([1.0] * 80 + [0.0] * 20, groups=[n // 10 for n in range(100)])
    assert grouped == pytest.approx(mean_bounds([1.0] * 8 + [0.0] * 2))


@pytest.mark.parametrize("groups", [None, ["one"] * 6])
def test_an_error_never_narrows_the_interval(groups):
    _, high = mean_bounds([0.0] * 6, groups=groups)
    assert mean_bounds([0.0] * 6, [0.0] * 5 + [1.0], groups=groups)[1] >= high


def test_the_interval_covers_a_skewed_mean_of_grouped_values():
    chance, covered = np.random.default_rng(0), 0
    for _ in range(400):
        sizes = chance.integers(1, 8, 25)
        values = chance.binomial(4, np.repeat(chance.beta(9, 1, 25), sizes)) / 4
        low, high = mean_bounds(list(values), groups=list(np.repeat(np.arange(25), sizes)))
        covered += low <= 0.9 <= high
    assert covered / 400 >= 0.95
