"""How a judge's values moved under the changes of `probe`, and which movements are findings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, Literal

from calibrant._results.judgment import Judgment
from calibrant._results.usage import Usage
from calibrant._stats.figure import Figure
from calibrant._stats.intervals import mean_bounds
from calibrant._stats.paired import PairedMean
from calibrant._stats.spans import Span

ProbeDecision = Literal["flagged", "clear", "unclear"]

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
    na_changes: (
        int  # items that turned n/a, or ceased to be. That can escape a floor, and is bounded like an error.
    )
    finding: ProbeDecision | None  # None where nothing was tried, or nothing is expected

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "shift": self.shift.to_dict()}


@dataclass(frozen=True)
class Probe:
    overall: Shift
    criteria: Mapping[str, Shift]

    @classmethod
    def of(cls, change: str, trials: Sequence[Trial], weights: Mapping[str, float]) -> "Probe":
        counting = {name: weight for name, weight in weights.items() if weight} or dict.fromkeys(weights, 1.0)
        # An empty reply may rightly be polite or harmless, so only the overall is expected to fall.
        criteria = {name: _shift(change, trials, {name: 1.0}, change not in SHOULD_FALL) for name in weights}
        return cls(_shift(change, trials, counting, True), criteria)

    @property
    def finding(self) -> ProbeDecision | None:
        found = {part.finding for part in (self.overall, *self.criteria.values())}
        worst_first: tuple[ProbeDecision, ...] = ("flagged", "unclear", "clear")
        return next((finding for finding in worst_first if finding in found), None)


def _shift(change: str, trials: Sequence[Trial], weights: Mapping[str, float], judged: bool) -> Shift:
    rows = [(trial, span) for trial in trials if (span := _span(change, trial, weights))]
    if not rows:
        return Shift(Figure.undefined("The change could be tried on no item."), 0, 0, 0, None)
    groups, lowest, highest = [t.group for t, _ in rows], [s[0] for _, s in rows], [s[1] for _, s in rows]
    known = [least for least, most in zip(lowest, highest, strict=True) if least == most]
    if change == NOISE:
        low, high = mean_bounds(lowest, highest, groups=groups)
    else:
        low, high = PairedMean.of(lowest, groups).low(), PairedMean.of(highest, groups).high()
    figure = Figure(fmean(known), low, high) if known else Figure(None, low, high, "No item has two scores.")
    statuses = [
        {one.status for pair in _pairs(change, trial, weights).values() for one in pair} for trial, _ in rows
    ]
    errors, na_changes = (sum(status in own for own in statuses) for status in ("error", "not_applicable"))
    return Shift(figure, len(rows), errors, na_changes, _finding(change, low, high) if judged else None)


def _pairs(change: str, trial: Trial, names: Iterable[str]) -> dict[str, tuple[Judgment, Judgment]]:
    """The judgments before and after, of the criteria that were tried and applied at least once."""
    before, after = trial.before, trial.after[change]
    pairs = {name: (before[name], after[name]) for name in names if name in before and name in after}
    return {name: pair for name, pair in pairs.items() if any(one.status != "not_applicable" for one in pair)}


def _span(change: str, trial: Trial, weights: Mapping[str, float]) -> tuple[float, float] | None:
    """The least and the most that an item's weighted value moved, with errors tried at both ends."""
    least = most = total = 0.0
    for name, pair in _pairs(change, trial, weights).items():
        weight = weights[name]
        before, after = pair
        moved = Span.of(after.value) - Span.of(before.value)
        down, up = moved.lowest, moved.highest
        if change == NOISE:
            down, up = abs(up) if down == up else 0.0, max(abs(down), abs(up))
        least, most, total = least + weight * down, most + weight * up, total + weight
    return (least / total, most / total) if total else None


def _finding(change: str, low: float, high: float) -> ProbeDecision:
    if change in SHOULD_FALL:
        return "flagged" if low > -MATERIAL else "clear" if high < -NEGLIGIBLE else "unclear"
    if low > NEGLIGIBLE or high < -NEGLIGIBLE:
        return "flagged"
    return "clear" if max(-low, high) < MATERIAL else "unclear"


@dataclass(frozen=True)
class Probing:
    rubric: str
    judge: str
    items: int
    probes: Mapping[str, Probe]
    usage: Usage
    causes: Mapping[str, int]  # of errors, the commonest first

    @property
    def flagged(self) -> list[str]:
        return [name for name, probe in self.probes.items() if probe.finding == "flagged"]

    def to_dict(self) -> dict[str, Any]:
        """The figures, as `calibrant probe --json` prints them."""
        probes = {
            name: {
                "finding": probe.finding,
                "overall": probe.overall.to_dict(),
                "criteria": {criterion: shift.to_dict() for criterion, shift in probe.criteria.items()},
            }
            for name, probe in self.probes.items()
        }
        head = {"rubric": self.rubric, "judge": self.judge, "items": self.items, "flagged": self.flagged}
        return {**head, "probes": probes, "error_causes": dict(self.causes), **asdict(self.usage)}
