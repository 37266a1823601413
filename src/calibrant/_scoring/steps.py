"""A trajectory's judgment, from those of its steps."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, linear_regression

from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion


def over_steps(criterion: Criterion, steps: Sequence[Judgment]) -> Judgment:
    """The score is the steps' aggregate and the level is the worst step's. Steps that are n/a are left out,
    and one in error makes the whole an error."""
    first_under_floor = _first_under_floor(criterion, steps)
    whole = Judgment("not_applicable", steps=tuple(steps), first_under_floor=first_under_floor)
    values: dict[int, float] = {}  # by the step's number
    abstained = []
    for number, step in enumerate(steps, 1):
        if step.status == "error":
            return replace(whole, status="error", error=f"step {number}: {step.error}")
        if step.value is not None:
            values[number] = step.value
        if step.status == "not_applicable" and step.method != SKIPPED:
            abstained.append(step)
    if not values or (abstained and criterion.on_na == "fail"):
        cause = abstained[0] if abstained else steps[0]
        return replace(whole, method=cause.method, reason=cause.reason)

    scored = [steps[number - 1] for number in values]
    worst_number = min(values, key=lambda number: values[number])
    worst = steps[worst_number - 1]
    counted = {"mean": scored, "min": [worst], "last": scored[-1:]}[criterion.aggregate]
    level = None
    if criterion.scale:
        levels = [step.level for step in scored if step.level is not None]
        level = min(levels, key=criterion.scale.rank)
    elif criterion.classes:
        level = worst.level
    trend = None
    if len(values) > 1:
        trend = linear_regression(list(values), list(values.values())).slope
    return replace(
        whole,
        status="ok",
        score=fmean(step.score or 0.0 for step in counted),
        value=fmean(step.value or 0.0 for step in counted),
        level=level,
        reason=worst.reason and f"Step {worst_number}: {worst.reason}",
        method=worst.method,
        trend=trend,
    )


def _first_under_floor(criterion: Criterion, steps: Sequence[Judgment]) -> int | None:
    for number, step in enumerate(steps, 1):
        if breaks_floor(criterion, step):
            return number
    return None
