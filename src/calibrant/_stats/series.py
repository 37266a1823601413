"""A figure's values over periods, the difference between two stretches of them, and which are compared."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.differences import joint_reach, paired_high
from calibrant._stats.intervals import Moments

_MOSTLY = 0.5  # of the smaller stretch's items: with this many in recurring groups, those are paired
_EVEN_LOOKS = 30  # these have equal shares, and later ones ever less
_FOR_SHORT_SERIES = 0.3  # kept for the first few looks, which have little to compare with
_FOR_RECENT = 0.2  # of a look's share, for a fall from a level that was itself only lately reached


class Stretches(NamedTuple):
    """Each runs from a period up to, and not including, another."""

    start: Ints
    stop: Ints

    @classmethod
    def one(cls, start: int, stop: int) -> "Stretches":
        return cls(np.array([start]), np.array([stop]))

    def at(self, chosen: Ints | Mask | slice) -> "Stretches":
        return Stretches(self.start[chosen], self.stop[chosen])


@dataclass(frozen=True)
class Pools:
    """The items of some stretches. The last axis of each array runs over the stretches."""

    values: Moments  # of the groups that lie in a single period
    shortfalls: Moments  # the same, of 1 minus each value
    totals: Floats  # of each group that recurs
    sizes: Floats

    @property
    def size(self) -> Floats:
        return np.asarray(self.values.size + self.sizes.sum(axis=0))

    @property
    def mean(self) -> Floats:
        return np.asarray((self.values.total + self.totals.sum(axis=0)) / self.size)

    def reach_down(self, tails: Floats) -> Floats:
        return np.asarray((self.values + Moments.of(self.totals, self.sizes)).reach(tails))

    def reach_up(self, tails: Floats) -> Floats:
        return np.asarray((self.shortfalls + Moments.of(self.sizes - self.totals, self.sizes)).reach(tails))


class Series:
    """Values from 0 to 1, each of a group and a period. An item that is rerun is a group that recurs."""

    def __init__(self, values: Floats, groups: Ints, periods: Ints) -> None:
        self.periods = int(periods.max()) + 1
        cells, cell_of = np.unique(groups * self.periods + periods, return_inverse=True)
        group, period = np.divmod(cells, self.periods)
        totals, sizes = np.bincount(cell_of, values).astype(float), np.bincount(cell_of).astype(float)
        recurs = np.bincount(group)[group] > 1

        once = ~recurs
        self._values = self._by_period(totals[once], sizes[once], period[once])
        self._shortfalls = self._by_period(sizes[once] - totals[once], sizes[once], period[once])
        names, rows = np.unique(group[recurs], return_inverse=True)
        self.recurring = len(names)
        shape = self.recurring, self.periods
        self._totals = csr_array((totals[recurs], (rows, period[recurs])), shape=shape)
        self._sizes = csr_array((sizes[recurs], (rows, period[recurs])), shape=shape)

    def over(self, stretches: Stretches) -> Pools:
        period = np.arange(self.periods)[:, None]
        members = ((stretches.start <= period) & (period < stretches.stop)).astype(float)
        return Pools(
            self._values.pooled(members),
            self._shortfalls.pooled(members),
            self._totals @ members,
            self._sizes @ members,
        )

    def _by_period(self, totals: Floats, sizes: Floats, periods: Ints) -> Moments:
        def summed(terms: Floats) -> Floats:
            return np.bincount(periods, terms, minlength=self.periods).astype(float)

        best = np.zeros(self.periods)
        np.maximum.at(best, periods, totals / sizes)
        return Moments(
            groups=summed(np.ones(len(sizes))),
            size=summed(sizes),
            total=summed(totals),
            size_squares=summed(sizes * sizes),
            products=summed(sizes * totals),
            total_squares=summed(totals * totals),
            best=best,
        )


class Gain(NamedTuple):
    """One stretch's mean minus another's, for each of several pairs of stretches."""

    observed: Floats
    high: Floats
    paired: Mask  # whether it is that of the groups which both stretches have

    def unless(self, chosen: Mask, other: "Gain") -> "Gain":
        return Gain(*(np.where(chosen, theirs, own) for own, theirs in zip(self, other, strict=True)))


def gain(base: Pools, new: Pools, tails: Floats) -> Gain:
    """New minus base, with its upper bound at a one-sided chance of error for each.

    Stretches that have few groups in common are independent samples, and those with just the same groups are
    paired. Between the two, both bounds are found at half the chance, and the lower one counts. Only who was
    in a stretch decides that, and never a score.
    """
    shared = (base.sizes > 0) & (new.sizes > 0)
    shares = [(pools.sizes * shared).sum(axis=0) / pools.size for pools in (base, new)]
    pairs = np.maximum(*shares) >= _MOSTLY
    only_pairs = np.minimum(*shares) == 1
    tails = np.where(pairs & ~only_pairs, tails / 2, tails)

    if not pairs.any():
        return independent_gain(base, new, tails)
    if only_pairs.all():
        return paired_gain(base, new, tails)
    apart, within = independent_gain(base, new, tails), paired_gain(base, new, tails)
    return apart.unless(only_pairs | (pairs & (within.high < apart.high)), within)


def independent_gain(base: Pools, new: Pools, tails: Floats) -> Gain:
    observed = new.mean - base.mean
    reach = joint_reach(new.reach_up(tails), base.reach_down(tails))
    return Gain(observed, observed + reach, np.zeros(len(tails), dtype=bool))


def paired_gain(base: Pools, new: Pools, tails: Floats) -> Gain:
    """Each group has Mantel and Haenszel's weight, which is 0 unless both stretches have it."""
    both = np.maximum(base.sizes + new.sizes, 1)
    weights = base.sizes * new.sizes / both
    totals = (new.totals * base.sizes - base.totals * new.sizes) / both
    with np.errstate(invalid="ignore"):
        observed = totals.sum(axis=0) / weights.sum(axis=0)
        return Gain(observed, paired_high(totals, weights, tails), np.ones(len(tails), dtype=bool))


