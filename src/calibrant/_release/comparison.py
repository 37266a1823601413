"""The differences between two runs' tables of scores, and which of them are regressions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from pydantic import computed_field
from scipy.special import chdtrc

from calibrant._json import Hidden, Model, Omittable
from calibrant._results.summary import in_order, slice_label
from calibrant._results.table import CRITERIA, OVERALL, PASS_RATE, ScoreTable, spoken, with_copies_joined
from calibrant._scale import TOLERANCE
from calibrant._stats.design import Floats, Ints
from calibrant._stats.differences import PairedMean, UnpairedMean
from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.intervals import Moments

LARGE_DROP = 0.1  # of a figure's range. A drop of this size is no pass, even where chance could explain it.

# The one-sided chances of a false alarm. With the pass rate's 2.5% they add up to 5% (Bonferroni).
_FOR_OVERALL, _FOR_CRITERIA, _FOR_SLICES = 0.01, 0.01, 0.005
# A criterion or a slice may have a handful of items, so its large drop must also be this unlikely to be
# chance. The slices share theirs.
_SUGGESTIVE_IN_CRITERION, _SUGGESTIVE_IN_SLICES = 0.1, 0.05
_FOR_MIX = 0.01
_LEAST_MOVE = 0.05  # the share of the items that would have to change slice for two mixes to be the same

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
    finding: str | None  # one of `FAILING` or `HOLDING`, or `tolerated`, `possible` or `improvement`
    gated: bool  # false for a criterion that cannot move the verdict
    items: Omittable[dict[str, int] | None] = None  # unpaired: those that it applies to in `base` and `new`
    ends: Hidden[tuple[float, float]]  # the worst score and the best


@dataclass(frozen=True)
class Differences(Model):
    pass_rate: Difference
    overall: Difference
    criteria: dict[str, Difference]

    @staticmethod
    def of(figures: Mapping[str, Difference]) -> "Differences":
        criteria = {spoken(name): own for name, own in figures.items() if name.startswith(CRITERIA)}
        return Differences(figures[PASS_RATE], figures[OVERALL], criteria)

    @property
    def figures(self) -> dict[str, Difference]:
        """By the names that they have in a table of scores."""
        criteria = {CRITERIA + name: own for name, own in self.criteria.items()}
        return {PASS_RATE: self.pass_rate, OVERALL: self.overall, **criteria}

    def shows(self, *findings: str) -> bool:
        return any(own.gated and own.finding in findings for own in self.figures.values())


class Row(NamedTuple):
    """One figure's difference, in the whole run, in a slice, or at the same mix of a column's slices."""

    figure: str
    difference: Difference
    column: str | None = None
    slice: str | None = None

    @property
    def values(self) -> dict[str, Any]:
        return {"figure": self.figure, "column": self.column, "slice": self.slice} | self.difference.to_dict()

    @property
    def standing(self) -> tuple[int, bool, bool, float]:
        """To sort by: the whole run, the mixes, then the slices with the gravest and largest drop first."""
        own = self.difference
        if self.slice is None:
            return int(self.column is not None), False, False, 0.0
        finding = own.finding if own.gated else None
        gain = (own.value or 0.0) / (own.ends[1] - own.ends[0])
        return 2, finding not in FAILING, finding not in HOLDING, gain

    @property
    def place(self) -> str:
        """Words that follow the figure's name."""
        if self.slice is not None:
            return f" where {self.column} is {slice_label(self.slice)}"
        return f" at the same mix of {self.column}" if self.column else ""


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
class Tables:
    """Two runs with the same figures. Where they are paired, a row is the same item in both."""

    base: ScoreTable
    new: ScoreTable
    paired: bool
    max_drop: float | None = None  # both in shares of a figure's range
    tolerance: float | None = None
    weights: tuple[Floats, Floats] | None = None  # of the rows of unpaired runs

    def at(self, base_rows: Ints, new_rows: Ints) -> "Tables":
        return replace(self, base=self.base.at(base_rows), new=self.new.at(new_rows))

    def rows_by(self, column: str) -> dict[str, tuple[Ints, Ints]]:
        """Each slice's rows in the two runs. A pair is in the slice that the new run gives it."""
        after = self.new.rows_by(column)
        before = after if self.paired else self.base.rows_by(column)
        none = np.zeros(0, dtype=np.intp)
        return {name: (before.get(name, none), after.get(name, none)) for name in in_order({*before, *after})}

    def change(self, before: Floats, after: Floats) -> MeanChange:
        """Of a value for each row of the two runs. NaN is left out."""
        if self.paired:
            rows = ~np.isnan(after - before)
            return PairedMean.of((after - before)[rows], self.units[rows])
        means = []
        for values, table, weights in zip((before, after), (self.base, self.new), self.weighed, strict=True):
            rows = ~np.isnan(values)
            means.append(Moments.of_rows(values[rows], table.units[rows], weights[rows]))
        return UnpairedMean(*means)

    @property
    def weighed(self) -> tuple[Floats, Floats]:
        return self.weights or (np.ones(len(self.base)), np.ones(len(self.new)))

    @cached_property
    def units(self) -> Ints:
        """Either run may name the group. A pair is a copy only if both of its texts are."""
        groups = np.where(self.new.groups == self.new.keys, self.base.groups, self.new.groups)
        return with_copies_joined(groups, 31 * self.base.texts + self.new.texts)

    def differences(self, in_slice: "_DropTest | None" = None) -> Differences:
        """Each figure of a whole run has a test of its own, and those of slices share one."""
        criterion = _DropTest(self, _FOR_CRITERIA / max(1, self._gated_figures - 2), _SUGGESTIVE_IN_CRITERION)
        own = {PASS_RATE: _DropTest(self, TAIL), OVERALL: _DropTest(self, _FOR_OVERALL)}
        tests = {name: in_slice or own.get(name, criterion) for name in self.new.figures}
        return Differences.of({name: _difference(self, name, test) for name, test in tests.items()})

    def slice_differences(self) -> dict[str, dict[str, Differences]]:
        """These have their own chance of a false alarm, so slicing leaves the other tests alone."""
        rows = {column: self.rows_by(column) for column in self.new.slices}
        figures = max(1, self._gated_figures * sum(map(len, rows.values())))
        test = _DropTest(self, _FOR_SLICES / figures, _SUGGESTIVE_IN_SLICES / figures, in_slice=True)
        return {
            column: {name: self.at(*own).differences(test) for name, own in slices.items()}
            for column, slices in rows.items()
        }

    def moved_mix(self, column: str) -> Mix | None:
        """Of unpaired runs whose shares differ by more than a little, and than chance explains."""
        base, new, slices = self.base, self.new, self.rows_by(column)
        counts = np.array([(len(before), len(after)) for before, after in slices.values()])
        shares = counts / counts.sum(axis=0)
        if np.abs(np.diff(shares)).sum() / 2 < _LEAST_MOVE:
            return None
        # Pearson's test that the runs have the same shares.
        units = shares * (_independent_items(base), _independent_items(new))
        expected = np.outer(units.sum(axis=1), units.sum(axis=0)) / units.sum()
        if chdtrc(len(units) - 1, ((units - expected) ** 2 / expected).sum()) >= _FOR_MIX:
            return None

        # Mantel and Haenszel's weights, which are 0 for a slice that only one run has.
        base_weights, new_weights = np.zeros(len(base)), np.zeros(len(new))
        for before, after in slices.values():
            base_weights[before] = len(after) / (len(before) + len(after))
            new_weights[after] = len(before) / (len(before) + len(after))
        before, after = np.flatnonzero(base_weights), np.flatnonzero(new_weights)
        weighted = replace(self.at(before, after), weights=(base_weights[before], new_weights[after]))
        named = {name: {"base": was, "new": now} for name, (was, now) in zip(slices, shares, strict=True)}
        return Mix(named, weighted.differences())

    @property
    def _gated_figures(self) -> int:
        return sum(scores.gated for scores in self.new.figures.values())


