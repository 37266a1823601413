"""Whether a run is whole: every result is there, and each criterion judged the items that it should."""

import math
from collections.abc import Iterator, Mapping

from calibrant._release.pairing import Pairing
from calibrant._results.run import Run, heading_of
from calibrant._results.summary import CriterionSummary, Summary
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._scale import TOLERANCE

_LOST_PAIRS = 0.1  # of those that a criterion judged in the base run
_KEPT_COVERAGE = 0.5  # of the share of items that it applied to in calibration, or else of all items


def with_remedy(loss: str | None) -> str | None:
    return f"{loss}. If that is meant, add --allow-partial" if loss else None


def cut_short(run: Run, subject: str = "the results file") -> str | None:
    missing = heading_of(run).missing
    if not missing:
        return None
    return f"{subject} holds only {len(run):,} of its run's {len(run) + missing:,} results"


def lost_in_comparison(pairing: Pairing) -> Iterator[str]:
    """Criteria that have stopped applying to many items, and to more than chance explains."""
    for criterion in pairing.criteria:
        if not criterion.moves_verdict:
            continue
        before = after = moved = 0
        for base, new in pairing.pairs.values():
            was, still = base.criteria[criterion.name] is not None, new.criteria[criterion.name] is not None
            before += was
            after += still
            moved += was != still
        if before - after > max(_LOST_PAIRS * before, 2 * math.sqrt(moved)):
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
    rubric: Rubric, summary: Summary, minimum: float, calibrated: Mapping[str, float]
) -> Iterator[str]:
    """Criteria whose absence may be what lets the pass rate reach its minimum."""
    for criterion in rubric.criteria:
        scores = summary.criteria[criterion.name]
        if not criterion.moves_verdict:
            continue
        if criterion.name in calibrated:
            if why := lost_since_calibration(criterion, summary, calibrated):
                yield why
        elif isinstance(criterion.when, Mapping) or scores.applied >= _KEPT_COVERAGE * summary.items:
            continue  # a `when` on a column's value picks its items on purpose
        elif scores.passed < minimum * scores.applied - TOLERANCE:
            yield (
                f"{_judged(criterion, scores, summary)}, and "
                f"{scores.passed / scores.applied:.0%} of those pass"
            )
        elif not scores.applied and criterion.floor is not None:
            yield f"{_judged(criterion, scores, summary)}, so its floor held nothing"


def _judged(criterion: Criterion, scores: CriterionSummary, summary: Summary) -> str:
    return f"{criterion.name} judged only {scores.applied:,} of {summary.items:,} items"
