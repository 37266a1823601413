"""What a gate is asked to hold, and each minimum held against one figure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Annotated, Literal

from pydantic import PlainSerializer

from calibrant._answer import Step, step, warn
from calibrant._commands import option
from calibrant._data.reading import DEFAULT_READING, Reading
from calibrant._data.tables.table import Source
from calibrant._errors import CalibrantError, counted, did_you_mean, listed
from calibrant._files import StrPath
from calibrant._json import Hidden, Model
from calibrant._results.summary import Summary, slice_label
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE
from calibrant._stats.figure import TAIL, Figure
from calibrant._stats.leniency import Split, least_by_people

Slice = tuple[str, str] | None  # column and value; None for the whole run


@dataclass(frozen=True, kw_only=True)
class GateSettings:
    """The keywords of `gate`."""

    min_pass_rate: float | None = None
    min_mean: Mapping[str, float] = field(default_factory=dict)
    rule: str = "bound"
    by: tuple[str, ...] = ()
    every_slice: bool = False  # without it, the slices are only shown
    labels: Source | None = None
    reading: Reading = DEFAULT_READING  # of the labels
    allow_partial: bool = False
    record: StrPath | None = None
    require_accepted: bool = False
    trust_judge: bool = False

    @property
    def has_minimum(self) -> bool:
        return self.min_pass_rate is not None or bool(self.min_mean)

    @property
    def options(self) -> dict[str, object]:
        """Those that were given, for a command that holds a run to the same gate."""
        unset = vars(GateSettings())
        given = {
            name: value for name, value in vars(self).items() if name == "labels" or value != unset[name]
        }
        if given.pop("reading", None):
            given |= self.reading.options
        return given

    def check(self, rubric: Rubric) -> None:
        """Refuse what no run of this rubric could be held to."""
        if self.rule not in ("bound", "observed"):
            raise CalibrantError(f"The gate decides on `bound` or `observed`, not `{self.rule}`.")
        if not self.has_minimum and (self.every_slice or self.rule != "bound"):
            raise no_minimum()
        if self.labels is not None and self.min_pass_rate is None:
            raise CalibrantError(
                f"{option('labels')} corrects the pass rate, so the gate needs {option('min_pass_rate')}."
            )
        if self.every_slice and not self.by:
            raise CalibrantError(f"{option('every_slice')} needs a column to slice by. Add {option('by')}.")
        for minimum in (self.min_pass_rate or 0, *self.min_mean.values()):
            if not isinstance(minimum, Real):
                raise CalibrantError(f"A minimum is a number, not {minimum!r}.")
        if self.min_pass_rate is not None and not 0 <= self.min_pass_rate <= 1:
            raise CalibrantError(
                f"The minimum pass rate is from 0 to 1, not {self.min_pass_rate:g}. For 90%, write 0.9."
            )
        is_perfect = self.min_pass_rate == 1
        for name, minimum in self.min_mean.items():
            if name not in rubric.scales:
                raise CalibrantError(
                    f"There is a minimum for `{name}`, which is no criterion of {rubric.name}."
                    f"{did_you_mean(name, rubric.scales)} Its criteria are {listed(rubric.scales)}."
                )
            worst, best = rubric.scales[name].ends
            if not min(worst, best) <= minimum <= max(worst, best):
                raise CalibrantError(
                    f"The minimum for `{name}` is a mean score from {worst:g} (worst) to {best:g} (best), "
                    f"not {minimum:g}."
                )
            is_perfect = is_perfect or minimum == best
        if is_perfect and self.rule == "bound":
            observed = option("rule", "observed")
            warn("perfect_minimum", f"No interval reaches a perfect minimum, so only {observed} can pass it.")


def no_minimum() -> CalibrantError:
    return CalibrantError(
        f"The gate has no minimum to hold. Give {option('min_pass_rate')} or {option('min_mean')}."
    )


def slice_in_json(where: Slice) -> dict[str, str] | None:
    return where and {"column": where[0], "value": where[1]}


@dataclass(frozen=True, kw_only=True)
class Requirement(Model):
    """One minimum, held against the whole run or one slice."""

    criterion: str | None = None  # None for the pass rate
    slice: Annotated[Slice, PlainSerializer(slice_in_json)]
    minimum: float
    figure: Figure
    people_at_worst: float | None = None  # the figure, less what the judge's mistakes may have added to it
    items: int
    errors: int  # undetermined items, for the pass rate
    not_applicable: int = 0
    basis: Literal["judge", "labels"] = "judge"
    decision: Literal["pass", "fail", "inconclusive", "not_applicable"] = "inconclusive"
    code: str | None = None  # of why it is inconclusive
    note: str | None = None  # and the same in a sentence
    remedy: Hidden[Step | None] = field(default=None, repr=False)
    ends: Hidden[tuple[float, float]] = field(default=(0.0, 1.0), repr=False)  # the worst and the best
    model_labelled: Hidden[bool] = field(default=False, repr=False)

    @property
    def observed(self) -> list[float]:
        """The judge's plain figure, with every error at its worst and then at its best."""
        # A pass rate's value is over all items, and a mean's over those that have a score.
        total = (self.figure.value or 0.0) * (self.items - self.errors if self.criterion else self.items)
        return [(total + self.errors * end) / self.items for end in self.ends]

    @property
    def interval(self) -> list[float]:
        """The ends that decide, the worse first."""
        ends = self.figure.bounds or (self.figure.low, self.figure.high)
        return sorted((end for end in ends if end is not None), key=self.value_of)

    def value_of(self, score: float) -> float:
        """From 0 at the worst to 1 at the best, so that more is always better."""
        worst, best = self.ends
        return (score - worst) / (best - worst)

    @property
    def standing(self) -> tuple[float, int]:
        """Less is worse: how far the figure is above the minimum, and then on how many items."""
        found = 0.0 if self.figure.value is None else self.value_of(self.figure.value)
        return found - self.value_of(self.minimum), -self.items

    def meets(self, score: float) -> bool:
        return self.value_of(score) >= self.value_of(self.minimum) - TOLERANCE

    def decided(self, *ends: float) -> "Requirement":
        """It passes if all of a range meets the minimum, and fails if none of it does."""
        met = [self.meets(end) for end in ends]
        if all(met):
            return replace(self, decision="pass")
        return replace(self, decision="inconclusive" if any(met) else "fail")

    def left_open(self, code: str, why: str, remedy: Step | None = None) -> "Requirement":
        return replace(self, decision="inconclusive", code=code, note=why, remedy=remedy)

    # In words.

    @property
    def name(self) -> str:
        """`pass rate at least 90%`, or `topic=billing: accuracy at least 2.5`."""
        where = "{}={}: ".format(*self.slice) if self.slice else ""
        return f"{where}{self.criterion or self._rate} {self._limit}"

    @property
    def statement(self) -> str:
        """What was found and what is needed, in a sentence."""
        where = f"Where {self.slice[0]} is {slice_label(self.slice[1])}, the" if self.slice else "The"
        measure = f"mean of {self.criterion}" if self.criterion else self._rate
        found = "unknown" if self.figure.value is None else self.shown(self.figure.value)
        return f"{where} {measure} is {found} on {counted(self.items, 'item')}, and must be {self._limit}."

    @property
    def _rate(self) -> str:
        if self.basis == "judge":
            return "pass rate"
        return "model-labelled pass rate" if self.model_labelled else "pass rate by people"

    @property
    def _limit(self) -> str:
        if self.criterion is None:
            return f"at least {self.minimum * 100:g}%"
        return f"at {'least' if self.ends[0] < self.ends[1] else 'most'} {self.minimum:g}"

    @property
    def number_format(self) -> str:
        return ".2f" if self.criterion else ".1%"

    def shown(self, score: float) -> str:
        """With enough digits that it never reads as the minimum when it is not."""
        for more in range(6):
            spec = f"z.{2 + more}f" if self.criterion else f"z.{1 + more}%"
            if format(score, spec) != format(self.minimum, spec) or abs(score - self.minimum) <= TOLERANCE:
                break
        return format(score, spec)


