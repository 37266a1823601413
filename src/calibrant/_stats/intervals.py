"""The interval for the mean of bounded values."""

import math
from collections.abc import Hashable, Sequence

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
    lower end is computed from the first and the upper end from the second. A row whose group is None is a
    group of its own.

    Each end is a Bayesian bootstrap over whole groups with one more group placed at that end of the range
    (Gaffke's bound), solved by matching a beta distribution to its first two moments in place of drawing.
    For ungrouped 0/1 values this is exactly the Clopper-Pearson interval. It never has zero width.
    """
    floor, span = bounds[0], bounds[1] - bounds[0]
    if highest is None:
        highest = lowest
    below = _group_totals([(value - floor) / span for value in lowest], groups, weights)
    above = _group_totals([1 - (value - floor) / span for value in highest], groups, weights)
    return floor + span * _lower_end(below, tails[0]), floor + span * (1 - _lower_end(above, tails[1]))


def _lower_end(totals: list[tuple[float, float]], tail: float) -> float:
    """From each group's total and size."""
    from scipy.special import betaincinv

    if not totals:
        return 0.0
    # The added group is as large as the group of a typical row, so a few large groups count as few.
    seen = sum(size for _, size in totals)
    typical = sum(size * size for _, size in totals) / seen
    totals = [*totals, (0.0, typical)]
    rows = seen + typical
    mean = sum(total for total, _ in totals) / rows
    if mean <= 1e-12:
        return 0.0
    spread = sum((total - mean * size) ** 2 for total, size in totals) / rows**2
    variance = spread * len(totals) / (len(totals) + 1)
    strength = mean * (1 - mean) / variance - 1
    if strength <= 0:
        return 0.0
    matched = float(betaincinv(mean * strength, (1 - mean) * strength, tail))
    # With very few groups the beta overshoots the exact end for groups that all equal the best one.
    best = max(total / size for total, size in totals)
    return min(matched, best * math.pow(tail, typical / seen))


def _group_totals(
    values: Sequence[float], groups: Sequence[Hashable | None] | None, weights: Sequence[float] | None
) -> list[tuple[float, float]]:
    if groups is None:
        groups = [None] * len(values)
    if weights is None:
        weights = [1.0] * len(values)
    alone: list[tuple[float, float]] = []
    grouped: dict[Hashable, tuple[float, float]] = {}
    for value, group, weight in zip(values, groups, weights, strict=True):
        if group is None:
            alone.append((value * weight, weight))
        else:
            total, size = grouped.get(group, (0.0, 0.0))
            grouped[group] = (total + value * weight, size + weight)
    return alone + list(grouped.values())
