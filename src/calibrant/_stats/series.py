"""A figure's values over periods, the difference between two stretches of them, and which are compared.

A stretch runs from a period up to, and not including, another. Everything here takes many at once.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.differences import UnpairedMean, paired_high
from calibrant._stats.figure import TAIL
from calibrant._stats.intervals import Moments

_MOSTLY = 0.5  # of the smaller stretch's items: with this many in recurring groups, those are paired
_EVEN_LOOKS = 30  # these have equal shares, and later ones ever less
_FOR_SHORT_SERIES = 0.3  # kept for the first few looks, which have little to compare with
_FOR_RECENT = 0.2  # of a look's share, for a fall from a level that was itself only lately reached


class Stretches(NamedTuple):
    """The last axis of each array runs over the stretches."""

    items: Moments
    totals: Floats  # of each group that recurs
    sizes: Floats


class Series:
    """Values from 0 to 1, each of a group and a period. An item that is rerun is a group that recurs."""

    def __init__(self, values: Floats, groups: Ints, periods: Ints) -> None:
        width, self._count = int(groups.max()) + 1, int(periods.max()) + 1
        cells, cell_of = np.unique(periods * width + groups, return_inverse=True)
        period, group = np.divmod(cells, width)
        totals, sizes = np.bincount(cell_of, values).astype(float), np.bincount(cell_of).astype(float)
        recurs = np.bincount(group)[group] > 1

        # The groups that lie in a single period are summed once. Only the others need a row each.
        once = np.split(np.flatnonzero(~recurs), np.searchsorted(period[~recurs], range(1, self._count)))
        self._once = np.array([Moments.of(totals[own], sizes[own]) for own in once]).T
        names, rows = np.unique(group[recurs], return_inverse=True)
        self.recurring = len(names)
        self._totals, self._sizes = (
            csr_array((own[recurs], (rows, period[recurs])), shape=(self.recurring, self._count))
            for own in (totals, sizes)
        )

    def over(self, start: Ints | int, stop: Ints | int) -> Stretches:
        period = np.arange(self._count)[:, None]
        members = ((period >= start) & (period < stop)).astype(float)
        totals, sizes = self._totals @ members, self._sizes @ members
        recurring = Moments.of(totals, sizes)
        sums = self._once[:-2] @ members + recurring[:-2]
        worst, best = self._once[-2:, :, None]
        extremes = (
            np.minimum(np.where(members, worst, 1).min(axis=0), recurring.worst),
            np.maximum(np.where(members, best, 0).max(axis=0), recurring.best),
        )
        return Stretches(Moments._make([*sums, *extremes]), totals, sizes)


class Gain(NamedTuple):
    """One stretch's mean minus another's, for each of several pairs of stretches."""

    observed: Floats
    high: Floats
    error: Floats  # the standard deviation of a normal error that would give the same bound
    paired: Mask  # whether it is that of the groups which both stretches have

    def unless(self, chosen: Mask, other: "Gain") -> "Gain":
        return Gain(*(np.where(chosen, theirs, own) for own, theirs in zip(self, other, strict=True)))


def gain(base: Stretches, new: Stretches, tails: Floats | float = TAIL) -> Gain:
    """New minus base, with its upper bound at a one-sided chance of error for each.

    Stretches that have few groups in common are independent samples, and those with just the same groups are
    paired. Between the two, both bounds are found at half the chance, and the lower one counts. Only who was
    in a stretch decides that, and never a score.
    """
    shared = (base.sizes > 0) & (new.sizes > 0)
    shares = [(own.sizes * shared).sum(axis=0) / own.items.size for own in (base, new)]
    pairs, only_pairs = np.maximum(*shares) >= _MOSTLY, np.minimum(*shares) == 1
    halved = np.where(pairs & ~only_pairs, tails / 2, tails)

    apart = UnpairedMean(base.items, new.items)
    observed, high, paired = apart.observed, apart.high(halved), pairs
    if pairs.any():
        within, within_high = paired_gain(base, new, halved)
        paired = only_pairs | (pairs & (within_high < high))
        observed, high = np.where(paired, within, observed), np.where(paired, within_high, high)
    return Gain(observed, high, (observed - high) / ndtri(tails), paired)


def paired_gain(base: Stretches, new: Stretches, tails: Floats | float = TAIL) -> tuple[Floats, Floats]:
    """With its upper bound. Each group has Mantel and Haenszel's weight, which is 0 unless both have it."""
    both = np.maximum(base.sizes + new.sizes, 1)
    weights = base.sizes * new.sizes / both
    totals = (new.totals * base.sizes - base.totals * new.sizes) / both
    with np.errstate(invalid="ignore"):
        return totals.sum(axis=0) / weights.sum(axis=0), paired_high(totals, weights, tails)


class Contrasts(NamedTuple):
    """Each sets the stretch from `split` to `stop` against that from `first` to `split`.

    Each period brings one look, made of the contrasts that end in it. The shares of all looks, however many
    follow, add up to under 1 (Bonferroni). A look never depends on later periods, so to test a growing series
    every day errs no more often than to test it once at the end.
    """

    first: Ints
    split: Ints
    stop: Ints
    shares: Floats  # of its look's chance of a false alarm


def look_shares(periods: int) -> Floats:
    """For each period. The first has nothing before it."""
    look = np.arange(1, periods)
    even = np.minimum(1, (_EVEN_LOOKS / look) ** 2) / (2 * _EVEN_LOOKS)
    early = 1 / (look * (look + 1))
    return np.append(0.0, (1 - _FOR_SHORT_SERIES) * even + _FOR_SHORT_SERIES * early)


@lru_cache(maxsize=128)
def contrasts(*looks: int) -> Contrasts:
    """Those of the looks at these periods, in order."""
    rows = (row for look in looks for row in _ending_at(look + 1))
    return Contrasts(*map(np.array, zip(*rows, strict=True)))


def _ending_at(stop: int) -> Iterator[tuple[int, int, int, float]]:
    """Lengths double, since near ones show much the same. A short stretch has few items, and gets most."""
    half = stop // 2
    whole, recent = {(0, half): 1 / half}, {}
    for length in (2**power for power in range(half.bit_length())):
        split = stop - length
        whole[0, split] = whole[0, length] = 1 / length
        for before in (length, 4 * length, 16 * length):
            if before < split:
                recent[split - before, split] = 1 / length

    for weights, share in ((whole, 1 - _FOR_RECENT if recent else 1), (recent, _FOR_RECENT)):
        for (first, split), weight in weights.items():
            yield first, split, stop, share * weight / sum(weights.values())
