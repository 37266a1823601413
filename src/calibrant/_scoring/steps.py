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
    numbered = list(enumerate(steps, 1))
    under = next((number for number, step in numbered if breaks_floor(criterion, step)), None)
    whole = Judgment("not_applicable", steps=tuple(steps), first_under_floor=under)
    if failed := [(number, step) for number, step in numbered if step.status == "error"]:
        return replace(whole, status="error", error=f"step {failed[0][0]}: {failed[0][1].error}")
    scored = [(number, step.value, step) for number, step in numbered if step.value is not None]
    abstained = [step for step in steps if step.status == "not_applicable" and step.method != SKIPPED]
    if not scored or (abstained and criterion.on_na == "fail"):
        return replace(whole, method=(abstained or steps)[0].method, reason=(abstained or steps)[0].reason)

    worst_number, _, worst = min(scored, key=lambda entry: entry[1])
    every = [step for _, _, step in scored]
    counted = {"mean": every, "min": [worst], "last": every[-1:]}[criterion.aggregate]
    levels = [step.level for step in every if step.level is not None]
    numbers, values = [entry[0] for entry in scored], [entry[1] for entry in scored]
    return replace(
        whole,
        status="ok",
        score=fmean(step.score or 0.0 for step in counted),
        value=fmean(step.value or 0.0 for step in counted),
        level=min(levels, key=criterion.scale.rank) if criterion.scale else None,
        reason=worst.reason and f"Step {worst_number}: {worst.reason}",
        method=worst.method,
        trend=linear_regression(numbers, values).slope if len(scored) > 1 else None,
    )
