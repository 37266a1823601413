"""One minimum held against one figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, Literal

from calibrant._acceptance.alignment import can_align
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, did_you_mean, listed
from calibrant._notices import warn
from calibrant._results.summary import Summary
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import TAIL, Figure

GateDecision = Literal["pass", "fail", "inconclusive"]
Slice = tuple[str, str] | None  # column and value; None for the whole run
# What would settle a requirement that is inconclusive.
GateRemedy = Literal["score_again", "more_items", "labels", "alignment"]

RULES = ("bound", "observed")


@dataclass(frozen=True, kw_only=True)
class Requirement:
    """One minimum, held against the whole run or one slice."""

    criterion: str | None = None  # None for the pass rate
    slice: Slice
    minimum: float
    lower_is_better: bool = False
    figure: Figure
    items: int
    errors: int  # undetermined items, for the pass rate
    not_applicable: int = 0
    decision: GateDecision | Literal["not_applicable"] = "inconclusive"
    note: str | None = None
    basis: Literal["judge", "labels"] = "judge"
    labelled: int = 0  # items, where the basis is `labels`
    model_labelled: bool = False
    remedy: GateRemedy | None = None

    def left_open(self, why: str | None, remedy: GateRemedy | None = None) -> "Requirement":
        return replace(self, decision="inconclusive", note=why, remedy=remedy)

    def doubted(self, why: str | None, remedy: GateRemedy | None = None) -> "Requirement":
        """A doubt leaves a pass open, and changes nothing else."""
        if why is None or self.decision != "pass":
            return self
        return self.left_open(why, remedy)

    def to_dict(self) -> dict[str, Any]:
        where = None
        if self.slice:
            where = {"column": self.slice[0], "value": self.slice[1]}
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
            "basis": self.basis,
        }


def judged_pass_rate(
    summary: Summary, minimum: float, rule: str, where: Slice, leniency: Figure | None
) -> Requirement:
    """`leniency` is the judge's pass rate minus people's, where calibration found it clearly above 0."""
    figure, items = summary.pass_rate, summary.items
    held = Requirement(slice=where, minimum=minimum, figure=figure, items=items, errors=summary.undetermined)
    if figure.low is None or figure.high is None:
        return replace(held, note="there are no items")
    observed = summary.passed / items, (summary.passed + summary.undetermined) / items
    deciding = (figure.low, figure.high) if rule == "bound" else observed
    held = _decided(held, observed, deciding, minimum)
    if held.decision == "inconclusive" and rule == "bound" and 0 < minimum < 1:
        # Where the Clopper-Pearson bound of a faultless sample reaches the minimum.
        fewest = math.ceil(math.log(TAIL) / math.log(minimum))
        if items < fewest:
            return held.left_open(f"too few items: it takes {fewest:,} even if all pass", "more_items")
    corrected = max(0.0, min(deciding) - _allowance(leniency, rule))
    if leniency and corrected < minimum - TOLERANCE:
        return held.doubted(
            f"the judge is lenient: in calibration it passed {(leniency.value or 0) * 100:.0f} points more "
            f"than people, who may pass only {corrected:.0%} here. Add --labels to decide on theirs",
            "labels",
        )
    return held


def mean_score(
    criterion: Criterion, summary: Summary, minimum: float, rule: str, where: Slice, leniency: Figure | None
) -> Requirement:
    """`leniency` is how much better the judge's mean was than people's, where that was clear."""
    scores = summary.criteria[criterion.name]
    worst, best = criterion.ends
    figure = scores.mean
    held = Requirement(
        criterion=criterion.name,
        slice=where,
        minimum=minimum,
        lower_is_better=best < worst,
        figure=figure,
        items=scores.applied,
        errors=scores.errors,
        not_applicable=scores.not_applicable,
    )
    if figure.low is None or figure.high is None:
        # A `when` may leave a slice out on purpose, but a minimum that nothing at all was held to is not met.
        if where is not None and criterion.on_na == "skip":
            held = replace(held, decision="not_applicable")
        return replace(held, note="it applies to no item")
    sign = math.copysign(1, best - worst)
    total = (figure.value or 0.0) * scores.scored
    observed = [sign * (total + scores.errors * end) / scores.applied for end in (worst, best)]
    deciding = [sign * figure.low, sign * figure.high] if rule == "bound" else observed
    held = _decided(held, observed, deciding, sign * minimum)
    mend = ". Calibrate with --align" if can_align(criterion) else ""
    corrected = max(sign * worst, min(deciding) - _allowance(leniency, rule))
    if leniency and corrected < sign * minimum - TOLERANCE:
        return held.doubted(
            f"the judge is lenient: in calibration it scored {criterion.name} {leniency.value:.2f} better "
            f"than people, whose mean may be {sign * corrected:.2f} here{mend}",
            "alignment" if can_align(criterion) else None,
        )
    return held


def _allowance(leniency: Figure | None, rule: str) -> float:
    if leniency is None:
        return 0.0
    if rule == "bound":
        return leniency.high or 0.0
    return leniency.value or 0.0


def decide_on(deciding: Sequence[float], minimum: float) -> GateDecision:
    """Higher is better here."""
    if min(deciding) >= minimum - TOLERANCE:
        return "pass"
    if max(deciding) < minimum - TOLERANCE:
        return "fail"
    return "inconclusive"


def _decided(
    held: Requirement, observed: Sequence[float], deciding: Sequence[float], minimum: float
) -> Requirement:
    """Both ranges run from errors at their worst to errors at their best."""
    decision = decide_on(deciding, minimum)
    if decision != "inconclusive":
        return replace(held, decision=decision)
    if decide_on(observed, minimum) == "inconclusive":
        return held.left_open("errors leave it open: run again to retry them", "score_again")
    return held.left_open("the interval spans the minimum: score more items", "more_items")


@dataclass(frozen=True)
class GateSettings:
    pass_rate: float | None = None
    means: Mapping[str, float] = field(default_factory=dict)  # criterion -> the worst mean score allowed
    rule: str = "bound"
    every_slice: bool = False
    by: tuple[str, ...] = ()  # columns to slice by
    accepted: bool = False  # whether the judge must have been accepted
    labels: Source | None = None  # with these, the pass rate is the one that people would give
    map: Mapping[str, str] | None = None  # the labels' columns
    sheet: str | None = None  # and their worksheet
    allow_partial: bool = False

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
        if self.labels is not None and self.pass_rate is None:
            raise CalibrantError(
                "--labels corrects the pass rate, and the gate has none. Add --min-pass-rate."
            )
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
