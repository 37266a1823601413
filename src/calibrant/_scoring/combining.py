"""From the judgments of one judge or a panel to the one that is reported."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean, linear_regression

from calibrant._acceptance.alignment import Alignment, Curve
from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._results.verdicts import breaks_floor
from calibrant._rubric.schema import Criterion
from calibrant._scale import Classes, Scale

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

    if len(members) == 1:
        unaligned = members[0]
    elif criterion.class_set:
        unaligned = _majority(members, criterion.class_set)
    else:
        unaligned = _average(members, criterion.scale)
    if mapper is None:
        return replace(unaligned, panel=members)
    return replace(mapper(unaligned, members, step), panel=members)


def _majority(members: Sequence[Judgment], classes: Classes) -> Judgment:
    """The judgment of the first member who gave the class with the most votes."""
    voters = [member for member in members if member.level is not None]
    votes = Counter(member.level for member in members if member.level is not None)
    winner = replace(classes, expected=voters[0].expected).likeliest(votes)
    chosen = next(member for member in voters if member.level == winner)
    return replace(chosen, method="panel")


def _average(members: Sequence[Judgment], scale: Scale | None) -> Judgment:
    """The reason, quotes and findings shown are those of the member who is nearest to the panel."""
    scored = [member for member in members if member.score is not None]
    mean = fmean(member.score or 0.0 for member in scored)
    nearest = min(scored, key=lambda member: abs((member.score or 0.0) - mean))
    if scale:
        value, level = scale.value(mean), scale.nearest(mean)
    else:
        value, level = min(1.0, max(0.0, mean)), None
    return replace(nearest, score=mean, value=value, level=level, method="panel")


def pooled(members: Sequence[Judgment], curve: Curve) -> float:
    """The weighted mean value of those that gave one."""
    values, weights = [], []
    for weight, member in zip(curve.weights, members, strict=True):
        if member.value is not None:
            values.append(member.value)
            weights.append(weight)
    return fmean(values, weights) if any(weights) else fmean(values)


def on_curve(unaligned: Judgment, curve: Curve, at: float, scale: Scale | None) -> Judgment:
    value = curve.value(at)
    if scale:
        level = curve.level(at, scale)
        score = scale.scores[0] + value * (scale.scores[-1] - scale.scores[0])
    else:
        level, score = None, value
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
