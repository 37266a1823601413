"""From judgments to a verdict, and whether a stored result is one that its rubric could have given."""

from collections.abc import Mapping
from dataclasses import replace

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, excerpt
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.verdict import Mark, Outcome, decide, under_floor

_ROUNDING = 1e-6


def mark(criterion: Criterion, judgment: Judgment) -> Mark:
    if judgment.status != "ok" or judgment.value is None:
        return Mark("skipped" if judgment.method == SKIPPED else judgment.status)
    lowest = judgment.value
    if judgment.steps:
        lowest = min((step.value for step in judgment.steps if step.value is not None), default=lowest)
    return Mark("ok", judgment.value, criterion.scale.floored(judgment.level, lowest))


def breaks_floor(criterion: Criterion, judgment: Judgment) -> bool:
    """A step under the floor breaks it, even if another step is in error."""
    if judgment.status == "ok":
        return under_floor(criterion, mark(criterion, judgment).floored)
    return any(breaks_floor(criterion, step) for step in judgment.steps)


def outcome(rubric: Rubric, judgments: Mapping[str, Judgment]) -> Outcome:
    marks, step_breaks_floor = {}, False
    for criterion in rubric.criteria:
        if judgment := judgments.get(criterion.name):
            marks[criterion.name] = mark(criterion, judgment)
            step_breaks_floor |= bool(judgment.steps) and breaks_floor(criterion, judgment)
    decided = decide(rubric, marks)
    return replace(decided, verdict="fail") if step_breaks_floor else decided


def rescored(rubric: Rubric, result: Result, judgments: Mapping[str, Judgment] | None = None) -> Result:
    """A result under this rubric's weights, floors and threshold, with other judgments if they are given."""
    judgments = result.criteria if judgments is None else judgments
    decided = outcome(rubric, judgments)
    return replace(result, verdict=decided.verdict, overall=decided.overall, criteria=judgments)


def unjudged(rubric: Rubric, item: Item, why: str) -> Result:
    """The result of an item on which every criterion is in error."""
    judgments = {criterion.name: Judgment.failed(why) for criterion in rubric.criteria}
    return Result(item.id, "undetermined", None, judgments, item.row, item.group, item.columns)


def check_result(rubric: Rubric, where: str, result: Result) -> None:
    """Refuse one that was changed by hand or by a script. `where` is its file and line."""
    invalid, mend = f"{where} is not a valid result", "Score the items again."
    for criterion in rubric.criteria:
        judgment = result.criteria.get(criterion.name)
        if judgment is not None and (why := _off_scale(criterion, judgment)):
            raise CalibrantError(f"{invalid}: `{criterion.name}` {why}. {mend}")
    if (due := outcome(rubric, result.criteria).verdict) != result.verdict:
        raise CalibrantError(f"{invalid}: its verdict is {result.verdict}, and its scores give {due}. {mend}")


def _off_scale(criterion: Criterion, judgment: Judgment) -> str | None:
    for part in (*judgment.steps, *judgment.panel):
        if why := _off_scale(criterion, part):
            return why
    if judgment.status != "ok":
        return None
    if judgment.score is None or judgment.value is None:
        return "is `ok` with no score or value"
    if not -_ROUNDING <= judgment.value <= 1 + _ROUNDING:
        return f"has the value {judgment.value:g}, which is not from 0 to 1"
    scale = criterion.scale.expecting(judgment.expected)
    if scale.levels and judgment.level not in scale.levels:
        return f"has the {scale.noun} `{excerpt(judgment.level, 20)}`, which is not one of {scale}"
    if judgment.steps and not scale.ordinal:
        return None  # its value is theirs together
    _, score, value = scale.grade(judgment.score, judgment.level)
    if not (abs(score - judgment.score) <= _ROUNDING and abs(value - judgment.value) <= _ROUNDING):
        shown = scale.show(judgment.level, judgment.score)
        return f"has the {scale.noun} {shown}, which does not give its value of {judgment.value:g}"
    return None