class Contrasts(NamedTuple):
    """Pairs of stretches, with the share of the chance of a false alarm that each may spend.

    Each period brings one look, which sets stretches that end in it against those just before them. The
    shares of all looks, however many follow, add up to under 1 (Bonferroni). A look never depends on later
    periods, so to test a growing series every day errs no more often than to test it once at the end.
    """

    before: Stretches
    after: Stretches
    shares: Floats  # of its look's chance

    @property
    def looks(self) -> Ints:
        return self.after.stop - 1

    def at(self, chosen: Ints | Mask | slice) -> "Contrasts":
        return Contrasts(self.before.at(chosen), self.after.at(chosen), self.shares[chosen])


def look_shares(periods: int) -> Floats:
    """For each period. The first has nothing before it."""
    look = np.arange(1, periods)
    even = np.minimum(1, (_EVEN_LOOKS / look) ** 2) / (2 * _EVEN_LOOKS)
    early = 1 / (look * (look + 1))
    return np.append(0.0, (1 - _FOR_SHORT_SERIES) * even + _FOR_SHORT_SERIES * early)


@lru_cache(maxsize=64)
def contrasts(periods: int) -> Contrasts:
    """Those of every look at a series of two periods or more, in the order of the looks."""
    rows = []
    for stop in range(2, periods + 1):
        rows += _look(stop)
    first, split, stops, shares = map(np.array, zip(*rows, strict=True))
    return Contrasts(Stretches(first, split), Stretches(split, stops), shares)


def _look(stop: int) -> list[tuple[int, int, int, float]]:
    """Lengths double, since near ones show much the same. A short stretch has few items, and gets most."""
    half = stop // 2
    lengths = [2**power for power in range(half.bit_length())]
    whole, recent = {(0, half): 1 / half}, {}
    for length in lengths:
        split = stop - length
        whole[0, split] = whole[0, length] = 1 / length
        for before in (length, 4 * length, 16 * length):
            if before < split:
                recent[split - before, split] = 1 / length

    rows = []
    for weights, share in ((whole, 1 - _FOR_RECENT if recent else 1), (recent, _FOR_RECENT)):
        total = sum(weights.values())
        rows += [(first, split, stop, share * weight / total) for (first, split), weight in weights.items()]
    return rows
