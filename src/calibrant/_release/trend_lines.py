"""One figure over the periods of one judge: its levels, its changes and its falls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from calibrant._json import Model
from calibrant._release.compare import many_lost
from calibrant._release.comparison import LARGE_DROP
from calibrant._release.trend_periods import Batch, by_judge
from calibrant._results.table import PASS_RATE, Scores
from calibrant._stats.design import Floats, Mask
from calibrant._stats.falls import Drop, FallTest, Values, shift
from calibrant._stats.figure import ALPHA, Figure
from calibrant._stats.series import look_shares

_FOR_PASS_RATE = 0.7  # of the chance of a false alarm. `overall` and the gated criteria share the rest.


@dataclass(frozen=True, kw_only=True)
class Level(Figure):
    """One figure in one period, on its own scale."""

    items: int  # that it applies to
    errors: int
    not_applicable: int
    judge: int  # the figure is compared only among periods in which this number is the same


@dataclass(frozen=True, kw_only=True)
class Change(Figure):
    """A figure in some periods minus the same in earlier ones, on its own scale."""

    before: float | None
    after: float | None
    before_periods: tuple[str, ...]
    after_periods: tuple[str, ...]
    paired: bool  # whether it is over the items, or groups, that both have


@dataclass(frozen=True)
class Fall(Model):
    figure: str  # `pass_rate`, `overall` or `criteria.NAME`
    change: Change
    last: float | None  # in its last period, which a gradual decline leaves well under its mean
    began: str  # the first period that is lower, at the likeliest
    began_between: tuple[str, str]
    gradual: bool
    shown: str  # the first period by which it could be told from chance
    ended: str | None  # the first that was back at the earlier level
    gated: bool  # false for a criterion that cannot move the verdict


@dataclass(frozen=True)
class Line:
    figure: str
    judge: int
    series: Sequence[Batch]  # every period
    own: Sequence[int]  # the positions of this judge's
    test: FallTest

    @cached_property
    def scores(self) -> Scores:
        return Scores.joined([self.series[position].table.figures[self.figure] for position in self.own])

    @cached_property
    def _every_item(self) -> Values:
        """With NaN where the figure does not apply."""
        tables = [self.series[position].table for position in self.own]
        groups = np.unique(np.concatenate([table.units for table in tables]), return_inverse=True)[1]
        periods = np.repeat(self.own, [len(table) for table in tables])
        return Values(self.scores.worst, self.scores.best, groups, periods)

    @cached_property
    def values(self) -> Values:
        return self._every_item.at(self.scores.applies)

    @cached_property
    def _drops(self) -> list[Drop]:
        return self.test.sure(self.values)

    @property
    def steady(self) -> bool:
        """Whether it is gated, and no fall stands in it."""
        return self.scores.gated and _standing(self._drops) is None

    def names(self, positions: Sequence[int]) -> tuple[str, ...]:
        return tuple(self.series[position].name for position in positions)

    def level(self, position: int) -> Level:
        table = self.series[position].table
        scores = table.figures[self.figure]
        items = int(scores.applies.sum())
        return Level(
            **vars(table.figure(self.figure)),
            items=items,
            errors=int(scores.errors.sum()),
            not_applicable=len(table) - items,
            judge=self.judge,
        )

    def change(self, before: tuple[int, ...], after: tuple[int, ...]) -> Change:
        values, scores = self.values, self.scores.at(self.scores.applies)
        found = shift(values, before, after)
        earlier, later = (np.isin(values.periods, periods) for periods in (before, after))
        if found.paired:
            shared = np.isin(values.groups, np.intersect1d(values.groups[earlier], values.groups[later]))
            earlier, later = earlier & shared, later & shared
        was, now = (
            scores.at(rows).mean(_paired_weights(values, rows, other) if found.paired else None)
            for rows, other in ((earlier, later), (later, earlier))
        )
        low, high = sorted((scores.width * found.low, scores.width * found.high))
        value = None if was is None or now is None else now - was
        return Change(
            value,
            low,
            high,
            "every item on one side is in error" if value is None else None,
            before=was,
            after=now,
            before_periods=self.names(before),
            after_periods=self.names(after),
            paired=found.paired,
        )

    def falls(self) -> Iterator[Fall]:
        for drop in self._drops:
            onset = drop.onset
            began, earliest, latest = self.names((onset.likeliest, onset.earliest, onset.latest))
            yield Fall(
                self.figure,
                self.change(drop.before, drop.during),
                last=self.series[drop.during[-1]].table.figures[self.figure].mean(),
                began=began,
                began_between=(earliest, latest),
                gradual=onset.gradual,
                shown=self.series[drop.seen].name,
                ended=None if drop.ended is None else self.series[drop.ended].name,
                gated=self.scores.gated,
            )

    def large_fall(self) -> Change | None:
        """One in the latest periods that is too large to pass, though it is not shown."""
        ended = [period for drop in self._drops for period in drop.during]
        found = self.test.unproven(self.values.at(~np.isin(self.values.periods, ended)), LARGE_DROP)
        return self.change(*found) if found else None

    def hiding_errors(self) -> dict[str, int]:
        """The errors of each period, if with them at their worst a fall would stand."""
        drop = self.test.hidden(self.values)
        counts = {}
        for position in (*drop.before, *drop.during) if drop else ():
            batch = self.series[position]
            if errors := int(batch.table.figures[self.figure].errors.sum()):
                counts[batch.name] = errors
        return counts

    def fall_among_new_items(self) -> str | None:
        """Where it began. In exports that overlap, the items seen before cannot fall, and dilute the rest."""
        keys = np.concatenate([self.series[position].table.keys for position in self.own])
        outputs = 31 * keys + np.concatenate([self.series[position].outputs for position in self.own])
        firsts = np.unique(keys, return_index=True)[1]
        repeats, copies = len(keys) - len(firsts), len(keys) - len(np.unique(outputs))
        if not repeats or many_lost(repeats, copies):
            return None
        fresh = np.isin(np.arange(len(keys)), firsts)
        drop = _standing(self.test.sure(self.values.at(fresh[self.scores.applies])))
        return self.series[drop.during[0]].name if drop else None

    def lost_items(self) -> tuple[float, float] | None:
        """If it has come to apply to a much smaller share of the items: the shares before and since."""
        applies = self.scores.applies.astype(float)
        shares = replace(self._every_item, lowest=applies, highest=applies)
        if applies.all() or not (drop := _standing(replace(self.test, least=0).sure(shares))):
            return None
        was, now = (float(applies[np.isin(shares.periods, own)].mean()) for own in (drop.before, drop.during))
        return (was, now) if many_lost(was, now) else None


def lines_of(series: Sequence[Batch], min_fall: float) -> Iterator[Line]:
    """The pass rate's come first."""
    looks = ALPHA * look_shares(len(series))
    others = np.array([sum(own.gated for own in batch.table.figures.values()) - 1 for batch in series])
    for figure in dict.fromkeys(figure for batch in reversed(series) for figure in batch.table.figures):
        share = _FOR_PASS_RATE if figure == PASS_RATE else (1 - _FOR_PASS_RATE) / others
        for judge, own in enumerate(by_judge(series, figure), 1):
            yield Line(figure, judge, series, own, FallTest(looks * share, min_fall))


def _standing(drops: Sequence[Drop]) -> Drop | None:
    return drops[-1] if drops and drops[-1].ended is None else None


def _paired_weights(values: Values, rows: Mask, others: Mask) -> Floats:
    """Those of `rows` by which each group weighs the same on both sides, as it does in the interval."""
    count = values.groups.max() + 1
    own, other = (np.bincount(values.groups[chosen], minlength=count) for chosen in (rows, others))
    return np.asarray(other / np.maximum(own + other, 1))[values.groups[rows]]