def _independent_items(table: ScoreTable) -> float:
    """How many the run is worth if each group lies in one slice."""
    sizes = np.unique(table.units, return_counts=True)[1]
    return len(table) ** 2 / float(sizes @ sizes)


@dataclass(frozen=True)
class _DropTest:
    """How a drop is told from noise. `tail` is the one-sided chance of a false alarm."""

    tables: Tables  # for the limits that the user set
    tail: float
    suggestive: float | None = None  # None for the whole run's pass rate and `overall`
    in_slice: bool = False

    def finding(self, worst: MeanChange, best: MeanChange, ruin: MeanChange | None) -> str | None:
        """From the changes with errors at their worst, at their best, and had every item fallen to 0."""
        if failure := self._failure(best):
            return failure
        if self._failure(worst):
            return "open"
        if self.tables.tolerance is not None:
            # A pass needs this of every figure, so their number calls for no correction.
            if worst.cautious_low() >= -self.tables.tolerance:
                if best.high() < 0:
                    return "tolerated"
            elif not self.in_slice or worst.high(self.tail) < 0:
                return "not_ruled_out"
        elif self.tables.max_drop is None:
            if ruin and worst.observed < -TOLERANCE and not self._failure(ruin):
                return "too_few"
            if self._is_large(worst):
                return "large_drop" if self._is_large(best) else "open"
        if best.high() < 0:
            return "possible"
        return "improvement" if worst.low(self.tail) > 0 else None

    def _failure(self, change: MeanChange) -> str | None:
        if change.high(self.tail) < -(self.tables.tolerance or 0):
            return "regression"
        if self.tables.max_drop is None or self.in_slice:
            return None
        return "past_max_drop" if change.observed < -self.tables.max_drop - TOLERANCE else None

    def _is_large(self, change: MeanChange) -> bool:
        large = change.observed <= -LARGE_DROP + TOLERANCE
        return bool(large and (self.suggestive is None or change.high(self.suggestive) < 0))


