"""The gap's bounds against Tango's (1998) score test, with its likelihood maximised numerically."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from calibrant._stats.agreement import PassRateGap
from calibrant._stats.design import Design

CONTINUITY = 0.2


def gap_of(above, below, count, unit=None):
    judged, labelled = np.zeros(count), np.zeros(count)
    judged[:above] = 1
    labelled[above : above + below] = 1
    return PassRateGap(judged, labelled, Design.random(np.arange(count) if unit is None else unit))


def upper_bound(above, below, count, tail):
    def excess(gap):
        def deviance(only_people):
            chances = only_people + gap, only_people, 1 - 2 * only_people - gap
            return -special.xlogy((above, below, count - above - below), chances).sum()

        possible = max(0, -gap), (1 - gap) / 2
        only_people = optimize.minimize_scalar(deviance, bounds=possible, options={"xatol": 1e-10}).x
        variance = count * (2 * only_people + gap - gap**2)
        return (count * gap - (above - below) - CONTINUITY) / np.sqrt(variance) - stats.norm.isf(tail)

    return optimize.brentq(excess, (above - below) / count + 1e-6, 1 - 1e-6)


@pytest.mark.parametrize(
    "counts", [(0, 0, 30), (5, 0, 50), (0, 12, 100), (20, 14, 100), (36, 2, 250), (9, 21, 30)]
)
def test_bounds_are_tangos(counts):
    above, below, count = counts
    figure = gap_of(*counts).figure()
    assert figure.value == pytest.approx((above - below) / count)
    for found, tail in (((figure.low, figure.high), 0.025), (tuple(figure.bounds), 0.05)):
        expected = -upper_bound(below, above, count, tail), upper_bound(above, below, count, tail)
        assert found == pytest.approx(expected, abs=1e-6)


def test_rows_that_repeat_within_their_group_add_nothing():
    repeated = gap_of(50, 20, 500, unit=np.arange(500) // 5).figure()
    once = gap_of(10, 4, 100).figure()
    assert repeated.low <= once.low and repeated.high >= once.high
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high), abs=0.003)


def test_an_unknown_verdict_counts_at_its_worst_for_each_end():
    judged = np.array([np.nan] * 10 + [1.0] * 90)
    figure = PassRateGap(judged, np.ones(100), Design.random(np.arange(100))).figure()
    expected = 0, -upper_bound(10, 0, 100, 0.025), upper_bound(0, 0, 100, 0.025)
    assert (figure.value, figure.low, figure.high) == pytest.approx(expected, abs=1e-6)
