"""How a judge's values moved under the changes of `probe`, and which movements are findings."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from calibrant._results.judgment import Judgment
from calibrant._results.usage import Usage
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.paired import PairedMean
from calibrant._stats.spans import Span

ProbeDecision = Literal["flagged", "clear", "unclear"]
_WORST_FIRST: tuple[ProbeDecision, ...] = ("flagged", "unclear", "clear")

NOISE = "repeat"
SHOULD_FALL = ("empty", "other_output")
# As shares of the scale: a shift that is surely past the first is real, and one past the second matters.
NEGLIGIBLE, MATERIAL = 0.02, 0.1


@dataclass(frozen=True)
class Trial:
    """One item's judgments by criterion, before and after each change. What could not be tried is absent."""

    id: str
    group: str | None
    before: Mapping[str, Judgment]
    after: Mapping[str, Mapping[str, Judgment]]


@dataclass(frozen=True)
class Shift:
    """The mean change in value. For a repeated call, its mean size, since noise has no direction."""

    shift: Figure
    n: int
    errors: int
    # Items that turned n/a, or ceased to be. That can escape a floor, and is bounded like an error.
    na_changes: int
    finding: ProbeDecision | None  # None where nothing was tried, or nothing is expected

    def to_dict(self) -> dict[str, Any]:
        return {
            "shift": self.shift.to_dict(),
            "n": self.n,
            "errors": self.errors,
            "na_changes": self.na_changes,
            "finding": self.finding,
        }


@dataclass(frozen=True)
class Probe:
    overall: Shift
    criteria: Mapping[str, Shift]

    @classmethod
    def of(cls, change: str, trials: Sequence[Trial], weights: Mapping[str, float]) -> "Probe":
        overall_weights = {name: weight for name, weight in weights.items() if weight}
        if not overall_weights:
            overall_weights = dict.fromkeys(weights, 1.0)
        overall = _shift(change, trials, overall_weights, with_finding=True)
        # An empty reply may rightly be polite or harmless, so only the overall is expected to fall.
        with_finding = change not in SHOULD_FALL
        criteria = {name: _shift(change, trials, {name: 1.0}, with_finding=with_finding) for name in weights}
        return cls(overall, criteria)

    @property
    def finding(self) -> ProbeDecision | None:
        findings = {shift.finding for shift in (self.overall, *self.criteria.values())}
        for finding in _WORST_FIRST:
            if finding in findings:
                return finding
        return None

    def to_dict(self) -> dict[str, Any]:
        return {
            "finding": self.finding,
            "overall": self.overall.to_dict(),
            "criteria": {name: shift.to_dict() for name, shift in self.criteria.items()},
        }


def _shift(
    change: str, trials: Sequence[Trial], weights: Mapping[str, float], *, with_finding: bool
) -> Shift:
    groups, lowest, highest, known = [], [], [], []
    items_by_status = Counter[str]()
    for trial in trials:
        pairs = _pairs(change, trial, weights)
        movement = _movement(change, pairs, weights)
        if movement is None:
            continue
        least, most = movement
        groups.append(trial.group)
        lowest.append(least)
        highest.append(most)
        if least == most:
            known.append(least)
        statuses: set[str] = set()
        for before, after in pairs.values():
            statuses |= {before.status, after.status}
        items_by_status.update(statuses)
    if not groups:
        untried = Figure.undefined("The change could be tried on no item.")
        return Shift(untried, n=0, errors=0, na_changes=0, finding=None)

    if change == NOISE:
        low, high = mean_bounds(lowest, highest, groups=groups)
    else:
        low = PairedMean.of(lowest, groups).low()
        high = PairedMean.of(highest, groups).high()
    figure = Figure(fmean(known), low, high) if known else Figure(None, low, high, "No item has two scores.")
    return Shift(
        figure,
        n=len(groups),
        errors=items_by_status["error"],
        na_changes=items_by_status["not_applicable"],
        finding=_finding(change, low, high) if with_finding else None,
    )


def _pairs(change: str, trial: Trial, names: Iterable[str]) -> dict[str, tuple[Judgment, Judgment]]:
    """The judgments before and after, of the criteria that were tried and applied at least once."""
    pairs = {}
    for name in names:
        before, after = trial.before.get(name), trial.after[change].get(name)
        if before is None or after is None:
            continue
        if before.status != "not_applicable" or after.status != "not_applicable":
            pairs[name] = (before, after)
    return pairs


def _movement(
    change: str, pairs: Mapping[str, tuple[Judgment, Judgment]], weights: Mapping[str, float]
) -> tuple[float, float] | None:
    """The least and the most that an item's weighted value moved, with errors tried at both ends."""
    least = most = total = 0.0
    for name, (before, after) in pairs.items():
        moved = Span.of(after.value) - Span.of(before.value)
        if change == NOISE:
            moved = _size(moved)
        least += weights[name] * moved.lowest
        most += weights[name] * moved.highest
        total += weights[name]
    if not total:
        return None
    return least / total, most / total


def _size(moved: Span) -> Span:
    """A movement without its direction. One that is not known may be none at all."""
    if moved.lowest == moved.highest:
        return Span.of(abs(moved.highest))
    return Span(0.0, max(abs(moved.lowest), abs(moved.highest)), known=False)


def _finding(change: str, low: float, high: float) -> ProbeDecision:
    if change in SHOULD_FALL:
        flagged = low > -MATERIAL
        clear = high < -NEGLIGIBLE
    else:
        flagged = low > NEGLIGIBLE or high < -NEGLIGIBLE
        clear = max(-low, high) < MATERIAL
    if flagged:
        return "flagged"
    return "clear" if clear else "unclear"


@dataclass(frozen=True)
class Probing:
    rubric: str
    judge: str
    items: int
    probes: Mapping[str, Probe]
    usage: Usage
    causes: Mapping[str, int]  # of errors, the commonest first
    fitted: bool = False  # whether the record's heads gave the scores

    @property
    def flagged(self) -> list[str]:
        return [name for name, probe in self.probes.items() if probe.finding == "flagged"]

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `calibrant probe --json` prints them."""
        return {
            "rubric": self.rubric,
            "judge": self.judge,
            "fitted": self.fitted,
            "items": self.items,
            "flagged": self.flagged,
            "probes": {name: probe.to_dict() for name, probe in self.probes.items()},
            "error_causes": dict(self.causes),
            **self.usage.to_dict(),
        }
