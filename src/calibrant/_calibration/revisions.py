"""Which revisions of a rubric and judge have been tried on which labelled rows.

The more that are tried on the same rows, the likelier it is that one is accepted by luck. They are kept in
a notebook that is not committed, and the record carries those of other machines.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from calibrant._acceptance.record import Record
from calibrant._answer import warn
from calibrant._calibration.rated import Rated
from calibrant._digest import digest
from calibrant._errors import CalibrantError
from calibrant._files import write_text
from calibrant._json import Model, adapter
from calibrant._project import find_in_project
from calibrant._results.signature import Signature, judgment_changes, verdict_changes
from calibrant._rubric.schema import origin
from calibrant._runtime.cache import DEFAULT_PATH

if TYPE_CHECKING:
    from calibrant._calibration.result import Calibration

_SKETCH = 24  # rows by which a set of them is known again
_SAME_ROWS = 0.25  # of an earlier trial's rows, the share that makes it a trial on these


@dataclass(frozen=True)
class Revision(Model):
    """The revision that was last tried on the same labels."""

    changes: tuple[str, ...]
    figures: Mapping[str, Mapping[str, float | None]]  # criterion -> statistic -> value


@dataclass(frozen=True)
class _Trial(Model):
    revision: str
    split: str | None
    rows: tuple[str, ...]  # a few of their hashes
    labels: str
    items: int
    signature: Signature
    figures: Mapping[str, Mapping[str, float | None]]


def note_revision(
    found: "Calibration", signature: Signature, sample: Sequence[Rated], record: Record | None
) -> tuple[tuple[str, ...], Revision | None]:
    """Add this one to the notebook. Gives a hash of each that was tried on these rows, and the last other."""
    folder = find_in_project(DEFAULT_PATH.parent, origin(found.rubric).project_file)
    notebook = folder / "revisions" / f"{found.rubric.name}.json"
    rows = {digest([rated.id, rated.item and rated.item.get("output")], 8) for rated in sample}
    history, trial = _read(notebook), _trial(found, signature, rows)
    kept = [old for old in history if (old.revision, old.labels) != (trial.revision, trial.labels)]
    try:
        write_text(notebook, json.dumps([one.to_dict() for one in (*kept, trial)]))
    except CalibrantError as error:
        warn("revision_not_kept", f"{error} This revision will not be remembered.", notebook)

    here = [old.revision for old in history if len(rows.intersection(old.rows)) >= _SAME_ROWS * len(old.rows)]
    recorded = record.tried if record and record.labels.hash == trial.labels else ()
    others = [old for old in kept if old.labels == trial.labels]
    return tuple(sorted({*recorded, *here, trial.revision})), _since(others[-1], trial) if others else None


def _read(notebook: Path) -> list[_Trial]:
    """One that is lost or damaged starts afresh."""
    try:
        return adapter(list[_Trial]).validate_json(notebook.read_bytes())
    except (OSError, ValidationError):
        return []


def _trial(found: "Calibration", signature: Signature, rows: set[str]) -> _Trial:
    judges = tuple(replace(judge, endpoint=None) for judge in signature.judgment.judges)
    # An alignment that is learnt again from more labels is no new idea of the user's.
    learnt = "fitted" if found.fitted else "aligned"
    verdict = replace(signature.verdict, alignment=signature.verdict.alignment and learnt)
    signature = Signature(replace(signature.judgment, judges=judges), verdict)
    figures = {}
    for name, part in found.parts.items():
        figures[name] = {statistic: figure.value for statistic, figure in part.figures.items()}
    revision, sketch = digest(signature.to_dict(), 12), tuple(sorted(rows)[:_SKETCH])
    return _Trial(revision, found.split, sketch, found.labels.hash, found.labels.items, signature, figures)


def _since(earlier: _Trial, trial: _Trial) -> Revision:
    old, new = earlier.signature, trial.signature
    changes = judgment_changes(old.judgment, new.judgment) + verdict_changes(old.verdict, new.verdict)
    if earlier.items != trial.items:
        changes.append(f"items, without the rubric's examples: {earlier.items:,} -> {trial.items:,}")
    return Revision(tuple(changes), earlier.figures)
