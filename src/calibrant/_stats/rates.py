"""Shares of sampled rows, and the gap between the judge's pass rate and the raters'.

A row is 1, 0, or NaN where it is unknown. An unknown row stays in the denominator, and each end of an
interval takes it at its worst for that end.
"""

import math

import numpy as np
from scipy.special import ndtri, stdtrit

from calibrant._stats.design import Design, Floats, Mask, effective_units
from calibrant._stats.figure import TAIL, Bounds, Figure
from calibrant._stats.intervals import mean_bounds

_BISECTIONS = 40
# In rows. With no correction, a bound at 5% errs in up to 5.2% of samples of 30 to 50.
_CONTINUITY = 0.2


def share(hits: Floats | Mask, design: Design) -> Figure:
    """The value counts an unknown row as 0, as a pass rate counts an undetermined item."""
    lowest, highest = _at_both_ends(np.asarray(hits, dtype=np.float64))

    def ends(tails: tuple[float, float]) -> Bounds:
        groups, weights = design.unit.tolist(), design.weight.tolist()
        return Bounds(
            *mean_bounds(lowest.tolist(), highest.tolist(), groups=groups, weights=weights, tails=tails)
        )

    low, high = ends((TAIL, TAIL))
    return Figure(design.mean(lowest), low, high, bounds=ends(design.tails))


class PassRateGap:
    """The judge's pass rate minus the raters', on the same rows.

    Its bounds are Tango's (1998) score bounds for paired proportions, which keep their level where the two
    seldom differ and Wald's do not. Groups and weights enter through the effective size, and Student's t.
    """

    def __init__(self, judged: Floats, labelled: Floats, design: Design) -> None:
        judged_worst, judged_best = _at_both_ends(judged)
        labelled_worst, labelled_best = _at_both_ends(labelled)
        self._lowest = judged_worst - labelled_best
        self._highest = judged_best - labelled_worst
        self._known = ~np.isnan(judged - labelled)
        self._design = design

    def ends(self, tail: float) -> Bounds:
        """The lower and the upper bound, each one-sided at `tail`."""
        return Bounds(-self._upper(-self._lowest, tail), self._upper(self._highest, tail))

    def figure(self) -> Figure:
        """The value is over the rows that are known. Both of its bounds are at the accepting tail."""
        value = None
        if self._known.any():
            value = self._design[self._known].mean(self._lowest[self._known])
        low, high = self.ends(TAIL)
        return Figure(value, low, high, bounds=self.ends(self._design.tails.accept))

    def _upper(self, differences: Floats, tail: float) -> float:
        design = self._design
        size = design.effective_size(differences)
        groups = effective_units(design.unit)
        critical = -ndtri(tail) if groups == len(design) else -stdtrit(max(1, groups - 1), tail)
        above, below = design.mean(differences > 0), design.mean(differences < 0)
        inside, outside = above - below, 1.0
        for _ in range(_BISECTIONS):
            gap = (inside + outside) / 2
            distance = gap - (above - below) - _CONTINUITY / size
            if distance <= critical * math.sqrt(_null_variance(above, below, gap) / size):
                inside = gap
            else:
                outside = gap
        return outside


def _null_variance(above: float, below: float, gap: float) -> float:
    """A difference's variance under the likeliest shares of each kind that have this true gap."""
    linear = -above - below + (2 - above + below) * gap
    constant = -below * gap * (1 - gap)
    likeliest_below = (math.sqrt(max(0.0, linear**2 - 8 * constant)) - linear) / 4
    return max(0.0, 2 * likeliest_below + gap * (1 - gap))


def _at_both_ends(values: Floats) -> tuple[Floats, Floats]:
    return np.nan_to_num(values, nan=0.0), np.nan_to_num(values, nan=1.0)
