"""Holding the pass rate that people would give to its minimum."""

from dataclasses import replace

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Step, warn
from calibrant._calibration.estimate import FEW_LABELS, Estimate, Estimator, PassRate
from calibrant._commands import option
from calibrant._errors import counted
from calibrant._release.requirements import GateSettings, Requirement, Slice
from calibrant._release.trust import RecordedRun, run_options
from calibrant._stats.figure import Figure

# These leave no figure to decide on. Any other doubt only keeps a figure from passing.
_NO_FIGURE = ("labels_unsettled", "labels_not_random", "too_few_labels")
_UNKNOWN = Figure.undefined("the labels give no sound estimate")


def requirements_by_labels(recorded: RecordedRun, settings: GateSettings) -> dict[Slice, Requirement]:
    """For the whole run, and for each slice that is gated. A slice rests on its own labels alone."""
    run, minimum = recorded.run, settings.min_pass_rate
    assert minimum is not None
    estimator = Estimator(run.rubric, [run], settings.reading, run_options(run) | {"labels": settings.labels})
    whole = estimator.estimate()
    parts: dict[Slice, PassRate] = {None: whole}
    for column in settings.by if settings.every_slice else ():
        parts |= {(column, name): own for name, own in estimator.slices(column).items()}

    requirements, more_labels = {}, estimator.more_labels(whole.labelled)
    for where, own in parts.items():
        held = Requirement(slice=where, minimum=minimum, figure=_UNKNOWN, items=own.items, errors=0)
        held = replace(held, errors=own.undetermined, basis="labels", model_labelled=whole.model_labelled)
        requirements[where] = _with_doubts(_decided(held, own, settings.rule, more_labels), whole, settings)
    return requirements


def _decided(held: Requirement, estimate: PassRate, rule: str, more_labels: Step) -> Requirement:
    for hold in estimate.answer.obstacles:
        if hold.code in _NO_FIGURE:
            return held.left_open(hold.code, hold.message, hold.remedy or more_labels)
    figure = estimate.pass_rate
    held = replace(held, figure=figure)
    if estimate.labelled < min(FEW_LABELS, estimate.items):
        why = f"It rests on {counted(estimate.labelled, 'labelled item')}, and needs {FEW_LABELS}."
        return held.left_open("too_few_labels", why, more_labels)
    assert figure.value is not None and figure.bounds is not None
    # The bounds are wider than the interval where the labels came in rounds.
    held = held.decided(*figure.bounds) if rule == "bound" else held.decided(figure.value)
    if held.decision != "inconclusive":
        return held
    if estimate.labelled == estimate.items:
        more_labels = Step("Every item is labelled, so score and label more items, of new groups if any.")
    return held.left_open("interval_spans_minimum", "The labels leave it too uncertain to tell.", more_labels)


def _with_doubts(held: Requirement, whole: Estimate, settings: GateSettings) -> Requirement:
    """Those about the labels as a whole, which come before any call for more of the same."""
    for hold in whole.answer.obstacles:
        if held.decision != "fail":
            return replace(held, figure=_UNKNOWN).left_open(hold.code, hold.message, hold.remedy)
        warn(hold.code, hold.message, hold.subject)
    if whole.absent > MOST_UNSCORED * (whole.labelled + whole.absent) and not settings.allow_partial:
        why = f"The run lacks {counted(whole.absent, 'labelled item')}, which may be those that fail."
        mend = Step(f"Score them too, or add {option('allow_partial', True)}.")
        if held.decision == "pass":  # a failure is still a failure
            return held.left_open("labelled_items_absent", why, mend)
    return held
