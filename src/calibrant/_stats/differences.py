"""The difference between two means of values from 0 to 1, for the same items or for different ones."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from calibrant._stats.design import Floats, Ints
from calibrant._stats.figure import TAIL
from calibrant._stats.intervals import Moments, group_totals


@dataclass(frozen=True)
class PairedMean:
    """A mean of differences that each lie from -1 to 1. A bound's `tail` is its one-sided chance of error."""

    observed: float
    centres: tuple[float, float]  # with two items added, and with two groups; each end goes by the outer
    error: float
    freedom: float
    totals: Floats  # of each group
    sizes: Floats

    @classmethod
    def of(cls, differences: Floats, groups: Ints) -> "PairedMean":
        """Bonett and Price's interval for paired proportions, which adds one pair that went each way.

        It departs from theirs in taking any bounded difference, in summing each group's differences, and in
        using Student's t. The two that are added are groups of a typical size, and keep the width above zero
        where nothing changed.
        """
        totals, sizes = group_totals(differences, groups)
        # The size of a typical row's group, so that a few large groups count as few.
        typical = float(sizes @ sizes) / len(differences)
        added = _unseen_change(differences, totals)
        rows = len(differences) + 2 * typical
        centre = float(totals.sum()) / rows
        residuals = np.append(totals, (added, -added)) - centre * np.append(sizes, (typical, typical))
        error = math.sqrt(residuals @ residuals) / rows
        centres = float(totals.sum()) / (len(differences) + 2), centre
        return cls(float(differences.mean()), centres, error, rows / typical - 1, totals, sizes)

    def low(self, tail: float = TAIL) -> float:
        return max(-1.0, min(self.observed, min(self.centres) - self._reach(tail)))

    def high(self, tail: float = TAIL) -> float:
        return min(1.0, max(self.observed, max(self.centres) + self._reach(tail)))

    def cautious_low(self, tail: float = TAIL) -> float:
        """For ruling a drop out. It allows for a fault that ruins whole groups, too rarely to be seen."""
        return max(-1.0, min(self.low(tail), -float(paired_high(-self.totals, self.sizes, tail))))

    def _reach(self, tail: float) -> float:
        return -float(stdtrit(self.freedom, tail)) * self.error


def _unseen_change(differences: Floats, totals: Floats) -> float:
    """The total of an added group: that of a typical group which changed, and at least one item's change.

    So, as in a test that flips the signs of whole groups, a few groups show nothing however far they move.
    One item's change is 1 for pass or fail and where nothing changed, and less for fine scores. After k
    changes the next is the largest with a chance of 1 in k + 1, so it is taken as the root mean square of a
    change that is then the whole range, and otherwise the largest so far.
    """
    changes = np.count_nonzero(differences)
    of_an_item = (changes * np.abs(differences).max() ** 2 + 1) / (changes + 1)
    of_a_group = totals @ totals / max(1, int(np.count_nonzero(totals)))
    return math.sqrt(max(of_an_item, of_a_group))


def paired_high(totals: Floats, sizes: Floats, tail: ArrayLike) -> Any:
    """The upper bound of a mean of differences from -1 to 1, given each group's total and size.

    Gains and losses are bounded apart and then joined. Unlike a normal interval, that keeps its error rate
    far out in the tail, and where changes are rare or go mostly one way.
    """
    gains, losses = np.maximum(totals, 0), np.maximum(-totals, 0)
    gained, lost = Moments.of(gains, sizes), Moments.of(losses, sizes)
    gain_errors, loss_errors = gains - gained.mean * sizes, losses - lost.mean * sizes
    spreads = np.sqrt((gain_errors**2).sum(axis=0) * (loss_errors**2).sum(axis=0))
    correlation = -(gain_errors * loss_errors).sum(axis=0) / np.maximum(spreads, 1e-12)
    return UnpairedMean(lost, gained).high(tail, np.maximum(correlation, 0))


@dataclass(frozen=True)
class SampledMean:
    """A mean difference, from a simple random sample of the pairs whose two outputs are not the same.

    `low` and `high` take the runs' items as a sample of others. `low_here` is for these very items.
    """

    differences: Floats
    groups: Ints
    share: float  # of all the pairs, those that differ
    sampled: float  # of those, the share that is in the sample

    @property
    def observed(self) -> float:
        return self.share * float(self.differences.mean())

    def low(self, tail: float = TAIL) -> float:
        return max(-self.share, self.observed - self._reach(tail))

    def high(self, tail: float = TAIL) -> float:
        return min(self.share, self.observed + self._reach(tail))

    def cautious_low(self, tail: float) -> float:
        return self.share * PairedMean.of(self.differences, self.groups).cautious_low(tail)

    def low_here(self, tail: float) -> float:
        """Pairs are drawn one by one, so groups take no part, and the doubt ends as the pairs run out."""
        apart = replace(self, groups=np.arange(len(self.differences)))
        return self.observed - (self.observed - apart.cautious_low(tail)) * math.sqrt(1 - self.sampled)

    def high_here(self, tail: float) -> float:
        return -replace(self, differences=-self.differences).low_here(tail)

    def _reach(self, tail: float) -> float:
        """Student's, on the groups' totals, with one more change of a typical size so that it is never 0."""
        totals, sizes = group_totals(self.differences, self.groups)
        groups = sizes.sum() ** 2 / (sizes @ sizes)
        if groups <= 1:
            return math.inf
        residuals = totals - self.differences.mean() * sizes
        typical = (totals @ totals + 1) / (np.count_nonzero(totals) + 1)
        error = math.sqrt((residuals @ residuals + typical) * groups / (groups - 1)) / sizes.sum()
        return float(-stdtrit(groups - 1, tail) * error * self.share)


class UnpairedMean(NamedTuple):
    """New minus base. The interval joins the two means' own, by Newcombe's (1998) square-and-add."""

    base: Moments
    new: Moments

    @property
    def observed(self) -> Any:
        return self.new.mean - self.base.mean

    def high(self, tail: ArrayLike = TAIL, correlation: Any = 0.0) -> Any:
        """`correlation` is that of the new mean's error with the opposite of the base's."""
        up, down = self.new.high(tail) - self.new.mean, self.base.mean - self.base.low(tail)
        return self.observed + np.sqrt(up**2 + down**2 + 2 * correlation * up * down)

    def low(self, tail: ArrayLike = TAIL) -> Any:
        return -UnpairedMean(self.new, self.base).high(tail)

    def cautious_low(self) -> Any:
        """Each mean's own interval already allows for a group that is unlike all the others."""
        return self.low()
