"""Holding the pass rate that people would give to its minimum."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._calibration.estimate import FEW_LABELS, Estimate, Estimator
from calibrant._errors import CalibrantError, counted
from calibrant._release.requirements import GateSettings, Requirement, Slice, decide_on
from calibrant._results.run import Run
from calibrant._results.table import slice_of
from calibrant._stats.figure import Figure


def requirements_by_labels(run: Run, settings: GateSettings) -> dict[Slice, Requirement]:
    """For the whole run, and for each slice that is gated. A slice rests on its own labels alone."""
    assert settings.labels is not None
    estimator = Estimator(run.rubric, [run], settings.labels, map=settings.map, sheet=settings.sheet)
    requirements: dict[Slice, Requirement] = {None: _requirement(estimator.whole(), None, settings)}
    if not settings.every_slice:
        return requirements
    for where, ids in _slices(run, settings.by).items():
        try:
            estimate = estimator.part(ids)
        except CalibrantError:
            requirements[where] = _unlabelled(where, len(ids), settings)
        else:
            requirements[where] = _requirement(estimate, where, settings)
    return requirements


def _slices(run: Run, columns: Sequence[str]) -> dict[Slice, set[str]]:
    slices: dict[Slice, set[str]] = {}
    for result in run:
        for column in columns:
            slices.setdefault((column, slice_of(result, column)), set()).add(result.id)
    return slices


def _unlabelled(where: Slice, items: int, settings: GateSettings) -> Requirement:
    assert settings.pass_rate is not None
    why = "it has too few labelled items"
    held = Requirement(
        slice=where,
        minimum=settings.pass_rate,
        figure=Figure.undefined(why),
        items=items,
        errors=0,
        basis="labels",
    )
    return held.left_open(why, "labels")


def _requirement(estimate: Estimate, where: Slice, settings: GateSettings) -> Requirement:
    assert settings.pass_rate is not None
    figure, labelled = estimate.pass_rate, estimate.labelled
    held = Requirement(
        slice=where,
        minimum=settings.pass_rate,
        figure=figure,
        items=estimate.items,
        errors=estimate.undetermined,
        basis="labels",
        labelled=labelled,
        model_labelled=estimate.model_labelled,
    )
    all_labelled = labelled >= estimate.items
    if figure.value is None or figure.low is None or figure.high is None:
        return held.left_open(figure.note, "labels")
    if labelled < FEW_LABELS and not all_labelled:
        return held.left_open(
            f"it has {counted(labelled, 'labelled item')}, and needs {FEW_LABELS}", "labels"
        )
    if not estimate.random:
        return held.left_open(
            "the labelled items are no random sample of it: use `calibrant sample`", "labels"
        )
    deciding: Sequence[float] = (figure.value,)
    if settings.rule == "bound":
        deciding = figure.bounds or (figure.low, figure.high)  # wider, where the labels came in rounds
    decision = decide_on(deciding, settings.pass_rate)
    if decision == "inconclusive" and all_labelled:
        return held.left_open("the interval spans the minimum: score and label more items", "more_items")
    if decision == "inconclusive":
        return held.left_open("the interval spans the minimum: label more items", "labels")
    held = replace(held, decision=decision)
    if estimate.absent > MOST_UNSCORED * (labelled + estimate.absent) and not settings.allow_partial:
        lacking = counted(estimate.absent, "labelled item")
        return held.doubted(f"the run lacks {lacking}: score them too, or add --allow-partial")
    return held
