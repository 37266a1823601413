"""Why an item did not pass, in words: the criterion, its anchor and the judge's reason."""

from collections.abc import Iterator

from calibrant._errors import excerpt
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE

_LONGEST_REASON = 600


def headline(rubric: Rubric, result: Result) -> str:
    """What decided a verdict, on one line."""
    judged = _judged(rubric, result)
    if result.verdict == "undetermined":
        errors = [c.name for c, judgment in judged if judgment.status == "error" and c.moves_verdict]
        return f"no judgment of {', '.join(errors)}" if errors else "no criterion that counts applies"
    causes = [f"{c.name} is worse than its floor" for c, judgment in judged if breaks_floor(c, judgment)]
    causes += [f"{c.name} must apply and does not" for c, judgment in judged if _missed(c, judgment)]
    highest = outcome(rubric, result.criteria).highest
    if highest is not None and highest < rubric.threshold - TOLERANCE:
        figure = f"{'at most ' if result.overall is None else ''}{highest:.3g}"
        causes.append(f"overall {figure} is under the threshold of {rubric.threshold:g}")
    return "; ".join(causes)


def shortcomings(rubric: Rubric, result: Result) -> Iterator[str]:
    """Lines on each criterion that counts and fell short of its best, first those that fail it alone."""
    judged = sorted(_judged(rubric, result), key=lambda own: not (breaks_floor(*own) or _missed(*own)))
    for criterion, judgment in judged:
        if _missed(criterion, judgment) or (criterion.moves_verdict and _short(judgment)):
            yield from _lines(criterion.name, criterion, judgment)


def _judged(rubric: Rubric, result: Result) -> list[tuple[Criterion, Judgment]]:
    absent = Judgment.failed("not in the results")
    return [(criterion, result.criteria.get(criterion.name, absent)) for criterion in rubric.criteria]


def _missed(criterion: Criterion, judgment: Judgment) -> bool:
    return criterion.on_na == "fail" and judgment.status == "not_applicable" and judgment.method != SKIPPED


def _short(judgment: Judgment) -> bool:
    below_best = judgment.value is not None and judgment.value < 1 - TOLERANCE
    return judgment.status == "error" or below_best or any(map(_short, judgment.steps))


def _lines(title: str, criterion: Criterion, judgment: Judgment) -> Iterator[str]:
    yield f"{title}: {_standing(criterion, judgment)}"
    if judgment.level in criterion.anchors and not judgment.steps:
        yield f"  anchor: {criterion.anchors[judgment.level]}"
    itemised = judgment.status == "ok" and (judgment.steps or judgment.claims)  # the lines below say it
    if judgment.reason and not itemised:
        yield f"  reason: {excerpt(judgment.reason, _LONGEST_REASON)}"
    for claim in judgment.claims:
        if claim.holds is False:
            yield f"  unsupported: {excerpt(claim.text, _LONGEST_REASON)}"
    for entry in judgment.checklist:
        if entry.holds is not None and entry.points and entry.holds == (entry.points < 0):
            yield f"  {'met' if entry.holds else 'unmet'} ({entry.points:+g}): {excerpt(entry.text, 200)}"
    for number, step in enumerate(judgment.steps, 1):
        if _short(step):
            yield from (f"  {line}" for line in _lines(f"step {number}", criterion, step))


def _standing(criterion: Criterion, judgment: Judgment) -> str:
    if judgment.status == "error":
        return f"error: {excerpt(judgment.error, _LONGEST_REASON)}"
    if judgment.score is None:
        return "n/a"
    parts = [] if judgment.level is None else [f"level {judgment.level}"]
    if (
        judgment.level is None
        or not criterion.scale
        or criterion.scale.score(judgment.level) != judgment.score
    ):
        parts.append(f"score {judgment.score:.2f}")
    if breaks_floor(criterion, judgment):
        parts.append(f"worse than the floor of {criterion.floor}")
    return ", ".join(parts)
