"""Whether a difference in two runs' scores is one in their outputs, and not in how they were judged."""

from collections.abc import Sequence
from dataclasses import replace

from calibrant._answer import Finding, Step, step, warn
from calibrant._commands import option
from calibrant._errors import CalibrantError
from calibrant._release.trust import run_options
from calibrant._results.judgment import Result
from calibrant._results.profile import Shift, shift_from
from calibrant._results.run import (
    Run,
    heading_of,
    lacks_raw_scores,
    profile_of_run,
    run_of,
    step_to_spot_check,
)
from calibrant._results.signature import JudgmentPart, judgment_changes, user_changes, verdict_changes
from calibrant._results.table import judgment_of
from calibrant._results.verdicts import rescored
from calibrant._rubric.schema import Rubric
from calibrant._scoring.combining import combine, raw


def reached_judge(run: Run) -> bool:
    """False where every judgment is in error, as when the app was down."""
    judged = [criterion for criterion in run.rubric.criteria if criterion.judged]
    return not judged or any(judgment_of(result, own).status == "ok" for result in run for own in judged)


def changes_before_any_call(other: JudgmentPart, unreached: JudgmentPart) -> list[str]:
    """A judge that no item reached has no version or method to report, and that is no change."""
    return judgment_changes(other, replace(unreached, fields={}), planned=True)


def judging_changes(base: Run, new: Run) -> list[str]:
    """How their criteria, prompts, judges or simulated users differ."""
    if not reached_judge(base):
        base, new = new, base
    old, now = heading_of(base).signature, heading_of(new).signature
    changes = judgment_changes if reached_judge(new) else changes_before_any_call
    return changes(old.judgment, now.judgment) + user_changes(old, now)


def comparable(base: Run, new: Run, allow_judge_change: bool) -> tuple[Run, Run]:
    """Under the new run's weights, floors and threshold, and on raw scores if their corrections differ."""
    old, now = heading_of(base).signature.verdict, heading_of(new).signature.verdict
    changes, unaligned = judging_changes(base, new), old.alignment != now.alignment
    if unaligned and (lacks_raw_scores(base) or lacks_raw_scores(new)):
        changes, unaligned = [*changes, "they were fitted differently, and have no raw scores"], False
    if changes:
        doubt = f"The runs were judged differently ({'; '.join(changes)}), so a change may not be the app's."
        if not allow_judge_change:
            waiver = option("allow_judge_change", True)
            raise CalibrantError(f"{doubt} Score both in the same way, under one record, or add {waiver}.")
        warn("judged_differently", doubt)
    if unaligned:
        warn("raw_scores", "The runs were aligned differently, so both are compared on their raw scores.")

    rubric = base.rubric
    if rubric.scales != new.rubric.scales:
        warn("criteria_differ", "The criteria or their scales differ, so each run keeps its own verdicts.")
    elif changes := verdict_changes(replace(old, alignment=now.alignment), now):
        warn("verdicts_recomputed", f"Both runs' verdicts follow the new rubric ({'; '.join(changes)}).")
        rubric = new.rubric
    return _rescored(base, rubric, unaligned), _rescored(new, new.rubric, unaligned)


def _rescored(run: Run, rubric: Rubric, unaligned: bool) -> Run:
    if rubric is run.rubric and not unaligned:
        return run

    def again(result: Result) -> Result:
        judgments = {own.name: judgment_of(result, own) for own in rubric.criteria}
        if unaligned:
            judgments = {own.name: combine(own, raw(judgments[own.name]), None) for own in rubric.criteria}
        return rescored(rubric, result, judgments)

    return run_of(replace(heading_of(run), rubric=rubric), map(again, run))


# A judge's error moves with the kind of output.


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


def extend_record(unchecked: Sequence[Run], under_own_ids: bool) -> Step | None:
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
