"""Holding the pass rate that people would give to its minimum."""

from dataclasses import replace

from calibrant._acceptance.minimums import MOST_UNSCORED
from calibrant._calibration.correction import FEW_LABELS, Estimate
from calibrant._calibration.estimate import Estimator
from calibrant._errors import CalibrantError, counted
from calibrant._release.requirements import Requirement, Slice, decide_on
from calibrant._release.settings import GateSettings
from calibrant._results.run import Run
from calibrant._results.summary import slice_of
from calibrant._stats.figure import Figure


def requirements_by_labels(run: Run, settings: GateSettings) -> dict[Slice, Requirement]:
    """For the whole run, and for each slice that is gated. A slice rests on its own labels alone."""
    minimum, rule, partial = settings.pass_rate, settings.rule, settings.allow_partial
    assert settings.labels is not None and minimum is not None
    estimator = Estimator(run.rubric, [run], settings.labels)
    requirements: dict[Slice, Requirement] = {
        None: _requirement(estimator.whole(), minimum, rule, None, allow_partial=partial)
    }
    if not settings.every_slice:
        return requirements
    slices: dict[Slice, set[str]] = {}
    for result in run:
        for column in settings.by:
            slices.setdefault((column, slice_of(result, column)), set()).add(result.id)
    for where, ids in slices.items():
        try:
            estimate = estimator.part(ids)
        except CalibrantError:
            note = "it has too few labelled items"
            requirements[where] = Requirement(
                slice=where,
                minimum=minimum,
                figure=Figure.undefined(note),
                items=len(ids),
                errors=0,
                note=note,
                basis="labels",
            )
        else:
            requirements[where] = _requirement(estimate, minimum, rule, where, allow_partial=partial)
    return requirements


def _requirement(
    estimate: Estimate, minimum: float, rule: str, where: Slice, *, allow_partial: bool
) -> Requirement:
    figure = estimate.pass_rate
    held = Requirement(
        slice=where,
        minimum=minimum,
        figure=figure,
        items=estimate.items,
        errors=estimate.undetermined,
        basis="labels",
    )
    if figure.value is None or figure.low is None or figure.high is None:
        return replace(held, note=figure.note)
    if estimate.labelled < FEW_LABELS and estimate.labelled < estimate.items:
        return replace(
            held, note=f"it has {counted(estimate.labelled, 'labelled item')}, and needs {FEW_LABELS}"
        )
    if not estimate.random:
        return replace(held, note="the labelled items are no random sample of it: use `calibrant sample`")
    deciding = (figure.low, figure.high) if rule == "bound" else (figure.value,)
    decision, _ = decide_on(deciding, deciding, minimum)
    if decision == "inconclusive":
        return replace(held, note="the interval spans the minimum: label more items")
    held = replace(held, decision=decision)
    if estimate.absent > MOST_UNSCORED * (estimate.labelled + estimate.absent) and not allow_partial:
        return held.doubted(
            f"the run lacks {counted(estimate.absent, 'labelled item')}: score them "
            "too, or add --allow-partial"
        )
    return held
