"""What the record says of a run: accepted or not, or stale, with what changed."""

from collections.abc import Iterator, Mapping

from calibrant._acceptance.minimums import AcceptanceRule
from calibrant._acceptance.record import MODEL_LABELLED, Record
from calibrant._results.acceptance import Acceptance
from calibrant._results.signature import Signature, judgment_changes, verdict_changes

_BY_MODEL = "The record rests on model-labelled items, so it does not show agreement with people."


def standing(
    record: Record, rules: Mapping[str, AcceptanceRule], signature: Signature, *, planned: bool = False
) -> Acceptance:
    """`rules` are the rubric's present ones. With `planned`, the run's calls have not all been made."""
    changes = _signature_changes(record.signature, signature, planned)
    changes += _rule_changes(record.accept, rules, only_shared=bool(changes))
    warnings = [_BY_MODEL] if record.labels.model_labelled else []
    if changes:
        return Acceptance("stale", tuple(changes), tuple(warnings))
    if record.decision == "accepted":
        # An acceptance is never shown without the doubts that it was given with.
        warnings += [
            f"At calibration: {own}" for own in record.warnings if not own.startswith(MODEL_LABELLED)
        ]
    warnings += _moved_endpoints(record, signature)
    return Acceptance(record.decision, warnings=tuple(warnings))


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
