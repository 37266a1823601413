"""The interval for the mean of bounded values, from a few sums over their groups.

Each end is a Bayesian bootstrap over whole groups with one more group placed at that end of the range
(Gaffke's bound), solved by matching a beta distribution to its first two moments in place of drawing.
For ungrouped 0/1 values this is exactly the Clopper-Pearson interval. It never has zero width.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant._stats.design import Floats, Ints
from calibrant._stats.figure import TAIL


def mean_bounds(
    lowest: Sequence[float],
    highest: Sequence[float] | None = None,
    *,
    groups: Sequence[Hashable | None] | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    weights: Sequence[float] | None = None,
    tails: tuple[float, float] = (TAIL, TAIL),
) -> tuple[float, float]:
    """The interval, by default the 95% one, for the mean of values that lie within `bounds`.

    Each row is known to lie between its `lowest` and `highest`, which differ only for a row in error: the
    lower end is computed from the first and the upper end from the second.
    """
    if not len(lowest):
        return bounds
    floor, span = bounds[0], bounds[1] - bounds[0]
    units = np.arange(len(lowest)) if groups is None else numbered(groups)
    mass = None if weights is None else np.asarray(weights, dtype=float)
    values = (np.asarray(lowest, dtype=float) - floor) / span
    shortfalls = 1 - (np.asarray(lowest if highest is None else highest, dtype=float) - floor) / span
    low = float(Moments.of_rows(values, units, mass).lower_end(tails[0]))
    high = 1 - float(Moments.of_rows(shortfalls, units, mass).lower_end(tails[1]))
    return floor + span * low, floor + span * high


def numbered(groups: Sequence[Hashable | None]) -> Ints:
    """Rows of one group get one number. A row whose group is None is a group of its own."""
    first: dict[Hashable, int] = {}
    numbers = [row if group is None else first.setdefault(group, row) for row, group in enumerate(groups)]
    return np.array(numbers, dtype=np.intp)


def group_totals(values: Floats, groups: Ints, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Each group's total and size. Any integers may name the groups."""
    _, numbers = np.unique(groups, return_inverse=True)
    mass = np.ones(len(values)) if weights is None else weights
    return np.bincount(numbers, values * mass).astype(float), np.bincount(numbers, mass).astype(float)


@dataclass(frozen=True)
class Moments:
    """Sums over groups of values from 0 to 1. Each is a number, or an array with an entry for each mean."""

    groups: Any
    size: Any
    total: Any
    size_squares: Any
    products: Any  # of each group's size and total
    total_squares: Any
    best: Any  # no group has a higher mean

    @classmethod
    def of(cls, totals: Floats, sizes: Floats) -> "Moments":
        """The first axis runs over the groups. A group of size 0 is none."""
        means = np.divide(totals, sizes, out=np.zeros(totals.shape), where=sizes > 0)
        return cls(
            groups=(sizes > 0).sum(axis=0),
            size=sizes.sum(axis=0),
            total=totals.sum(axis=0),
            size_squares=(sizes * sizes).sum(axis=0),
            products=(sizes * totals).sum(axis=0),
            total_squares=(totals * totals).sum(axis=0),
            best=means.max(axis=0, initial=0.0),
        )

    @classmethod
    def of_rows(cls, values: Floats, groups: Ints, weights: Floats | None = None) -> "Moments":
        return cls.of(*group_totals(values, groups, weights))

    def __add__(self, other: "Moments") -> "Moments":
        """Of two sets of groups that have none in common."""
        return Moments(
            self.groups + other.groups,
            self.size + other.size,
            self.total + other.total,
            self.size_squares + other.size_squares,
            self.products + other.products,
            self.total_squares + other.total_squares,
            np.maximum(self.best, other.best),
        )

    def pooled(self, members: Floats) -> "Moments":
        """`members` has a row for each entry, and a column for each pool: 1 where the entry is in it."""
        sums = (self.groups, self.size, self.total, self.size_squares, self.products, self.total_squares)
        best = (self.best[:, None] * members).max(axis=0)
        return Moments(*(np.array(sums) @ members), best=best)  # type: ignore[misc]

    @property
    def mean(self) -> Any:
        """NaN where there is no value."""
        with np.errstate(invalid="ignore"):
            return self.total / self.size

    def lower_end(self, tail: ArrayLike) -> Any:
        from scipy.special import betaincinv

        with np.errstate(divide="ignore", invalid="ignore"):
            # The added group is as large as the group of a typical row, so a few large groups count as few.
            typical = self.size_squares / self.size
            rows = self.size + typical
            mean = self.total / rows
            squares = self.total_squares - 2 * mean * self.products
            squares = squares + mean**2 * (self.size_squares + typical**2)
            variance = squares / rows**2 * (self.groups + 1) / (self.groups + 2)
            strength = mean * (1 - mean) / variance - 1
            matched = betaincinv(mean * strength, (1 - mean) * strength, tail)
            # With very few groups the beta overshoots the exact end for groups that all equal the best one.
            exact = self.best * np.power(tail, typical / self.size)
            return np.where((mean > 1e-12) & (strength > 0), np.minimum(matched, exact), 0.0)

    def reach(self, tail: ArrayLike) -> Any:
        """How far the lower end is under the mean."""
        return self.mean - self.lower_end(tail)
