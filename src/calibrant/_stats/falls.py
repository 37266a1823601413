"""The falls in one figure's series: where each began, and whether it has ended.

A fall must be more than the number of items explains, and more than the series' wobble does. The wobble is
how far the true level moves from one period to the next: Monday's traffic is not Tuesday's, so with enough
items every poor day would otherwise be a fall.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from calibrant._stats.design import Floats, Ints, Mask
from calibrant._stats.figure import ALPHA
from calibrant._stats.series import Contrasts, Gain, Series, Stretches, contrasts, gain

_RISE_TAIL = 0.001  # a fall that is wrongly taken to have ended is found again in the periods after
_ROUNDING = 1e-9
_MOST_CELLS = 500_000  # in one array of groups by stretches
_SUGGESTIVE = 0.2  # a large fall on a handful of items must also be this unlikely to be chance

# The standard deviations of the wobble that are tried, in shares of the range.
_WOBBLES = np.geomspace(0.0005, 0.3, 40)
# Before the series says otherwise, these are about equally likely up to this share of the items' own
# standard deviation, which is 13 points where 80% pass. Larger ones are ever less so.
_WIDE_WOBBLE = 1 / 3
_STEP_FREEDOM = 5  # steps have Student's tails, so that one real change is not taken for wobble
_STEP_WEIGHT = 0.8  # neighbouring steps share a period, so each is less than one observation

# Twice the log likelihood ratio that bounds a 95% set for a change point (Siegmund, 1988).
_PLAUSIBLE = -2 * np.log(1 - np.sqrt(1 - ALPHA))
_CLEARLY = 4.0  # by which a decline must fit better than a step to be named


class Split(NamedTuple):
    """A fall's periods, by their own numbers."""

    before: list[int]  # those that it fell from
    during: list[int]


class Drop(NamedTuple):
    periods: Split
    began_between: list[int]
    gradual: bool
    seen: int  # the first period by which it was shown
    ended: int | None  # the first that was back at the earlier level