def by_judge(
    criterion: Criterion | None, part: Summary, where: Slice, settings: GateSettings, more_items: Step
) -> Requirement:
    """A criterion's mean, or with None the pass rate. `more_items` is the step to a narrower interval."""
    if criterion is None:
        minimum = float(settings.min_pass_rate or 0)
        held = Requirement(
            slice=where, minimum=minimum, figure=part.pass_rate, items=part.items, errors=part.undetermined
        )
    else:
        scores = part.criteria[criterion.name]
        held = Requirement(
            criterion=criterion.name,
            slice=where,
            minimum=float(settings.min_mean[criterion.name]),
            ends=criterion.scale.ends,
            figure=scores.mean,
            items=scores.applied,
            errors=scores.errors,
            not_applicable=scores.not_applicable,
        )
    if held.items:
        return _by_rule(held, settings.rule, more_items)
    # A `when` may leave a slice out on purpose, but a minimum that nothing at all was held to is not met.
    if where and criterion and criterion.on_na == "skip":
        return replace(held, decision="not_applicable")
    return held.left_open("no_items", "It applies to no item.")


def _by_rule(held: Requirement, rule: str, more_items: Step) -> Requirement:
    decided = held.decided(*(held.interval if rule == "bound" else held.observed))
    if decided.decision != "inconclusive":
        return decided
    if rule == "bound" and held.criterion is None and 0 < held.minimum < 1:
        # Where the Clopper-Pearson bound of a faultless sample reaches the minimum.
        fewest = math.ceil(math.log(TAIL) / math.log(held.minimum))
        if held.items < fewest:
            why = f"It takes {fewest:,} items to show that, even if all of them pass."
            return held.left_open("too_few_items", why, more_items)
    if held.decided(*held.observed).decision == "inconclusive":
        why = f"That turns on the {counted(held.errors, 'item')} that could not be scored."
        retry = step("Score again. Only what failed is paid for again.", "score")
        return held.left_open("errors_could_decide", why, retry)
    low, high = map(held.shown, sorted(held.interval))
    why = f"Allowing for chance, it may be anywhere from {low} to {high}."
    return held.left_open("interval_spans_minimum", why, more_items)


def allowing_for_leniency(held: Requirement, rule: str, splits: Sequence[Split], remedy: Step) -> Requirement:
    """A pass by the judge stands only if people would give it too, going by the judge's known mistakes."""
    observed = held.value_of(held.observed[0])
    low = held.value_of(held.interval[0]) if rule == "bound" else None
    # A harsh judge earns no credit, since it may not be harsh on these outputs.
    least = min(least_by_people(observed, low, splits), observed if low is None else low)
    worst, best = held.ends
    at_worst = worst + least * (best - worst)
    held = replace(held, people_at_worst=at_worst)
    if held.meets(at_worst):
        return held
    mistakes = "poor outputs that it may overrate" if held.criterion else "failures that it may miss"
    why = f"That is by the judge. Allowing for {mistakes}, it is {held.shown(at_worst)} at worst."
    if held.meets(worst + least_by_people(observed, None, splits) * (best - worst)):
        why += " Calibrating the judge on more labels would narrow that allowance, for later runs too."
    return held.left_open("judge_lenient", why, remedy)
