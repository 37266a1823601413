"""How well the raters agree with each other, and whether the judge could stand in for one of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import fsum

import numpy as np
from scipy.special import stdtr

from calibrant._calibration.consensus import Match
from calibrant._calibration.diagnostics import AltTest, Humans, RaterComparison
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE
from calibrant._stats.agreement import NO_ORDER
from calibrant._stats.design import Design, Floats, Ints
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import Crosstab, interval, kappa, observed, resample, spearman, tidy, varies

ALT_TEST_ITEMS = 30

_CEILING_ITEMS = 10
_FALSE_DISCOVERY = 0.05


@dataclass(frozen=True)
class _LeftOut:
    """One rater, the others and the judge, on the items that this rater shares with others."""

    rater: str
    rows: Ints
    own: Floats
    others: Floats  # their mean


def humans(matches: Sequence[Match], score: Floats, design: Design) -> Humans | None:
    """On the items that the judge scored. None where none of them has two labels."""
    shared = np.flatnonzero([len(match.said.scores) > 1 for match in matches])
    if not len(shared):
        return None
    alpha = krippendorff_alpha([matches[row].said.scores.values() for row in shared.tolist()], design[shared])
    raters, of_raters, of_judge, rows = [], [], [], []
    for out in _leave_each_out(matches):
        rater = _against_others(out.own, out, design)
        judge = _against_others(score[out.rows], out, design)
        raters.append(RaterComparison(out.rater, len(out.rows), _spearman(rater), _spearman(judge)))
        if rater is not None and len(out.rows) >= _CEILING_ITEMS:
            of_raters.append(rater)
            rows.append(out.rows)
            if judge is not None:
                of_judge.append(judge)
    if not of_raters:
        undefined = Figure.undefined(f"no rater shares {_CEILING_ITEMS} varied items with others")
        return Humans(len(shared), alpha, undefined, undefined, tuple(raters))
    together = design[np.concatenate(rows)]
    judge_spearman = Figure.undefined("the judge gave all of a rater's items the same score")
    if len(of_judge) == len(of_raters):
        judge_spearman = _mean_spearman(of_judge, together)
    return Humans(len(shared), alpha, _mean_spearman(of_raters, together), judge_spearman, tuple(raters))


def humans_on_classes(matches: Sequence[Match], design: Design) -> Humans | None:
    """Likewise, where only alpha is defined."""
    shared = np.flatnonzero([len(match.said.scores) > 1 for match in matches])
    if not len(shared):
        return None
    labels = [matches[row].said.scores.values() for row in shared.tolist()]
    alpha = krippendorff_alpha(labels, design[shared], ordered=False)
    raters = [RaterComparison(out.rater, len(out.rows), None, None) for out in _leave_each_out(matches)]
    undefined = Figure.undefined(NO_ORDER)
    return Humans(len(shared), alpha, undefined, undefined, tuple(raters))


def _against_others(scores: Floats, out: _LeftOut, design: Design) -> Crosstab | None:
    if not (varies(scores) and varies(out.others)):
        return None
    return Crosstab(scores, out.others, design[out.rows])


def _spearman(table: Crosstab | None) -> float | None:
    return None if table is None else observed(table, spearman)


def krippendorff_alpha(labels: Sequence[Iterable[float]], design: Design, *, ordered: bool = True) -> Figure:
    """Ordinal or nominal alpha (Krippendorff, 2011) of items that each have two labels or more.

    The ordinal distance is the squared difference of mean ranks, so alpha follows from Spearman's correlation
    over the coincidence matrix: 1 - (1 - rho)(n - 1)/n, for n labels. Nominal alpha has kappa for rho.
    """
    coincidences = []
    for row, scores in enumerate(labels):
        tally = Counter(scores)
        for a, b in product(tally, repeat=2):
            partners = tally[b] - 1 if a == b else tally[b]
            if partners:
                coincidences.append((a, b, row, tally[a] * partners / (tally.total() - 1)))
    first, second, rows, masses = np.array(coincidences).T
    if not varies(first):
        return Figure.undefined("every label is the same")
    statistic, grid = (spearman, None) if ordered else (kappa, np.unique(first))
    table = Crosstab(tidy(first), tidy(second), design[rows.astype(np.intp)], mass=masses, grid=grid)
    shrink = 1 - 1 / float(masses.sum())
    draws = resample([(table, [statistic])])[0][0]
    return interval(1 - shrink * (1 - observed(table, statistic)), 1 - shrink * (1 - draws), design)


def alt_test(
    criterion: Criterion, matches: Sequence[Match], design: Design, epsilon: float
) -> AltTest | None:
    """The alternative annotator test (Calderon et al., 2025). None where no item has two labels.

    Each rater is left out in turn. On each item, judge and rater are scored against the remaining raters, by
    RMSE or for named levels and classes by accuracy, and a tie counts for both. As in the paper, the
    t-test treats items as independent, whatever their groups.
    """
    left_out = list(_leave_each_out(matches))
    if not left_out:
        return None
    chances, advantages = [], []
    for out in left_out:
        if len(out.rows) < ALT_TEST_ITEMS:
            continue
        lead = _judge_lead(criterion, [matches[row] for row in out.rows], out)
        judge_wins, rater_wins = lead >= -TOLERANCE, lead <= TOLERANCE
        chances.append(
            _chance_of_less(rater_wins.astype(float) - judge_wins, design.weight[out.rows], epsilon)
        )
        advantages.append(design[out.rows].mean(judge_wins))
    if not chances:
        return AltTest(epsilon, None, None, 0, f"no rater shares {ALT_TEST_ITEMS} items with others")
    note = "the test is meant for three raters or more" if len(left_out) < 3 else None
    return AltTest(
        epsilon, _discoveries(chances) / len(chances), float(np.mean(advantages)), len(chances), note
    )


def _leave_each_out(matches: Sequence[Match]) -> Iterator[_LeftOut]:
    found: defaultdict[str, list[tuple[int, float, float]]] = defaultdict(list)
    for row, match in enumerate(matches):
        if (others := len(match.said.scores) - 1) > 0:
            total = fsum(match.said.scores.values())
            for rater, own in match.said.scores.items():
                found[rater].append((row, own, (total - own) / others))
    for rater in sorted(found):
        rows, scores, means = tidy(found[rater]).T
        yield _LeftOut(rater, rows.astype(np.intp), scores, means)


def _mean_spearman(tables: Sequence[Crosstab], design: Design) -> Figure:
    draws = np.mean([own[0] for own in resample([(table, [spearman]) for table in tables])], axis=0)
    value = float(np.mean([observed(table, spearman) for table in tables]))
    return interval(value, draws, design)


def _judge_lead(criterion: Criterion, matches: Sequence[Match], out: _LeftOut) -> Floats:
    """Above 0 where the judge is nearer to the remaining raters than the one left out."""
    scale = criterion.choices
    if scale is None or scale.numbered:
        # Of two scores, the one nearer to the others' mean has the lower RMSE to them.
        return np.abs(out.own - out.others) - np.abs(tidy([match.score for match in matches]) - out.others)
    leads = []
    for match in matches:
        levels = {rater: scale.nearest(score) for rater, score in match.said.scores.items()}
        own = levels.pop(out.rater)
        leads.append(sum((level == match.row.judgment.level) - (level == own) for level in levels.values()))
    return tidy(leads)


def _chance_of_less(values: Floats, weight: Floats, bound: float) -> float:
    """The p-value of a one-sided t-test that the mean is under `bound`."""
    if not varies(values):
        return float(values[0] >= bound)
    freedom, mean = len(values) - 1, np.average(values, weights=weight)
    error = np.linalg.norm(weight * (values - mean)) / weight.sum() * np.sqrt(len(values) / freedom)
    return float(stdtr(freedom, (mean - bound) / error))


def _discoveries(chances: Sequence[float]) -> int:
    """How many hypotheses the Benjamini-Yekutieli (2001) procedure rejects."""
    ranks = np.arange(1, len(chances) + 1)
    under = np.sort(chances) <= ranks / len(chances) * _FALSE_DISCOVERY / (1 / ranks).sum()
    return int(ranks[under].max(initial=0))
