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
) -> tuple[float, float]:
    """The 95% interval for the mean of values that lie within `bounds`.

    Each row is known to lie between its `lowest` and `highest`, which differ only for a row in error: the
    lower end is computed from the first and the upper end from the second. A row whose group is None is a
    group of its own.

    Each end is a Bayesian bootstrap over whole groups with one more group placed at that end of the range
    (Gaffke's bound), solved by matching a beta distribution to its first two moments in place of drawing.
    For ungrouped 0/1 values this is exactly the Clopper-Pearson interval. It never has zero width.
    """
    floor, span = bounds[0], bounds[1] - bounds[0]
    below = [(value - floor) / span for value in lowest]
    above = [1 - (value - floor) / span for value in (lowest if highest is None else highest)]
    return floor + span * _lower_end(below, groups), floor + span * (1 - _lower_end(above, groups))


def _lower_end(values: Sequence[float], groups: Sequence[Hashable | None] | None) -> float:
    from scipy.special import betaincinv

    totals = _group_totals(values, groups)
    if not totals:
        return 0.0
    # The added group is as large as the group of a typical row, so a few large groups count as few.
    totals.append((0.0, sum(size * size for _, size in totals) / len(values)))
    rows = sum(size for _, size in totals)
    mean = sum(total for total, _ in totals) / rows
    if mean <= 1e-12:
        return 0.0
    spread = sum((total - mean * size) ** 2 for total, size in totals) / rows**2
    variance = spread * len(totals) / (len(totals) + 1)
    strength = mean * (1 - mean) / variance - 1
    if strength <= 0:
        return 0.0
    matched = float(betaincinv(mean * strength, (1 - mean) * strength, TAIL))
    # With very few groups the beta overshoots the exact end for groups that all equal the best one.
    best, typical = max(total / size for total, size in totals), totals[-1][1]
    return min(matched, best * math.pow(TAIL, typical / len(values)))


def _group_totals(
    values: Sequence[float], groups: Sequence[Hashable | None] | None
) -> list[tuple[float, float]]:
    alone: list[tuple[float, float]] = []
    grouped: dict[Hashable, tuple[float, float]] = {}
    for value, group in zip(values, [None] * len(values) if groups is None else groups, strict=True):
        if group is None:
            alone.append((value, 1.0))
        else:
            total, size = grouped.get(group, (0.0, 0.0))
            grouped[group] = (total + value, size + 1)
    return alone + list(grouped.values())
