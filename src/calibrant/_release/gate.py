"""The release gate: a run's pass rate and criterion means against their minimums."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._notices import warn
from calibrant._results.run import Run, RunSource, as_run, heading_of, summary_of
from calibrant._results.signature import drift_notes
from calibrant._results.summary import Summary
from calibrant._rubric.schema import Criterion, Rubric, needs_judge
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import TAIL, Figure

GateDecision = Literal["pass", "fail", "inconclusive"]

RULES = ("bound", "observed")


@dataclass(frozen=True)
class GateSettings:
    pass_rate: float | None = None
    means: Mapping[str, float] = field(default_factory=dict)  # criterion -> the worst mean score allowed
    rule: str = "bound"
    every_slice: bool = False
    by: tuple[str, ...] = ()  # columns to slice by
    accepted: bool = False  # whether the judge must have been accepted

    def __bool__(self) -> bool:
        return self.pass_rate is not None or bool(self.means)

    def check(self, rubric: Rubric) -> None:
        """Refuse what no run of this rubric could be held to."""
        if self.rule not in RULES:
            raise CalibrantError(f"The gate decides on `bound` or `observed`, not `{self.rule}`.")
        for least in (self.pass_rate or 0, *self.means.values()):
            if not isinstance(least, Real):
                raise CalibrantError(f"A minimum is a number, not {least!r}.")
        if self.pass_rate is not None and not 0 <= self.pass_rate <= 1:
            raise CalibrantError(
                f"The minimum pass rate is from 0 to 1, not {self.pass_rate:g}. For 90%, write 0.9."
            )
        if not self and (self.every_slice or self.rule != "bound"):
            raise CalibrantError("The gate has no minimum to hold. Add --min-pass-rate or --min-mean.")
        if self.every_slice and not self.by:
            raise CalibrantError("--every-slice needs a column to slice by. Add --by COLUMN.")
        criteria = {criterion.name: criterion for criterion in rubric.criteria}
        perfect = self.pass_rate == 1
        for name, minimum in self.means.items():
            if name not in criteria:
                raise CalibrantError(
                    f"There is a minimum for `{name}`, which is no criterion of {rubric.name}."
                    f"{did_you_mean(name, criteria)} Its criteria are {listed(criteria)}."
                )
            worst, best = criteria[name].ends
            if not min(worst, best) <= minimum <= max(worst, best):
                raise CalibrantError(
                    f"The minimum for `{name}` is a mean score from {worst:g} (worst) to {best:g} (best), "
                    f"not {minimum:g}."
                )
            perfect = perfect or minimum == best
        if perfect and self.rule == "bound":
            warn("No interval reaches a perfect minimum, so this gate cannot pass. Use --gate observed.")


@dataclass(frozen=True)
class Requirement:
    """One minimum, held against the whole run or one slice."""

    criterion: str | None  # None for the pass rate
    slice: tuple[str, str] | None  # column and value
    minimum: float
    lower_is_better: bool
    figure: Figure
    items: int
    errors: int  # undetermined items, for the pass rate
    not_applicable: int
    decision: GateDecision | Literal["not_applicable"]
    note: str | None = None

    def to_dict(self) -> dict[str, Any]:
        where = self.slice and {"column": self.slice[0], "value": self.slice[1]}
        return {
            "criterion": self.criterion,
            "slice": where,
            "minimum": self.minimum,
            "lower_is_better": self.lower_is_better,
            "figure": self.figure.to_dict(),
            "items": self.items,
            "errors": self.errors,
            "not_applicable": self.not_applicable,
            "decision": self.decision,
            "note": self.note,
        }


@dataclass(frozen=True)
class Gate:
    """A gate's outcome. It is true only when `decision` is `pass`."""

    decision: GateDecision
    rule: str
    requirements: tuple[Requirement, ...]
    unaccepted: str | None  # the run's acceptance, where it has a judge that was not accepted
    acceptance_required: bool

    def __bool__(self) -> bool:
        return self.decision == "pass"

    def to_dict(self) -> dict[str, Any]:
        """As under `gate` in the commands' JSON."""
        return {
            "decision": self.decision,
            "rule": self.rule,
            "requirements": [own.to_dict() for own in self.requirements],
            "unaccepted": self.unaccepted,
            "acceptance_required": self.acceptance_required,
        }


def unaccepted(run: Run) -> str | None:
    """The run's acceptance if it falls short. Metrics alone need none."""
    status = heading_of(run).acceptance.status
    return None if status == "accepted" or (status == "none" and not needs_judge(run.rubric)) else status


