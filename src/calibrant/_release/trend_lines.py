"""One figure over the periods of one judge: its levels, its changes and its falls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import pairwise

import numpy as np

from calibrant._json import Hidden, Model
from calibrant._release.compare import many_lost
from calibrant._release.trend_periods import Batch, by_judge, is_mixed, judge_changes
from calibrant._results.file import Heading
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, Scores
from calibrant._stats.design import Floats
from calibrant._stats.differences import UnpairedMean
from calibrant._stats.falls import FallTest
from calibrant._stats.figure import ALPHA, Figure
from calibrant._stats.series import gain, look_shares, paired_gain

_FOR_PASS_RATE = 0.7  # of the chance of a false alarm. `overall` and the gated criteria share the rest.


@dataclass(frozen=True, kw_only=True)
class Level(Figure):
    """One figure in one period, on its own scale."""

    items: int  # that it applies to
    errors: int
    not_applicable: int
    judge: int  # the figure is compared only among periods in which this number is the same
    ends: Hidden[tuple[float, float]]  # the worst score and the best
    gated: Hidden[bool]


@dataclass(frozen=True)
class Period(Model):
    name: str
    items: int
    pass_rate: Level
    overall: Level
    criteria: dict[str, Level]
    judge_changes: tuple[str, ...]  # since the period before
    acceptance: str
    start: Hidden[date | None]  # of a day or a week
    heading: Hidden[Heading] = field(repr=False, compare=False)

    @property
    def levels(self) -> dict[str, Level]:
        """By `pass_rate`, `overall` and `criteria.NAME`."""
        criteria = {CRITERIA + name: level for name, level in self.criteria.items()}
        return {PASS_RATE: self.pass_rate, OVERALL: self.overall, **criteria}


@dataclass(frozen=True, kw_only=True)
class Change(Figure):
    """A figure in some periods minus the same in earlier ones, on its own scale."""

    before: float | None
    after: float | None
    before_periods: tuple[str, ...]
    after_periods: tuple[str, ...]
    gaps: Hidden[tuple[tuple[str, ...], ...]]  # the stretches between those periods that it leaves out
    paired: bool  # whether it is over the items, or groups, that both have


@dataclass(frozen=True)
class Fall(Model):
    figure: str  # `pass_rate`, `overall` or `criteria.NAME`
    change: Change
    last: float | None  # in its last period, which a gradual decline leaves well under its mean
    began: str  # the first period that is lower, at the likeliest
    began_between: tuple[str, ...]  # the earliest and the latest that are plausible
    gradual: bool
    shown: str  # the first period by which it could be told from chance
    ended: str | None  # the first that was back at the earlier level
    gated: bool  # false for a criterion that cannot move the verdict

    @property
    def stands(self) -> bool:
        """Whether it fails the series."""
        return self.gated and not self.ended


class Line:
    """`own` has the positions of this judge's periods in the `series`, which has every period."""

    def __init__(
        self, figure: str, judge: int, series: Sequence[Batch], own: list[int], tails: Floats, least: float
    ) -> None:
        self.figure, self.judge, self.series, self.own = figure, judge, series, own
        self._batches = batches = [series[position] for position in own]
        scores = Scores.joined([batch.figures[figure] for batch in batches])
        groups = np.unique(np.concatenate([batch.units for batch in batches]), return_inverse=True)[1]
        periods = np.repeat(own, [len(batch) for batch in batches])
        self._applies, self._scores = scores.applies, scores.at(scores.applies)
        self._every_item = FallTest(scores.worst, scores.best, groups, periods, tails, least)
        self.gated = scores.gated
        self.test = self._every_item.at(self._applies)

    @property
    def steady(self) -> bool:
        """Whether it is gated, and no fall stands in it."""
        return self.gated and not self.test.standing

    @property
    def current(self) -> bool:
        return self.own[-1] == len(self.series) - 1

    def _names(self, positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.series[position].name for position in positions)

    def level(self, position: int) -> Level:
        scores = self.series[position].figures[self.figure]
        return Level(
            **vars(self.series[position].figure(self.figure)),
            items=int(scores.applies.sum()),
            errors=int(scores.errors.sum()),
            not_applicable=int((~scores.applies).sum()),
            judge=self.judge,
            ends=scores.ends,
            gated=scores.gated,
        )

    def change(self, before: Sequence[int], after: Sequence[int]) -> Change:
        """The interval runs from errors at their worst to errors at their best."""
        groups, periods = self.test.groups, self.test.periods
        earlier, later = np.isin(periods, before), np.isin(periods, after)
        both = replace(self.test, periods=later.astype(np.intp)).at(earlier | later)
        up = both.at_worst.over(0, 1), both.at_best.over(1, 2)
        down = both.at_worst.over(1, 2), both.at_best.over(0, 1)
        if paired := bool(gain(*up).paired[0]):
            high, low = (paired_gain(*own)[1].item() for own in (up, down))
            # Each group weighs the same on both sides, as it does in the interval.
            was, now = (np.bincount(groups, rows)[groups] for rows in (earlier, later))
            weights = np.where(earlier, now, was) / np.maximum(was + now, 1)
        else:
            high, low = (UnpairedMean(base.items, new.items).high().item() for base, new in (up, down))
            weights = np.ones(len(groups))
        base, new = self._scores.mean(weights * earlier), self._scores.mean(weights * later)
        value = None if base is None or new is None else new - base
        used = pairwise([*before, *after])
        return Change(
            value,
            *self._scores.span(-low, high),
            note="every item on one side is in error" if value is None else None,
            before=base,
            after=new,
            before_periods=self._names(before),
            after_periods=self._names(after),
            gaps=tuple(self._names(range(one + 1, other)) for one, other in used if other > one + 1),
            paired=paired,
        )

    def falls(self) -> Iterator[Fall]:
        for drop in self.test.drops:
            yield Fall(
                self.figure,
                self.change(*drop.periods),
                last=self.series[drop.periods.during[-1]].figures[self.figure].mean(),
                began=self.series[drop.periods.during[0]].name,
                began_between=self._names(drop.began_between),
                gradual=drop.gradual,
                shown=self.series[drop.seen].name,
                ended=None if drop.ended is None else self.series[drop.ended].name,
                gated=self.gated,
            )

    def hiding_errors(self) -> dict[str, int]:
        """The errors of each period, if with them at their worst a fall would stand."""
        errors = np.bincount(self.test.periods[self._scores.errors], minlength=len(self.series))
        if not (errors.any() and (fall := replace(self.test, cautious=True).suspected)):
            return {}
        return {self.series[own].name: int(errors[own]) for own in fall.before + fall.during if errors[own]}

    def fall_among_new_items(self) -> str | None:
        """Where it began. In exports that overlap, the items seen before cannot fall, and dilute the rest."""
        keys = np.concatenate([batch.keys for batch in self._batches])
        outputs = 31 * keys + np.concatenate([batch.outputs for batch in self._batches])
        firsts = np.unique(keys, return_index=True)[1]
        repeats = len(keys) - len(firsts)
        if not repeats or many_lost(repeats, len(keys) - len(np.unique(outputs))):
            return None
        fall = self.test.at(np.isin(np.flatnonzero(self._applies), firsts)).suspected
        return self.series[fall.during[0]].name if fall else None

    def lost_items(self) -> tuple[float, float] | None:
        """If it has come to apply to a much smaller share of the items: the shares before and since."""
        applies = self._applies.astype(float)
        shares = replace(self._every_item, lowest=applies, highest=applies, least=0)
        if applies.all() or not (fall := shares.suspected):
            return None
        was, now = (float(applies[np.isin(shares.periods, own)].mean()) for own in fall)
        return (was, now) if many_lost(was, now) else None


