"""The figures that compare a judge with the raters: on a criterion, on the verdict and on each class."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from calibrant._json import Model
from calibrant._scale import Level
from calibrant._stats import resampling
from calibrant._stats.design import Design, Floats, Ints, Mask, effective_units
from calibrant._stats.figure import TAIL, Bounds, Confusion, Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.resampling import (
    CORRELATION,
    Crosstab,
    TableStatistics,
    figure_of,
    interval,
    observed,
    resample,
    varies,
)

STATISTICS = ("spearman", "kendall", "pearson", "kappa", "weighted_kappa", "exact", "adjacent", "mae", "bias")

NO_PAIRS = "no item has both a label and a score"
SAME_LABEL = "every item has the same label"
SAME_SCORE = "the judge gave every item the same score"
NO_LEVELS = "the criterion has no levels"
NO_ORDER = "classes have no order"

_GRID = 5
_LARGE_GROUP = 256  # above this, comparing every pair of a group's items is slower than a table
_MOST_PAIRS = 1 << 20
_BISECTIONS = 40
# In rows. With no correction, a bound at 5% errs in up to 5.2% of samples of 30 to 50.
_CONTINUITY = 0.2


@dataclass(frozen=True)
class WithinGroup(Model):
    groups: int  # those that vary on both sides
    spearman: Figure
    kendall: Figure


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
    jobs: list[TableStatistics] = [(distances, (resampling.mae, resampling.bias))]

    if note := why_uncorrelated(pairs.score, pairs.mean):
        figures |= dict.fromkeys(("spearman", "kendall", "pearson"), Figure.undefined(note))
    else:
        scores = Crosstab(pairs.score, pairs.mean, design)
        jobs.append((scores, (resampling.spearman, resampling.kendall, resampling.pearson)))

    if pairs.level is not None and pairs.median is not None:
        apart = np.abs(pairs.level - pairs.median)
        figures["exact"] = share(apart == 0, design)
        figures["adjacent"] = share(apart <= 1, design)
        if varies(pairs.median):
            grid = _grid(np.arange(float(len(pairs.levels))), pairs.level, pairs.median)
            levels = Crosstab(pairs.level, pairs.median, design, grid=grid)
            jobs.append((levels, (resampling.kappa, resampling.weighted_kappa)))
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
    figures["bias"] = figure_of(values, resampling.bias)
    figures["kappa"] = Figure.undefined(SAME_LABEL)
    if varies(pairs.median):
        classes = Crosstab(
            pairs.level, pairs.median, pairs.design, grid=np.union1d(pairs.level, pairs.median)
        )
        figures["kappa"] = figure_of(classes, resampling.kappa)
    return figures


def _among(statistics: Sequence[resampling.Statistic], names: Collection[str]) -> list[resampling.Statistic]:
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
                yield observed(table, resampling.spearman), observed(table, resampling.kendall)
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
    return resampling.tidy(steps[np.unique(np.linspace(first, last, _GRID).round().astype(np.intp))])


# Shares. A row is 1, 0, or NaN where it is unknown. An unknown row stays in the denominator, and each end of
# an interval takes it at its worst for that end.


def verdict_figures(said: Floats, judged: Floats, design: Design) -> dict[str, Figure]:
    """Verdicts are 1 for a pass and 0 for a fail; the judge's may be NaN for undetermined."""
    if not len(said):
        return dict.fromkeys(("tpr", "tnr", "kappa"), Figure.undefined("the labels settle no item's verdict"))
    both = ~np.isnan(judged)
    kappa = Figure.undefined(SAME_LABEL if both.any() else "the judge settled no item's verdict")
    if varies(said[both]):
        table = Crosstab(judged[both], said[both], design[both], grid=np.array([0.0, 1.0]))
        kappa = figure_of(table, resampling.kappa)
    return {
        "tpr": recall(judged, said, 1, design, "the labels pass no item"),
        "tnr": recall(judged, said, 0, design, "the labels fail no item"),
        "kappa": kappa,
    }


def recall(judged: Floats, labelled: Floats, answer: int, design: Design, if_none: str) -> Figure:
    """Of the rows to which the raters gave this answer, the share to which the judge did.

    A plan draws many of the rows that the judge fails and few of those that it passes, so one miss can
    outweigh many hits, and a sample may well hold none. The lower end therefore allows for one more miss,
    as heavy as the rows among which it would be. The hits and the misses are each matched to a gamma
    distribution, which for equal weights gives Clopper and Pearson's bound.
    """
    rows, elsewhere = labelled == answer, design.weight[judged != answer]
    if not rows.any():
        return Figure.undefined(if_none)
    hits, own = np.where(np.isnan(judged), np.nan, judged == answer)[rows], design[rows]
    figure = share(hits, own)
    if not (design.weighted and len(elsewhere) and figure.low and figure.bounds):
        return figure
    found = np.bincount(own.unit, own.weight * (hits == 1))
    missed = np.append(
        np.bincount(own.unit, own.weight * (hits != 1)), elsewhere @ elsewhere / elsewhere.sum()
    )
    of_hit, of_miss = found @ found / found.sum(), missed @ missed / missed.sum()
    quantile = betaincinv(found.sum() / of_hit, missed.sum() / of_miss, np.array([TAIL, design.tails.accept]))
    low, bound = (of_hit * quantile / (of_hit * quantile + of_miss * (1 - quantile))).tolist()
    bounds = Bounds(min(bound, figure.bounds.low), figure.bounds.high)
    return replace(figure, low=min(low, figure.low), bounds=bounds)


