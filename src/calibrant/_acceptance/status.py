"""What the record says of a run: accepted or not, or stale, with what changed."""

from collections.abc import Iterator, Mapping

from calibrant._acceptance.allowances import allowances_of, coverage_of
from calibrant._acceptance.decision import PASS_RATE_GAP, AcceptanceRule, allowed_gap
from calibrant._acceptance.record import MODEL_LABELLED, Record
from calibrant._results.acceptance import Acceptance, Allowances
from calibrant._results.signature import Signature, judgment_changes, verdict_changes
from calibrant._rubric.schema import Rubric

_GAP_UNCHECKED = (
    "The judge's pass rate was not checked against the labels' when this record was made. To check it, run "
    "`calibrant calibrate` again."
)
_BY_MODEL = "The record rests on model-labelled items, so it does not show agreement with people."


def standing(
    record: Record,
    rubric: Rubric,
    rules: Mapping[str, AcceptanceRule],
    signature: Signature,
    *,
    planned: bool = False,
) -> Acceptance:
    """`rules` are the rubric's present ones. With `planned`, the run's calls have not all been made."""
    changes = _signature_changes(record.signature, signature, planned)
    changes += _rule_changes(record.accept, rules, only_shared=bool(changes))
    changes += _gap_change(record, rubric)
    if set(record.tuned_on) != set(rubric.tuned_on):
        changes.append("`tuned_on` was edited")
    warnings = [_BY_MODEL] if record.labels.model_labelled else []
    allowances = None
    if is_of_judge(record, signature, planned=planned):
        # Another threshold or minimum makes the record stale, and the judge no less lenient.
        allowances = allowances_of(record, rubric)
    elif coverage := coverage_of(record, rubric):
        # A field that every item has lost makes it another judge, and is the largest loss of all.
        allowances = Allowances(coverage=coverage)
    if changes:
        return Acceptance("stale", tuple(changes), tuple(warnings), allowances=allowances)
    if record.decision == "accepted":
        warnings += _doubts(record, rubric)
    warnings += _moved_endpoints(record, signature)
    return Acceptance(record.decision, warnings=tuple(warnings), allowances=allowances)


def is_of_judge(record: Record, signature: Signature, *, planned: bool = False) -> bool:
    """Whether the record was made for this exact judge, whatever the weights, floors and threshold."""
    return not judgment_changes(record.signature.judgment, signature.judgment, planned=planned)


def _doubts(record: Record, rubric: Rubric) -> Iterator[str]:
    """An acceptance is never shown without the doubts that it was given with."""
    for warning in record.warnings:
        if not warning.startswith(MODEL_LABELLED):
            yield f"At calibration: {warning}"
    if record.pass_rate_gap is None and allowed_gap(rubric) < 1:
        yield _GAP_UNCHECKED


def _gap_change(record: Record, rubric: Rubric) -> Iterator[str]:
    allowed = allowed_gap(rubric)
    if record.pass_rate_gap is None:
        # It stays accepted under the default, but not under a limit that the team has since tightened.
        if allowed < PASS_RATE_GAP:
            yield f"`accept` pass_rate_gap: none -> {allowed}"
    elif record.pass_rate_gap != allowed:
        yield f"`accept` pass_rate_gap: {record.pass_rate_gap} -> {allowed}"


def _signature_changes(old: Signature, new: Signature, planned: bool) -> list[str]:
    judged = judgment_changes(old.judgment, new.judgment, planned=planned)
    decided = verdict_changes(old.verdict, new.verdict)
    if judged:
        # Another judge is never given the record's alignment, so that is no change of the user's.
        decided = [change for change in decided if change != "alignment"]
    return judged + decided


def _rule_changes(
    old: Mapping[str, AcceptanceRule], new: Mapping[str, AcceptanceRule], *, only_shared: bool
) -> Iterator[str]:
    names = old.keys() & new.keys() if only_shared else old.keys() | new.keys()
    for name in sorted(names):
        was, now = _settings(old.get(name)), _settings(new.get(name))
        for key in sorted(was.keys() | now.keys()):
            if was.get(key) != now.get(key):
                yield f"`accept` {key} of {name}: {was.get(key, 'none')} -> {now.get(key, 'none')}"


def _settings(rule: AcceptanceRule | None) -> dict[str, float]:
    if rule is None:
        return {}
    return {**rule.minimums, "min_items": rule.min_items}


def _moved_endpoints(record: Record, signature: Signature) -> Iterator[str]:
    for was, now in zip(record.signature.judgment.judges, signature.judgment.judges, strict=True):
        if was.endpoint != now.endpoint:
            yield f"{now.model} was calibrated at another endpoint. Check that this is the same model."
