"""Intervals for the statistics of a table, from a seeded Bayesian bootstrap over whole groups.

Rubin's (1981) bootstrap weights each group by an exponential draw. Like the plain one, it knows only the
cells that were seen, so thirty lucky agreements would give an interval of no width. Each resample is
therefore made twice with one imagined item, once disagreeing and once agreeing, and the interval spans both.
For a proportion, that construction is Clopper and Pearson's. It is then widened as Student's t widens a
normal interval, by the number of groups.

In a stratified sample, each resample rescales every stratum to its share of the pool, itself resampled.

Each statistic takes weights with a row for each cell and a column for each resample. With the cells' counts
as the only column it gives the usual sample figure. Scores take few distinct values, so a resample costs a
pass over some dozens of cells, and never a sort.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import ndtri, stdtrit

from calibrant._stats.design import Design, Floats, Ints, Strata, design_effect
from calibrant._stats.figure import TAIL, Bounds, Figure

RESAMPLES = 2000
CORRELATION = (-1.0, 1.0)

_SEED = 1981
_BLOCK = 1 << 20  # the most weights held at once
_GRID = 5


def tidy(values: Any) -> Floats:
    """Rounded, so that means which differ only in their last bits are ties."""
    return np.asarray(values, dtype=np.float64).round(12)


def varies(values: NDArray[Any]) -> bool:
    return bool(len(values) and values.min() < values.max())


class Crosstab:
    """Pairs of `x` and `y`, sampled as `design` says. `mass` is how many rows each pair is.

    The table also has empty cells on a `grid` of points along each side, where resampling puts its imagined
    item. By default the grid spans what was seen on that side.
    """

    def __init__(
        self, x: Floats, y: Floats, design: Design, *, mass: Floats | None = None, grid: Floats | None = None
    ) -> None:
        self.rows = (x, y)
        self.design = design
        self.mass = np.ones(len(x)) if mass is None else mass
        along_x, along_y = _default_grid(x, y) if grid is None else (grid, grid)
        points = len(along_x)
        self.xs, x_rank = np.unique(np.append(x, np.repeat(along_x, points)), return_inverse=True)
        self.ys, y_rank = np.unique(np.append(y, np.tile(along_y, points)), return_inverse=True)
        cells, cell = np.unique(x_rank * len(self.ys) + y_rank, return_inverse=True)
        self.x_rank, self.y_rank = np.divmod(cells, len(self.ys))
        self.x, self.y = self.xs[self.x_rank], self.ys[self.y_rank]
        self.cell = cell[: len(x)]
        on_grid = cell[len(x) :].reshape(points, points)
        self.agreeing = on_grid.diagonal()
        self.disagreeing = on_grid[~np.eye(points, dtype=bool)]

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.cell, self.mass * self.design.weight, len(self)).astype(np.float64)[:, None]

    def margins(self, weights: Floats) -> tuple[Floats, Floats]:
        """The weight on each distinct x, and on each distinct y."""
        both = self._margins @ weights
        return both[: len(self.xs)], both[len(self.xs) :]

    @cached_property
    def _margins(self) -> Any:
        rows = np.append(self.x_rank, self.y_rank + len(self.xs))
        return csr_array((np.ones(len(rows)), (rows, np.tile(np.arange(len(self)), 2))))

    @cached_property
    def merges(self) -> list[tuple[Ints, ...]]:
        return list(_merges(*sorted((self.x_rank, self.y_rank), key=np.max)))


def _default_grid(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    points = int(np.clip(min(len(set(x)), len(set(y))), 2, _GRID))
    return tidy(np.linspace(x.min(), x.max(), points)), tidy(np.linspace(y.min(), y.max(), points))


Statistic = Callable[[Crosstab, Floats], Floats]


def resample(jobs: Sequence[tuple[Crosstab, Sequence[Statistic]]]) -> list[Floats]:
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
    imaginings = [_imagined(table) for table in tables]
    draws = [np.empty((len(statistics), 2, RESAMPLES)) for _, statistics in jobs]

    width = max(1, _BLOCK // max(len(columns), 2 * max(map(len, tables))))
    for start in range(0, RESAMPLES, width):
        count = min(width, RESAMPLES - start)
        of_units, imagined, place = _random_block(units, start, count)
        if strata is not None:
            of_units = _rescaled(of_units, strata, columns, start)
        for (table, statistics), spread, item, drawn in zip(jobs, spreads, imaginings, draws, strict=True):
            seen, (odds, mass) = spread @ of_units, item
            for side, cells in enumerate((table.disagreeing, table.agreeing)):
                running = np.cumsum(odds[cells])
                chosen = cells[np.searchsorted(running, place * running[-1], side="right")]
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
    groups, rows, strata = design.groups, len(design), len(np.unique(design.stratum))
    if groups < 1.5 or rows <= strata:
        note = "one group cannot show how much groups differ" if groups < 1.5 else "there are too few items"
        return Figure(value, *limits, note, Bounds(*limits))

    middles = np.median(draws, axis=1)
    # The bootstrap understates the variance among few groups, and among few rows of a stratum. Strata cut
    # across groups, so they cost degrees of freedom among the rows only.
    freedom = min(groups - 1, rows - strata)
    understated = (groups + 1) / (groups - 1) * (rows + strata - 1) / (rows - strata + 1)

    def reach(quantile: float) -> Floats:
        widening = design.widening * np.sqrt(understated) * stdtrit(freedom, quantile) / ndtri(quantile)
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
    drawn = csr_array((strata.weight, (strata.stratum, strata.unit)))
    random = np.random.default_rng([_SEED, start, 1])
    shares = random.dirichlet(strata.shares * strata.pool, count).T
    totals = np.bincount(strata.stratum, strata.weight) / strata.shares
    factors = shares * totals[:, None] / (drawn @ of_units)
    stratum, unit = np.divmod(columns, units)
    return np.asarray(factors[stratum] * of_units[unit])


def _imagined(table: Crosstab) -> tuple[Floats, Floats]:
    """For each cell, the odds that the imagined item is there, and what it then weighs.

    Where the items of a group go together, the imagined one stands for as many.
    A plan has sought out the rare scores, so there it is an item whose score and label meet by chance, with
    half a row more at each, and it weighs what a sampled item with such a score does.
    """
    x, y = table.rows
    design = table.design
    together = max(design_effect(values, design.unit, table.mass) for values in (x, y, x - y))
    if not design.weighted:
        return np.ones(len(table)), np.full(len(table), together)

    def margin(values: Floats, cells: Floats, weight: Floats | None) -> Floats:
        """For each cell, the weight of the rows that are nearest to its point of the grid."""
        grid = cells[table.agreeing]
        nearest = np.abs(values[:, None] - grid).argmin(axis=1)
        return np.asarray(np.interp(cells, grid, np.bincount(nearest, weight, len(grid))))

    on_x, on_y = margin(x, table.x, design.weight) + 0.5, margin(y, table.y, design.weight) + 0.5
    return on_x * on_y, together * on_x / (margin(x, table.x, None) + 0.5)


@lru_cache(maxsize=2)
def _random_block(units: int, start: int, count: int) -> tuple[Floats, Floats, Floats]:
    random = np.random.default_rng([_SEED, start])
    of_units, imagined = random.standard_exponential((units, count)), random.standard_exponential(count)
    return of_units, imagined, random.random(count)


# The statistics.


def observed(table: Crosstab, statistic: Statistic) -> float:
    return float(statistic(table, table.counts)[0])


def spearman(table: Crosstab, weights: Floats) -> Floats:
    """Pearson's correlation of the ranks, ties taking their mean rank."""
    on_x, on_y = table.margins(weights)
    x, y = _centred_ranks(on_x), _centred_ranks(on_y)
    together = _total(weights, x[table.x_rank], y[table.y_rank])
    return together / np.sqrt(_total(on_x, x, x) * _total(on_y, y, y))


