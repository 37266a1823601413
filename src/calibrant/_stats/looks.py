"""The tail at which each look of a sequential test decides, so that all its looks together err at `ALPHA`.

Each look may spend the share of `ALPHA` that it has in Pocock's (1977) test, whose rounds are of one size and
whose looks share one tail. For rounds of other sizes the tail is solved from that share (Slud and Wei, 1982).
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr

from calibrant._stats.design import Floats
from calibrant._stats.figure import ALPHA, ONE_LOOK, Tails

# Rejecting is not what `ALPHA` guards, and a hopeless judge should cost few labels.
_REJECT = 0.025
_POINTS = 100
_FAR = 6.0  # standard deviations
_BISECTIONS = 20


class _Paths:
    """The running sum of a standard normal test, over the paths that have not yet crossed a bound."""

    def __init__(self) -> None:
        self._size = 0.0
        self._sums: Floats = np.zeros(1)
        self._chances: Floats = np.ones(1)

    def crossing(self, more: float, critical: float) -> float:
        """The chance of first crossing `critical` at a look after `more` further rows."""
        bound = critical * np.sqrt(self._size + more)
        return float((self._chances * ndtr((self._sums - bound) / np.sqrt(more))).sum())

    def critical_for(self, more: float, chance: float) -> float:
        return _solve(lambda critical: self.crossing(more, critical), chance)

    def go_on(self, more: float, critical: float) -> None:
        self._size += more
        edges = np.linspace(-_FAR, critical, _POINTS + 1) * np.sqrt(self._size)
        under = ndtr((edges[:, None] - self._sums) / np.sqrt(more))
        self._chances = (np.diff(under, axis=0) * self._chances).sum(axis=1)
        self._sums = (edges[:-1] + edges[1:]) / 2


def look_tails(sizes: Sequence[int], looks: int) -> Tails:
    """At the look after rounds of these sizes, in a test of `looks` at most."""
    if looks == 1:
        return ONE_LOOK
    return Tails(_accepting_tail(tuple(sizes), looks), _REJECT)


@cache
def _accepting_tail(sizes: tuple[int, ...], looks: int) -> float:
    paths, critical = _Paths(), _FAR
    for size, allowed in zip(sizes, _pocock_spending(looks), strict=False):
        critical = paths.critical_for(size, allowed)
        paths.go_on(size, critical)
    return round(float(ndtr(-critical)), 4)


@cache
def _pocock_spending(looks: int) -> list[float]:
    def spending(critical: float) -> list[float]:
        paths, spent = _Paths(), []
        for _ in range(looks):
            spent.append(paths.crossing(1, critical))
            paths.go_on(1, critical)
        return spent

    return spending(_solve(lambda critical: sum(spending(critical)), ALPHA))


def _solve(chance_at: Callable[[float], float], wanted: float) -> float:
    """The critical value at which a chance that falls with it is the wanted one."""
    low, high = 0.0, _FAR
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if chance_at(middle) > wanted:
            low = middle
        else:
            high = middle
    return high
