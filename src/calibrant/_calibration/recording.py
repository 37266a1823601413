"""What a calibration leaves on disk: the record, and a note of the revision that was tried."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from calibrant._acceptance.decision import allowed_gap
from calibrant._acceptance.record import Record, save_record
from calibrant._calibration import revisions
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Calibration
from calibrant._calibration.scores import Scores
from calibrant._data.item import JUDGED_FIELDS
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._notices import warn
from calibrant._project import find_in_project
from calibrant._results.signature import JudgeIdentity, JudgmentPart, Signature, criteria_hashes
from calibrant._rubric.schema import Rubric, origin
from calibrant._runtime.cache import DEFAULT_PATH
from calibrant._scoring.kinds import acceptance_rules

# The first holds the items' texts.
_NOT_RECORDED = ("disagreements", "baselines", "advice", "minimums", "forecast")


def unknown_judges(rubric: Rubric, sources: Sequence[Scores]) -> JudgmentPart:
    """Enough to tell one set of recorded scores from the next on the dev half. It goes into no record."""
    with_classes = {criterion.name for criterion in rubric.criteria if criterion.classes}
    judges = []
    for source in sources:
        scores: dict[str, list[object]] = {}
        for id, by_criterion in source.judgments.items():
            scores[id] = []
            for name, members in by_criterion.items():
                scores[id] += [member.level if name in with_classes else member.score for member in members]
        judges.append(JudgeIdentity(source.name, "", "recorded", (digest([scores, source.verdicts], 6),)))
    return JudgmentPart(criteria_hashes(rubric), {}, tuple(judges))


def keep(
    found: Calibration, signature: Signature, sample: Sequence[Rated], path: Path, earlier: Record | None
) -> Calibration:
    """Note the revision that was tried and, unless on the dev half, write the record."""
    rubric_file = origin(found.rubric).project_file
    notebook = find_in_project(DEFAULT_PATH.parent, rubric_file) / "revisions" / f"{found.rubric.name}.json"
    history, trial = revisions.read_history(notebook), revisions.trial_of(found, signature, sample)
    tried = revisions.tried_on(sample, trial, history, earlier)
    found = replace(found, revisions=len(tried))
    try:
        revisions.add_to_history(notebook, history, trial)
    except CalibrantError as error:
        warn(f"{error} This revision will not be remembered.")
    if found.split == "dev":
        return replace(found, before=revisions.before(trial, history))
    if len(tried) > 1:
        warning = (
            f"{len(tried)} revisions of the rubric or judge have been tried on these labels, and each is "
            "another chance to be accepted by luck. Revise on --split dev, and decide once, on --split test "
            "or on new labels."
        )
        found = replace(found, warnings=(*found.warnings, warning))
    figures = {
        "criteria": {name: _recorded(part.to_dict()) for name, part in found.criteria.items()},
        "verdict": _recorded(found.verdict.to_dict()),
    }
    record = Record(
        rubric=found.rubric.name,
        stored_decision=found.decision,
        reasons=found.reasons,
        warnings=found.warnings,
        basis=found.basis,
        labels=found.labels,
        accept=acceptance_rules(found.rubric, verdicts_only=found.basis == "verdict"),
        pass_rate_gap=allowed_gap(found.rubric),
        signature=signature,
        sampling=_recorded(found.sampling.to_dict()),
        split=found.split,
        revisions=len(tried),
        tried=tried,
        tuned_on=tuple(sorted(set(found.rubric.tuned_on))),
        fields_some_lacked=_fields_some_lacked(signature, sample),
        alignment=found.alignment,
        figures=figures,
    )
    save_record(path, record, earlier)
    return replace(found, record=path)


def _fields_some_lacked(signature: Signature, sample: Sequence[Rated]) -> tuple[str, ...]:
    items = [rated.item for rated in sample if rated.item]
    lacked = []
    for name in JUDGED_FIELDS:
        is_shown = any(name in shown for shown in signature.judgment.fields.values())
        count = sum(name in item.fields for item in items)
        if is_shown and 0 < count < len(items):
            lacked.append(name)
    return tuple(lacked)


def _recorded(data: Any) -> Any:
    """Rounded and without what is empty, so that the record's diffs show what changed."""
    if isinstance(data, dict):
        kept = {}
        for key, value in data.items():
            if key not in _NOT_RECORDED and (value is not None or key == "value"):
                kept[key] = _recorded(value)
        return kept
    if isinstance(data, list):
        return [_recorded(part) for part in data]
    return round(data, 4) if isinstance(data, float) else data
