"""Reading from a record where its judge is clearly more lenient than the raters."""

from collections.abc import Mapping
from typing import Any

from calibrant._acceptance.decision import VERDICT
from calibrant._acceptance.record import Record
from calibrant._results.acceptance import Allowances
from calibrant._results.signature import criterion_hash
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._stats.figure import Figure


def allowances_of(record: Record, rubric: Rubric) -> Allowances:
    """For a run by the record's own judge."""
    biases = {}
    for criterion in rubric.criteria:
        part = record.figures["criteria"].get(criterion.name, {})
        if bias := _if_lenient(_towards_best(criterion, _figure(part.get("bias")))):
            biases[criterion.name] = bias
    verdict = record.figures[VERDICT]
    gap = _figure(verdict["gap"]) if "gap" in verdict else _gap_from_counts(verdict)
    return Allowances(_if_lenient(gap), biases, coverage_of(record, rubric))


def coverage_of(record: Record, rubric: Rubric) -> dict[str, float]:
    """The share of items that each unchanged criterion applied to. It holds for another judge too."""
    coverage = {}
    for criterion in rubric.criteria:
        part = record.figures["criteria"].get(criterion.name, {})
        unchanged = record.signature.judgment.criteria.get(criterion.name) == criterion_hash(criterion)
        if unchanged and "coverage" in part:
            coverage[criterion.name] = part["coverage"]
    return coverage


def _figure(stored: Mapping[str, Any] | None) -> Figure:
    stored = stored or {}
    return Figure(stored.get("value"), stored.get("low"), stored.get("high"))


def _towards_best(criterion: Criterion, bias: Figure) -> Figure:
    worst, best = criterion.ends
    if best > worst or bias.value is None or bias.low is None or bias.high is None:
        return bias
    return Figure(-bias.value, -bias.high, -bias.low)


def _if_lenient(difference: Figure) -> Figure | None:
    if difference.value is None or difference.low is None or difference.low <= 0:
        return None
    return difference


def _gap_from_counts(verdict: Mapping[str, Any]) -> Figure:
    """Format 1 has no gap, but it has the verdicts' confusion matrix."""
    if not verdict.get("n") or "confusion" not in verdict:
        return _figure(None)
    import numpy as np

    from calibrant._stats.agreement import PassRateGap
    from calibrant._stats.design import Design

    counts = np.ravel(verdict["confusion"]["counts"])
    labelled, judged = np.repeat([0.0, 0.0, 1.0, 1.0], counts), np.repeat([0.0, 1.0, 0.0, 1.0], counts)
    return PassRateGap(judged, labelled, Design.random(np.arange(len(judged)))).figure()
