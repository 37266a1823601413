"""The falls in one figure's series: where each began, and whether it has ended."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.figure import ALPHA, TAIL
from calibrant._stats.series import (
    Contrasts,
    Gain,
    Series,
    Stretches,
    contrasts,
    gain,
    independent_gain,
    paired_gain,
)

_RECOVERY_TAIL = 0.001  # a fall that is wrongly taken to have ended is found again in the periods after
_ROUNDING = 1e-9
_MOST_CELLS = 500_000  # in one array of groups by stretches
_SUGGESTIVE = 0.2  # a large fall on a handful of items must also be this unlikely to be chance

# The standard deviations of the true level from period to period that are tried, in shares of the range.
_WOBBLES = np.geomspace(0.0005, 0.3, 40)
# Before the series says otherwise, the wobble is half-normal with this share of the items' own standard
# deviation as its scale: 2 points where 80% pass.
_USUAL_WOBBLE = 0.05
_ANY_WOBBLE = 0.04  # the chance that it is any of the sizes above, so that a wild series is soon learnt
_STEP_FREEDOM = 5  # steps have Student's tails, so that one real change is not taken for wobble
_STEP_WEIGHT = 0.8  # neighbouring steps share a period, so each is less than one observation

# Twice the log likelihood ratio that bounds a 95% set for a change point (Siegmund, 1988).
_PLAUSIBLE = -2 * np.log(1 - np.sqrt(1 - ALPHA))
_CLEARLY = 4.0  # by which a decline must fit better than a step to be named


@dataclass(frozen=True)
class Values:
    """Each item's value from 0 to 1 at its lowest and highest, which differ only for an error."""

    lowest: Floats
    highest: Floats
    groups: Ints
    periods: Ints  # numbered over the whole series, so some numbers may be missing

    def at(self, rows: Mask) -> "Values":
        return Values(self.lowest[rows], self.highest[rows], self.groups[rows], self.periods[rows])

    @cached_property
    def numbers(self) -> Ints:
        """The periods that have items. The series below count only these."""
        return np.flatnonzero(np.bincount(self.periods))

    @cached_property
    def places(self) -> Ints:
        return np.searchsorted(self.numbers, self.periods)

    @cached_property
    def has_errors(self) -> bool:
        return bool((self.lowest < self.highest).any())

    @cached_property
    def at_worst(self) -> Series:
        return Series(self.lowest, self.groups, self.places)

    @cached_property
    def at_best(self) -> Series:
        return Series(self.highest, self.groups, self.places) if self.has_errors else self.at_worst

    @cached_property
    def wobble(self) -> "Wobble":
        return Wobble(self)

    def sums(self, terms: Floats) -> Floats:
        """For each period that has items."""
        return np.bincount(self.places, terms).astype(float)


class Wobble:
    """How far the true level moves from one period to the next, beyond what the items' number explains.

    Monday's traffic is not Tuesday's, so with enough items every poor day would be a fall. Each period's
    level is taken to have a normal error of its own. Its size is learnt from the steps between neighbouring
    periods up to the look, as a posterior distribution, so a short series is not taken to be steady.
    """

    def __init__(self, values: Values) -> None:
        sizes, totals = values.sums(np.ones(len(values.places))), values.sums(values.lowest)
        self._sizes, self._size_squares = (np.append(0, own.cumsum()) for own in (sizes, sizes**2))

        within = (values.sums(values.lowest**2) - totals**2 / sizes).cumsum() / sizes.cumsum()
        scales = _USUAL_WOBBLE * np.sqrt(np.maximum(within, 1e-4))
        usual = np.exp(-((_WOBBLES / scales[:, None]) ** 2) / 2) * _WOBBLES
        self._log_priors = np.log(usual / usual.sum(axis=1, keepdims=True) + _ANY_WOBBLE / len(_WOBBLES))

        steps, noise = _steps(values)
        unknown = values.sums(values.highest - values.lowest) / sizes  # an outage is no wobble
        variances = (noise**2 + np.maximum(unknown[:-1], unknown[1:]) ** 2)[:, None] + 2 * _WOBBLES**2
        surprise = (_STEP_FREEDOM + 1) * np.log1p(steps[:, None] ** 2 / variances / (_STEP_FREEDOM - 1))
        self._log_likelihoods = -_STEP_WEIGHT * (np.log(variances) + surprise) / 2

    def chance(self, chosen: Contrasts, falls: Floats, noise: Floats) -> Floats:
        """Of falls as large as these by wobble and by chance, which has the standard errors `noise`."""
        up_to_look = self._log_likelihoods.cumsum(axis=0)[chosen.looks - 1]
        tested = self._log_likelihoods[chosen.after.start - 1]
        posterior = softmax(self._log_priors[chosen.looks] + up_to_look - tested, axis=1)
        exposure = self._exposure(chosen.before) + self._exposure(chosen.after)
        spreads = np.sqrt(noise[:, None] ** 2 + exposure[:, None] * _WOBBLES**2)
        return np.asarray((posterior * ndtr(-falls[:, None] / spreads)).sum(axis=1))

    def _exposure(self, stretches: Stretches) -> Floats:
        """The share of one period's variance that a stretch's mean has: 1/k for k periods of one size."""
        start, stop = stretches
        squares = self._size_squares[stop] - self._size_squares[start]
        return np.asarray(squares / (self._sizes[stop] - self._sizes[start]) ** 2)


