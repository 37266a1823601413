"""Several judgments as one: those of a panel's members, and those of a trajectory's steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean, linear_regression

from calibrant._acceptance.alignment import Alignment, Curve
from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion
from calibrant._scale import Scale

# From the panel's own judgment, its members' and the step's number, the judgment to report.
Mapper = Callable[[Judgment, Sequence[Judgment], int | None], Judgment]


def combine(criterion: Criterion, judgments: Sequence[Judgment], alignment: Alignment | None) -> Judgment:
    """The judgment to report, from one raw judgment for each member of the panel.

    A member in error makes it an error. It is n/a when more than half of the members say so; otherwise those
    that gave a score share the weight.
    """
    curve = alignment.criteria.get(criterion.name) if alignment else None
    if curve is None:
        return mapped(criterion, judgments, None)

    def along_curve(unaligned: Judgment, members: Sequence[Judgment], step: int | None) -> Judgment:
        return on_curve(unaligned, curve, pooled(members, curve), criterion.scale)

    return mapped(criterion, judgments, along_curve)


def mapped(criterion: Criterion, judgments: Sequence[Judgment], mapper: Mapper | None) -> Judgment:
    """`combine`, with any mapping. It is asked only where the panel gives a score."""
    first = judgments[0]
    if not criterion.judged or first.method == SKIPPED or (len(judgments) == 1 and mapper is None):
        return first
    if any(judgment.steps for judgment in judgments):
        return _combine_steps(criterion, judgments, mapper)
    return _combine(criterion, judgments, mapper)


def raw(judgment: Judgment) -> tuple[Judgment, ...]:
    """Each member's own judgment: the inverse of `combine`. An aligned judge is a panel of one."""
    return judgment.panel or (judgment,)


def _combine(
    criterion: Criterion, judgments: Sequence[Judgment], mapper: Mapper | None, step: int | None = None
) -> Judgment:
    members = tuple(judgments)
    if len(members) == 1 and members[0].status != "ok":
        return members[0]
    for number, member in enumerate(members, 1):
        if member.status == "error":
            return replace(member, error=f"judge {number}: {member.error}", panel=members)
    abstained = [member for member in members if member.score is None]
    if 2 * len(abstained) > len(members):
        return replace(abstained[0], panel=members)

    unaligned = members[0] if len(members) == 1 else _of_panel(members, criterion.scale)
    return replace(mapper(unaligned, members, step) if mapper else unaligned, panel=members)


def _of_panel(members: Sequence[Judgment], scale: Scale) -> Judgment:
    """Their mean, or the class with most votes. Reason and quotes are those of the member nearest to it."""
    scored = [member for member in members if member.score is not None]
    scale = scale.expecting(scored[0].expected)
    scores = [(member.score or 0.0) if scale.ordered else scale.score(str(member.level)) for member in scored]
    together = scale.pool(scores)
    nearest, _ = min(zip(scored, scores, strict=True), key=lambda pair: abs(pair[1] - together))
    level, score, value = scale.grade(together)
    return replace(nearest, level=level, score=score, value=value, method="panel")


def pooled(members: Sequence[Judgment], curve: Curve) -> float:
    """The weighted mean value of those that gave one."""
    values, weights = [], []
    for weight, member in zip(curve.weights, members, strict=True):
        if member.value is not None:
            values.append(member.value)
            weights.append(weight)
    return fmean(values, weights) if any(weights) else fmean(values)


def on_curve(unaligned: Judgment, curve: Curve, at: float, scale: Scale) -> Judgment:
    value = curve.value(at)
    level, score = curve.level(at, scale) if scale.levels else None, scale.score_at(value)
    return replace(
        unaligned, level=level, score=score, value=value, raw_level=unaligned.level, raw_score=unaligned.score
    )


def _combine_steps(criterion: Criterion, judgments: Sequence[Judgment], mapper: Mapper | None) -> Judgment:
    """Labels and floors concern single steps, so each is mapped, and then they are aggregated again."""
    members = tuple(judgments)
    if len({len(member.steps) for member in members}) > 1:
        return _combine(criterion, members, None)  # a member failed before it reached the steps

    def along(mapping: Mapper | None) -> Judgment:
        combined = []
        for number, step in enumerate(zip(*(member.steps for member in members), strict=True), 1):
            combined.append(replace(_combine(criterion, step, mapping, number), panel=()))
        return replace(over_steps(criterion, combined), panel=members)

    unaligned = along(None)
    if mapper is None:
        return unaligned
    return replace(along(mapper), raw_level=unaligned.level, raw_score=unaligned.score)


def over_steps(criterion: Criterion, steps: Sequence[Judgment]) -> Judgment:
    """The score is the steps' aggregate and the level is the worst step's. Steps that are n/a are left out,
    and one in error makes the whole an error."""
    first_under_floor = next((n for n, step in enumerate(steps, 1) if breaks_floor(criterion, step)), None)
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
    scale = criterion.scale
    level = min(scored, key=lambda step: scale.height(scale.floored(step.level, step.value or 0.0))).level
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
