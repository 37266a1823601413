"""Holding the pass rate that people would give to its minimum."""

from dataclasses import replace

from calibrant._acceptance.decision import MOST_UNSCORED
from calibrant._answer import Step, Warnings, collecting, warn
from calibrant._calibration.estimate import FEW_LABELS, Estimate, Estimator, record_of_verdicts
from calibrant._commands import Command, option
from calibrant._errors import CalibrantError, counted
from calibrant._release.requirements import GateSettings, Requirement, Slice
from calibrant._release.trust import RecordedRun, run_options
from calibrant._results.table import slice_of
from calibrant._stats.figure import Figure

# These leave no figure to decide on. Any other doubt only keeps a figure from passing.
_NO_FIGURE = ("labels_unsettled", "labels_not_random")
_UNKNOWN = Figure.undefined("the labels give no sound estimate")


def requirements_by_labels(recorded: RecordedRun, settings: GateSettings) -> dict[Slice, Requirement]:
    """For the whole run, and for each slice that is gated. A slice rests on its own labels alone."""
    run, labels, minimum = recorded.run, settings.labels, settings.min_pass_rate
    assert labels is not None and minimum is not None
    asked = Command("estimate", {**run_options(run), "labels": labels, **settings.reading.options})
    record = record_of_verdicts(recorded.record, run)
    estimator = Estimator(run.rubric, [run], labels, None, settings.reading, record, asked)
    whole = estimator.estimate()
    more_labels = estimator.more_labels(whole.labelled)

    slices: dict[Slice, set[str]] = {None: {result.id for result in run}}
    for result in run if settings.every_slice else ():
        for column in settings.by:
            slices.setdefault((column, slice_of(result, column)), set()).add(result.id)
    requirements = {}
    for where, ids in slices.items():
        held = Requirement(
            slice=where, minimum=minimum, figure=_UNKNOWN, items=len(ids), errors=0, basis="labels"
        )
        try:
            with collecting(Warnings(quiet=True)):  # they were given of the whole run
                estimate = whole if where is None else estimator.estimate(ids=ids)
        except CalibrantError:
            held = held.left_open("too_few_labels", "Too few of them are labelled.", more_labels)
        else:
            held = _decided(held, estimate, settings.rule, more_labels)
        requirements[where] = _with_doubts(held, whole, settings)
    return requirements


def _decided(held: Requirement, estimate: Estimate, rule: str, more_labels: Step) -> Requirement:
    figure = estimate.pass_rate
    held = replace(held, errors=estimate.undetermined, model_labelled=estimate.model_labelled)
    for hold in estimate.answer.obstacles:
        if hold.code in _NO_FIGURE:
            return held.left_open(hold.code, hold.message, hold.remedy)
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
        return held.doubted("labelled_items_absent", why, mend)
    return held
