"""The figures that compare a judge with the raters."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from calibrant._scale import Level
from calibrant._stats import tables
from calibrant._stats.design import Design, Floats, Ints
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.rates import share
from calibrant._stats.resampling import CORRELATION, TableStatistics, figure_of, interval, resample
from calibrant._stats.tables import Crosstab, observed, varies

NO_PAIRS = "no item has both a label and a score"
SAME_LABEL = "every item has the same label"
SAME_SCORE = "the judge gave every item the same score"
NO_LEVELS = "the criterion has no levels"
NO_ORDER = "classes have no order"

_GRID = 5
_LARGE_GROUP = 256  # above this, comparing every pair of a group's items is slower than a table
_MOST_PAIRS = 1 << 20


STATISTICS = ("spearman", "kendall", "pearson", "kappa", "weighted_kappa", "exact", "adjacent", "mae", "bias")


@dataclass(frozen=True)
class Confusion:
    levels: tuple[Level, ...]  # worst first, or classes by name
    counts: tuple[tuple[int, ...], ...]  # labelled rows: the raters' level down, the judge's across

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
    design: Design
    bounds: tuple[float, float]  # of the scores
    levels: tuple[Level, ...] = ()  # worst first. With none, the next two are None.
    level: Floats | None = None  # the judge's, as a position among `levels`
    median: Floats | None = None  # the raters', likewise
    ordered: bool = True  # where it is not, the levels are classes and the scores are their values


def agreement(pairs: Pairs, wanted: Collection[str] = STATISTICS) -> dict[str, Figure]:
    """The `wanted` figures of `STATISTICS`."""
    if not len(pairs.score):
        return dict.fromkeys(wanted, Figure.undefined(NO_PAIRS))
    if not pairs.ordered:
        figures = _unordered_agreement(pairs)
        return {name: figures[name] for name in wanted}
    design = pairs.design
    figures = dict.fromkeys(STATISTICS, Figure.undefined(NO_LEVELS))
    steps = np.linspace(*pairs.bounds, len(pairs.levels) or 21)
    distances = Crosstab(pairs.score, pairs.mean, design, grid=_grid(steps, pairs.score, pairs.mean))
    jobs: list[TableStatistics] = [(distances, (tables.mae, tables.bias))]

    if note := why_uncorrelated(pairs.score, pairs.mean):
        figures |= dict.fromkeys(("spearman", "kendall", "pearson"), Figure.undefined(note))
    else:
        scores = Crosstab(pairs.score, pairs.mean, design)
        jobs.append((scores, (tables.spearman, tables.kendall, tables.pearson)))

    if pairs.level is not None and pairs.median is not None:
        apart = np.abs(pairs.level - pairs.median)
        figures["exact"] = share(apart == 0, design)
        figures["adjacent"] = share(apart <= 1, design)
        if varies(pairs.median):
            grid = _grid(np.arange(float(len(pairs.levels))), pairs.level, pairs.median)
            levels = Crosstab(pairs.level, pairs.median, design, grid=grid)
            jobs.append((levels, (tables.kappa, tables.weighted_kappa)))
        else:
            # Kappa would be 0 for any judge that is not perfect, which says nothing of the judge.
            figures |= dict.fromkeys(("kappa", "weighted_kappa"), Figure.undefined(SAME_LABEL))

    span = pairs.bounds[1] - pairs.bounds[0]
    limits = {"mae": (0.0, span), "bias": (-span, span)}
    jobs = [(table, _among(statistics, wanted)) for table, statistics in jobs]
    for (table, statistics), table_draws in zip(jobs, resample(jobs), strict=True):
        for statistic, draws in zip(statistics, table_draws, strict=True):
            name = statistic.__name__
            figures[name] = interval(observed(table, statistic), draws, design, limits.get(name, CORRELATION))
    return {name: figures[name] for name in wanted}


def _unordered_agreement(pairs: Pairs) -> dict[str, Figure]:
    """`bias` needs no order: it is the judge's share of good classes minus the raters'."""
    assert pairs.level is not None and pairs.median is not None
    figures = dict.fromkeys(STATISTICS, Figure.undefined(NO_ORDER))
    figures["exact"] = share(pairs.level == pairs.median, pairs.design)
    values = Crosstab(pairs.score, pairs.mean, pairs.design, grid=np.array([0.0, 1.0]))
    figures["bias"] = figure_of(values, tables.bias)
    figures["kappa"] = Figure.undefined(SAME_LABEL)
    if varies(pairs.median):
        classes = Crosstab(
            pairs.level, pairs.median, pairs.design, grid=np.union1d(pairs.level, pairs.median)
        )
        figures["kappa"] = figure_of(classes, tables.kappa)
    return figures


def _among(statistics: Sequence[tables.Statistic], names: Collection[str]) -> list[tables.Statistic]:
    return [statistic for statistic in statistics if statistic.__name__ in names]


def why_uncorrelated(score: Floats, mean: Floats) -> str | None:
    if not varies(mean):
        return SAME_LABEL
    if not varies(score):
        return SAME_SCORE
    return None


def confusion(pairs: Pairs) -> Confusion | None:
    if pairs.level is None or pairs.median is None:
        return None
    width = len(pairs.levels)
    cells = np.bincount((pairs.median * width + pairs.level).astype(np.intp), minlength=width**2)
    return Confusion(pairs.levels, tuple(map(tuple, cells.reshape(width, width).tolist())))


def within_group(score: Floats, mean: Floats, design: Design) -> WithinGroup:
    """Correlations averaged over the groups that vary on both sides, as in G-Eval (Liu et al., 2023)."""
    if design.weighted:
        undefined = Figure.undefined("a sampling plan draws items, and not whole groups")
        return WithinGroup(0, undefined, undefined)
    correlations = list(_group_correlations(score, mean, design.unit))
    if not correlations:
        undefined = Figure.undefined("no group varies in both labels and scores")
        return WithinGroup(0, undefined, undefined)
    spearmans, kendalls = np.clip(correlations, *CORRELATION).T.tolist()
    return WithinGroup(len(correlations), _mean_correlation(spearmans), _mean_correlation(kendalls))


def _mean_correlation(values: Sequence[float]) -> Figure:
    return Figure(float(np.mean(values)), *mean_bounds(values, bounds=CORRELATION))


def _group_correlations(score: Floats, mean: Floats, unit: Ints) -> Iterator[tuple[float, float]]:
    """Spearman's and Kendall's for each group. Groups of one size are computed together."""
    order = np.argsort(unit, kind="stable")
    sizes = np.bincount(unit)
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes[sizes > 1]).tolist():
        groups = order[starts[sizes == size, None] + np.arange(size)]
        groups = groups[(np.ptp(score[groups], axis=1) > 0) & (np.ptp(mean[groups], axis=1) > 0)]
        if size > _LARGE_GROUP:
            for rows in groups:
                table = Crosstab(score[rows], mean[rows], Design.random(unit[rows]))
                yield observed(table, tables.spearman), observed(table, tables.kendall)
            continue
        for batch in np.array_split(groups, 1 + len(groups) * size**2 // _MOST_PAIRS):
            x, y = _signs(score[batch]), _signs(mean[batch])
            # The signs of an item against all the others add up to twice its centred rank.
            yield from zip(_cosines(x.sum(axis=2), y.sum(axis=2)), _cosines(x, y), strict=True)


def _signs(groups: Floats) -> Floats:
    return np.asarray(np.sign(groups[:, :, None] - groups[:, None, :]))


def _cosines(x: Floats, y: Floats) -> list[float]:
    inner = tuple(range(1, x.ndim))
    return list((x * y).sum(axis=inner) / np.sqrt((x * x).sum(axis=inner) * (y * y).sum(axis=inner)))


def _grid(steps: Floats, *sides: Floats) -> Floats:
    """Up to five of `steps`, spanning what either side used, and never fewer than two."""
    lowest, highest = min(side.min() for side in sides), max(side.max() for side in sides)
    first = int(np.clip(np.searchsorted(steps, lowest, "right") - 1, 0, len(steps) - 2))
    last = int(np.clip(np.searchsorted(steps, highest), first + 1, len(steps) - 1))
    return tables.tidy(steps[np.unique(np.linspace(first, last, _GRID).round().astype(np.intp))])
