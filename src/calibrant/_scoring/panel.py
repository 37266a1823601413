"""From the judgments of one judge or a panel to the one that is reported."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from calibrant._acceptance.alignment import Alignment, Curve
from calibrant._results.judgment import SKIPPED, Judgment
from calibrant._rubric.schema import Criterion
from calibrant._scoring.steps import over_steps


def combine(criterion: Criterion, judgments: Sequence[Judgment], alignment: Alignment | None) -> Judgment:
    """The judgment to report, from one raw judgment for each member of the panel.

    A member in error makes it an error. It is n/a when more than half of the members say so; otherwise those
    that gave a score share the weight.
    """
    curve = alignment.criteria.get(criterion.name) if alignment else None
    first = judgments[0]
    if not criterion.judged or first.method == SKIPPED or (len(judgments) == 1 and curve is None):
        return first
    if any(judgment.steps for judgment in judgments):
        return _combine_steps(criterion, judgments, curve)
    return _combine(criterion, judgments, curve)


def raw(judgment: Judgment) -> tuple[Judgment, ...]:
    """Each member's own judgment: the inverse of `combine`. An aligned judge is a panel of one."""
    return judgment.panel or (judgment,)


def _combine(criterion: Criterion, judgments: Sequence[Judgment], curve: Curve | None) -> Judgment:
    members = tuple(judgments)
    if len(members) == 1 and members[0].status != "ok":
        return members[0]
    if failed := next((member for member in members if member.status == "error"), None):
        return replace(failed, error=f"judge {members.index(failed) + 1}: {failed.error}", panel=members)
    scored = [member for member in members if member.score is not None]
    if 2 * len(scored) < len(members):
        return replace(next(member for member in members if member.score is None), panel=members)

    scale = criterion.scale
    mean = fmean(member.score for member in scored if member.score is not None)
    # The reason, quotes and findings shown are those of the member who is nearest to the panel.
    plain = min(scored, key=lambda member: abs((member.score or 0.0) - mean))
    if len(members) > 1:
        value = scale.value(mean) if scale else min(1.0, max(0.0, mean))
        level = scale.nearest(mean) if scale else None
        plain = replace(plain, score=mean, value=value, level=level, method="panel")
    if curve is None:
        return replace(plain, panel=members)

    weighted = [(w, m.value) for w, m in zip(curve.weights, members, strict=True) if m.value is not None]
    values, weights = [value for _, value in weighted], [weight for weight, _ in weighted]
    pooled = fmean(values, weights if any(weights) else None)
    value = curve.value(pooled)
    return replace(
        plain,
        level=curve.level(pooled, scale) if scale else None,
        score=scale.scores[0] + value * (scale.scores[-1] - scale.scores[0]) if scale else value,
        value=value,
        raw_level=plain.level,
        raw_score=plain.score,
        panel=members,
    )


def _combine_steps(criterion: Criterion, judgments: Sequence[Judgment], curve: Curve | None) -> Judgment:
    """Labels and floors concern single steps, so each is mapped, and then they are aggregated again."""
    members = tuple(judgments)
    if len({len(member.steps) for member in members}) > 1:
        return _combine(criterion, members, None)  # a member failed before it reached the steps

    def along(mapping: Curve | None) -> Judgment:
        steps = zip(*(member.steps for member in members), strict=True)
        combined = [replace(_combine(criterion, step, mapping), panel=()) for step in steps]
        return replace(over_steps(criterion, combined), panel=members)

    plain = along(None)
    return replace(along(curve), raw_level=plain.level, raw_score=plain.score) if curve else plain