def _steps(values: Values) -> tuple[Floats, Floats]:
    """Each period's mean minus that of the one before, and its standard error."""
    series, later = values.at_worst, np.arange(1, len(values.numbers))
    steps, noise = [], []
    for part in np.array_split(later, 1 + len(later) * series.recurring // _MOST_CELLS):
        tails = np.full(len(part), TAIL)
        found = gain(series.over(Stretches(part - 1, part)), series.over(Stretches(part, part + 1)), tails)
        steps.append(found.observed)
        noise.append(_standard_errors(found, tails))
    return np.concatenate(steps), np.concatenate(noise)


def _standard_errors(found: Gain, tails: Floats) -> Floats:
    """Those of a normal error that would give the same bounds."""
    return np.asarray((found.observed - found.high) / ndtri(tails))


class Onset(NamedTuple):
    likeliest: int  # the first period that is lower
    earliest: int
    latest: int
    gradual: bool


@dataclass(frozen=True)
class Drop:
    """In the periods' own numbers."""

    before: tuple[int, ...]  # the periods that it fell from
    during: tuple[int, ...]
    onset: Onset
    seen: int  # the first period by which it was shown
    ended: int | None  # the first that was back at the earlier level


class _Alarm(NamedTuple):
    first: int
    split: int
    look: int


@dataclass(frozen=True)
class FallTest:
    """`tails` has each period's chance of a false alarm. Only a fall shown to be over `least` counts."""

    tails: Floats
    least: float = 0.0

    def sure(self, values: Values) -> list[Drop]:
        """The falls that are shown even with errors at their best. Only the last can have no end."""
        return list(self._drops(values, at_worst=False))

    def hidden(self, values: Values) -> Drop | None:
        """A fall that has not ended, if errors are at their worst."""
        if not values.has_errors:
            return None
        return next((drop for drop in self._drops(values, at_worst=True) if drop.ended is None), None)

    def is_blind(self, values: Values) -> bool:
        """Whether the latest periods are lower, on so few items that even a fall to 0 would not be shown."""
        last = _last_look(values)
        before, after = values.at_worst.over(last.before), values.at_worst.over(last.after)
        if (after.mean >= before.mean - self.least - _ROUNDING).all():
            return False
        ruined = Series(values.lowest * 0, values.groups, values.places).over(last.after)
        return not (gain(before, ruined, self._tails(values, last)).high < -self.least).any()

    def unproven(self, values: Values, large: float) -> tuple[tuple[int, ...], tuple[int, ...]] | None:
        """The earlier periods and the latest ones, if those are lower by `large`, shown or not."""
        count, last = len(values.numbers), _last_look(values)
        last = last.at((last.before.start == 0) & (last.after.start >= count // 2))
        last = last.at(np.argsort(-last.after.start))
        before = values.at_worst.over(last.before)
        found = gain(before, values.at_worst.over(last.after), np.full(len(last.shares), _SUGGESTIVE))
        lower = (found.observed <= -max(large - _ROUNDING, self.least + _ROUNDING)) & (found.high < 0)
        # A dip or an outage that is over may still pull a longer stretch down.
        latest = values.at_worst.over(Stretches.one(count - 1, count)).mean
        lower &= before.mean - latest >= -found.observed / 2
        if not lower.any():
            return None
        numbers, split = values.numbers.tolist(), last.after.start[np.argmax(lower)]
        return tuple(numbers[:split]), tuple(numbers[split:])

    def _drops(self, values: Values, *, at_worst: bool) -> Iterator[Drop]:
        """A fall that has ended is taken out, so that it neither hides nor mimics a later one."""
        since = 0
        while len(values.numbers) > 1 and (alarm := self._first_alarm(values, since, at_worst)):
            drop = self._followed(values, alarm, at_worst)
            yield drop
            if drop.ended is None:
                return
            values, since = values.at(~np.isin(values.periods, drop.during)), drop.ended

    def _tails(self, values: Values, chosen: Contrasts) -> Floats:
        return self.tails[values.numbers[chosen.looks]] * chosen.shares

    def _first_alarm(self, values: Values, since: int, at_worst: bool) -> _Alarm | None:
        """The clearest contrast of the first look that shows a fall."""
        for part in _parts(values, first_look=int(np.searchsorted(values.numbers, since))):
            tails = self._tails(values, part)
            after = (values.at_worst if at_worst else values.at_best).over(part.after)
            found = gain(values.at_worst.over(part.before), after, tails)
            if at_worst:
                # Earlier errors count at their best only among all the earlier periods. Alone, one day's
                # outage would be a perfect day, from which every later one had fallen.
                doubted = gain(values.at_best.over(part.before), after, tails)
                found = found.unless(part.before.start == 0, doubted)
            noise = _standard_errors(found, tails)
            shown = np.flatnonzero(found.high < -self.least)
            if len(shown):
                falls = -found.observed[shown] - self.least
                shown = shown[values.wobble.chance(part.at(shown), falls, noise[shown]) < tails[shown]]
            if len(shown):
                shown = shown[part.looks[shown] == part.looks[shown[0]]]
                clearest = part.at(shown[np.argmin(found.observed[shown] / noise[shown])])
                return _Alarm(int(clearest.before.start), int(clearest.after.start), int(clearest.looks))
        return None

    def _followed(self, values: Values, alarm: _Alarm, at_worst: bool) -> Drop:
        began = alarm.first + _onset(values, alarm, alarm.look + 1, at_worst).likeliest
        ended = self._recovery(values, alarm._replace(split=began), at_worst)
        stop = len(values.numbers) if ended is None else ended
        found = _onset(values, alarm, stop, at_worst)
        numbers = values.numbers[alarm.first : stop].tolist()
        return Drop(
            before=tuple(numbers[: found.likeliest]),
            during=tuple(numbers[found.likeliest :]),
            onset=Onset(
                numbers[found.likeliest], numbers[found.earliest], numbers[found.latest], found.gradual
            ),
            seen=int(values.numbers[alarm.look]),
            ended=None if ended is None else int(values.numbers[ended]),
        )

    def _recovery(self, values: Values, alarm: _Alarm, at_worst: bool) -> int | None:
        """Where a stretch begins that is clearly above the fall, and back at the level before it."""
        fallen_series = values.at_worst if at_worst else values.at_best
        for stop in range(alarm.look + 2, len(values.numbers) + 1):
            starts = _recovery_starts(alarm.look + 1, stop)
            same = np.ones(len(starts), dtype=np.intp)
            before = values.at_worst.over(Stretches(alarm.first * same, alarm.split * same))
            fallen = fallen_series.over(Stretches(alarm.split * same, starts))
            later = values.at_worst.over(Stretches(starts, stop * same))
            regained = later.mean > (before.mean - self.least + fallen.mean) / 2
            if not regained.any():
                continue
            rise = gain(later, fallen, np.full(len(starts), _RECOVERY_TAIL))
            still_lower = gain(before, later, np.full(len(starts), TAIL)).high < -self.least
            shown = np.flatnonzero(regained & (rise.high < 0) & ~still_lower)
            if len(shown):
                return int(
                    starts[shown[np.argmin(rise.observed[shown] / (rise.high - rise.observed)[shown])]]
                )
        return None


def _last_look(values: Values) -> Contrasts:
    count = len(values.numbers)
    return contrasts(count).at(contrasts(count).looks == count - 1)


def _recovery_starts(first: int, stop: int) -> Ints:
    lengths = 2 ** np.arange((stop - first).bit_length())
    return np.unique([*(first + lengths - 1), *(stop - lengths)])


def _parts(values: Values, first_look: int) -> Iterator[Contrasts]:
    """The contrasts of some whole looks at a time, so that memory is bounded."""
    count = len(values.numbers)
    every, in_a_look = contrasts(count), len(_last_look(values).shares)
    looks = max(1, _MOST_CELLS // (in_a_look * max(count, values.at_worst.recurring)))
    for look in range(max(1, first_look), count, looks):
        yield every.at(slice(*np.searchsorted(every.looks, [look, look + looks])))


def _onset(values: Values, alarm: _Alarm, stop: int, at_worst: bool) -> Onset:
    """Counted from the alarm's first period, on the periods up to `stop`."""
    before = values.at_worst.over(Stretches.one(alarm.first, alarm.split))
    after = values.at_worst.over(Stretches.one(alarm.split, alarm.look + 1))
    tail = np.array([TAIL])
    # What one item would have to vary by, for independent items to give the alarm's own interval.
    variance = _standard_errors(gain(before, after, tail), tail) ** 2 / (1 / before.size + 1 / after.size)

    counts = ((values.lowest == values.highest) | at_worst).astype(float)
    sizes = values.sums(counts)[alarm.first : stop]
    totals = values.sums(counts * values.lowest)[alarm.first : stop]
    if np.count_nonzero(sizes) < 2:
        split = alarm.split - alarm.first
        return Onset(split, 1, alarm.look - alarm.first, gradual=False)
    return _fitted_onset(totals, sizes, float(variance[0]), by=alarm.look - alarm.first)


def _fitted_onset(totals: Floats, sizes: Floats, variance: float, by: int) -> Onset:
    """By least squares, for a step and for a steady decline.

    From each period's total and size, and one item's variance. The fall was seen in the period `by`.
    """
    since = np.arange(len(sizes)) - np.arange(by)[:, None]  # a row for each start, from period 1 on
    errors = totals - sizes * totals.sum() / sizes.sum()
    steps = _explained((since > 0).astype(float), errors, sizes)
    declines = _explained(np.maximum(since, 0).astype(float), errors, sizes)

    # Periods that scatter more than their items explain leave the start less sure.
    filled = sizes > 0
    unexplained = (errors[filled] ** 2 / sizes[filled]).sum() - max(steps.max(), declines.max())
    variance = max(variance, unexplained / max(1, filled.sum() - 3))

    gradual = bool(declines.max() > steps.max() + _CLEARLY * variance)
    either = np.maximum(steps, declines)
    plausible = np.flatnonzero(either >= either.max() - _PLAUSIBLE * variance) + 1
    likeliest = int(np.argmax(declines if gradual else steps)) + 1
    return Onset(likeliest, int(plausible[0]), int(plausible[-1]), gradual)


def _explained(shapes: Floats, errors: Floats, sizes: Floats) -> Floats:
    """The sum of squares that each row explains as a fall."""
    centred = shapes - (shapes @ sizes / sizes.sum())[:, None]
    return np.asarray(np.minimum(centred @ errors, 0) ** 2 / np.maximum(centred**2 @ sizes, 1e-12))


class Shift(NamedTuple):
    """The later periods' mean minus the earlier ones'. The interval has errors at their worst and best."""

    low: float
    high: float
    paired: bool  # whether it is of the groups that both have


def shift(values: Values, before: tuple[int, ...], after: tuple[int, ...]) -> Shift:
    own = values.at(np.isin(values.periods, (*before, *after)))
    earlier, later = Stretches.one(0, len(before)), Stretches.one(len(before), len(own.numbers))
    tail = np.array([TAIL])
    paired = gain(own.at_worst.over(earlier), own.at_best.over(later), tail).paired[0]
    method = paired_gain if paired else independent_gain
    up = method(own.at_worst.over(earlier), own.at_best.over(later), tail)
    down = method(own.at_worst.over(later), own.at_best.over(earlier), tail)
    return Shift(-float(down.high[0]), float(up.high[0]), bool(paired))
