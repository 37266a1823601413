"""Sequential tails, strata, active draws and the model behind `estimate`."""

import numpy as np
import pytest
from scipy.special import ndtri
from sklearn.linear_model import LogisticRegression

from calibrant._stats.looks import look_tails
from calibrant._stats.prevalence import pass_chances
from calibrant._stats.strata import (
    MOST_STRATA,
    NOT_APPLICABLE,
    active_round,
    active_weights,
    drawing_order,
    drawing_rates,
    stratified_weights,
    stratify,
)


@pytest.mark.parametrize(("looks", "tail"), [(1, 0.05), (2, 0.0304), (3, 0.0232), (4, 0.0193), (5, 0.0169)])
def test_equal_rounds_have_pococks_published_tails(looks, tail):
    for done in range(1, looks + 1):
        assert look_tails([25] * done, looks).accept == pytest.approx(tail, abs=2e-4)


@pytest.mark.parametrize("sizes", [[25] * 8, [30, 60, 120, 240], [100, 5, 5, 100, 10]])
def test_all_looks_together_err_in_5_percent(sizes):
    steps = np.random.default_rng(0).standard_normal((200_000, len(sizes))) * np.sqrt(sizes)
    z = steps.cumsum(axis=1) / np.sqrt(np.cumsum(sizes))
    critical = [-ndtri(look_tails(sizes[: done + 1], len(sizes)).accept) for done in range(len(sizes))]
    assert (z > critical).any(axis=1).mean() == pytest.approx(0.05, abs=0.002)


def test_each_criterions_rare_level_is_drawn_more_often():
    random = np.random.default_rng(0)
    levels = (random.random((5000, 4)) > 0.03).astype(np.intp)
    levels[random.random(5000) > 0.1, 3] = NOT_APPLICABLE
    rates, overall = drawing_rates(levels), (levels != 0).mean(axis=1)
    stratum = stratify(levels, overall > 0.7, overall, rates, 25)
    rows = drawing_order(stratum, rates, np.arange(5000), random.random((5000, 2)), 25, 20)[0][:200]
    assert stratum.max() < MOST_STRATA and set(stratum[rows[:25]]) == set(stratum)
    assert ((levels[rows, :3] == 0).mean(axis=0) > 0.045).all()
    assert (levels[rows, 3] >= 0).mean() > 0.15


@pytest.mark.parametrize("groups", [20, 26, 200])
def test_reaching_groups_first_leaves_the_weighted_mean_unbiased(groups):
    random = np.random.default_rng(0)
    sizes = np.geomspace(2, 60, groups).astype(int)
    unit = np.repeat(np.arange(groups), sizes)
    good = random.random(len(unit)) < np.where(sizes[unit] < 12, 0.2, 0.9)  # small groups are poor
    stratum = (good ^ (random.random(len(unit)) < 0.2)).astype(np.intp)
    rates, means = drawing_rates(stratum[:, None]), []
    for _ in range(200):
        rows, due = drawing_order(stratum, rates, unit, random.random((len(unit), 2)), 40, 20)
        weights = [stratified_weights(np.bincount(stratum), stratum[rows[:n]], due[:n]) for n in (40, 80)]
        means.append([np.average(good[rows[: len(own)]], weights=own) for own in weights])
    assert np.mean(means, axis=0) == pytest.approx([good.mean()] * 2, abs=0.012)


def test_the_model_and_its_left_out_chances_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    features = random.standard_normal((80, 3))
    features = (features - features.mean(axis=0)) / features.std(axis=0)
    passed = (features[:, 0] + random.standard_normal(80) > 0).astype(float)
    everyone, approximate = pass_chances(features, np.arange(80), passed)

    def fitted(rows):
        return LogisticRegression(tol=1e-8).fit(features[rows], passed[rows]).predict_proba(features)[:, 1]

    assert everyone == pytest.approx(fitted(np.arange(80)), abs=0.002)
    left_out = [fitted(np.delete(np.arange(80), row))[row] for row in range(10)]
    assert approximate[:10] == pytest.approx(left_out, abs=0.005)


def test_active_rounds_give_an_unbiased_total():
    random = np.random.default_rng(0)
    features = random.random((150, 1))
    passed = (features[:, 0] + 0.1 * random.standard_normal(150) > 0.7).astype(float)
    totals = []
    for _ in range(400):
        shuffled, rows, chances = random.permutation(150), np.array([], dtype=np.intp), []
        for size in (25, 30, 60):
            left = shuffled[~np.isin(shuffled, rows)]
            new, chance = active_round(features, rows, passed[rows], left, size, random.random())
            rows = np.append(rows, new)
            chances.append(chance)
        assert len(set(rows)) == 115
        weights = active_weights(chances)
        totals.append([weights.sum(), weights @ passed[rows]])
    assert np.mean(totals, axis=0) == pytest.approx([150, passed.sum()], rel=0.01)
