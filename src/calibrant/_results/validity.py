"""Whether a stored result is one that its rubric could have given."""

from collections.abc import Iterable
from dataclasses import replace

from calibrant._errors import CalibrantError, excerpt
from calibrant._results.judgment import Judgment, Result
from calibrant._results.verdicts import outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import Classes

_ROUNDING = 1e-6


def check_results(rubric: Rubric, results: Iterable[tuple[str, Result]], *, with_verdicts: bool) -> None:
    """Refuse one that was changed by hand or by a script. Each comes with its file and line."""
    for where, result in results:
        if why := _impossibility(rubric, result, with_verdicts):
            raise CalibrantError(f"{where} is not a valid result: {why}. Score the items again.")


def _impossibility(rubric: Rubric, result: Result, with_verdict: bool) -> str | None:
    for criterion in rubric.criteria:
        judgment = result.criteria.get(criterion.name)
        if judgment is not None and (why := _off_scale(criterion, judgment)):
            return f"`{criterion.name}` {why}"
    if with_verdict and (verdict := outcome(rubric, result.criteria).verdict) != result.verdict:
        return f"its verdict is {result.verdict}, and its scores give {verdict}"
    return None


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
    if criterion.class_set:
        return _off_classes(criterion.class_set, judgment)
    scale = criterion.scale
    if scale is None:
        return None
    if judgment.level not in scale.levels:
        return f"has the level `{excerpt(judgment.level, 20)}`, and its levels are {scale}"
    if not abs(scale.value(judgment.score) - judgment.value) <= _ROUNDING:
        return f"has the score {judgment.score:g}, which does not give its value of {judgment.value:g}"
    return None


def _off_classes(classes: Classes, judgment: Judgment) -> str | None:
    if judgment.level is None or judgment.level not in classes.levels:
        return f"has the class `{excerpt(judgment.level, 20)}`, and its classes are {classes}"
    if judgment.score != judgment.value:
        return f"has the score {judgment.score:g}, which is not its value of {judgment.value:g}"
    if judgment.steps:
        return None  # its value is theirs together
    is_good = replace(classes, expected=judgment.expected).is_good(judgment.level)
    if judgment.value != float(is_good):
        return f"has the class `{judgment.level}`, which does not give its value of {judgment.value:g}"
    return None
