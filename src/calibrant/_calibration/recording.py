"""What a calibration leaves on disk: the record or a check in it, and a note of the revision that was tried.

The more revisions of a rubric and judge are tried on the same rows, the likelier it is that one is accepted
by luck. They are counted in a notebook that is not committed, and the record carries those of other machines.
"""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from calibrant._acceptance import record as records
from calibrant._acceptance.decision import VERDICT, acceptance_rules, allowed_gap
from calibrant._acceptance.record import Record, SpotCheck
from calibrant._answer import Finding, warn
from calibrant._calibration.advice import headline
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Calibration, Revision
from calibrant._calibration.scores import Scores
from calibrant._calibration.spot_check import are_same, rows_of
from calibrant._data.item import JUDGED_FIELDS
from calibrant._digest import digest
from calibrant._errors import CalibrantError, counted, listed
from calibrant._files import StrPath, check_destination, write_text
from calibrant._json import Model, adapter
from calibrant._project import find_in_project, found_from_anywhere, path_from
from calibrant._results import signature as signatures
from calibrant._results.profile import Profile
from calibrant._results.signature import JudgeIdentity, JudgmentPart, Signature
from calibrant._rubric.schema import Rubric, origin
from calibrant._runtime.cache import DEFAULT_PATH

_NOT_RECORDED = ("disagreements", "baselines", "minimums", "forecast")  # the first holds the items' texts
_MOST_CHECKS = 10  # that hold, since each has a profile to store and to test runs against
_SKETCH = 24  # rows by which a set of them is known again
_SAME_ROWS = 0.25  # of an earlier trial's rows, the share that makes it a trial on these


