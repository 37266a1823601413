"""The tail at which each look of a sequential test decides, so that all its looks together err at `ALPHA`.

Each look may spend the share of `ALPHA` that it has in Pocock's (1977) test, whose rounds are of one size and
whose looks share one tail. For rounds of other sizes the tail is solved from that share (Slud and Wei, 1982).
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from scipy.special import ndtr

from calibrant._stats.figure import ALPHA, ONE_LOOK, Tails

# Rejecting is not what `ALPHA` guards, and a hopeless judge should cost few labels.
_REJECT = 0.025
_POINTS = 100
_FAR = 6.0  # standard deviations
_BISECTIONS = 20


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
    return (*earlier, _solve(lambda critical: _crossings(sizes, (*earlier, critical))[-1], allowed))


@cache
def _pocock_spending(looks: int) -> list[float]:
    critical = _solve(lambda critical: sum(_crossings([1] * looks, [critical] * looks)), ALPHA)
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
