"""Verdict arithmetic: weights, floors and the threshold, with errors tried at their worst and best."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE, Level

Verdict = Literal["pass", "fail", "undetermined"]


@dataclass(frozen=True, slots=True)
class Mark:
    """What the arithmetic needs of a judgment or of people's labels.

    `skipped` is a criterion whose `when` does not hold, which `on_na` leaves alone. `floored` is what the
    floor is compared with: a level, or a value for a criterion that has no levels.
    """

    status: Literal["ok", "not_applicable", "skipped", "error"]
    value: float = 0.0
    floored: Level | float = 0.0


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: Verdict
    overall: float | None  # None where a criterion that counts is in error, or none counts
    lowest: float | None  # the overall with every error at its worst
    highest: float | None  # and at its best


def decide(rubric: Rubric, marks: Mapping[str, Mark]) -> Outcome:
    """An item's verdict. A criterion with no mark counts as one in error."""
    weight = total = unknown_weight = 0.0
    broken = may_break = applies = False
    for criterion in rubric.criteria:
        mark = marks.get(criterion.name, Mark("error"))
        if mark.status == "skipped" or (mark.status == "not_applicable" and criterion.on_na == "skip"):
            continue
        applies = applies or criterion.moves_verdict
        weight += criterion.weight
        if mark.status == "not_applicable":
            broken = True
        elif mark.status == "error":
            unknown_weight += criterion.weight
            may_break = may_break or criterion.can_fail_alone
        else:
            total += criterion.weight * mark.value
            broken = broken or under_floor(criterion, mark.floored)

    lowest = highest = None
    if weight:
        lowest = total / weight
        highest = (total + unknown_weight) / weight
    needed = rubric.threshold - TOLERANCE
    verdict: Verdict = "undetermined"
    if broken or (highest is not None and highest < needed):
        verdict = "fail"
    elif applies and not may_break and (lowest is None or lowest >= needed):
        verdict = "pass"
    overall = None if unknown_weight else lowest
    return Outcome(verdict, overall, lowest, highest)


def under_floor(criterion: Criterion, floored: Level | float) -> bool:
    """Whether what `Scale.floored` gave is worse than the floor."""
    if criterion.floor is None:
        return False
    scale = criterion.scale
    return scale.height(floored) < scale.height(criterion.floor) - TOLERANCE