class Recorder:
    """It checks, before any work is paid for, that nothing but a record would be replaced."""

    def __init__(
        self,
        rubric: Rubric,
        named: StrPath | None,
        inputs: list[Any],
        is_dev: bool,
        anew: bool,
        dry_run: bool,
    ) -> None:
        self._rubric, self._path, self._earlier = rubric, records.record_path(rubric, named), None
        self._anew, self._dry_run = anew, dry_run
        if is_dev:
            return
        check_destination(self._path, inputs, records.RECORD)
        check_destination(records.heads_path(self._path), inputs, records.HEADS)
        self._earlier = earlier = records.load_record(self._path)
        # Taking an id off `tuned_on` does not undo what its item did to the criteria.
        ids = sorted(set(earlier.tuned_on) - set(rubric.tuned_on)) if earlier else []
        if earlier and ids and earlier.signature.judgment.criteria == signatures.criteria_hashes(rubric):
            raise CalibrantError(
                f"{self._path} says that these criteria were tuned on {counted(len(ids), 'item')} that "
                f"`tuned_on` lacks: {listed(ids, 5)}. Put them back. If they had no say, delete the record."
            )

    @property
    def accepted(self) -> Record | None:
        """The record that is there, if its calibration accepted its judge."""
        return self._earlier if self._earlier and self._earlier.calibrated == "accepted" else None

    def keep_check(self, found: Calibration, sample: Sequence[Rated], outputs: Profile | None) -> Calibration:
        """Add a spot check that came to a decision, in place of any on the same items."""
        record, rows = self._earlier, rows_of(found.rubric, sample)
        assert record is not None
        if found.decision == "inconclusive":
            return found.with_findings(self._kept())
        figures = {name: _rounded(part.values) for name, part in found.parts.items() if part.n}
        reasons = tuple(finding.message for finding in found.findings if finding.effect == "fail")
        check = SpotCheck(bool(found), reasons, found.labels, figures, " ".join(sorted(set(rows))), outputs)
        checks = [*(one for one in record.checks if not are_same(one.rows, rows)), check]
        too_old = [one for one in checks if one.holds][:-_MOST_CHECKS]
        record = replace(record, checks=tuple(one for one in checks if one not in too_old))
        return self._write(found, record, outputs)

    def keep(
        self, found: Calibration, sample: Sequence[Rated], sources: Sequence[Scores], outputs: Profile | None
    ) -> Calibration:
        """Note the revision. Write the record too, unless this is the dev half or the judge is unknown."""
        if found.split == "dev":
            learnt = signatures.verdict_part(found.rubric, found.alignment.hash if found.alignment else None)
            signature = found.signature or Signature(_unknown_judges(found.rubric, sources), learnt)
            tried, before = self._note_revision(found, signature, sample)
            return replace(found, revisions=len(tried), before=before)
        if (known := found.signature) is None:
            return found
        tried, _ = self._note_revision(found, known, sample)
        found = replace(found, revisions=len(tried))
        if len(tried) > 1:
            message = (
                f"{len(tried)} revisions of the rubric or judge have been tried on these labels, and each is "
                "another chance to be accepted by luck. Revise on the dev half, and decide on the test half."
            )
            found = found.with_findings(Finding("revisions", message, "warning", None, {"count": len(tried)}))
        record = replace(_record_of(found, known, sample), tried=tried, profile=outputs)
        if self._outranks(record):
            return found.with_findings(self._kept())
        checks = () if self._anew else self._checks_that_stand(record)
        if self._earlier and any(one.holds and one not in checks for one in self._earlier.checks):
            message = "The record's spot checks were of the judge as it was. Run them again on their labels."
            found = found.with_findings(Finding("checks_dropped", message, "note", str(self._path)))
        return self._write(found, replace(record, checks=checks), outputs)

    def _checks_that_stand(self, record: Record) -> tuple[SpotCheck, ...]:
        """A failure outlives any calibration on other items, and a success only one that changes nothing."""
        earlier, rows = self._earlier, record.rows.split()
        if earlier is None or signatures.judgment_changes(
            earlier.signature.judgment, record.signature.judgment
        ):
            return ()
        is_unchanged = earlier.signature.verdict == record.signature.verdict
        # A calibration on a check's items takes its place, unless they are lost among the record's own.
        is_again = earlier.labels.hash == record.labels.hash or are_same(earlier.rows, rows)
        others = [one for one in earlier.checks if is_again or not are_same(one.rows, rows)]
        return tuple(one for one in others if is_unchanged or not one.holds)

    def _write(self, found: Calibration, record: Record, outputs: Profile | None) -> Calibration:
        if found and (failed := record.failed_checks(outputs)):
            message = f"The judge failed an earlier spot check on outputs like these. {failed[-1].reasons[0]}"
            found = found.with_findings(Finding("spot_check_failed", message, "fail", str(self._path)))
        if self._dry_run:
            return found
        records.save_record(self._path, record, self._earlier)
        rubric_file = origin(self._rubric).project_file
        is_new_here = self._earlier is None and self._path == Path("calibration", f"{found.name}.json")
        if is_new_here and rubric_file and not found_from_anywhere(rubric_file):
            better = path_from(Path.cwd(), rubric_file.parent / self._path)  # reports are passed around
            message = f"{self._path} is found from this folder only, so move it to {better}."
            warn("record_hard_to_find", message, self._path)
        return replace(found, record=self._path)

    def _outranks(self, record: Record) -> bool:
        """An accepted record that still fits the rubric gives way only to an acceptance, or to a rejection of
        its own judge. An undecided check has shown nothing against it, and nor has another judge's failure.
        """
        if self.accepted is None or self.accepted.rule_changes(self._rubric) or record.decision == "accepted":
            return False
        was, now = self.accepted.signature, record.signature
        verdict = replace(was.verdict, alignment=now.verdict.alignment)
        if was.judgment.criteria != now.judgment.criteria or signatures.verdict_changes(verdict, now.verdict):
            return False
        is_other = bool(
            signatures.judgment_changes(signatures.without_thresholds(was.judgment), now.judgment)
        )
        return is_other or record.decision == "inconclusive"

    def _kept(self) -> Finding:
        message = f"{self._path} is left as it is, since this shows nothing against the judge it accepts."
        return Finding("record_kept", message, "note", str(self._path))

    def _note_revision(
        self, found: Calibration, signature: Signature, sample: Sequence[Rated]
    ) -> tuple[tuple[str, ...], Revision | None]:
        """Gives a hash of each that was tried on these rows, and the last other one on the same labels."""
        folder = find_in_project(DEFAULT_PATH.parent, origin(found.rubric).project_file)
        notebook = folder / "revisions" / f"{found.name}.json"
        rows = {digest([rated.id, rated.item and rated.item.get("output")], 8) for rated in sample}
        trial, history = _trial(found, signature, rows), []
        with suppress(OSError, ValidationError):  # a notebook that is lost or damaged starts afresh
            history = adapter(list[_Trial]).validate_json(notebook.read_bytes())
        kept = [old for old in history if (old.revision, old.labels) != (trial.revision, trial.labels)]
        if not self._dry_run:
            with suppress(CalibrantError):  # the record counts the revisions too
                write_text(notebook, json.dumps([one.to_dict() for one in (*kept, trial)]))

        tried = {old.revision for old in history if len(rows & set(old.rows)) >= _SAME_ROWS * len(old.rows)}
        if self._earlier and self._earlier.labels.hash == trial.labels:
            tried.update(self._earlier.tried)
        others = [old for old in kept if old.labels == trial.labels]
        return tuple(sorted({*tried, trial.revision})), _since(others[-1], trial) if others else None


