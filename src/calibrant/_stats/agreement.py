"""The figures that compare a judge with the raters: on a criterion, on the verdict and on each class."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import betaincinv, ndtri, stdtrit

from calibrant._json import Model
from calibrant._scale import Level
from calibrant._stats import resampling
from calibrant._stats.design import Design, Floats, Ints, Mask
from calibrant._stats.figure import TAIL, Bounds, Confusion, Figure
from calibrant._stats.intervals import bisect, mean_bounds
from calibrant._stats.resampling import CORRELATION, Crosstab, figure_of, interval, observed, resample, varies

STATISTICS = ("spearman", "kendall", "pearson", "kappa", "weighted_kappa", "exact", "adjacent", "mae", "bias")

NO_PAIRS = "no item has both a label and a score"
SAME_LABEL = "every item has the same label"
SAME_SCORE = "the judge gave every item the same score"
NO_LEVELS = "the criterion has no levels"
NO_ORDER = "classes have no order"

_GRID = 5
_LARGE_GROUP = 256  # above this, comparing every pair of a group's items is slower than a table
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
    design, span = pairs.design, pairs.bounds[1] - pairs.bounds[0]
    figures = dict.fromkeys(STATISTICS, Figure.undefined(NO_LEVELS if pairs.ordered else NO_ORDER))

    def measure(table: Crosstab, *statistics: resampling.Statistic) -> None:
        chosen = [statistic for statistic in statistics if statistic.__name__ in wanted]
        for statistic, draws in zip(chosen, resample([(table, chosen)])[0], strict=True):
            limits = {"mae": (0.0, span), "bias": (-span, span)}.get(statistic.__name__, CORRELATION)
            figures[statistic.__name__] = interval(observed(table, statistic), draws, design, limits)

    if pairs.ordered:
        grid = _grid(np.linspace(*pairs.bounds, len(pairs.levels) or 21), pairs.score, pairs.mean)
        measure(Crosstab(pairs.score, pairs.mean, design, grid=grid), resampling.mae, resampling.bias)
        if note := why_uncorrelated(pairs.score, pairs.mean):
            figures |= dict.fromkeys(("spearman", "kendall", "pearson"), Figure.undefined(note))
        else:
            scores = Crosstab(pairs.score, pairs.mean, design)
            measure(scores, resampling.spearman, resampling.kendall, resampling.pearson)
    else:  # `bias` needs no order: it is the judge's share of good classes minus the raters'
        measure(Crosstab(pairs.score, pairs.mean, design, grid=np.array([0.0, 1.0])), resampling.bias)

    if pairs.level is not None and pairs.median is not None:
        figures["exact"] = share(pairs.level == pairs.median, design)
        kappas, grid = [resampling.kappa], np.union1d(pairs.level, pairs.median)
        if pairs.ordered:
            figures["adjacent"] = share(np.abs(pairs.level - pairs.median) <= 1, design)
            kappas.append(resampling.weighted_kappa)
            steps = np.arange(float(len(pairs.levels)))
            # Rounds may stop early, before they have met a rare level that the judge is blind to.
            grid = _grid(steps, steps if design.weighted else grid)
        if varies(pairs.median):
            measure(Crosstab(pairs.level, pairs.median, design, grid=grid), *kappas)
        else:  # kappa would be 0 for any judge that is not perfect, which says nothing of the judge
            figures |= {statistic.__name__: Figure.undefined(SAME_LABEL) for statistic in kappas}
    return {name: figures[name] for name in wanted}


def lead_of(first: Pairs, second: Pairs) -> Figure:
    """One judge's Spearman minus another's on the same rows, or for classes its kappa."""
    tables = []
    for pairs in (first, second):
        table = (pairs.score, pairs.mean) if pairs.ordered else (pairs.level, pairs.median)
        judged, labelled = map(resampling.tidy, table)
        if why := why_uncorrelated(judged, labelled):
            return Figure.undefined(why)
        grid = None if pairs.ordered else np.arange(float(len(pairs.levels)))
        tables.append(Crosstab(judged, labelled, pairs.design, grid=grid))
    return resampling.lead(tables[0], tables[1], resampling.spearman if first.ordered else resampling.kappa)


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
    if not (correlations := list(_group_correlations(score, mean, design.unit))):
        undefined = Figure.undefined("no group varies in both labels and scores")
        return WithinGroup(0, undefined, undefined)
    columns = np.clip(correlations, *CORRELATION).T.tolist()
    means = [Figure(float(np.mean(own)), *mean_bounds(own, bounds=CORRELATION)) for own in columns]
    return WithinGroup(len(correlations), *means)


def _group_correlations(score: Floats, mean: Floats, unit: Ints) -> Iterator[tuple[float, float]]:
    """Spearman's and Kendall's for each group."""
    for rows in np.split(np.argsort(unit, kind="stable"), np.cumsum(np.bincount(unit))):
        if why_uncorrelated(score[rows], mean[rows]):
            continue
        if len(rows) > _LARGE_GROUP:
            table = Crosstab(score[rows], mean[rows], Design.random(unit[rows]))
            yield observed(table, resampling.spearman), observed(table, resampling.kendall)
        else:
            # The signs of an item against all the others add up to twice its centred rank.
            x, y = (np.sign(side[rows, None] - side[rows]) for side in (score, mean))
            yield _cosine(x.sum(axis=1), y.sum(axis=1)), _cosine(x, y)


def _cosine(x: Floats, y: Floats) -> float:
    return float((x * y).sum() / np.sqrt((x * x).sum() * (y * y).sum()))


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
    unseen = elsewhere @ elsewhere / elsewhere.sum()
    missed = np.append(np.bincount(own.unit, own.weight * (hits != 1)), unseen)
    of_hit, of_miss = found @ found / found.sum(), missed @ missed / missed.sum()
    quantile = betaincinv(found.sum() / of_hit, missed.sum() / of_miss, np.array([TAIL, design.tails.accept]))
    low, bound = (of_hit * quantile / (of_hit * quantile + of_miss * (1 - quantile))).tolist()
    bounds = Bounds(min(bound, figure.bounds.low), figure.bounds.high)
    return replace(figure, low=min(low, figure.low), bounds=bounds)


def share(hits: Floats | Mask, design: Design) -> Figure:
    """The value counts an unknown row as 0, as a pass rate counts an undetermined item."""
    lowest, highest = at_both_ends(np.asarray(hits, dtype=np.float64))
    ends = partial(mean_bounds, lowest, highest, groups=design.unit, weights=design.weight)
    return Figure(design.mean(lowest), *ends(tails=(TAIL, TAIL)), bounds=Bounds(*ends(tails=design.tails)))


class PassRateGap:
    """The judge's pass rate minus the raters', on the same rows.

    Its bounds are Tango's (1998) score bounds for paired proportions, which keep their level where the two
    seldom differ and Wald's do not. Groups and weights enter through the effective size, and Student's t.
    """

    def __init__(self, judged: Floats, labelled: Floats, design: Design) -> None:
        judged_worst, judged_best = at_both_ends(judged)
        labelled_worst, labelled_best = at_both_ends(labelled)
        self._lowest = judged_worst - labelled_best
        self._highest = judged_best - labelled_worst
        self._known = ~np.isnan(judged - labelled)
        self._design = design

    def ends(self, tail: float) -> Bounds:
        """The lower and the upper bound, each one-sided at `tail`."""
        return Bounds(-self._upper(-self._lowest, tail), self._upper(self._highest, tail))

    def figure(self) -> Figure:
        """The value is over the rows that are known. Both of its bounds are at the accepting tail."""
        value = self._design[self._known].mean(self._lowest[self._known]) if self._known.any() else None
        return Figure(value, *self.ends(TAIL), bounds=self.ends(self._design.tails.accept))

    def _upper(self, differences: Floats, tail: float) -> float:
        design = self._design
        size = design.effective_size(differences)
        grouped = len(set(design.unit)) < len(design)
        critical = -stdtrit(max(1, design.groups - 1), tail) if grouped else -ndtri(tail)
        above, below = design.mean(differences > 0), design.mean(differences < 0)

        def is_ruled_out(gap: float) -> bool:
            # The variance is that under the likeliest shares of each kind which have this true gap.
            linear, constant = -above - below + (2 - above + below) * gap, -below * gap * (1 - gap)
            likeliest_below = (math.sqrt(max(0.0, linear**2 - 8 * constant)) - linear) / 4
            variance = max(0.0, 2 * likeliest_below + gap * (1 - gap))
            return bool(gap - (above - below) - _CONTINUITY / size > critical * math.sqrt(variance / size))

        return float(bisect(is_ruled_out, above - below, 1.0)[1])


def at_both_ends(values: Floats) -> tuple[Floats, Floats]:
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
