"""The tail at which each look of a sequential test decides, so that all its looks together err at `ALPHA`.

Each look may spend the share of `ALPHA` that it has in Pocock's (1977) test, whose rounds are of one size and
whose looks share one tail. For rounds of other sizes the tail is solved from that share (Slud and Wei, 1982).
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr

from calibrant._stats.figure import ALPHA, ONE_LOOK, Tails
from calibrant._stats.intervals import bisect

# Rejecting is not what `ALPHA` guards, and a hopeless judge should cost few labels.
_REJECT = 0.025
_POINTS = 100
_FAR = 6.0  # standard deviations
_STEPS = 20  # of a bisection


def look_tails(sizes: Sequence[int], looks: int) -> Tails:
    """At the look after rounds of these sizes, in a test of `looks` at most."""
    if looks == 1:
        return ONE_LOOK
    return Tails(round(float(ndtr(-_criticals(tuple(sizes), looks)[-1])), 4), _REJECT)


@cache
def _criticals(sizes: tuple[int, ...], looks: int) -> tuple[float, ...]:
    """The critical value at each look so far."""
    if not sizes:
        return ()
    earlier, allowed = _criticals(sizes[:-1], looks), _pocock_spending(looks)[len(sizes) - 1]
    _, critical = bisect(lambda one: _crossings(sizes, (*earlier, one))[-1] <= allowed, 0, _FAR, _STEPS)
    return (*earlier, float(critical))


@cache
def _pocock_spending(looks: int) -> list[float]:
    _, critical = bisect(lambda one: sum(_crossings([1] * looks, [one] * looks)) <= ALPHA, 0, _FAR, _STEPS)
    return _crossings([1] * looks, [critical] * looks)


def _crossings(sizes: Sequence[int], criticals: Sequence[float]) -> list[float]:
    """For each look, the chance that a standard normal test first crosses its critical value there."""
    sums, chances = np.zeros(1), np.ones(1)  # of the paths that have not yet crossed, on a grid
    crossed = []
    for size, total, critical in zip(sizes, np.cumsum(sizes), criticals, strict=True):
        edges = np.linspace(-_FAR, critical, _POINTS + 1) * np.sqrt(total)
        under = ndtr((edges[:, None] - sums) / np.sqrt(size))
        crossed.append(float(((1 - under[-1]) * chances).sum()))
        sums, chances = (edges[:-1] + edges[1:]) / 2, (np.diff(under, axis=0) * chances).sum(axis=1)
    return crossed