def _record_of(found: Calibration, signature: Signature, sample: Sequence[Rated]) -> Record:
    figures = {}
    for name, part in found.parts.items():
        figures[name] = _rounded({k: v for k, v in part.to_dict().items() if k not in _NOT_RECORDED})
    verdict = figures.pop(VERDICT)
    shown = {field for fields in signature.judgment.fields.values() for field in fields}
    items = [rated.item for rated in sample if rated.item]
    counts = {name: sum(name in item.fields for item in items) for name in JUDGED_FIELDS if name in shown}
    if "images" in counts:  # they may be parts of any field
        counts["images"] = sum(bool(item.held) for item in items)
    return Record(
        rubric=found.name,
        stored_decision=found.decision,
        reasons=(headline(found), *(finding.message for finding in found.answer.obstacles)),
        warnings=found.warnings,
        basis=found.basis,
        labels=found.labels,
        accept=acceptance_rules(found.rubric, verdicts_only=found.basis == "verdict"),
        pass_rate_gap=allowed_gap(found.rubric),
        signature=signature,
        sampling=_rounded(found.sampling.to_dict()),
        split=found.split,
        revisions=found.revisions,
        alignment=found.alignment,
        figures={"criteria": figures, VERDICT: verdict},
        fields_some_lacked=tuple(name for name, count in counts.items() if 0 < count < len(items)),
        tuned_on=tuple(sorted(set(found.rubric.tuned_on))),
        rows=" ".join(sorted(set(rows_of(found.rubric, sample)))),
    )


def _rounded(data: Any) -> Any:
    """And without what is empty, so that the record's diffs show what changed."""
    if isinstance(data, dict):
        return {key: _rounded(value) for key, value in data.items() if value is not None or key == "value"}
    if isinstance(data, list):
        return [_rounded(part) for part in data]
    return round(data, records.PLACES) if isinstance(data, float) else data


# The notebook of revisions.


@dataclass(frozen=True)
class _Trial(Model):
    revision: str
    rows: tuple[str, ...]  # a few of their hashes
    labels: str
    signature: Signature
    figures: Mapping[str, Mapping[str, float | None]]


def _trial(found: Calibration, signature: Signature, rows: set[str]) -> _Trial:
    judges = tuple(
        replace(judge, endpoint=None) for judge in signatures.without_thresholds(signature.judgment).judges
    )
    verdict = replace(signature.verdict, alignment=None)  # a correction is no new idea of the user's
    signature = Signature(replace(signature.judgment, judges=judges), verdict)
    figures = {name: part.values for name, part in found.parts.items()}
    revision, sketch = digest(signature.to_dict(), 12), tuple(sorted(rows)[:_SKETCH])
    return _Trial(revision, sketch, found.labels.hash, signature, figures)


def _since(earlier: _Trial, trial: _Trial) -> Revision:
    old, new = earlier.signature, trial.signature
    changes = signatures.judgment_changes(old.judgment, new.judgment) + signatures.verdict_changes(
        old.verdict, new.verdict
    )
    return Revision(tuple(changes), earlier.figures)


def _unknown_judges(rubric: Rubric, sources: Sequence[Scores]) -> JudgmentPart:
    """Enough to tell one set of recorded scores from the next on the dev half. It goes into no record."""
    judges = []
    for source in sources:
        said = digest(repr((source.judgments, source.verdicts)), 6)
        judges.append(JudgeIdentity(source.name, "", "recorded", (said,)))
    return JudgmentPart(signatures.criteria_hashes(rubric), {}, tuple(judges))
