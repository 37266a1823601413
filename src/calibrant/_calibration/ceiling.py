"""How well the raters agree with each other, and whether the judge could stand in for one of them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import fsum

import numpy as np
from scipy.special import stdtr

from calibrant._calibration.matching import Match
from calibrant._calibration.result import AltTest, Humans, RaterComparison
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import Figure
from calibrant._stats.resampling import interval, resample
from calibrant._stats.tables import Crosstab, Floats, Ints, observed, spearman, tidy, varies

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


def humans(matches: Sequence[Match], score: Floats, unit: Ints) -> Humans | None:
    """On the items that the judge scored. None where none of them has two labels."""
    shared = [row for row, match in enumerate(matches) if len(match.said.scores) > 1]
    if not shared:
        return None
    alpha = krippendorff_alpha([matches[row].said.scores.values() for row in shared], unit[shared])
    raters, compared = [], []
    for out in _leave_each_out(matches):
        own, judge = (
            Crosstab(side, out.others, unit[out.rows]) if varies(side) and varies(out.others) else None
            for side in (out.own, score[out.rows])
        )
        figures = (None if table is None else observed(table, spearman) for table in (own, judge))
        raters.append(RaterComparison(out.rater, len(out.rows), *figures))
        if own is not None and len(out.rows) >= _CEILING_ITEMS:
            compared.append((own, judge))
    if not compared:
        none = Figure.undefined(f"no rater shares {_CEILING_ITEMS} varied items with others")
        return Humans(len(shared), alpha, none, none, tuple(raters))
    judged = [judge for _, judge in compared if judge is not None]
    return Humans(
        len(shared),
        alpha,
        _mean_spearman([own for own, _ in compared]),
        _mean_spearman(judged)
        if len(judged) == len(compared)
        else Figure.undefined("the judge gave all of a rater's items the same score"),
        tuple(raters),
    )


def krippendorff_alpha(labels: Sequence[Iterable[float]], unit: Ints) -> Figure:
    """Ordinal alpha (Krippendorff, 2011) of items that each have two labels or more.

    The ordinal distance is the squared difference of mean ranks, so alpha follows from Spearman's correlation
    over the coincidence matrix: 1 - (1 - rho)(n - 1)/n, for n labels.
    """
    coincidences = []
    for scores, own in zip(labels, unit.tolist(), strict=True):
        tally = Counter(scores)
        others = tally.total() - 1
        coincidences += [
            (a, b, own, mass)
            for a in tally
            for b in tally
            if (mass := tally[a] * (tally[b] - (a == b)) / others)
        ]
    first, second, units, masses = np.array(coincidences).T
    if not varies(first):
        return Figure.undefined("every label is the same")
    table = Crosstab(tidy(first), tidy(second), units.astype(np.intp), mass=masses)
    shrink = 1 - 1 / float(masses.sum())
    draws = resample([(table, [spearman])])[0][0]
    return interval(1 - shrink * (1 - observed(table, spearman)), 1 - shrink * (1 - draws), unit)


def alt_test(criterion: Criterion, matches: Sequence[Match], epsilon: float) -> AltTest | None:
    """The alternative annotator test (Calderon et al., 2025). None where no item has two labels.

    Each rater is left out in turn. On each item, judge and rater are scored against the remaining raters, by
    RMSE or for named levels by accuracy, and a tie counts for both. As in the paper, the t-test treats items
    as independent, whatever their groups.
    """
    left_out = list(_leave_each_out(matches))
    if not left_out:
        return None
    chances, advantages = [], []
    for out in (out for out in left_out if len(out.rows) >= ALT_TEST_ITEMS):
        lead = _judge_lead(criterion, [matches[row] for row in out.rows], out)
        judge_wins, rater_wins = lead >= -TOLERANCE, lead <= TOLERANCE
        chances.append(_chance_of_less(rater_wins.astype(float) - judge_wins, epsilon))
        advantages.append(judge_wins.mean())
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


def _mean_spearman(tables: Sequence[Crosstab]) -> Figure:
    draws = np.mean([own[0] for own in resample([(table, [spearman]) for table in tables])], axis=0)
    value = float(np.mean([observed(table, spearman) for table in tables]))
    return interval(value, draws, np.concatenate([table.unit for table in tables]))


def _judge_lead(criterion: Criterion, matches: Sequence[Match], out: _LeftOut) -> Floats:
    """Above 0 where the judge is nearer to the remaining raters than the one left out."""
    scale = criterion.scale
    if scale is None or scale.numbered:
        # Of two scores, the one nearer to the others' mean has the lower RMSE to them.
        return np.abs(out.own - out.others) - np.abs(tidy([match.score for match in matches]) - out.others)
    leads = []
    for match in matches:
        levels = {rater: scale.nearest(score) for rater, score in match.said.scores.items()}
        own = levels.pop(out.rater)
        leads.append(sum((level == match.row.judgment.level) - (level == own) for level in levels.values()))
    return tidy(leads)


def _chance_of_less(values: Floats, bound: float) -> float:
    """The p-value of a one-sided t-test that the mean is under `bound`."""
    error = values.std(ddof=1) / np.sqrt(len(values))
    if error == 0:
        return float(values[0] >= bound)
    return float(stdtr(len(values) - 1, (values.mean() - bound) / error))


def _discoveries(chances: Sequence[float]) -> int:
    """How many hypotheses the Benjamini-Yekutieli (2001) procedure rejects."""
    ranks = np.arange(1, len(chances) + 1)
    under = np.sort(chances) <= ranks / len(chances) * _FALSE_DISCOVERY / (1 / ranks).sum()
    return int(ranks[under].max(initial=0))
