"""The rule that `gate`, `compare` and `trend` share: a release decision needs an accepted judge.

The record as it is now decides. The status that a run stored says only how things stood when it was scored.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from calibrant._acceptance.decision import VERDICT
from calibrant._acceptance.record import Record, find_record, load_record
from calibrant._acceptance.status import is_of_judge
from calibrant._answer import Finding, Step, step
from calibrant._commands import option
from calibrant._errors import CalibrantError, listed
from calibrant._files import StrPath
from calibrant._results.acceptance import Acceptance
from calibrant._results.run import Run, heading_of, store_of
from calibrant._results.signature import stored_judge_options
from calibrant._scoring.recorded import under_record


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
    heading = heading_of(run)
    if record is not None:
        paths = [Path(record)]
    else:
        paths = [Path(heading.acceptance.record)] if heading.acceptance.record else []
        paths.append(find_record(heading.rubric, heading.rubric_file or heading.file))
    found = [(stored, path) for path in dict.fromkeys(paths) if (stored := load_record(path))]
    if not found and record is not None:
        raise no_such_record(Path(record))
    if not found:
        return RecordedRun(Run(replace(heading, acceptance=Acceptance()), store_of(run)), None)
    of_this_judge = [(stored, path) for stored, path in found if is_of_judge(stored, heading.signature)]
    stored, path = (of_this_judge or found)[0]
    return RecordedRun(under_record(heading, store_of(run), stored, path), stored)


def no_such_record(path: Path) -> CalibrantError:
    return CalibrantError(f"There is no record at {path}. Check the path, or leave {option('record')} out.")


def judge_findings(
    recorded: RecordedRun, rests_on: Collection[str] = (VERDICT,), *, trust_judge: bool = False
) -> list[Finding]:
    """What keeps a decision on this run from passing on its judge's word.

    Args:
        rests_on: The criteria whose means the decision rests on, and `VERDICT` if it rests on verdicts.
        trust_judge: The holds become one note, which says that the judge was trusted and not checked.
    """
    holds = list(_holds(recorded, rests_on))
    if not (holds and trust_judge):
        return holds
    reasons = " ".join(hold.message for hold in holds)
    message = (
        f"This decision takes the judge at its word, because of {option('trust_judge', True)}. {reasons}"
    )
    waived = [hold.code for hold in holds]
    return [Finding("judge_trusted", message, "note", holds[0].subject, {"waived": waived})]


def _holds(recorded: RecordedRun, rests_on: Collection[str]) -> Iterator[Finding]:
    run, record, status = recorded.run, recorded.record, recorded.acceptance.status
    judges = heading_of(run).signature.judgment.judges
    subject = listed(judge.model for judge in judges) or run.rubric.name
    values = {"status": status, "record": recorded.acceptance.record}

    def hold(code: str, message: str, remedy: Step) -> Finding:
        return Finding(code, message, "hold", subject, values, remedy)

    by_verdict = VERDICT in rests_on
    judged = [
        criterion.name
        for criterion in run.rubric.criteria
        if criterion.judged and (criterion.name in rests_on or (by_verdict and criterion.moves_verdict))
    ]
    # Metrics need no record. But where one shows that their verdicts are not people's, that is known.
    if not judged and not (by_verdict and status == "rejected"):
        return
    if changed := [judge.model for judge in judges if judge.drifted]:
        message = f"{listed(changed)} changed while it scored this run, so no calibration can speak for it."
        yield hold("judge_changed", message, _score_afresh(run))
    elif record is None:
        message = "No record was found for this judge, so nothing shows that it scores as people would."
        yield hold("judge_not_calibrated", message, _label(run))
    elif status == "stale":
        changes = "; ".join(recorded.acceptance.changes)
        message = f"The judge's record is stale, since this differs from what was calibrated: {changes}."
        yield hold("record_stale", message, _calibrate(run))
    elif status == "rejected":
        message = "The judge was rejected in calibration: it does not agree with people well enough."
        yield hold("judge_rejected", message, _calibrate(run))
    elif status == "inconclusive":
        message = "The judge's calibration was inconclusive, so it is not shown to agree with people."
        yield hold("judge_inconclusive", message, _calibrate(run))
    elif [was.endpoint for was in record.signature.judgment.judges] != [now.endpoint for now in judges]:
        message = "The judge was calibrated at another endpoint, which may serve another model by this name."
        yield hold("other_endpoint", message, _calibrate(run))
    elif unchecked := [name for name in judged if name in rests_on and not _was_compared(record, name)]:
        message = f"The judge was accepted without labels of {listed(unchecked)}, whose mean is held here."
        yield hold("criterion_not_calibrated", message, _calibrate(run))


def _was_compared(record: Record, criterion: str) -> bool:
    return bool(record.figures["criteria"].get(criterion, {}).get("n"))


def _score_afresh(run: Run) -> Step:
    heading = heading_of(run)
    return step(
        "Score again with a new cache, so that one version of the judge gives every score.",
        "score",
        rubric=heading.rubric_file,
        **stored_judge_options(heading.signature.judgment.judges),
        cache="NEW_CACHE",
    )


def _label(run: Run) -> Step:
    heading = heading_of(run)
    return step(
        "Label some of these outputs, and then calibrate the judge on them.",
        "label",
        rubric=heading.rubric_file or "RUBRIC",
        scores=heading.file or "RESULTS",
        labels="labels.csv",
    )


def _calibrate(run: Run) -> Step:
    heading = heading_of(run)
    return step(
        "Calibrate the judge on labels of these outputs.",
        "calibrate",
        rubric=heading.rubric_file,
        scores=heading.file or "RESULTS",
        labels="LABELS",
    )