def kendall(table: Crosstab, weights: Floats) -> Floats:
    """Tau-b (Kendall, 1945)."""
    net = np.zeros(weights.shape[1])
    for upper, lower, start, before, after, end in table.merges:
        running = np.zeros((len(lower) + 1, weights.shape[1]))
        np.cumsum(weights[lower], axis=0, out=running[1:])
        net += _total(weights[upper], running[before] - running[start] - running[end] + running[after])
    pairs = weights.sum(axis=0) ** 2
    untied_x, untied_y = (pairs - _total(margin, margin) for margin in table.margins(weights))
    return np.asarray(2 * net / np.sqrt(untied_x * untied_y))


def pearson(table: Crosstab, weights: Floats) -> Floats:
    x, y = table.x - table.x.mean(), table.y - table.y.mean()
    mean_x, mean_y, xx, yy, xy = _means(weights, x, y, x * x, y * y, x * y)
    return np.asarray((xy - mean_x * mean_y) / np.sqrt((xx - mean_x**2) * (yy - mean_y**2)))


def kappa(table: Crosstab, weights: Floats) -> Floats:
    """Cohen (1960)."""
    on_x, on_y = table.margins(weights)
    _, in_x, in_y = np.intersect1d(table.xs, table.ys, assume_unique=True, return_indices=True)
    chance = _total(on_x[in_x], on_y[in_y]) / weights.sum(axis=0) ** 2
    return np.asarray((_means(weights, table.x == table.y)[0] - chance) / (1 - chance))


