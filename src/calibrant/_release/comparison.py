"""The differences between two runs' tables of scores, and which of them are regressions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import computed_field

from calibrant._json import Hidden, Model, Omittable
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, ScoreTable, with_copies_joined
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Floats, Ints
from calibrant._stats.differences import PairedMean, SampleMean, UnpairedMean, chance_of_mix
from calibrant._stats.figure import TAIL, Figure

LARGE_DROP = 0.1  # of a figure's range. A drop of this size is no pass, even where chance could explain it.

# The one-sided chances of a false alarm. With the pass rate's 2.5% they add up to 5% (Bonferroni).
_FOR_OVERALL, _FOR_CRITERIA, _FOR_SLICES = 0.01, 0.01, 0.005
# A criterion may apply to a handful of items, so its large drop must also be this unlikely to be chance.
_SUGGESTIVE = 0.1
_FOR_MIX = 0.01
_LEAST_MOVE = 0.05  # the share of the items that would have to change slice for two mixes to be the same

DropFinding = Literal[
    "regression",
    "past_max_drop",
    "open",
    "too_few",
    "large_drop",
    "not_ruled_out",
    "tolerated",
    "possible",
    "improvement",
]
FAILING = ("regression", "past_max_drop")
HOLDING = ("open", "too_few", "large_drop", "not_ruled_out")

MeanChange = PairedMean | UnpairedMean


@dataclass(frozen=True, kw_only=True)
class Difference(Figure):
    """New minus base, over the pairs to which the figure applies in both runs, or over unpaired items."""

    base: float | None
    new: float | None
    pairs: int
    errors: int
    not_applicable: int
    finding: DropFinding | None = None
    gated: bool  # false for a criterion that cannot move the verdict
    items: Omittable[dict[str, int] | None] = None  # unpaired: those that it applies to in `base` and `new`
    ends: Hidden[tuple[float, float]]  # the worst score and the best


@dataclass(frozen=True)
class Differences(Model):
    pass_rate: Difference
    overall: Difference
    criteria: dict[str, Difference]

    def named(self) -> Iterator[tuple[str, Difference]]:
        yield from ((PASS_RATE, self.pass_rate), (OVERALL, self.overall))
        for name, difference in self.criteria.items():
            yield CRITERIA + name, difference

    def shows(self, *findings: str) -> bool:
        return any(own.gated and own.finding in findings for _, own in self.named())


@dataclass(frozen=True)
class Mix(Model):
    """The slices of one column, where their shares differ between unpaired runs."""

    shares: dict[str, dict[str, float]]  # value -> its share of `base` and of `new`
    same_mix: Differences  # with each slice weighing the same in both

    @computed_field
    @property
    def hides_a_drop(self) -> bool:
        return self.same_mix.shows(*FAILING, *HOLDING)


@dataclass(frozen=True)
class Limits:
    """What the user says of a drop, in shares of a figure's range."""

    max_drop: float | None = None
    tolerance: float | None = None


@dataclass(frozen=True)
class Tables:
    """Two runs with the same figures. Where they are paired, a row is the same item in both."""

    base: ScoreTable
    new: ScoreTable
    paired: bool
    base_weights: Floats | None = None
    new_weights: Floats | None = None

    def at(self, base_rows: Ints, new_rows: Ints) -> "Tables":
        return Tables(self.base.at(base_rows), self.new.at(new_rows), self.paired)

    def rows_by(self, column: str) -> dict[str, tuple[Ints, Ints]]:
        """Each slice's rows in the two runs. A pair is in the slice that the new run gives it."""
        after = self.new.rows_by(column)
        before = after if self.paired else self.base.rows_by(column)
        none = np.zeros(0, dtype=np.intp)
        return {name: (before.get(name, none), after.get(name, none)) for name in sorted({*before, *after})}

    def change(self, before: Floats, after: Floats) -> MeanChange:
        """Of a value for each row of the two runs. NaN is left out."""
        if self.paired:
            rows = ~np.isnan(after - before)
            return PairedMean.of((after - before)[rows], self._units[rows])
        return UnpairedMean(
            SampleMean.of(before, self.base.units, self.base_weights),
            SampleMean.of(after, self.new.units, self.new_weights),
        )

    @cached_property
    def _units(self) -> Ints:
        """Either run may name the group. A pair is a copy only if both of its texts are."""
        groups = np.where(self.new.groups == self.new.keys, self.base.groups, self.new.groups)
        return with_copies_joined(groups, 31 * self.base.texts + self.new.texts)


def whole_differences(tables: Tables, limits: Limits) -> Differences:
    criteria = _gated_figures(tables) - 2
    return _differences(
        tables,
        pass_rate=_DropTest(TAIL, limits, "headline"),
        overall=_DropTest(_FOR_OVERALL, limits, "headline"),
        criterion=_DropTest(_FOR_CRITERIA / max(1, criteria), limits, "criterion"),
    )


def slice_differences(tables: Tables, limits: Limits) -> dict[str, dict[str, Differences]]:
    """These have their own chance of a false alarm, so slicing leaves the whole run's tests alone."""
    rows = {column: tables.rows_by(column) for column in tables.new.slices}
    figures = _gated_figures(tables) * sum(map(len, rows.values()))
    test = _DropTest(_FOR_SLICES / max(1, figures), replace(limits, max_drop=None), "slice")
    return {
        column: {name: _differences(tables.at(*own), test, test, test) for name, own in slices.items()}
        for column, slices in rows.items()
    }


