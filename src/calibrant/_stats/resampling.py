"""Intervals for the statistics of a table, from a seeded Bayesian bootstrap over whole groups.

Rubin's (1981) bootstrap weights each group by an exponential draw. Like the plain one, it knows only the
cells that were seen, so thirty lucky agreements would give an interval of no width. Each resample is
therefore made twice with one imagined item, once disagreeing and once agreeing, and the interval spans both.
For a proportion, that construction is Clopper and Pearson's. It is then widened as Student's t widens a
normal interval, by the number of groups.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.tables import Crosstab, Floats, Ints, Statistic, observed

RESAMPLES = 2000
CORRELATION = (-1.0, 1.0)

_SEED = 1981
_BLOCK = 1 << 20  # the most weights held at once


def number_units(names: Iterable[Hashable]) -> Ints:
    """A number for each distinct name, which does not depend on the order of the rows."""
    names = list(names)
    numbers = {name: number for number, name in enumerate(sorted(set(names), key=repr))}
    return np.array([numbers[name] for name in names], dtype=np.intp)


def effective_units(unit: Ints) -> float:
    """How many groups of equal size these are worth (Kish, 1965)."""
    return float(len(unit) ** 2 / (np.bincount(unit) ** 2).sum()) if len(unit) else 0.0


def resample(jobs: Sequence[tuple[Crosstab, Sequence[Statistic]]]) -> list[Floats]:
    """For each table, draws indexed by statistic, imagined item (2) and resample.

    A unit has the same weight in every table, so that draws can be subtracted or averaged across tables.
    """
    units = max(int(table.unit.max()) for table, _ in jobs) + 1
    width = max(1, _BLOCK // max(units, *(2 * len(table) for table, _ in jobs)))
    spreads = [csr_array((t.mass, (t.cell, t.unit)), shape=(len(t), units)) for t, _ in jobs]
    sizes = [_imagined_mass(table) for table, _ in jobs]
    draws = [np.empty((len(statistics), 2, RESAMPLES)) for _, statistics in jobs]
    for start in range(0, RESAMPLES, width):
        count = min(width, RESAMPLES - start)
        of_units, imagined, place = _random_block(units, start, count)
        for (table, statistics), spread, size, found in zip(jobs, spreads, sizes, draws, strict=True):
            seen = spread @ of_units
            for side, cells in enumerate((table.disagreeing, table.agreeing)):
                weights = seen.copy()
                weights[cells[(place * len(cells)).astype(np.intp)], np.arange(count)] += size * imagined
                for index, statistic in enumerate(statistics):
                    found[index, side, start : start + count] = statistic(table, weights)
    return draws


def interval(value: float, draws: Floats, unit: Ints, limits: tuple[float, float] = CORRELATION) -> Figure:
    """The 95% interval from one statistic's draws."""
    value = float(np.clip(value, *limits))
    groups = effective_units(unit)
    if groups < 1.5:
        return Figure(value, *limits, "one group cannot show how much groups differ")
    widening = stdtrit(groups - 1, TAIL) / ndtri(TAIL) * np.sqrt((groups + 1) / (groups - 1))
    lows, middles, highs = np.quantile(draws, (TAIL, 0.5, 1 - TAIL), axis=1)
    low = (middles - widening * (middles - lows)).min()
    high = (middles + widening * (highs - middles)).max()
    return Figure(value, float(np.clip(low, limits[0], value)), float(np.clip(high, value, limits[1])))


def figure_of(table: Crosstab, statistic: Statistic) -> Figure:
    """One correlation or kappa with its interval."""
    return interval(observed(table, statistic), resample([(table, [statistic])])[0][0], table.unit)


def design_effect(values: Floats, unit: Ints, mass: Floats | None = None) -> float:
    """How many rows are worth one independent row: 1 where groups do not matter, and at most their size."""
    mass = np.ones(len(values)) if mass is None else mass
    size = float((np.bincount(unit, mass) ** 2).sum() / mass.sum())
    deviations = values - np.average(values, weights=mass)
    spread = float((mass * deviations**2).sum())
    if spread < 1e-12:
        return size  # nothing shows that the rows of a group are not all alike
    return float(np.clip((np.bincount(unit, mass * deviations) ** 2).sum() / spread, 1, max(1, size)))


def _imagined_mass(table: Crosstab) -> float:
    """Where the items of a group go together, the imagined one stands for as many."""
    x, y = table.rows
    return max(design_effect(values, table.unit, table.mass) for values in (x, y, x - y))


@lru_cache(maxsize=2)
def _random_block(units: int, start: int, count: int) -> tuple[Floats, Floats, Floats]:
    random = np.random.default_rng([_SEED, start])
    return (
        random.standard_exponential((units, count)),
        random.standard_exponential(count),
        random.random(count),
    )
