"""Which revisions of a rubric and judge have been tried on which labelled rows.

The more that are tried on the same rows, the likelier it is that one is accepted by luck.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from calibrant._acceptance.record import Record
from calibrant._calibration.rated import Rated
from calibrant._calibration.result import Calibration, Revision
from calibrant._digest import digest
from calibrant._files import write_text
from calibrant._results.signature import Signature, judgment_changes, verdict_changes

_SKETCH = 24  # rows by which a set of them is known again
_SAME_ROWS = 0.25  # of an earlier trial's rows, the share that makes it a trial on these


@dataclass(frozen=True)
class TriedRevision:
    revision: str
    split: str | None
    rows: tuple[str, ...]  # a few of their hashes
    labels: str
    items: int
    signature: Signature
    figures: Mapping[str, Mapping[str, float | None]]

    def to_dict(self) -> dict[str, Any]:
        return {
            "revision": self.revision,
            "split": self.split,
            "rows": self.rows,
            "labels": self.labels,
            "items": self.items,
            "signature": self.signature.to_dict(),
            "figures": self.figures,
        }


def trial_of(found: Calibration, signature: Signature, sample: Sequence[Rated]) -> TriedRevision:
    judges = tuple(replace(judge, endpoint=None) for judge in signature.judgment.judges)
    # An alignment that is learnt again from more labels is no new idea of the user's.
    learnt = "fitted" if found.fitted else "aligned"
    verdict = replace(signature.verdict, alignment=signature.verdict.alignment and learnt)
    signature = Signature(replace(signature.judgment, judges=judges), verdict)
    figures = {}
    for name, part in found.parts.items():
        figures[name] = {statistic: figure.value for statistic, figure in part.figures.items()}
    rows = tuple(sorted(_row_hashes(sample))[:_SKETCH])
    return TriedRevision(
        digest(signature.to_dict(), 12),
        found.split,
        rows,
        found.labels.hash,
        found.labels.items,
        signature,
        figures,
    )


def tried_on(
    sample: Sequence[Rated], trial: TriedRevision, history: Sequence[TriedRevision], record: Record | None
) -> tuple[str, ...]:
    """The revisions tried on these rows, this one among them. The record carries those of other machines."""
    rows = _row_hashes(sample)
    here = (t.revision for t in history if len(rows.intersection(t.rows)) >= _SAME_ROWS * len(t.rows))
    recorded = record.tried if record and record.labels.hash == trial.labels else ()
    return tuple(sorted({*recorded, *here, trial.revision}))


def before(trial: TriedRevision, history: Sequence[TriedRevision]) -> Revision | None:
    """The last other revision that was tried on the very same labels."""
    for earlier in reversed(history):
        if earlier.labels == trial.labels and earlier.revision != trial.revision:
            old, new = earlier.signature, trial.signature
            changes = judgment_changes(old.judgment, new.judgment) + verdict_changes(old.verdict, new.verdict)
            if earlier.items != trial.items:
                changes.append(f"items, without the rubric's examples: {earlier.items:,} -> {trial.items:,}")
            return Revision(tuple(changes), earlier.figures)
    return None


def read_history(path: Path) -> list[TriedRevision]:
    """It is a notebook that is not committed, so one that is lost or damaged starts afresh."""
    try:
        return TypeAdapter(list[TriedRevision]).validate_json(path.read_bytes())
    except (OSError, ValidationError):
        return []


def add_to_history(path: Path, history: Sequence[TriedRevision], trial: TriedRevision) -> None:
    kept = [old for old in history if (old.revision, old.labels) != (trial.revision, trial.labels)]
    write_text(path, json.dumps([own.to_dict() for own in (*kept, trial)]))


def _row_hashes(sample: Sequence[Rated]) -> set[str]:
    return {digest([rated.id, rated.item and rated.item.get("output")], 8) for rated in sample}
