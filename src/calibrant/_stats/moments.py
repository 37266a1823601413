"""The ends of a mean's interval from a few sums over its groups, for one mean or for many at once."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibrant._stats.design import Floats
from calibrant._stats.intervals import Moments as Moments


def joint_reach(one: Any, other: Any, correlation: Any = 0.0) -> Any:
    """How far a sum's bound lies from it, given the same of its two terms (Newcombe's square-and-add)."""
    return np.sqrt(one**2 + other**2 + 2 * correlation * one * other)


def paired_high(totals: Floats, sizes: Floats, tail: ArrayLike) -> Any:
    """The upper bound of a mean of differences from -1 to 1, given each group's total and size.

    Gains and losses are bounded apart and then joined. Unlike a normal interval, that keeps its error rate
    far out in the tail, and where changes are rare or go mostly one way.
    """
    gains, losses = np.maximum(totals, 0), np.maximum(-totals, 0)
    not_gained, lost = Moments.of(sizes - gains, sizes), Moments.of(losses, sizes)
    gain = 1 - not_gained.mean
    gain_errors, loss_errors = gains - gain * sizes, losses - lost.mean * sizes
    spreads = np.sqrt((gain_errors**2).sum(axis=0) * (loss_errors**2).sum(axis=0))
    correlation = -(gain_errors * loss_errors).sum(axis=0) / np.maximum(spreads, 1e-12)
    reach = joint_reach(not_gained.reach(tail), lost.reach(tail), np.maximum(correlation, 0))
    return gain - lost.mean + reach
