"""What `gate`, `compare` and `trend` ask of a run before they pass it: an accepted judge, and no gaps.

The record as it is now decides. The status that a run stored says only how things stood when it was scored.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap
from calibrant._acceptance.record import Record
from calibrant._answer import Finding, Step, Warnings, collecting, step
from calibrant._commands import Command, option
from calibrant._data.reading import ReadingOptions
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath
from calibrant._results import run as runs
from calibrant._results import signature as signatures
from calibrant._results.file import Acceptance
from calibrant._results.profile import Shift
from calibrant._results.run import Run, command_of, heading_of, score_again
from calibrant._results.signature import RECORDED, JudgeIdentity
from calibrant._rubric.schema import Rubric
from calibrant._scoring.record import AppliedRecord


@dataclass(frozen=True)
class RecordedRun:
    """A run under its judge's present record: with that record's status, and corrected as it says."""

    run: Run
    record: Record | None

    @property
    def acceptance(self) -> Acceptance:
        return heading_of(self.run).acceptance


def under_present_record(run: Run, record: StrPath | None = None) -> RecordedRun:
    """`record` names the file. Else it is the one that the run was scored under, or its rubric's."""
    applied = AppliedRecord.for_run(run, record)
    return RecordedRun(applied.apply(run), applied.record)


def as_recorded(run: Run, record: StrPath | None, trust_judge: bool) -> tuple[Run, list[Finding]]:
    """The run as the present record corrects it, and what there is to say of its judge."""
    recorded = under_present_record(run, record)
    findings = judge_findings(recorded, trust_judge=trust_judge)
    if recorded.record and recorded.acceptance.status != "stale":
        findings += recorded.record.cautions
    if heading_of(run).signature != heading_of(recorded.run).signature:
        was, now = (runs.summary_of(own).criteria for own in (run, recorded.run))
        # Results hold no hidden states, so a head on those cannot be put on a stored run, or taken off it.
        if any(now[name].errors > was[name].errors for name in was):
            message = "The judge was fitted anew after this run, whose scores are not the accepted ones."
            again = score_again(heading_of(run), "Score again, under the present record.")
            findings.append(Finding("head_changed", message, "note" if trust_judge else "hold", remedy=again))
            return runs.with_heading(run, acceptance=recorded.acceptance), findings
    return recorded.run, findings


def judge_findings(
    recorded: RecordedRun, rests_on: Collection[str] = (VERDICT,), *, trust_judge: bool = False
) -> list[Finding]:
    """What keeps a decision on this run from passing on its judge's word.

    Args:
        rests_on: The criteria whose means the decision rests on, and `VERDICT` if it rests on verdicts.
        trust_judge: One note takes the place of the holds, and says that the judge was not checked.
    """
    judged = _judged(recorded.run, rests_on)
    # Metrics need no record. But where one shows that their verdicts are not people's, that is known.
    if not judged and not (VERDICT in rests_on and recorded.acceptance.status == "rejected"):
        return []
    holds = list(_holds(recorded, [name for name in judged if name in rests_on]))
    if not trust_judge:
        return holds
    trusted = f"This decision takes the judge at its word, because of {option('trust_judge', True)}."
    message = " ".join([trusted, *(hold.message for hold in holds)])
    return [Finding("judge_trusted", message, values={"waived": [hold.code for hold in holds]})]


def shift_findings(
    run: Run,
    shift: Shift | None,
    rests_on: Collection[str] = (VERDICT,),
    whose: str = "These outputs",
    share: float = 1.0,
    *,
    trust_judge: bool = False,
) -> list[Finding]:
    """A hold where an accepted judge has scored outputs of a new kind, or a note where that is not known.

    The `shift` may be that of a slice or a period, which is this `share` of the run.
    """
    heading = heading_of(run)
    if run.acceptance != "accepted" or not _judged(run, rests_on):
        return []
    if shift and shift.moved:
        moved = replace(runs.shift_note(run, shift, whose), effect="note" if trust_judge else "hold")
        if share >= 0.5:
            return [moved]
        # Labels of the whole run would be mostly of other outputs, and would then vouch for these.
        text = "Score those items alone, which repeats no call. That prints how to label about 20."
        return [replace(moved, remedy=score_again(heading, text, data="THOSE_ITEMS", out="part.jsonl"))]
    if heading.profiles or trust_judge or runs.profile_of_run(run) is None:
        return []
    message = (
        "The record has no profile of the outputs that were labelled, so nothing checks that these are like "
        "them. To add one at no cost, run `calibrate` again on the same outputs and labels."
    )
    options = {**run_options(run), "scores": "LABELLED_RESULTS", "labels": "LABELS"}
    remedy = step("Add a profile to the record. No call is made.", "calibrate", **options)
    return [Finding("no_profile", message, "note", heading.acceptance.record, remedy=remedy)]


def _judged(run: Run, rests_on: Collection[str]) -> list[str]:
    """The criteria through which a decision rests on the judge."""
    judged = [criterion for criterion in run.rubric.criteria if criterion.judged]
    return [own.name for own in judged if own.name in rests_on or (VERDICT in rests_on and own.moves_verdict)]


