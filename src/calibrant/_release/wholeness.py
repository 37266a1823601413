"""Whether a run is whole: every result is there, and each criterion judged the items that it should."""

import math
from collections.abc import Iterator, Mapping

from calibrant._errors import counted
from calibrant._release.pairing import object
from calibrant._results.run import Run, heading_of
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._results.table import NO_VALUE, slice_of
from calibrant._rubric.schema import Criterion
from calibrant._scale import TOLERANCE

_MANY_LOST = 0.1  # of the items that a criterion judged in the base run, or in calibration
_KEPT_COVERAGE = 0.5  # of the share of items that it applied to in calibration, or else of all items


def with_remedy(loss: str | None) -> str | None:
    return f"{loss}. If that is meant, add --allow-partial" if loss else None


def cut_short(run: Run, subject: str = "the results file") -> str | None:
    heading = heading_of(run)
    if heading.missing:
        return f"{subject} holds only {len(run):,} of its run's {len(run) + heading.missing:,} results"
    if heading.unaccounted:
        return f"{subject} holds {counted(heading.unaccounted, 'line')} of a run that has lost its first line"
    return None


def many_lost(before: float, after: float) -> bool:
    """From two counts of items, or two shares."""
    return before - after > _MANY_LOST * before


def lost_in_comparison(pairing: object) -> Iterator[str]:
    """Criteria that have stopped applying to many items, and to more than chance explains."""
    for criterion in pairing.criteria:
        if not criterion.moves_verdict:
            continue
        before = after = moved = 0
        for base, new in pairing.pairs.values():
            was = base.criteria[criterion.name] is not None
            still = new.criteria[criterion.name] is not None
            before += was
            after += still
            moved += was != still
        if many_lost(before, after) and before - after > 2 * math.sqrt(moved):
            yield f"{criterion.name} judged {before:,} of these items in the base run, and only {after:,} now"


def lost_since_calibration(
    criterion: Criterion, summary: Summary, calibrated: Mapping[str, float]
) -> str | None:
    """`calibrated` holds the share of the labelled items that each criterion applied to."""
    scores, before = summary.criteria[criterion.name], calibrated.get(criterion.name, 0.0)
    if scores.applied >= _KEPT_COVERAGE * before * summary.items:
        return None
    return f"{_judged(criterion, scores, summary)}, against {before:.0%} in calibration"


def unjudged_passes(
    run: Run, summary: Summary, minimum: float, calibrated: Mapping[str, float]
) -> Iterator[str]:
    """Criteria whose absence may be what lets the pass rate reach its minimum."""
    for criterion in run.rubric.criteria:
        if not criterion.moves_verdict:
            continue
        if criterion.name in calibrated:
            why = _short_of_calibration(criterion, summary, minimum, calibrated)
        else:
            why = _seldom_judged(criterion, run, summary, minimum)
        if why:
            yield why


def _short_of_calibration(
    criterion: Criterion, summary: Summary, minimum: float, calibrated: Mapping[str, float]
) -> str | None:
    """A loss of more than half always counts, and a smaller one where it would decide."""
    if why := lost_since_calibration(criterion, summary, calibrated):
        return why
    scores = summary.criteria[criterion.name]
    expected = calibrated[criterion.name] * summary.items
    lost = expected - scores.applied
    if lost <= _MANY_LOST * expected:
        return None
    rate_if_judged = scores.passed / scores.applied
    rate_if_not = (summary.passed - scores.passed) / (summary.items - scores.applied)
    passes_if_kept = summary.passed - lost * (rate_if_not - rate_if_judged)
    if passes_if_kept >= minimum * summary.items - TOLERANCE:
        return None
    return (
        f"{_judged(criterion, scores, summary)}, against {calibrated[criterion.name]:.0%} in calibration, "
        f"and {rate_if_judged:.0%} of those pass"
    )


def _seldom_judged(criterion: Criterion, run: Run, summary: Summary, minimum: float) -> str | None:
    """With no calibration to say what is usual, it takes a sign that the loss matters."""
    scores = summary.criteria[criterion.name]
    if scores.applied >= _KEPT_COVERAGE * summary.items or _picks_its_items(criterion, run):
        return None
    judged = _judged(criterion, scores, summary)
    if scores.passed < minimum * scores.applied - TOLERANCE:
        return f"{judged}, and {scores.passed / scores.applied:.0%} of those pass"
    if not scores.applied and criterion.floor is not None:
        return f"{judged}, so its floor held nothing"
    return None


def _picks_its_items(criterion: Criterion, run: Run) -> bool:
    """A `when` on a column's value leaves items out on purpose, unless the column itself is gone."""
    if not isinstance(criterion.when, Mapping):
        return False
    if criterion.each:
        return True  # its columns may be those of the steps
    return all(_has_column(run, column) for column in criterion.when)


def _has_column(run: Run, column: str) -> bool:
    return any(slice_of(result, column) != NO_VALUE for result in run)


def _judged(criterion: Criterion, scores: CriterionSummary, summary: Summary) -> str:
    return f"{criterion.name} judged only {scores.applied:,} of {summary.items:,} items"
