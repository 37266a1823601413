"""The figures that compare a judge with the raters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant._scale import Level
from calibrant._stats import tables
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.resampling import CORRELATION, interval, resample
from calibrant._stats.tables import Crosstab, Floats, Ints, Statistic, observed, varies

NO_PAIRS = "no item has both a label and a score"
SAME_LABEL = "every item has the same label"
SAME_SCORE = "the judge gave every item the same score"
NO_LEVELS = "the criterion has no levels"

_GRID = 5
_LARGE_GROUP = 256  # above this, comparing every pair of a group's items is slower than a table
_MOST_PAIRS = 1 << 20


STATISTICS = ("spearman", "kendall", "pearson", "kappa", "weighted_kappa", "exact", "adjacent", "mae", "bias")


@dataclass(frozen=True)
class Confusion:
    levels: tuple[Level, ...]  # worst first
    counts: tuple[tuple[int, ...], ...]  # a row for each level of the raters, a column for each of the judge

    def to_dict(self) -> dict[str, Any]:
        return {"levels": list(self.levels), "counts": [list(row) for row in self.counts]}


@dataclass(frozen=True)
class WithinGroup:
    groups: int  # those that vary on both sides
    spearman: Figure
    kendall: Figure

    def to_dict(self) -> dict[str, Any]:
        return {"groups": self.groups, "spearman": self.spearman.to_dict(), "kendall": self.kendall.to_dict()}


@dataclass(frozen=True)
class Pairs:
    """The judge beside the raters, a row for each item or step."""

    score: Floats
    mean: Floats  # of the raters
    unit: Ints  # rows that share one are not independent
    bounds: tuple[float, float]  # of the scores
    levels: tuple[Level, ...] = ()  # worst first. With none, the next two are None.
    level: Floats | None = None  # the judge's, as a position among `levels`
    median: Floats | None = None  # the raters', likewise


def agreement(pairs: Pairs) -> dict[str, Figure]:
    """Every figure of `STATISTICS`."""
    if not len(pairs.score):
        return dict.fromkeys(STATISTICS, Figure.undefined(NO_PAIRS))
    figures = dict.fromkeys(STATISTICS, Figure.undefined(NO_LEVELS))
    span = pairs.bounds[1] - pairs.bounds[0]
    limits = {"mae": (0.0, span), "bias": (-span, span)}
    steps = np.linspace(*pairs.bounds, len(pairs.levels) or 21)
    distances = Crosstab(pairs.score, pairs.mean, pairs.unit, grid=_grid(steps, pairs.score, pairs.mean))
    jobs: list[tuple[Crosstab, Sequence[Statistic]]] = [(distances, (tables.mae, tables.bias))]

    if note := why_uncorrelated(pairs.score, pairs.mean):
        figures |= dict.fromkeys(("spearman", "kendall", "pearson"), Figure.undefined(note))
    else:
        scores = Crosstab(pairs.score, pairs.mean, pairs.unit)
        jobs.append((scores, (tables.spearman, tables.kendall, tables.pearson)))

    if pairs.level is not None and pairs.median is not None:
        apart = np.abs(pairs.level - pairs.median)
        figures |= {"exact": share(apart == 0, pairs.unit), "adjacent": share(apart <= 1, pairs.unit)}
        if varies(pairs.median):
            grid = _grid(np.arange(float(len(pairs.levels))), pairs.level, pairs.median)
            levels = Crosstab(pairs.level, pairs.median, pairs.unit, grid=grid)
            jobs.append((levels, (tables.kappa, tables.weighted_kappa)))
        else:
            # Kappa would be 0 for any judge that is not perfect, which says nothing of the judge.
            figures |= dict.fromkeys(("kappa", "weighted_kappa"), Figure.undefined(SAME_LABEL))

    for (table, statistics), draws in zip(jobs, resample(jobs), strict=True):
        for statistic, own in zip(statistics, draws, strict=True):
            name = statistic.__name__
            figures[name] = interval(
                observed(table, statistic), own, pairs.unit, limits.get(name, CORRELATION)
            )
    return figures


def why_uncorrelated(score: Floats, mean: Floats) -> str | None:
    return SAME_LABEL if not varies(mean) else SAME_SCORE if not varies(score) else None


def share(hits: np.typing.NDArray[np.bool_], unit: Ints) -> Figure:
    return Figure(float(hits.mean()), *mean_bounds(hits.astype(float).tolist(), groups=unit.tolist()))


def confusion(pairs: Pairs) -> Confusion | None:
    if pairs.level is None or pairs.median is None:
        return None
    width = len(pairs.levels)
    cells = np.bincount((pairs.median * width + pairs.level).astype(np.intp), minlength=width**2)
    return Confusion(pairs.levels, tuple(map(tuple, cells.reshape(width, width).tolist())))


def within_group(score: Floats, mean: Floats, unit: Ints) -> WithinGroup:
    """Correlations averaged over the groups that vary on both sides, as in G-Eval (Liu et al., 2023)."""
    found = [pair for block in _group_correlations(score, mean, unit) for pair in block]
    if not found:
        nothing = Figure.undefined("no group varies in both labels and scores")
        return WithinGroup(0, nothing, nothing)
    spearman, kendall = (
        Figure(float(np.mean(values)), *mean_bounds(values, bounds=CORRELATION))
        for values in np.clip(found, *CORRELATION).T.tolist()
    )
    return WithinGroup(len(found), spearman, kendall)


def _group_correlations(score: Floats, mean: Floats, unit: Ints) -> Iterator[list[tuple[float, float]]]:
    order, sizes = np.argsort(unit, kind="stable"), np.bincount(unit)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]).tolist():
        rows = order[starts[sizes == size, None] + np.arange(size)]
        rows = rows[(np.ptp(score[rows], axis=1) > 0) & (np.ptp(mean[rows], axis=1) > 0)]
        if size > _LARGE_GROUP:
            large = (Crosstab(score[own], mean[own], unit[own]) for own in rows)
            yield [(observed(table, tables.spearman), observed(table, tables.kendall)) for table in large]
            continue
        for some in np.array_split(rows, 1 + len(rows) * size**2 // _MOST_PAIRS):
            x, y = (np.sign(side[some][:, :, None] - side[some][:, None, :]) for side in (score, mean))
            # The signs of an item against all the others add up to twice its centred rank.
            yield list(zip(_cosines(x.sum(axis=2), y.sum(axis=2)), _cosines(x, y), strict=True))


def _cosines(x: Floats, y: Floats) -> list[float]:
    inner = tuple(range(1, x.ndim))
    return list((x * y).sum(axis=inner) / np.sqrt((x * x).sum(axis=inner) * (y * y).sum(axis=inner)))


def _grid(steps: Floats, *sides: Floats) -> Floats:
    """Up to five of `steps`, spanning what either side used, and never fewer than two."""
    lowest, highest = min(side.min() for side in sides), max(side.max() for side in sides)
    first = int(np.clip(np.searchsorted(steps, lowest, "right") - 1, 0, len(steps) - 2))
    last = int(np.clip(np.searchsorted(steps, highest), first + 1, len(steps) - 1))
    return tables.tidy(steps[np.unique(np.linspace(first, last, _GRID).round().astype(np.intp))])
