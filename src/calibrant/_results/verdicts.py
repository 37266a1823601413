"""From judgments to a verdict."""

from collections.abc import Mapping
from dataclasses import replace

from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import Mark, Outcome, decide, under_floor


def mark(judgment: Judgment) -> Mark:
    if judgment.status != "ok" or judgment.value is None:
        return Mark("skipped" if judgment.method == SKIPPED else judgment.status)
    if judgment.level is not None:
        return Mark("ok", judgment.value, judgment.level)
    step_values = [step.value for step in judgment.steps if step.value is not None]
    return Mark("ok", judgment.value, min(step_values, default=judgment.value))


def breaks_floor(criterion: Criterion, judgment: Judgment) -> bool:
    return judgment.status == "ok" and under_floor(criterion, mark(judgment).floored)


def outcome(rubric: Rubric, judgments: Mapping[str, Judgment]) -> Outcome:
    marks = {name: mark(judgment) for name, judgment in judgments.items()}
    # A step that broke the floor has failed the item, even if another step is in error.
    failed = any(
        breaks_floor(criterion, step)
        for criterion in rubric.criteria
        if criterion.each and criterion.name in judgments and judgments[criterion.name].status == "error"
        for step in judgments[criterion.name].steps
    )
    decided = decide(rubric, marks)
    return replace(decided, verdict="fail") if failed else decided


def rescored(rubric: Rubric, result: Result, judgments: Mapping[str, Judgment] | None = None) -> Result:
    """A result under this rubric's weights, floors and threshold, with other judgments if they are given."""
    judgments = result.criteria if judgments is None else judgments
    decided = outcome(rubric, judgments)
    return replace(result, verdict=decided.verdict, overall=decided.overall, criteria=judgments)
