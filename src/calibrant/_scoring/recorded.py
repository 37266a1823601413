"""A run under an acceptance record: aligned as the record says, and with its standing."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.record import Record
from calibrant._acceptance.status import is_of_judge, standing
from calibrant._data.items import restore_item
from calibrant._errors import CalibrantError
from calibrant._files import StrPath
from calibrant._results.acceptance import Acceptance
from calibrant._results.file import Heading, ResultStore
from calibrant._results.judgment import Judgment, Result
from calibrant._results.run import Run, run_of, store_of, summary_of
from calibrant._results.signature import Signature
from calibrant._results.summary import unlike_the_labels
from calibrant._results.verdicts import rescored
from calibrant._rubric.schema import Rubric
from calibrant._scoring.combining import raw
from calibrant._scoring.heads import Features, texts_of, under_alignment
from calibrant._scoring.kinds import acceptance_rules

# A results file holds no hidden states, so only the model can put a head on, or take one off.
_NOT_READ = Judgment.failed("the record's head has changed since this was scored")


class NotAcceptedError(CalibrantError):
    """`run` is there if the judge was found to have changed only when all had been scored."""

    exit_code = 1

    def __init__(self, acceptance: Acceptance, record: StrPath, run: Run | None = None) -> None:
        if acceptance.status == "none":
            state = f"there is no acceptance record at {record}"
        elif acceptance.status == "stale":
            state = f"{record} is stale ({'; '.join(acceptance.changes)})"
        else:
            state = f"{record} says {acceptance.status}"
        super().__init__(f"The judge is not accepted: {state}. Run `calibrant calibrate`.")
        self.acceptance, self.run = acceptance, run


def under_record(
    heading: Heading, results: ResultStore, record: Record | None, path: Path, *, just_scored: bool = False
) -> Run:
    """With `just_scored`, any heads on hidden states that gave these results are this record's."""
    if record is None:
        return Run(heading, results)
    rubric, before = heading.rubric, heading.signature
    planned = _never_answered(heading)
    signature = _with_alignment(before, record, planned=planned)
    acceptance = replace(_standing(record, rubric, signature, planned=planned), record=str(path))
    heading = replace(heading, signature=signature, acceptance=acceptance)
    if signature == before:
        return Run(heading, results)
    run = run_of(
        heading, (aligned(rubric, result, record.alignment, just_scored=just_scored) for result in results)
    )
    if record.heads and (why := unlike_the_labels(summary_of(run), rubric.criteria)):
        warnings = (*acceptance.warnings, f"The record may not hold here: {why}.")
        return Run(replace(heading, acceptance=replace(acceptance, warnings=warnings)), store_of(run))
    return run


def _never_answered(heading: Heading) -> bool:
    """As when the app was down. The model's version and method are then unknown, and are no change."""
    has_version = any(judge.versions for judge in heading.signature.judgment.judges)
    return not (has_version or heading.usage.calls or heading.usage.cached)


def standing_under(
    record: Record | None, rubric: Rubric, signature: Signature, *, planned: bool
) -> Acceptance:
    """With `planned`, as far as it can be told before all the calls are made."""
    if record is None:
        return Acceptance()
    return _standing(record, rubric, _with_alignment(signature, record, planned=planned), planned=planned)


def _standing(record: Record, rubric: Rubric, signature: Signature, *, planned: bool) -> Acceptance:
    rules = acceptance_rules(rubric, verdicts_only=record.basis == "verdict")
    return standing(record, rubric, rules, signature, planned=planned)


def _with_alignment(signature: Signature, record: Record, *, planned: bool) -> Signature:
    """A record's alignment was learnt for one exact judge, and is applied to no other."""
    if not is_of_judge(record, signature, planned=planned):
        return signature
    alignment = record.signature.verdict.alignment
    return replace(signature, verdict=replace(signature.verdict, alignment=alignment))


def aligned(rubric: Rubric, result: Result, alignment: Alignment | None, *, just_scored: bool) -> Result:
    members = {name: raw(judgment) for name, judgment in result.criteria.items()}
    item = None
    if alignment and alignment.heads:
        item = restore_item(result.id, result.item, result.columns, result.group)
    judgments = under_alignment(rubric, Features(rubric, members, partial(texts_of, rubric, item)), alignment)
    if not just_scored:
        for name, judgment in judgments.items():
            head = alignment.heads.get(name) if alignment else None
            if judgment.from_states or (head and head.layer and judgment.status != "not_applicable"):
                judgments[name] = _NOT_READ
    return rescored(rubric, result, judgments)
