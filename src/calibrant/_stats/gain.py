"""How much better one judge agrees with the raters than another, on the same rows."""

from dataclasses import dataclass

import numpy as np

from calibrant._stats import resampling
from calibrant._stats.agreement import Pairs, lead_of, why_uncorrelated
from calibrant._stats.design import Design, Floats
from calibrant._stats.figure import ALPHA, Figure
from calibrant._stats.resampling import Crosstab, Statistic, interval, observed, resample

_SWAPS = 9_999
_SEED = 1935
_BLOCK = 1 << 20  # the most weights held at once


@dataclass(frozen=True)
class Gain:
    before: Figure
    after: Figure
    gain: Figure
    p_value: float  # one-sided


def statistic_of(pairs: Pairs) -> Statistic:
    """Corrected for chance, since a judge can lower its plain error by giving every item the usual level."""
    return resampling.weighted_kappa if pairs.ordered else resampling.kappa


def kappa_of(pairs: Pairs) -> float:
    """The labels must vary."""
    return observed(_table(pairs), statistic_of(pairs))


def gain(before: Pairs, after: Pairs) -> Gain:
    """In kappa, which is weighted where the levels have an order. The labels must vary."""
    statistic, design = statistic_of(before), before.design
    old, new = _table(before), _table(after)
    [of_old], [of_new] = resample([(old, [statistic]), (new, [statistic])])
    was, now = observed(old, statistic), observed(new, statistic)
    # The new judge's imagined item goes either way and the old one's halfway. If both went alike they would
    # cancel, and a few lucky changes would give a narrow interval.
    differences = of_new - of_old.mean(axis=0)
    change = interval(now - was, differences, design, (-2.0, 2.0))
    figures = interval(was, of_old, design), interval(now, of_new, design)
    return Gain(*figures, change, _swap_test(before, after))


def ranks_worse(before: Pairs, after: Pairs) -> bool:
    """Whether Spearman's correlation clearly fell, as it may while a shift of the scale raises kappa."""
    if not before.ordered or why_uncorrelated(before.score, before.mean):
        return False
    if why_uncorrelated(after.score, after.mean):
        return True
    change = lead_of(after, before)
    return change.high is not None and change.high < 0


def is_beyond_noise(found: Gain, tests: int) -> bool:
    """The tests of one run share its chance of error (Bonferroni)."""
    return found.p_value <= ALPHA / tests


def _table(pairs: Pairs) -> Crosstab:
    assert pairs.level is not None and pairs.median is not None
    return Crosstab(pairs.level, pairs.median, pairs.design, grid=np.arange(float(len(pairs.levels))))


def _swap_test(before: Pairs, after: Pairs) -> float:
    """A paired randomisation test: how often the gain is as large when whole units swap their two answers."""
    assert before.level is not None and after.level is not None and before.median is not None
    statistic, design, rows = statistic_of(before), before.design, len(before.design)
    levels, labels = np.append(before.level, after.level), np.tile(before.median, 2)
    both = Crosstab(levels, labels, Design.random(np.tile(design.unit, 2)))
    _, unit = np.unique(design.unit, return_inverse=True)
    old, new = np.zeros((2, len(both), unit.max() + 1))  # what each unit puts in each cell
    np.add.at(old, (both.cell[:rows], unit), design.weight)
    np.add.at(new, (both.cell[rows:], unit), design.weight)

    def gains(swapped: Floats) -> Floats:
        moved = np.einsum("cu,us->cs", new - old, swapped)
        of_new = statistic(both, new.sum(axis=1, keepdims=True) - moved)
        of_old = statistic(both, old.sum(axis=1, keepdims=True) + moved)
        return of_new - of_old

    units = old.shape[1]
    seen = gains(np.zeros((units, 1)))[0]
    random, width = np.random.default_rng(_SEED), max(1, _BLOCK // units)
    as_large = 0
    for start in range(0, _SWAPS, width):
        swapped = random.integers(2, size=(units, min(width, _SWAPS - start))).astype(np.float64)
        as_large += int((gains(swapped) >= seen - 1e-9).sum())
    return (1 + as_large) / (1 + _SWAPS)
