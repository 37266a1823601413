"""Whether a judge can be believed on the difference between two runs: its error moves with the outputs."""

from collections.abc import Sequence

from calibrant._answer import Finding, Step, step
from calibrant._commands import option
from calibrant._release.trust import run_options
from calibrant._results.profile import Shift, shift_from
from calibrant._results.run import Run, heading_of, profile_of_run, step_to_spot_check


def unchecked_runs(base: Run, new: Run) -> list[Run]:
    """Of two runs whose outputs are of different kinds, those on which the judge has yet to be checked.

    A calibration on a mix of kinds is like each of them, and does not show that the judge favours none. So
    one of the two must also be like the outputs of a later spot check.
    """
    known = heading_of(new).profiles
    shifts = [(run, shift_from(known, profile_of_run(run))) for run in (new, base)]
    if unknown := [run for run, shift in shifts if shift is None or shift.moved]:
        return unknown
    from_checks = [shift_from(known[1:], profile_of_run(run)) for run in (new, base)]
    return [] if any(shift and not shift.moved for shift in from_checks) else [new]


def moved_outputs(shift: Shift, unchecked: Sequence[Run], draw: Step | None, trust_judge: bool) -> Finding:
    """`draw` is the step that labels pairs, if the runs have any."""
    message = f"The new run's outputs differ from the base run's: {shift.account}."
    if not unchecked:
        message += " The judge's record shows that it agrees with people on both kinds."
        return Finding("judge_checked_on_both", message, values=shift.to_dict())
    message += " A judge can favour such a change where people would not."
    if trust_judge:
        message += f" It is taken at its word, because of {option('trust_judge', True)}."
        return Finding("outputs_moved", message, values=shift.to_dict())
    remedy = draw or step_to_spot_check(unchecked[0])
    return Finding("outputs_moved", message, "hold", None, shift.to_dict(), remedy)


def extend_record(unchecked: Sequence[Run], *, under_own_ids: bool) -> Step | None:
    """The step that spares the next such comparison its labels."""
    if not unchecked or any(run.acceptance != "accepted" for run in unchecked):
        return None
    text, options = "Check the judge on the same labels", run_options(unchecked[0])
    if len(unchecked) > 1:
        text += f", and then again with {option('scores', run_options(unchecked[1])['scores'])}"
    text += ". If it holds, the next comparison of this kind needs none."
    if under_own_ids:  # the runs share those, and `calibrate` cannot tell their rows apart
        text, options = f"{text} Give it one run's rows at a time.", options | {"labels": "ITS_LABELS"}
    return step(text, "calibrate", **options)
