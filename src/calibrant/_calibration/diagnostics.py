"""What explains a calibration and decides nothing: the human ceiling, baselines and disagreements."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import fsum

import numpy as np
from scipy.special import stdtr

from calibrant import metrics
from calibrant._answer import warn
from calibrant._calibration.consensus import Match, value_of
from calibrant._calibration.rated import Rated, has_text
from calibrant._commands import option
from calibrant._data.fields import steps_of
from calibrant._data.images import Image
from calibrant._data.item import Item, as_text
from calibrant._errors import CalibrantError, listed
from calibrant._json import Hidden, Model
from calibrant._results.judgment import Judgment
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import partial_view_of
from calibrant._scale import TOLERANCE, Level
from calibrant._stats import resampling
from calibrant._stats.agreement import NO_ORDER, SAME_SCORE, Pairs, within_group
from calibrant._stats.design import Design, Floats, Ints
from calibrant._stats.figure import Confusion, Figure
from calibrant._stats.resampling import Crosstab, figure_of, kappa, observed, spearman, tidy, varies

ALT_TEST_ITEMS = 30
_CEILING_ITEMS = 10
_FALSE_DISCOVERY = 0.05
_SOURCES = ("reference", "context", "input")
_OVERLAPS = ("rouge_1", "rouge_2", "rouge_l", "bleu", "chrf")
_FEWEST = 10
WORST = 10  # kept for each criterion, and for the verdict


# The human ceiling.


@dataclass(frozen=True)
class Humans(Model):
    """The ceiling: how well the raters agree among themselves."""

    n: int  # items with two labels or more
    alpha: Figure
    spearman: Figure  # each rater against the others, averaged over raters
    judge_spearman: Figure  # the judge against the same others


@dataclass(frozen=True)
class AltTest(Model):
    epsilon: float
    winning_rate: float | None  # the share of raters whom the judge could replace; 0.5 or more passes
    advantage: float | None
    raters: int  # those with enough items to be tested
    note: str | None = None


@dataclass(frozen=True)
class _LeftOut:
    """One rater, the others and the judge, on the items that this rater shares with others."""

    rater: str
    rows: Ints
    own: Floats
    others: Floats  # their mean


def humans(matches: Sequence[Match], pairs: Pairs) -> Humans | None:
    """On the items that the judge scored. None where none of them has two labels. Classes have only alpha."""
    shared = np.flatnonzero([len(match.said.scores) > 1 for match in matches])
    if not len(shared):
        return None
    labels = [matches[row].said.scores.values() for row in shared.tolist()]
    alpha = krippendorff_alpha(labels, pairs.design[shared], ordered=pairs.ordered)
    left_out = [out for out in _leave_each_out(matches) if len(out.rows) >= _CEILING_ITEMS]
    left_out = [out for out in left_out if pairs.ordered and varies(out.own) and varies(out.others)]
    if not left_out:
        why = f"no rater shares {_CEILING_ITEMS} varied items with others" if pairs.ordered else NO_ORDER
        return Humans(len(shared), alpha, Figure.undefined(why), Figure.undefined(why))
    of_judge = Figure.undefined("the judge gave all of a rater's items the same score")
    if all(varies(pairs.score[out.rows]) for out in left_out):
        of_judge = _against_others([pairs.score[out.rows] for out in left_out], left_out, pairs.design)
    of_raters = _against_others([out.own for out in left_out], left_out, pairs.design)
    return Humans(len(shared), alpha, of_raters, of_judge)


def _against_others(scores: Sequence[Floats], left_out: Sequence[_LeftOut], design: Design) -> Figure:
    """Spearman's correlation of some scores with each rater's others, averaged over the raters."""
    tables = [Crosstab(own, out.others, design[out.rows]) for own, out in zip(scores, left_out, strict=True)]
    draws = np.mean(
        [own[0] for own in resampling.resample([(table, [spearman]) for table in tables])], axis=0
    )
    value = float(np.mean([observed(table, spearman) for table in tables]))
    return resampling.interval(value, draws, design[np.concatenate([out.rows for out in left_out])])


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
    draws = resampling.resample([(table, [statistic])])[0][0]
    return resampling.interval(
        1 - shrink * (1 - observed(table, statistic)), 1 - shrink * (1 - draws), design
    )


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
        behind = rater_wins.astype(float) - judge_wins
        chances.append(_chance_of_less(behind, design.weight[out.rows], epsilon))
        advantages.append(design[out.rows].mean(judge_wins))
    if not chances:
        return AltTest(epsilon, None, None, 0, f"no rater shares {ALT_TEST_ITEMS} items with others")
    note = "the test is meant for three raters or more" if len(left_out) < 3 else None
    winning_rate = _discoveries(chances) / len(chances)
    return AltTest(epsilon, winning_rate, float(np.mean(advantages)), len(chances), note)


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


def _judge_lead(criterion: Criterion, matches: Sequence[Match], out: _LeftOut) -> Floats:
    """Above 0 where the judge is nearer to the remaining raters than the one left out."""
    scale = criterion.scale
    if scale.numbered:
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


# Baselines.


@dataclass(frozen=True)
class Baseline(Model):
    """A score that needs no judge, on the same labels."""

    name: str
    against: str | None  # the field that the output was compared with; None for length
    n: int
    spearman: Figure
    difference: Figure  # the judge's Spearman minus this one, paired
    within_group: float | None = None
    reversed: bool = False  # it ranks better upside down, as when shorter is better, and is shown so


class Baselines:
    """Each item is measured once, for all criteria."""

    def __init__(self, rubric: Rubric, sample: Sequence[Rated]) -> None:
        if not any(has_text(rated.item) for rated in sample):
            raise CalibrantError(f"{option('baselines')} needs the items' texts. Give the items too.")
        if names := listed(rubric.unordered):
            warn("no_baselines", f"Baselines rank the items, and the classes of {names} have no order.")
        items = [rated.item for rated in sample if rated.item]
        if any(set(by_step) != {None} for rated in sample for by_step in rated.labels.values()):
            items = [step for item in items for step in steps_of(item)]  # it is those that are labelled
        # One field for all, since overlap with a reference and with a source are not on one scale.
        counts = {name: sum(bool(item.get(name)) for item in items) for name in _SOURCES}
        enough = (name for name, count in counts.items() if count and 2 * count >= max(counts.values()))
        self._against = next(enough, None)
        self._measured: dict[tuple[str, int | None], dict[str, float]] = {}

    def compare(self, matches: Sequence[Match], pairs: Pairs, direction: float) -> Iterator[Baseline]:
        """`direction` is -1 where the lowest score is the best, and else 1."""
        measured = []
        for match in matches:
            if (key := (match.row.rated.id, match.row.step)) not in self._measured:
                self._measured[key] = dict(self._scores(match.row.item))
            measured.append(self._measured[key])
        grouped = any(match.row.rated.group is not None for match in matches)
        for name in (*_OVERLAPS, "length"):
            rows = np.flatnonzero([name in own for own in measured])
            if len(rows) < _FEWEST:
                continue
            against = None if name == "length" else self._against
            own, design = tidy([measured[row][name] for row in rows]), pairs.design[rows]
            score, mean = direction * pairs.score[rows], direction * pairs.mean[rows]
            if not (varies(own) and varies(mean)):
                flat = Figure.undefined("it, or the label, is the same for every item")
                yield Baseline(name, against, len(rows), flat, flat)
                continue
            figure = figure_of(Crosstab(own, mean, design), spearman)
            if upside_down := figure.high is not None and figure.high < 0:
                own = -own
                figure = figure_of(Crosstab(own, mean, design), spearman)
            inside = within_group(own, mean, design).spearman.value if grouped else None
            ahead = Figure.undefined(SAME_SCORE)
            if varies(score):
                ahead = resampling.lead(Crosstab(score, mean, design), Crosstab(own, mean, design), spearman)
            yield Baseline(name, against, len(rows), figure, ahead, inside, upside_down)

    def _scores(self, item: Item | None) -> Iterator[tuple[str, float]]:
        if item is None or (output := item.get("output")) is None:
            return
        yield "length", len(output)
        if self._against is None or not (found := item.get(self._against)):
            return
        texts = list(found) if self._against == "reference" else [as_text(found)]
        for name in _OVERLAPS:
            measure: Callable[..., float | None] = getattr(metrics, name)
            if name.startswith("rouge") and self._against != "reference":
                measure = partial(measure, measure="precision")  # a source is not meant to be covered
            with suppress(CalibrantError):  # the item is left out, and `n` shows it
                if (value := measure(output, texts)) is not None:
                    yield name, value


def length_bias(matches: Sequence[Match], pairs: Pairs, direction: float) -> Figure | None:
    """Spearman's correlation of the output's length with how much kinder the judge is than the raters."""
    outputs = [item.get("output") if (item := match.row.item) else None for match in matches]
    rows = np.flatnonzero([output is not None for output in outputs])
    if len(rows) < _FEWEST:
        return None
    lengths: Floats = tidy([len(output) for output in outputs if output is not None])
    errors = tidy(direction * (pairs.score - pairs.mean))[rows]
    if not (varies(lengths) and varies(errors)):
        return Figure.undefined("the length or the error is the same for every item")
    return figure_of(Crosstab(lengths, errors, pairs.design[rows]), spearman)


# Where the judge differs.


@dataclass(frozen=True)
class Disagreement(Model):
    """On a verdict, the levels are `pass` and `fail`, and the score is the overall."""

    id: str
    step: int | None
    texts: Mapping[str, str]  # the fields that the judge saw; empty where only scores were given
    labels: Mapping[str, Level | float]  # by rater
    label: Level | float  # the raters' median level, or their mean where there are no levels
    level: Level | None
    score: float
    reason: str | None
    gap: float  # judge minus raters, in value: above 0 the judge is the more lenient
    notes: Mapping[str, str] = field(default_factory=dict)  # by rater
    images: Hidden[Sequence[Image]] = ()  # held, so that a report can still read them


def worst_scores(criterion: Criterion, matches: Sequence[Match]) -> tuple[Disagreement, ...]:
    differing = [match for match in matches if match.row.judgment.level != match.said.median]
    found = (_on_criterion(criterion, match) for match in differing)
    # Two classes can differ and have the same value.
    return worst(one for one in found if not criterion.scale.ordered or abs(one.gap) > TOLERANCE)


def _on_criterion(criterion: Criterion, match: Match) -> Disagreement:
    row, about = match.row, (criterion.name, match.row.step)
    return Disagreement(
        id=row.rated.id,
        step=row.step,
        texts=_texts(criterion, row.item),
        labels={rater: criterion.scale.as_label(score) for rater, score in match.said.scores.items()},
        label=match.said.median if criterion.scale.levels else match.said.mean,
        level=row.judgment.level,
        score=match.score,
        reason=row.judgment.reason,
        gap=value_of(criterion, match.score) - value_of(criterion, match.said.mean),
        notes={rater: note for (name, step, rater), note in row.rated.notes.items() if (name, step) == about},
        images=row.rated.item.held if row.rated.item else (),
    )


def wrong_verdict(
    rubric: Rubric, rated: Rated, judgments: Mapping[str, Judgment], passed: float
) -> Disagreement:
    """`passed` is the judge's verdict, 1 or 0. The reason is that of its weakest criterion."""
    overall = outcome(rubric, judgments).lowest if rated.recorded_verdict is None else None
    score = float(passed) if overall is None else overall
    reasoned = [one for one in rubric.criteria if one.moves_verdict and judgments[one.name].reason]
    reasoned.sort(
        key=lambda one: (not breaks_floor(one, judgments[one.name]), judgments[one.name].value or 0)
    )
    return Disagreement(
        id=rated.id,
        step=None,
        texts={name: text for one in rubric.criteria for name, text in _texts(one, rated.item).items()},
        labels={rater: "pass" if said else "fail" for rater, said in rated.verdicts.items()},
        label="fail" if passed else "pass",
        level="pass" if passed else "fail",
        score=score,
        reason=f"{reasoned[0].name}: {judgments[reasoned[0].name].reason}" if reasoned else None,
        gap=score - (not passed),
        images=rated.item.held if rated.item else (),
    )


def commonest_differences(confusion: Confusion) -> list[tuple[Level, Level, int, int]]:
    """The raters' answer, the judge's other one, how often that is, and how often the raters gave theirs."""
    cells = [
        (label, judged, count, sum(row))
        for label, row in zip(confusion.levels, confusion.counts, strict=True)
        for judged, count in zip(confusion.levels, row, strict=True)
        if count and judged != label
    ]
    return sorted(cells, key=lambda cell: -cell[2])


def worst(disagreements: Iterable[Disagreement]) -> tuple[Disagreement, ...]:
    return tuple(sorted(disagreements, key=lambda one: (-round(abs(one.gap), 9), one.id))[:WORST])


def _texts(criterion: Criterion, item: Item | None) -> dict[str, str]:
    """What the judge saw of an item or of a step. A whole trajectory comes with its steps."""
    if item is None:
        return {}
    texts = dict(partial_view_of(item, criterion))
    if criterion.each and "steps" in item.fields:
        texts["steps"] = as_text(item.fields["steps"])
    return texts