@dataclass(frozen=True)
class FallTest:
    """On each item's value from 0 to 1 at its lowest and highest, which differ only for an error."""

    lowest: Floats
    highest: Floats
    groups: Ints
    periods: Ints  # numbered over the whole series, so some numbers may be missing
    tails: Floats  # each period's chance of a false alarm
    least: float = 0.0  # only a fall that is shown to be over this counts
    cautious: bool = False  # errors are taken to add to a fall, and not to lessen it

    def at(self, rows: Mask) -> "FallTest":
        columns = {name: getattr(self, name)[rows] for name in ("lowest", "highest", "groups", "periods")}
        return self if rows.all() else replace(self, **columns)

    def without(self, periods: list[int]) -> "FallTest":
        return self.at(~np.isin(self.periods, periods))

    @cached_property
    def _numbers(self) -> Ints:
        """The periods that have items. The private methods count only these."""
        return np.flatnonzero(np.bincount(self.periods))

    @cached_property
    def _places(self) -> Ints:
        return np.searchsorted(self._numbers, self.periods)

    def _sums(self, terms: Floats | None = None) -> Floats:
        """For each period. With no terms, its number of items."""
        return np.bincount(self._places, terms).astype(float)

    @cached_property
    def at_worst(self) -> Series:
        return Series(self.lowest, self.groups, self._places)

    @cached_property
    def at_best(self) -> Series:
        if np.array_equal(self.lowest, self.highest):
            return self.at_worst
        return Series(self.highest, self.groups, self._places)

    @cached_property
    def drops(self) -> list[Drop]:
        """Only the last can have no end. One that has is taken out, so that it hides and mimics no other."""
        drops: list[Drop] = []
        test = self
        since: int | None = 0
        while since is not None and (alarm := test._first_alarm(since)):
            drops.append(test._followed(*alarm))
            test, since = test.without(drops[-1].periods.during), drops[-1].ended
        return drops

    @property
    def standing(self) -> Drop | None:
        return next((drop for drop in self.drops if drop.ended is None), None)

    @property
    def suspected(self) -> Split | None:
        """A fall that stands, or else one that would if the wobble were known to have its likeliest size."""
        return self.standing.periods if self.standing else self.unproven()

    def is_blind(self) -> bool:
        """Whether the latest periods are lower, on so few items that even a fall to 0 would not be shown."""
        first, split, stop, _ = last = contrasts(len(self._numbers) - 1)
        before, after = self.at_worst.over(first, split), self.at_worst.over(split, stop)
        if (after.items.mean >= before.items.mean - self.least - _ROUNDING).all():
            return False
        ruined = Series(self.lowest * 0, self.groups, self._places).over(split, stop)
        return not (gain(before, ruined, self._tails(last)).high < -self.least).any()

    def unproven(self, large: float | None = None) -> Split | None:
        """The earlier periods and the latest ones, if those are lower, though no fall is shown.

        They are lower by `large`. Or with no `large`, by more than chance and the likeliest wobble explain.
        """
        ended = [period for drop in self.drops for period in drop.periods.during]
        return self.without(ended)._lower_lately(large)

    def _lower_lately(self, large: float | None) -> Split | None:
        count = len(self._numbers)
        if count < 2:
            return None
        first, split, stop, _ = last = contrasts(count - 1)
        tails = _SUGGESTIVE if large else self._tails(last)
        found = self._gain(last, self.at_worst.over(split, stop), tails)
        if large:
            lower = (found.observed <= -max(large - _ROUNDING, self.least + _ROUNDING)) & (found.high < 0)
            lower &= (first == 0) & (split >= count // 2)
        else:
            weights, chances = self._wobble(last, found, self.least)
            median = np.argmax(weights.cumsum(axis=1) >= 0.5, axis=1)
            lower = (found.high < -self.least) & (chances[np.arange(len(median)), median] < tails)
        # A dip or an outage that is over may still pull a longer stretch down.
        lower &= self._gain(last, self.at_worst.over(count - 1, count), tails).observed <= found.observed / 2
        if not lower.any():
            return None
        latest = np.argmax(split * lower)
        numbers = self._numbers.tolist()
        return Split(numbers[first[latest] : split[latest]], numbers[split[latest] :])

    def _tails(self, chosen: Contrasts) -> Floats:
        return self.tails[self._numbers[chosen.stop - 1]] * chosen.shares

    def _gain(self, chosen: Contrasts, after: Stretches, tails: Floats | float) -> Gain:
        """Against each contrast's earlier stretch."""
        found = gain(self.at_worst.over(chosen.first, chosen.split), after, tails)
        if not self.cautious:
            return found
        # Earlier errors count at their best only among all the earlier periods. Alone, one day's outage would
        # be a perfect day, from which every later one had fallen.
        return found.unless(
            chosen.first == 0, gain(self.at_best.over(chosen.first, chosen.split), after, tails)
        )

    @property
    def _fallen(self) -> Series:
        return self.at_worst if self.cautious else self.at_best

    def _parts(self, start: int, stretches_each: int) -> list[Ints]:
        """The periods from `start` on, so few at a time that memory is bounded."""
        count = len(self._numbers)
        size = max(1, _MOST_CELLS // (stretches_each * max(count, self.at_worst.recurring)))
        return np.split(np.arange(start, count), range(size, count - start, size))

    def _first_alarm(self, since: int) -> tuple[int, int, int] | None:
        """The clearest contrast of the first look, at the period `since` or later, that shows a fall."""
        count = len(self._numbers)
        if count < 2:
            return None
        start = max(1, int(np.searchsorted(self._numbers, since)))
        for looks in self._parts(start, len(contrasts(count - 1).shares)):
            first, split, stop, _ = part = contrasts(*looks.tolist())
            tails = self._tails(part)
            found = self._gain(part, self._fallen.over(split, stop), tails)
            shown = found.high < -self.least
            if shown.any():
                weights, chances = self._wobble(part, found, self.least)
                shown &= (weights * chances).sum(axis=1) < tails
            if shown.any():
                clearest = np.lexsort((found.observed / found.error, stop, ~shown))[0]
                return int(first[clearest]), int(split[clearest]), int(stop[clearest])
        return None

    def _wobble(self, chosen: Contrasts, found: Gain, least: float = 0.0) -> tuple[Floats, Floats]:
        """For each contrast and each size of wobble: how likely that size is, and then so large a fall.

        Each period's level has a normal error of its own. Its size has a posterior distribution, from the
        steps up to the look but for the one that is tested. So a short series is not taken to be steady.
        """
        first, split, stop, _ = chosen
        sizes = self._sums()
        within = (self._sums(self.lowest**2) - self._sums(self.lowest) ** 2 / sizes).cumsum() / sizes.cumsum()
        wide = _WIDE_WOBBLE * np.sqrt(np.maximum(within[stop - 1], 1e-4))
        log_priors = -np.log1p((_WOBBLES / wide[:, None]) ** 4)
        steps = self._step_likelihoods
        weights = softmax(log_priors + steps.cumsum(axis=0)[stop - 2] - steps[split - 1], axis=1)

        # The mean of k periods of one size has 1/k of the variance of one.
        items, squares = (np.append(0, own.cumsum()) for own in (sizes, sizes**2))
        before = (squares[split] - squares[first]) / (items[split] - items[first]) ** 2
        after = (squares[stop] - squares[split]) / (items[stop] - items[split]) ** 2
        spreads = np.sqrt(found.error[:, None] ** 2 + (before + after)[:, None] * _WOBBLES**2)
        return weights, ndtr((found.observed + least)[:, None] / spreads)

    @cached_property
    def _step_likelihoods(self) -> Floats:
        """The log likelihood of each step from one period to the next, for each size of wobble."""
        over = self.at_worst.over
        parts = [gain(over(own - 1, own), over(own, own + 1)) for own in self._parts(1, 1)]
        steps, _, errors, _ = np.concatenate(parts, axis=1)
        unknown = self._sums(self.highest - self.lowest) / self._sums()  # an outage is no wobble
        variances = (errors**2 + np.maximum(unknown[:-1], unknown[1:]) ** 2)[:, None] + 2 * _WOBBLES**2
        surprise = (_STEP_FREEDOM + 1) * np.log1p(steps[:, None] ** 2 / variances / (_STEP_FREEDOM - 1))
        return np.asarray(-_STEP_WEIGHT * (np.log(variances) + surprise) / 2)

    def _followed(self, first: int, split: int, stop: int) -> Drop:
        """The fall that a contrast has shown, with its start and any end."""
        before, after = self.at_worst.over(first, split), self.at_worst.over(split, stop)
        # What one item would have to vary by, for independent items to give the contrast's own interval.
        variance = (gain(before, after).error ** 2 / (1 / before.items.size + 1 / after.items.size)).item()
        known = ((self.lowest == self.highest) | self.cautious).astype(float)
        totals, sizes = self._sums(known * self.lowest), self._sums(known)

        def onset(end: int) -> tuple[int, int, int, bool]:
            if np.count_nonzero(sizes[first:end]) < 2:
                return split - first, 1, stop - first - 1, False
            return _fitted_onset(totals[first:end], sizes[first:end], variance, by=stop - first - 1)

        # A recent stretch is the clearest to fall from when it was lucky, and would then overstate the fall.
        since = first if first and self._rose(self.at_worst, 0, np.array([first]), split)[0].item() else 0
        end = self._recovery(since, first + onset(stop)[0], stop)
        began, earliest, latest, gradual = onset(end or len(sizes))
        numbers = self._numbers.tolist()
        periods = Split(numbers[since : first + began], numbers[first + began : end])
        between = [numbers[first + earliest], numbers[first + latest]]
        return Drop(periods, between, gradual, numbers[stop - 1], None if end is None else numbers[end])

    def _recovery(self, first: int, began: int, earliest: int) -> int | None:
        """The start of a stretch that is back at the old level, and rose beyond chance and wobble."""
        before = self.at_worst.over(first, began)
        for stop in range(earliest + 1, len(self._numbers) + 1):
            lengths = 2 ** np.arange((stop - earliest).bit_length())
            starts = np.unique([*(earliest + lengths - 1), *(stop - lengths)])
            fallen, later = self._fallen.over(began, starts), self.at_worst.over(starts, stop)
            back = later.items.mean > (before.items.mean - self.least + fallen.items.mean) / 2
            if not back.any():
                continue
            rose, clearness = self._rose(self._fallen, began, starts, stop)
            back &= rose & (gain(before, later).high >= -self.least)
            if back.any():
                return int(starts[back][np.argmax(clearness[back])])
        return None

    def _rose(self, earlier: Series, first: int, splits: Ints, stop: int) -> tuple[Mask, Floats]:
        """Whether the level rose at each split by more than chance and wobble explain, and how clearly."""
        found = gain(self.at_worst.over(splits, stop), earlier.over(first, splits), _RISE_TAIL)
        same = np.ones_like(splits)
        weights, chances = self._wobble(Contrasts(first * same, splits, stop * same, np.zeros(0)), found)
        rose = (found.high < 0) & ((weights * chances).sum(axis=1) < _RISE_TAIL)
        return rose, -found.observed / found.error


def _fitted_onset(totals: Floats, sizes: Floats, variance: float, by: int) -> tuple[int, int, int, bool]:
    """The likeliest, earliest and latest start, and whether a steady decline fits better than a step.

    By least squares, from each period's total and size, and one item's variance. It was seen in period `by`.
    """
    since = np.arange(len(sizes)) - np.arange(by)[:, None]  # a row for each start, from period 1 on
    errors = totals - sizes * totals.sum() / sizes.sum()
    shapes = np.array([since > 0, np.maximum(since, 0)], dtype=float)
    shapes -= (shapes @ sizes / sizes.sum())[..., None]
    steps, declines = explained = np.minimum(shapes @ errors, 0) ** 2 / np.maximum(shapes**2 @ sizes, 1e-12)

    # Periods that scatter more than their items explain leave the start less sure.
    filled = sizes > 0
    unexplained = (errors[filled] ** 2 / sizes[filled]).sum() - explained.max()
    variance = max(variance, unexplained / max(1, filled.sum() - 3))

    gradual = bool(declines.max() > steps.max() + _CLEARLY * variance)
    plausible = np.flatnonzero(explained.max(axis=0) >= explained.max() - _PLAUSIBLE * variance) + 1
    return int(np.argmax(declines if gradual else steps)) + 1, int(plausible[0]), int(plausible[-1]), gradual