def weighted_kappa(table: Crosstab, weights: Floats) -> Floats:
    """Cohen (1968), with quadratic weights. `x` and `y` are positions on the whole scale."""
    x, y = table.x, table.y
    mean_x, mean_y, squares, apart = _means(weights, x, y, x * x + y * y, (x - y) ** 2)
    return np.asarray(1 - apart / (squares - 2 * mean_x * mean_y))


def mae(table: Crosstab, weights: Floats) -> Floats:
    return np.asarray(_means(weights, np.abs(table.x - table.y))[0])


def bias(table: Crosstab, weights: Floats) -> Floats:
    return np.asarray(_means(weights, table.x - table.y)[0])


def _total(*factors: Floats) -> Floats:
    """Each column's sum of products. einsum makes no copy, and starts no threads as BLAS would."""
    return np.asarray(np.einsum(",".join(["cr"] * len(factors)) + "->r", *factors))


def _means(weights: Floats, *values: NDArray[Any]) -> Floats:
    sums = np.einsum("vc,cr->vr", np.array(values, dtype=np.float64), weights)
    return np.asarray(sums / weights.sum(axis=0))


def _centred_ranks(margin: Floats) -> Floats:
    running = np.cumsum(margin, axis=0)
    return np.asarray(running - (margin + running[-1]) / 2)


def _merges(coarse: Ints, fine: Ints) -> Iterator[tuple[Ints, ...]]:
    """The steps of Knight's (1966) merge count, worked out once for all resamples.

    Two cells with different `coarse` ranks first differ at one binary digit. For each digit, this gives the
    cells that have it, those that lack it in order of `fine`, and where in that order each of the former
    finds its partners: from `start` to `before` they are concordant, from `after` to `end` discordant.
    """
    width = int(fine.max()) + 1
    for digit in range(int(coarse.max()).bit_length()):
        block = (coarse >> (digit + 1)) * width
        upper, lower = np.flatnonzero(coarse >> digit & 1), np.flatnonzero(~coarse >> digit & 1)
        lower = lower[np.argsort((block + fine)[lower])]
        offsets = (0, fine[upper], fine[upper] + 1, width)
        yield upper, lower, *(np.searchsorted((block + fine)[lower], block[upper] + at) for at in offsets)
