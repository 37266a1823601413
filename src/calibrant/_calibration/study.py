"""A whole calibration, from labelled items and their raw judgments."""

from collections.abc import Callable, Mapping, Sequence

from calibrant._acceptance.decision import VERDICT, Decision, allowed_gap, together
from calibrant._acceptance.record import LabelSet
from calibrant._calibration.baselines import Baselines
from calibrant._calibration.decision import forecast
from calibrant._calibration.doubts import doubts
from calibrant._calibration.heads.states import States
from calibrant._calibration.measuring import Study, calibrate_criterion, calibrate_verdict
from calibrant._calibration.rated import (
    Rated,
    judged_texts,
    labels_hash,
    models_among,
    raters_of,
    reported,
)
from calibrant._calibration.result import Calibration, Fit, Gated
from calibrant._calibration.selection import Draw
from calibrant._data.item import Item
from calibrant._data.items import steps_of
from calibrant._errors import listed
from calibrant._notices import warn
from calibrant._results.judgment import Judgment
from calibrant._rubric.schema import Rubric
from calibrant._scoring.kinds import acceptance_rules


def study(
    rubric: Rubric,
    draw: Draw,
    sample: Sequence[Rated],
    *,
    judges: Sequence[str],
    examples: Sequence[Rated] = (),
    split: str | None = None,
    align: bool = False,
    fit: bool = False,
    states: States | None = None,
    baselines: bool = False,
    epsilon: float = 0.2,
    progress: Callable[[int, int], None] | None = None,
) -> Calibration:
    """`sample` holds only the items of the split. The `examples` that were left out of it count towards
    the labels' hash, so that adding one to the rubric is a revision on the same labels. `states` are for
    `fit`, where the judge has any."""
    sample = sorted(sample, key=lambda rated: rated.id)
    judgments = [reported(rubric, rated) for rated in sample]
    unaligned = alignment = None
    fits: Mapping[str, Fit] = {}
    rankings: Mapping[str, Sequence[Judgment]] = {}
    if fit:
        from calibrant._calibration.heads.crossfit import cross_fit

        unaligned = judgments
        alignment, judgments, rankings, fits = cross_fit(rubric, sample, draw.weights, states)
    elif align:
        from calibrant._calibration import fitting  # scipy.optimize is slow to import

        unaligned = judgments
        alignment, judgments = fitting.align(rubric, sample, draw.weights)
    with_classes = listed(criterion.name for criterion in rubric.criteria if criterion.classes)
    if baselines and with_classes:
        warn(f"Baselines rank the items, and classes have no order, which leaves out {with_classes}.")
    setting = Study(
        draw,
        sample,
        judgments,
        unaligned,
        panel=len(judges) > 1,
        epsilon=epsilon,
        baselines=Baselines(_labelled_subjects(sample), progress) if baselines else None,
        split=split,
        fits=fits,
        rankings=rankings,
    )
    verdicts_only = not any(rated.labels for rated in sample)
    rules = acceptance_rules(rubric, verdicts_only=verdicts_only)
    min_items = [rule.min_items for rule in rules.values()] or [0]
    gap = allowed_gap(rubric) if rules and allowed_gap(rubric) < 1 else None

    criteria, ruled = {}, []
    for criterion in rubric.criteria:
        criteria[criterion.name], ruling = calibrate_criterion(criterion, rules.get(criterion.name), setting)
        ruled.append(ruling)
    verdict, ruling = calibrate_verdict(rubric, rules.get(VERDICT), gap, min(min_items), setting)
    rulings = [one for one in (*ruled, ruling) if one is not None]
    decision = together(ruling.decision for ruling, _ in rulings)
    reasons, advice = _explanation(decision, {**criteria, VERDICT: verdict}, verdicts_only)

    raters = raters_of(sample)
    labels = LabelSet(
        labels_hash([*sample, *examples]),
        len(sample),
        raters,
        model_labelled=bool(models_among(raters)),
        copies=len(sample) - len(set(judged_texts(sample, rubric.criteria))),
    )
    return Calibration(
        rubric=rubric,
        decision=decision,
        reasons=reasons,
        advice=advice,
        warnings=tuple(doubts(rubric, criteria, verdict, raters, alignment)),
        criteria=criteria,
        verdict=verdict,
        labels=labels,
        judges=tuple(judges),
        basis="verdict" if verdicts_only else "criteria",
        split=split,
        alignment=alignment,
        sampling=draw.sampling,
        forecast=forecast(rulings, max(min_items)),
    )


def _labelled_subjects(sample: Sequence[Rated]) -> list[Item]:
    """The items, or their steps where it is those that are labelled."""
    items = [rated.item for rated in sample if rated.item]
    for rated in sample:
        if any(set(by_step) != {None} for by_step in rated.labels.values()):
            return [step for item in items for step in steps_of(item)]
    return items


def _explanation(
    decision: Decision, parts: Mapping[str, Gated], verdicts_only: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The reasons and the advice. What decided comes first."""
    reasons, advice = [], []
    for name, part in sorted(parts.items(), key=lambda entry: entry[1].decision != decision):
        reasons += [f"{name}: {reason}" for reason in part.reasons]
        advice += [f"{name}: {words}" for words in part.advice]
    if not any(part.decision for part in parts.values()):
        reasons = ["nothing is gated: no criterion that can move the verdict has a minimum"]
        advice = ["To hold a metric or the verdict to the labels, give it an `accept` block."]
    elif decision == "accepted":
        reasons = ["every lower bound reaches its minimum"]
    if verdicts_only:
        reasons.append(
            "the labels are only verdicts, so the decision rests on the verdict and on no criterion"
        )
    return tuple(reasons), tuple(advice)
