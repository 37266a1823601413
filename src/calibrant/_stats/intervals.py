"""The interval for the mean of bounded values, from a few sums over their groups.

Each end is a Bayesian bootstrap over whole groups with one more group placed at that end of the range
(Gaffke's bound), solved by matching a beta distribution to its first two moments in place of drawing.
For ungrouped 0/1 values this is exactly the Clopper-Pearson interval. It never has zero width.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from calibrant._stats.design import Floats, Ints
from calibrant._stats.figure import TAIL


def mean_bounds(
    lowest: Sequence[float] | Floats,
    highest: Sequence[float] | Floats | None = None,
    *,
    groups: Iterable[Hashable | None] | None = None,
    bounds: tuple[float, float] = (0.0, 1.0),
    weights: Sequence[float] | Floats | None = None,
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
    worst, best = (
        Moments.of_rows((np.asarray(values, dtype=float) - floor) / span, units, mass)
        for values in (lowest, lowest if highest is None else highest)
    )
    return floor + span * float(worst.low(tails[0])), floor + span * float(best.high(tails[1]))


def bisect(is_past: Callable[[Any], Any], low: Any, high: Any, steps: int = 40) -> tuple[Any, Any]:
    """The two ends that close in on where `is_past` turns true. An array holds many searches."""
    for _ in range(steps):
        middle = (low + high) / 2
        past = is_past(middle)
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return low, high


def numbered(groups: Iterable[Hashable | None]) -> Ints:
    """Rows of one group get one number. A row whose group is None is a group of its own."""
    first: dict[Hashable, int] = {}
    numbers = [row if group is None else first.setdefault(group, row) for row, group in enumerate(groups)]
    return np.array(numbers, dtype=np.intp)


def group_totals(values: Floats, groups: Ints, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Each group's total and size. Any integers may name the groups."""
    _, numbers = np.unique(groups, return_inverse=True)
    mass = np.ones(len(values)) if weights is None else weights
    return np.bincount(numbers, values * mass).astype(float), np.bincount(numbers, mass).astype(float)


class Moments(NamedTuple):
    """Sums over groups of values from 0 to 1. Each is a number, or an array with an entry for each mean."""

    groups: Any
    size: Any
    total: Any
    size_squares: Any
    products: Any  # of each group's size and total
    total_squares: Any
    worst: Any  # the lowest mean of any group
    best: Any

    @classmethod
    def of(cls, totals: Floats, sizes: Floats) -> "Moments":
        """The first axis runs over the groups. A group of size 0 is none."""
        filled = sizes > 0
        means = totals / np.where(filled, sizes, 1)
        terms = (filled, sizes, totals, sizes * sizes, sizes * totals, totals * totals)
        extremes = means.min(axis=0, where=filled, initial=1.0), means.max(axis=0, initial=0.0)
        return cls._make([*(own.sum(axis=0) for own in terms), *extremes])

    @classmethod
    def of_rows(cls, values: Floats, groups: Ints, weights: Floats | None = None) -> "Moments":
        return cls.of(*group_totals(values, groups, weights))

    @property
    def mean(self) -> Any:
        """NaN where there is no value."""
        with np.errstate(invalid="ignore"):
            return self.total / self.size

    def high(self, tail: ArrayLike = TAIL) -> Any:
        """From the lower end for 1 minus each value. `tail` is the one-sided chance of error."""
        shortfalls = self._replace(
            total=self.size - self.total,
            products=self.size_squares - self.products,
            total_squares=self.size_squares - 2 * self.products + self.total_squares,
            best=1 - self.worst,
        )
        return 1 - shortfalls.low(tail)

    def low(self, tail: ArrayLike = TAIL) -> Any:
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