def _difference(tables: Tables, figure: str, test: _DropTest) -> Difference:
    before, after = tables.base.figures[figure], tables.new.figures[figure]
    if tables.paired:
        both, known = before.applies & after.applies, before.counted & after.counted
        base, new = before.mean(known), after.mean(known)
        pairs, items = int(both.sum()), None
        errors, skipped = both & (before.errors | after.errors), ~both
    else:
        base, new = before.mean(tables.weighed[0]), after.mean(tables.weighed[1])
        pairs, items = 0, {"base": int(before.applies.sum()), "new": int(after.applies.sum())}
        errors, skipped = np.append(before.errors, after.errors), ~np.append(before.applies, after.applies)

    value = low = high = finding = None
    note: str | None = "it does not apply in both runs"
    if pairs or (items and all(items.values())):
        worst = tables.change(before.best, after.worst)
        best = tables.change(before.worst, after.best) if errors.any() else worst
        ruin = None
        if test.suggestive is None:
            # Pairs are asked whether any change at all could be shown, and samples whether a fall to 0 could.
            ruin = tables.change(before.best * 0 + 1 if tables.paired else before.best, after.worst * 0)
        finding = test.finding(worst, best, ruin)
        lowest = worst.low() if tables.tolerance is None else worst.cautious_low()
        low, high = after.span(lowest, best.high())
        value = None if base is None or new is None else new - base
        note = "errors leave nothing to compare" if value is None else None
    return Difference(
        value,
        low,
        high,
        note,
        base=base,
        new=new,
        pairs=pairs,
        errors=int(errors.sum()),
        not_applicable=int(skipped.sum()),
        finding=finding,
        gated=after.gated,
        items=items,
        ends=after.ends,
    )