def _holds(recorded: RecordedRun, means: Sequence[str]) -> Iterator[Finding]:
    """The first that applies, since mending it comes before the others."""
    run, record, acceptance = recorded.run, recorded.record, recorded.acceptance
    judges = heading_of(run).signature.judgment.judges
    calibrate = runs.step_to_acceptance(heading_of(run))
    if record is None and heading_of(run).rubric_file is None:  # as for results that were copied into CI
        calibrate = replace(calibrate, text=f"{calibrate.text} Or name its record with {option('record')}.")
    if changed := listed(judge.model for judge in judges if judge.drifted):
        message = f"{changed} changed while it scored this run, so no calibration can speak for it."
        mend = "Score again with a new cache, so that one version gives every score."
        again = score_again(heading_of(run), mend, cache="NEW_CACHE")
        yield Finding("judge_changed", message, "hold", changed, remedy=again)
    elif record is None or acceptance.status != "accepted":
        remedy = _step_when_stale(record, run) if record and acceptance.status == "stale" else None
        yield replace(runs.unaccepted(acceptance), effect="hold", remedy=remedy or calibrate)
    elif [was.endpoint for was in record.signature.judgment.judges] != [now.endpoint for now in judges]:
        message = "The judge was calibrated at another endpoint, which may serve another model by this name."
        yield Finding("other_endpoint", message, "hold", acceptance.record, remedy=calibrate)
    elif unproven := listed(name for name in means if not record.vouches_for_mean(name)):
        message = f"The judge's record does not vouch for its mean of {unproven}."
        yield Finding("criterion_not_calibrated", message, "hold", unproven, remedy=calibrate)


def _step_when_stale(record: Record, run: Run) -> Step | None:
    """Where calibrating on this run again would change nothing."""
    was, now = record.signature.judgment, heading_of(run).signature.judgment
    if edited := rubric_edited(run):
        return edited.remedy
    if signatures.judgment_changes(was, now) and not signatures.judgment_changes(
        signatures.without_thresholds(was), now
    ):
        return score_again(heading_of(run), "Score again, so that the record says what is sent on.")
    same_models = [one.model for one in was.judges] == [one.model for one in now.judges]
    is_called = not any(judge.model.startswith(RECORDED) for judge in now.judges)
    if same_models and is_called and not all(map(_is_same_version, was.judges, now.judges)):
        # With a new cache, since the old one would answer for the old version, and with no reading options.
        files = {"data": "LABELLED_DATA", "labels": "LABELS", "cache": "NEW_CACHE"}
        again = Command("calibrate", dict.fromkeys(ReadingOptions.__annotations__) | files)
        text = "Have this version judge the items that you labelled. The labels still hold."
        return Step(text, again.after(command_of(run)))
    return None


def _is_same_version(was: JudgeIdentity, now: JudgeIdentity) -> bool:
    """Earlier records have no dated versions, and a second judge that was sent nothing has none at all."""
    if was.members and now.members:
        pairs = zip(was.members, now.members, strict=True)
        return all(_is_same_version(old, new) for old, new in pairs if old.versions and new.versions)
    dates_differ = was.dated_versions and now.dated_versions and was.dated_versions != now.dated_versions
    return set(was.versions) == set(now.versions) and not dates_differ


def rubric_edited(run: Run) -> Finding | None:
    """A hold where the rubric's file now scores, passes or accepts in another way than the stored run's."""
    file, was = heading_of(run).stored_rubric_file, run.rubric
    if file is None:
        return None
    try:
        with collecting(Warnings(quiet=True)):
            now = Rubric.load(file)
    except CalibrantError:
        return None
    changes = signatures.criteria_changes(signatures.criteria_hashes(was), signatures.criteria_hashes(now))
    changes += signatures.verdict_changes(signatures.verdict_part(was), signatures.verdict_part(now))
    if (acceptance_rules(was), allowed_gap(was)) != (acceptance_rules(now), allowed_gap(now)):
        changes.append("what it asks of a judge")
    if set(was.tuned_on) != set(now.tuned_on):
        changes.append("`tuned_on`")
    if not changes:
        return None
    message = f"{file} has changed since this run: {'; '.join(changes)}."
    remedy = score_again(heading_of(run), "Score again, under the present rubric.")
    return Finding("rubric_changed", message, "hold", str(file), remedy=remedy)


def cut_short(run: Run, subject: str = "This run", *, allow_partial: bool = False) -> list[Finding]:
    """A hold where results are missing, or with `allow_partial` a note."""
    heading = heading_of(run)
    if heading.missing:
        message = f"{subject} holds only {len(run):,} of its {len(run) + heading.missing:,} results."
    elif heading.unaccounted:
        lines = counted(heading.unaccounted, "line")
        message = f"{subject} holds {lines} of a run that has lost its first line."
    else:
        return []
    missing = Finding("results_missing", message, values={"missing": heading.missing})
    mend = f"Score again, which repeats no call. To decide on a part, add {option('allow_partial', True)}."
    return [missing if allow_partial else replace(missing, effect="hold", remedy=score_again(heading, mend))]


def run_options(run: Run) -> dict[str, object]:
    """What names a run in a step that labels it. Its results hold the items, so it needs no `data`."""
    rubric = command_of(run).options.get("rubric")
    return {"rubric": rubric, "data": None, "scores": heading_of(run).file or "RESULTS"}