def moved_mix(tables: Tables, column: str, limits: Limits) -> Mix | None:
    """Of unpaired runs. None unless the shares differ by more than a little, and than chance explains."""
    base, new, slices = tables.base, tables.new, tables.rows_by(column)
    was = np.array([len(before) for before, _ in slices.values()]) / len(base)
    now = np.array([len(after) for _, after in slices.values()]) / len(new)
    if np.abs(now - was).sum() / 2 < _LEAST_MOVE:
        return None
    if chance_of_mix(was * _independent_items(base), now * _independent_items(new)) >= _FOR_MIX:
        return None
    shares = {name: {"base": old, "new": own} for name, old, own in zip(slices, was, now, strict=True)}

    # Mantel and Haenszel's weights, which are 0 for a slice that only one run has.
    base_weights, new_weights = np.zeros(len(base)), np.zeros(len(new))
    for before, after in slices.values():
        base_weights[before] = len(after) / (len(before) + len(after))
        new_weights[after] = len(before) / (len(before) + len(after))
    before, after = np.flatnonzero(base_weights), np.flatnonzero(new_weights)
    weighted = Tables(base.at(before), new.at(after), False, base_weights[before], new_weights[after])
    return Mix(shares, whole_differences(weighted, limits))


def _independent_items(table: ScoreTable) -> float:
    """How many the run is worth if each group lies in one slice."""
    sizes = np.unique(table.units, return_counts=True)[1]
    return len(table) ** 2 / float(sizes @ sizes)


def _gated_figures(tables: Tables) -> int:
    return sum(scores.gated for scores in tables.new.figures.values())


@dataclass(frozen=True)
class _DropTest:
    """How a drop is told from noise. `tail` is the one-sided chance of a false alarm."""

    tail: float
    limits: Limits
    scope: Literal["headline", "criterion", "slice"]

    def finding(self, worst: MeanChange, best: MeanChange, ruin: MeanChange | None) -> DropFinding | None:
        """From the changes with errors at their worst, at their best, and had every item fallen to 0."""
        if failure := self._failure(best):
            return failure
        if self._failure(worst):
            return "open"
        if self.limits.tolerance is not None:
            # A pass needs this of every figure, so their number calls for no correction.
            if worst.cautious_low() >= -self.limits.tolerance:
                if best.high() < 0:
                    return "tolerated"
            elif self.scope != "slice" or worst.high(self.tail) < 0:
                return "not_ruled_out"
        elif self.limits.max_drop is None:
            if ruin and worst.observed < -TOLERANCE and not self._failure(ruin):
                return "too_few"
            if self._is_large(worst):
                return "large_drop" if self._is_large(best) else "open"
        if best.high() < 0:
            return "possible"
        return "improvement" if worst.low(self.tail) > 0 else None

    def _failure(self, change: MeanChange) -> DropFinding | None:
        if change.high(self.tail) < -(self.limits.tolerance or 0):
            return "regression"
        past = self.limits.max_drop is not None and change.observed < -self.limits.max_drop - TOLERANCE
        return "past_max_drop" if past else None

    def _is_large(self, change: MeanChange) -> bool:
        if self.scope == "slice" or change.observed > -LARGE_DROP + TOLERANCE:
            return False
        return self.scope == "headline" or change.high(_SUGGESTIVE) < 0


def _differences(
    tables: Tables, pass_rate: _DropTest, overall: _DropTest, criterion: _DropTest
) -> Differences:
    names = [name for name in tables.new.figures if name.startswith(CRITERIA)]
    criteria = {name.removeprefix(CRITERIA): _difference(tables, name, criterion) for name in names}
    return Differences(
        _difference(tables, PASS_RATE, pass_rate), _difference(tables, OVERALL, overall), criteria
    )


def _difference(tables: Tables, figure: str, test: _DropTest) -> Difference:
    counted = _counted(tables, figure)
    if not (counted.pairs or (counted.items and all(counted.items.values()))):
        return counted
    before, after = tables.base.figures[figure], tables.new.figures[figure]
    worst = tables.change(before.best, after.worst)
    best = tables.change(before.worst, after.best) if counted.errors else worst
    ruin = None
    if test.scope == "headline":
        # Pairs are asked whether any change at all could be shown, and samples whether a fall to 0 could.
        ruin = tables.change(before.best * 0 + 1 if tables.paired else before.best, after.worst * 0)
    lowest = worst.low() if test.limits.tolerance is None else worst.cautious_low()
    low, high = sorted((after.width * lowest, after.width * best.high()))
    bounded = replace(counted, low=low, high=high, finding=test.finding(worst, best, ruin))
    if counted.base is None or counted.new is None:
        return replace(bounded, note="errors leave nothing to compare")
    return replace(bounded, value=counted.new - counted.base, note=None)


def _counted(tables: Tables, figure: str) -> Difference:
    """The two runs' plain figures and the counts behind them, with no difference yet."""
    before, after = tables.base.figures[figure], tables.new.figures[figure]
    if tables.paired:
        both, known = before.applies & after.applies, before.counted & after.counted
        base, new = before.at(known).mean(), after.at(known).mean()
        pairs, items = int(both.sum()), None
        errors, skipped = (both & (before.errors | after.errors)).sum(), (~both).sum()
    else:
        base, new = before.mean(tables.base_weights), after.mean(tables.new_weights)
        pairs, items = 0, {"base": int(before.applies.sum()), "new": int(after.applies.sum())}
        errors = before.errors.sum() + after.errors.sum()
        skipped = (~before.applies).sum() + (~after.applies).sum()
    return Difference(
        value=None,
        low=None,
        high=None,
        note="it does not apply in both runs",
        base=base,
        new=new,
        pairs=pairs,
        errors=int(errors),
        not_applicable=int(skipped),
        gated=after.gated,
        items=items,
        ends=after.ends,
    )
