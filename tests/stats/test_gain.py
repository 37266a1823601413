import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from calibrant._stats.agreement import Pairs
from calibrant._stats.design import Design
from calibrant._stats.gain import gain, is_beyond_noise, ranks_worse

SAID = np.tile([0.0, 1.0, 2.0], 10)


def pairs(levels, unit=None, weight=None):
    design = Design.random(np.arange(30) if unit is None else unit)
    if weight is not None:
        design = Design(design.unit, weight, design.stratum)
    return Pairs(levels, SAID, design, (0, 2), (1, 2, 3), levels, SAID)


def with_misses(count):
    return np.where(np.arange(30) < count, (SAID + 1) % 3, SAID)


def test_the_figures_are_weighted_kappas():
    weight = np.linspace(0.5, 1.5, 30)
    found = gain(pairs(with_misses(12), weight=weight), pairs(with_misses(4), weight=weight))
    was, now = (
        cohen_kappa_score(with_misses(count), SAID, weights="quadratic", sample_weight=weight)
        for count in (12, 4)
    )
    assert (found.before.value, found.after.value, found.gain.value) == pytest.approx((was, now, now - was))


@pytest.mark.parametrize("mended", [1, 3, 5])
def test_mending_every_miss_is_as_likely_as_so_many_heads(mended):
    found = gain(pairs(with_misses(mended)), pairs(SAID))
    assert found.p_value == pytest.approx(0.5**mended, abs=0.012)
    assert is_beyond_noise(found, 1) == (mended == 5) and not is_beyond_noise(found, 2)


def test_a_group_counts_once():
    unit = np.arange(30) // 6
    assert gain(pairs(with_misses(12), unit), pairs(SAID, unit)).p_value == pytest.approx(0.25, abs=0.012)


def test_a_clearly_worse_ranking_is_seen():
    assert ranks_worse(pairs(SAID), pairs(with_misses(21)))
    assert not ranks_worse(pairs(with_misses(1)), pairs(with_misses(2)))
