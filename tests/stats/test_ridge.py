"""Ridge regression and its held-out predictions, against scikit-learn's refits."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import linear_model

from calibrant._stats.ridge import Ridge, rank_correlation


def refit(inputs, free, target, weight, penalty):
    """A column that is a million times as large is in effect unpenalised."""
    model = linear_model.Ridge(penalty, solver="svd")
    return model.fit(np.column_stack([1e6 * free, inputs]), target, sample_weight=weight)


@pytest.mark.parametrize(("columns", "unpenalised"), [(3, 1), (60, 0)])
def test_coefficients_and_held_out_predictions_are_those_of_refits(columns, unpenalised):
    random = np.random.default_rng(0)
    inputs, free = random.normal(size=(30, columns)), random.normal(size=(30, unpenalised))
    target, weight = inputs[:, 0] + random.normal(size=30), random.uniform(0.3, 2, 30)
    weight /= weight.mean()
    block = np.repeat([0, 1, 2, 3], [1, 3, 12, 14])
    ridge = Ridge(inputs, free, target, weight, [5, 50])

    whole = refit(inputs, free, target, weight, 50)
    (intercept, *_), penalised = ridge.coefficients(np.array([0.0, 1.0]))
    assert [intercept, *penalised] == pytest.approx([whole.intercept_, *whole.coef_[unpenalised:]], abs=1e-6)

    for number in range(4):
        rest = block != number
        model = refit(inputs[rest], free[rest], target[rest], weight[rest], 5)
        expected = model.predict(np.column_stack([1e6 * free, inputs])[~rest])
        expected += np.average(target, weights=weight) - np.average(target[rest], weights=weight[rest])
        assert ridge.held_out(block)[0, ~rest] == pytest.approx(expected, abs=1e-4)


def test_a_weight_counts_as_copies_in_the_rank_correlation():
    one, other, weight = np.array([1.0, 2, 2, 4, 3]), np.array([2.0, 1, 3, 3, 5]), np.array([1, 3, 1, 2, 1])
    expected = spearmanr(one.repeat(weight), other.repeat(weight)).statistic
    assert rank_correlation(one, other, weight.astype(float)) == pytest.approx(expected)
