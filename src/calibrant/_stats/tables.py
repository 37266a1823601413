"""Paired values as a table of distinct cells, and statistics of that table under many weightings at once.

Each statistic takes weights with a row for each cell and a column for each resample. With the cells' counts
as the only column it gives the usual sample figure. Scores take few distinct values, so a resample costs a
pass over some dozens of cells, and never a sort.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from calibrant._stats.design import Design, Floats, Ints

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