def lines_of(series: Sequence[Batch], min_fall: float) -> Iterator[Line]:
    """The pass rate's come first."""
    looks = ALPHA * look_shares(len(series))
    others = np.array([sum(own.gated for own in batch.figures.values()) - 1 for batch in series])
    for figure in dict.fromkeys(figure for batch in reversed(series) for figure in batch.figures):
        share = _FOR_PASS_RATE if figure == PASS_RATE else (1 - _FOR_PASS_RATE) / others
        for judge, own in enumerate(by_judge(series, figure), 1):
            yield Line(figure, judge, series, own, looks * share, min_fall)


def periods_of(series: Sequence[Batch], lines: Sequence[Line]) -> Iterator[Period]:
    levels = {(position, line.figure): line.level(position) for line in lines for position in line.own}
    for position, batch in enumerate(series):
        heading = batch.heading
        changed = judge_changes(series[position - 1].heading, heading) if position else []
        if is_mixed(heading):
            changed.append("during the run")
        yield Period(
            batch.name,
            len(batch),
            levels[position, PASS_RATE],
            levels[position, OVERALL],
            {own.name: levels[position, CRITERIA + own.name] for own in heading.rubric.criteria},
            tuple(changed),
            heading.acceptance.status,
            batch.start,
            heading,
        )
