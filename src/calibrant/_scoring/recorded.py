"""A run under an acceptance record: aligned as the record says, and with its standing."""

from dataclasses import replace
from pathlib import Path

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.record import Record
from calibrant._acceptance.status import is_of_judge, standing
from calibrant._results.acceptance import Acceptance
from calibrant._results.file import Heading
from calibrant._results.judgment import Result
from calibrant._results.run import Run, run_of
from calibrant._results.signature import Signature
from calibrant._results.store import ResultStore
from calibrant._results.verdicts import rescored
from calibrant._rubric.schema import Rubric
from calibrant._scoring.kinds import acceptance_rules
from calibrant._scoring.panel import combine, raw


def under_record(heading: Heading, results: ResultStore, record: Record | None, path: Path) -> Run:
    if record is None:
        return Run(heading, results)
    rubric, before = heading.rubric, heading.signature
    signature = _with_alignment(before, record, planned=False)
    acceptance = replace(_standing(record, rubric, signature, planned=False), record=str(path))
    heading = replace(heading, signature=signature, acceptance=acceptance)
    if signature == before:
        return Run(heading, results)
    return run_of(heading, (_aligned(rubric, result, record.alignment) for result in results))


def planned_standing(record: Record | None, rubric: Rubric, signature: Signature) -> Acceptance:
    """As far as it can be told before all the calls are made."""
    if record is None:
        return Acceptance()
    return _standing(record, rubric, _with_alignment(signature, record, planned=True), planned=True)


def _standing(record: Record, rubric: Rubric, signature: Signature, *, planned: bool) -> Acceptance:
    rules = acceptance_rules(rubric, verdicts_only=record.basis == "verdict")
    return standing(record, rubric, rules, signature, planned=planned)


def _with_alignment(signature: Signature, record: Record, *, planned: bool) -> Signature:
    """A record's alignment was learnt for one exact judge, and is applied to no other."""
    if not is_of_judge(record, signature, planned=planned):
        return signature
    alignment = record.signature.verdict.alignment
    return replace(signature, verdict=replace(signature.verdict, alignment=alignment))


def _aligned(rubric: Rubric, result: Result, alignment: Alignment | None) -> Result:
    judgments = {}
    for criterion in rubric.criteria:
        judgments[criterion.name] = combine(criterion, raw(result.criteria[criterion.name]), alignment)
    return rescored(rubric, result, judgments)