def gate(
    run: RunSource,
    *,
    min_pass_rate: float | None = None,
    min_mean: Mapping[str, float] | None = None,
    rule: str = "bound",
    by: str | Sequence[str] = (),
    require_accepted: bool = False,
) -> Gate:
    """Decide `pass`, `fail` or `inconclusive` for a run or a results file. No judge is called.

    Args:
        min_pass_rate: The least share of items that must pass, from 0 to 1.
        min_mean: For each criterion named, the worst mean score allowed, on its own scale.
        rule: `bound` decides on the 95% interval, and `observed` on the plain figure.
        by: Columns in whose every slice the minimums must hold too.
        require_accepted: Fail unless the judge was accepted when the run was made.
    """
    columns = (by,) if isinstance(by, str) else tuple(by)
    settings = GateSettings(
        min_pass_rate, dict(min_mean or {}), rule, bool(columns), columns, require_accepted
    )
    if not settings:
        raise CalibrantError("The gate has no minimum to hold. Give `min_pass_rate` or `min_mean`.")
    return hold(as_run(run), settings)


def hold(run: Run, minimums: GateSettings) -> Gate:
    """The gate of `score`, `gate` and Python. With no minimum, only undetermined items hold a run."""
    minimums.check(run.rubric)
    heading = heading_of(run)
    for warning in (*drift_notes(heading.signature), *heading.acceptance.warnings):
        warn(warning)
    whole = summary_of(run, minimums.by)
    requirements = list(_requirements(run.rubric, whole, minimums, None))
    for column, parts in whole.slices.items() if minimums.every_slice else ():
        for value, part in parts.items():
            requirements += _requirements(run.rubric, part, minimums, (column, value))
    found = {requirement.decision for requirement in requirements}
    decision: GateDecision = "pass"
    if "fail" in found or (minimums.accepted and unaccepted(run)):
        decision = "fail"
    elif "inconclusive" in found or (not minimums and whole.undetermined):
        decision = "inconclusive"
    return Gate(decision, minimums.rule, tuple(requirements), unaccepted(run), minimums.accepted)


def _requirements(
    rubric: Rubric, summary: Summary, minimums: GateSettings, where: tuple[str, str] | None
) -> Iterator[Requirement]:
    if minimums.pass_rate is not None:
        yield _pass_rate(summary, minimums.pass_rate, minimums.rule, where)
    for criterion in rubric.criteria:
        if criterion.name in minimums.means:
            yield _mean(criterion, summary, minimums.means[criterion.name], minimums.rule, where)


def _pass_rate(summary: Summary, minimum: float, rule: str, where: tuple[str, str] | None) -> Requirement:
    figure, items, unknown = summary.pass_rate, summary.items, summary.undetermined
    decision: GateDecision = "inconclusive"
    note: str | None = "there are no items"
    if figure.low is not None and figure.high is not None:
        observed = summary.passed / items, (summary.passed + unknown) / items
        decision, note = _decide(observed, (figure.low, figure.high), minimum, rule)
    if decision == "inconclusive" and rule == "bound" and 0 < minimum < 1:
        # Where the Clopper-Pearson bound of a faultless sample reaches the minimum.
        fewest = math.ceil(math.log(TAIL) / math.log(minimum))
        note = f"too few items: it takes {fewest:,} even if all pass" if items < fewest else note
    return Requirement(None, where, minimum, False, figure, items, unknown, 0, decision, note)


def _mean(
    criterion: Criterion, summary: Summary, minimum: float, rule: str, where: tuple[str, str] | None
) -> Requirement:
    own, (worst, best) = summary.criteria[criterion.name], criterion.ends
    figure, items = own.mean, own.scored + own.errors
    decision: GateDecision | Literal["not_applicable"]
    note: str | None
    if figure.low is None or figure.high is None:
        # A `when` may leave a slice out on purpose, but a minimum that nothing at all was held to is not met.
        excused = where is not None and criterion.on_na == "skip"
        decision, note = "not_applicable" if excused else "inconclusive", "it applies to no item"
    else:
        sign, total = math.copysign(1, best - worst), (figure.value or 0.0) * own.scored
        observed = [sign * (total + own.errors * end) / items for end in (worst, best)]
        decision, note = _decide(observed, (sign * figure.low, sign * figure.high), sign * minimum, rule)
    counts = items, own.errors, own.not_applicable
    return Requirement(criterion.name, where, minimum, best < worst, figure, *counts, decision, note)


def _decide(
    observed: Sequence[float], interval: Sequence[float], minimum: float, rule: str
) -> tuple[GateDecision, str | None]:
    """Higher is better here. Both ranges run from errors at their worst to errors at their best."""
    needed = minimum - TOLERANCE
    deciding = interval if rule == "bound" else observed
    if min(deciding) >= needed:
        return "pass", None
    if max(deciding) < needed:
        return "fail", None
    if min(observed) < needed <= max(observed):
        return "inconclusive", "errors leave it open: run again to retry them"
    return "inconclusive", "the interval spans the minimum: score more items"
