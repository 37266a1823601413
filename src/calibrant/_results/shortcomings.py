"""Why an item did not pass, in words: the criterion, its anchor and the judge's reason."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from calibrant._errors import excerpt
from calibrant._results.judgment import SKIPPED, Judgment, Result
from calibrant._results.table import judgment_of
from calibrant._results.verdicts import breaks_floor, outcome
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE

_LONGEST_REASON = 600
_Judged = list[tuple[Criterion, Judgment]]


@dataclass(frozen=True)
class Fault:
    """A way of falling short on one criterion, which many items may share."""

    criterion: str
    question: str
    text: str  # the anchor, if there is one
    cost: float = field(compare=False)  # 1 at the worst level of a floor, or of the heaviest criterion


def headline(rubric: Rubric, result: Result) -> str:
    """What decided a verdict, on one line."""
    judged = [(criterion, judgment_of(result, criterion)) for criterion in rubric.criteria]
    if result.verdict == "undetermined":
        in_error = [own.name for own, judgment in judged if judgment.status == "error" and own.moves_verdict]
        return f"no judgment of {', '.join(in_error)}" if in_error else "no criterion that counts applies"
    causes = []
    for criterion, judgment in judged:
        if breaks_floor(criterion, judgment):
            causes.append(f"{criterion.name} is worse than its floor")
        elif _missed(criterion, judgment):
            causes.append(f"{criterion.name} must apply and does not")
    highest = outcome(rubric, result.criteria).highest
    if highest is not None and highest < rubric.threshold - TOLERANCE:
        bound = "at most " if result.overall is None else ""
        causes.append(f"overall {bound}{highest:.3g} is under the threshold of {rubric.threshold:g}")
    return "; ".join(causes)


def shortcomings(rubric: Rubric, result: Result) -> list[str]:
    """Lines on each criterion that counts and fell short of its best, first those that fail it alone."""
    decisive, others = _short(rubric, result)
    return [line for own, judgment in decisive + others for line in _lines(own.name, own, judgment)]


def faults_of(rubric: Rubric, result: Result) -> dict[Fault, list[str]]:
    """Those that fail the item alone, or else all that cost it, each with the judge's reasons."""
    decisive, others = _short(rubric, result)
    faults, heaviest = {}, max(criterion.weight for criterion in rubric.criteria)
    for criterion, judgment in decisive or [pair for pair in others if pair[1].status != "error"]:
        name, question = criterion.name, criterion.question or criterion.name
        text, reasons = _anchor(criterion, judgment), [*_reasons(criterion, judgment)]
        if not text or judgment.expected is not None:
            text = f"It falls short on {name}."
            reasons.insert(0, f"{name}: {_standing(criterion, judgment)}")
        elif len(text.split()) < 4:  # such as "No", which means nothing alone
            text = f"{question} {text}"
        cost = (1 - (judgment.value or 0)) * (1 if decisive else criterion.weight / (heaviest or 1))
        faults[Fault(name, question, text, cost)] = [line.strip() for line in reasons]
    return faults


def _short(rubric: Rubric, result: Result) -> tuple[_Judged, _Judged]:
    judged = [(criterion, judgment_of(result, criterion)) for criterion in rubric.criteria]
    decisive = [pair for pair in judged if _missed(*pair) or breaks_floor(*pair)]
    short = [(own, judgment) for own, judgment in judged if own.moves_verdict and _falls_short(judgment)]
    return decisive, [pair for pair in short if pair not in decisive]


def _missed(criterion: Criterion, judgment: Judgment) -> bool:
    return criterion.on_na == "fail" and judgment.status == "not_applicable" and judgment.method != SKIPPED


def _falls_short(judgment: Judgment) -> bool:
    below_best = judgment.value is not None and judgment.value < 1 - TOLERANCE
    return judgment.status == "error" or below_best or any(map(_falls_short, judgment.steps))


def _lines(title: str, criterion: Criterion, judgment: Judgment) -> Iterator[str]:
    yield f"{title}: {_standing(criterion, judgment)}"
    if anchor := _anchor(criterion, judgment):
        yield f"  anchor: {anchor}"
    yield from _reasons(criterion, judgment)


def _anchor(criterion: Criterion, judgment: Judgment) -> str | None:
    return None if judgment.level is None or judgment.steps else criterion.anchors.get(judgment.level)


def _reasons(criterion: Criterion, judgment: Judgment) -> Iterator[str]:
    itemised = judgment.status == "ok" and (judgment.steps or judgment.claims)  # the lines below say it
    if judgment.reason and not itemised:
        yield f"  reason: {excerpt(judgment.reason, _LONGEST_REASON)}"
    for claim in judgment.claims:
        if claim.holds is False:
            yield f"  unsupported: {excerpt(claim.text, _LONGEST_REASON)}"
    for entry in judgment.checklist:
        # A merit that is not met loses points, and so does a penalty that is.
        if entry.points and entry.holds is (entry.points < 0):
            yield f"  {'met' if entry.holds else 'unmet'} ({entry.points:+g}): {excerpt(entry.text, 200)}"
    for number, step in enumerate(judgment.steps, 1):
        if _falls_short(step):
            for line in _lines(f"step {number}", criterion, step):
                yield f"  {line}"


def _standing(criterion: Criterion, judgment: Judgment) -> str:
    if judgment.status == "error":
        return f"error: {excerpt(judgment.error, _LONGEST_REASON)}"
    if judgment.score is None:
        return "n/a"
    scale, parts = criterion.scale, []
    if judgment.level is not None:
        parts.append(f"{scale.noun} {judgment.level}")
    if judgment.expected is not None:
        parts.append(f"expected {judgment.expected}")
    if judgment.level is None or not scale.ordinal or judgment.score != scale.score(judgment.level):
        parts.append(f"score {judgment.score:.2f}")
    if breaks_floor(criterion, judgment):
        parts.append(f"worse than the floor of {criterion.floor}")
    return ", ".join(parts)
