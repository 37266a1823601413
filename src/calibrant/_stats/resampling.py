"""Intervals for the statistics of a table, from a seeded Bayesian bootstrap over whole groups.

Rubin's (1981) bootstrap weights each group by an exponential draw. Like the plain one, it knows only the
cells that were seen, so thirty lucky agreements would give an interval of no width. Each resample is
therefore made twice with one imagined item, once disagreeing and once agreeing, and the interval spans both.
For a proportion, that construction is Clopper and Pearson's. It is then widened as Student's t widens a
normal interval, by the number of groups.

In a stratified sample, each resample rescales every stratum to its share of the pool, itself resampled.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

from calibrant._stats.design import Design, Floats, Ints, Strata, design_effect, effective_units
from calibrant._stats.figure import TAIL, Bounds, Figure
from calibrant._stats.tables import Crosstab, Statistic, observed

RESAMPLES = 2000
CORRELATION = (-1.0, 1.0)

TableStatistics = tuple[Crosstab, Sequence[Statistic]]

_SEED = 1981
_BLOCK = 1 << 20  # the most weights held at once


def resample(jobs: Sequence[TableStatistics]) -> list[Floats]:
    """For each table, draws indexed by statistic, imagined item (2) and resample.

    The tables are of one sample. A unit has the same weight in each, so that draws can be subtracted or
    averaged across them.
    """
    tables = [table for table, _ in jobs]
    strata = tables[0].design.strata
    if strata is None:
        units = max(int(table.design.unit.max()) for table in tables) + 1
        columns = np.arange(units)
    else:
        units = int(strata.unit.max()) + 1
        columns = np.unique(strata.stratum * units + strata.unit)  # a unit may have items in several strata
    spreads = [_spread(table, units, columns) for table in tables]
    masses = [_imagined_mass(table) for table in tables]
    draws = [np.empty((len(statistics), 2, RESAMPLES)) for _, statistics in jobs]

    width = max(1, _BLOCK // max(len(columns), 2 * max(map(len, tables))))
    for start in range(0, RESAMPLES, width):
        count = min(width, RESAMPLES - start)
        of_units, imagined, place = _random_block(units, start, count)
        if strata is not None:
            of_units = _rescaled(of_units, strata, columns, start)
        for (table, statistics), spread, mass, drawn in zip(jobs, spreads, masses, draws, strict=True):
            seen = spread @ of_units
            for side, cells in enumerate((table.disagreeing, table.agreeing)):
                chosen = cells[(place * len(cells)).astype(np.intp)]
                weights = seen.copy()
                weights[chosen, np.arange(count)] += mass[chosen] * imagined
                for index, statistic in enumerate(statistics):
                    drawn[index, side, start : start + count] = statistic(table, weights)
    return draws


def interval(
    value: float, draws: Floats, design: Design, limits: tuple[float, float] = CORRELATION
) -> Figure:
    """The 95% interval and the one-sided bounds, from one statistic's draws."""
    value = float(np.clip(value, *limits))
    groups = effective_units(design.unit)
    strata = len(np.unique(design.stratum))
    if groups < strata + 0.5:
        note = "one group cannot show how much groups differ" if strata == 1 else "there are too few groups"
        return Figure(value, *limits, note, Bounds(*limits))

    middles = np.median(draws, axis=1)

    def reach(quantile: float) -> Floats:
        widening = stdtrit(groups - strata, quantile) / ndtri(quantile)
        widening *= design.widening * np.sqrt((groups + strata) / (groups - strata))
        return np.asarray(middles + widening * (np.quantile(draws, quantile, axis=1) - middles))

    def ends(below: float, above: float) -> Bounds:
        low = np.clip(reach(below).min(), limits[0], value)
        high = np.clip(reach(1 - above).max(), value, limits[1])
        return Bounds(float(low), float(high))

    low, high = ends(TAIL, TAIL)
    return Figure(value, low, high, bounds=ends(*design.tails))


def figure_of(table: Crosstab, statistic: Statistic) -> Figure:
    """One correlation or kappa with its interval."""
    [[draws]] = resample([(table, [statistic])])
    return interval(observed(table, statistic), draws, table.design)


def lead(first: Crosstab, second: Crosstab, statistic: Statistic) -> Figure:
    """A correlation or kappa of one table minus that of another on the same rows, with a paired interval."""
    [of_first], [of_second] = resample([(first, [statistic]), (second, [statistic])])
    value = observed(first, statistic) - observed(second, statistic)
    return interval(value, of_first - of_second, first.design, (-2.0, 2.0))


def _spread(table: Crosstab, units: int, columns: Ints) -> Any:
    """What each unit, within each stratum, puts in each cell."""
    design = table.design
    column = np.searchsorted(columns, design.stratum * units + design.unit)
    return csr_array((table.mass * design.weight, (table.cell, column)), shape=(len(table), len(columns)))


def _rescaled(of_units: Floats, strata: Strata, columns: Ints, start: int) -> Floats:
    """The weight of each unit within each stratum, scaled to that stratum's resampled share."""
    units, count = of_units.shape
    drawn = csr_array((np.ones(len(strata.unit)), (strata.stratum, strata.unit)))
    random = np.random.default_rng([_SEED, start, 1])
    shares = random.dirichlet(strata.shares * strata.pool, count).T
    factors = shares * (np.bincount(strata.stratum) / strata.shares)[:, None] / (drawn @ of_units)
    stratum, unit = np.divmod(columns, units)
    return np.asarray(factors[stratum] * of_units[unit])


def _imagined_mass(table: Crosstab) -> Floats:
    """For each cell. Where the items of a group go together, the imagined one stands for as many."""
    x, y = table.rows
    design = table.design
    together = max(design_effect(values, design.unit, table.mass) for values in (x, y, x - y))
    if not design.weighted:
        return np.full(len(table), together)
    # It weighs what a sampled item with such a score does.
    grid = table.x[table.agreeing]
    nearest = np.abs(x[:, None] - grid).argmin(axis=1)
    rows = np.bincount(nearest, minlength=len(grid))
    weights = np.bincount(nearest, design.weight, len(grid))
    return np.asarray(together * np.interp(table.x, grid[rows > 0], weights[rows > 0] / rows[rows > 0]))


@lru_cache(maxsize=2)
def _random_block(units: int, start: int, count: int) -> tuple[Floats, Floats, Floats]:
    random = np.random.default_rng([_SEED, start])
    return (
        random.standard_exponential((units, count)),
        random.standard_exponential(count),
        random.random(count),
    )