def share(hits: Floats | Mask, design: Design) -> Figure:
    """The value counts an unknown row as 0, as a pass rate counts an undetermined item."""
    lowest, highest = _at_both_ends(np.asarray(hits, dtype=np.float64))

    def ends(tails: tuple[float, float]) -> Bounds:
        groups, weights = design.unit.tolist(), design.weight.tolist()
        return Bounds(
            *mean_bounds(lowest.tolist(), highest.tolist(), groups=groups, weights=weights, tails=tails)
        )

    low, high = ends((TAIL, TAIL))
    return Figure(design.mean(lowest), low, high, bounds=ends(design.tails))


class PassRateGap:
    """The judge's pass rate minus the raters', on the same rows.

    Its bounds are Tango's (1998) score bounds for paired proportions, which keep their level where the two
    seldom differ and Wald's do not. Groups and weights enter through the effective size, and Student's t.
    """

    def __init__(self, judged: Floats, labelled: Floats, design: Design) -> None:
        judged_worst, judged_best = _at_both_ends(judged)
        labelled_worst, labelled_best = _at_both_ends(labelled)
        self._lowest = judged_worst - labelled_best
        self._highest = judged_best - labelled_worst
        self._known = ~np.isnan(judged - labelled)
        self._design = design

    def ends(self, tail: float) -> Bounds:
        """The lower and the upper bound, each one-sided at `tail`."""
        return Bounds(-self._upper(-self._lowest, tail), self._upper(self._highest, tail))

    def figure(self) -> Figure:
        """The value is over the rows that are known. Both of its bounds are at the accepting tail."""
        value = None
        if self._known.any():
            value = self._design[self._known].mean(self._lowest[self._known])
        low, high = self.ends(TAIL)
        return Figure(value, low, high, bounds=self.ends(self._design.tails.accept))

    def _upper(self, differences: Floats, tail: float) -> float:
        design = self._design
        size = design.effective_size(differences)
        groups = effective_units(design.unit)
        critical = -ndtri(tail) if groups == len(design) else -stdtrit(max(1, groups - 1), tail)
        above, below = design.mean(differences > 0), design.mean(differences < 0)
        inside, outside = above - below, 1.0
        for _ in range(_BISECTIONS):
            gap = (inside + outside) / 2
            distance = gap - (above - below) - _CONTINUITY / size
            if distance <= critical * math.sqrt(_null_variance(above, below, gap) / size):
                inside = gap
            else:
                outside = gap
        return outside


def _null_variance(above: float, below: float, gap: float) -> float:
    """A difference's variance under the likeliest shares of each kind that have this true gap."""
    linear = -above - below + (2 - above + below) * gap
    constant = -below * gap * (1 - gap)
    likeliest_below = (math.sqrt(max(0.0, linear**2 - 8 * constant)) - linear) / 4
    return max(0.0, 2 * likeliest_below + gap * (1 - gap))


def _at_both_ends(values: Floats) -> tuple[Floats, Floats]:
    return np.nan_to_num(values, nan=0.0), np.nan_to_num(values, nan=1.0)


@dataclass(frozen=True)
class ClassAgreement(Model):
    """The figures follow the sampling design. The counts are of the labelled rows."""

    precision: Figure  # of the rows that the judge puts in the class, the share that the raters do
    recall: Figure  # of the rows that the raters put in it, the share that the judge does
    labelled: int
    judged: int
    found: int  # by both
    unscored: int  # of the labelled


def class_agreement(
    names: Sequence[Level], judged: Floats, labelled: Floats, design: Design
) -> dict[str, ClassAgreement]:
    """Both sides are positions among `names`; the judge's is NaN where it gave no class.

    Such a row stays in the recall's denominator, so a judge cannot find a class by failing on it.
    """
    unscored = np.isnan(judged)
    hits = np.where(unscored, np.nan, judged == labelled)
    never, by_class = Figure.undefined("the judge never gave this class"), {}
    for position, name in enumerate(names):
        by_judge, by_raters = judged == position, labelled == position
        by_class[str(name)] = ClassAgreement(
            precision=share(hits[by_judge], design[by_judge]) if by_judge.any() else never,
            recall=recall(judged, labelled, position, design, "no item is labelled with this class"),
            labelled=int(by_raters.sum()),
            judged=int(by_judge.sum()),
            found=int((by_judge & by_raters).sum()),
            unscored=int((unscored & by_raters).sum()),
        )
    return by_class


from calibrant._stats.figure import Confusion  # noqa  # fmt: skip  # isort: skip  # BRIDGE
