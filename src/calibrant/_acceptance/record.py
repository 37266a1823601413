"""The acceptance record: a calibration's decision, tied to the exact judge that it was made for."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.minimums import Gate, gates
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_format, write_text
from calibrant._results.acceptance import Acceptance
from calibrant._results.signature import Signature, judgment_changes, verdict_changes
from calibrant._rubric.schema import Rubric

FORMAT = 1

MODEL_LABELLED = "The items are model-labelled, so these figures do not show agreement with people."

_BY_MODEL = "The record rests on model-labelled items, so it does not show agreement with people."

Decision = Literal["accepted", "rejected", "inconclusive"]
Basis = Literal["criteria", "verdict"]  # `verdict` where the raters gave nothing else


@dataclass(frozen=True)
class LabelSet:
    hash: str
    items: int
    raters: tuple[str, ...]
    model_labelled: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    rubric: str
    decision: Decision
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    basis: Basis
    labels: LabelSet
    accept: Mapping[str, Gate]
    signature: Signature
    split: str | None = None
    revisions: int = 1  # of rubric and judge, this one included, that were tried on the rows that decided
    tried: tuple[str, ...] = ()  # a hash for each
    alignment: Alignment | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)


def record_path(rubric: Rubric, override: StrPath | None = None) -> Path:
    return Path("calibration", f"{rubric.name}.json") if override is None else Path(override)


def load_record(path: StrPath) -> Record | None:
    """None where there is no such file."""
    mend = "Restore it, or delete it and run `calibrant calibrate` again."
    try:
        stored = json.loads(Path(path).read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise CalibrantError(f"{path} is not an acceptance record: {error}. {mend}") from None
    check_format(stored.get("format") if isinstance(stored, dict) else None, FORMAT, path)
    try:
        record = TypeAdapter(Record).validate_python(stored)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise CalibrantError(f"{path} is not an acceptance record: `{key}`: {first['msg']}. {mend}") from None
    if (record.alignment and record.alignment.hash) != record.signature.verdict.alignment:
        raise CalibrantError(f"The alignment in {path} is not the one that was calibrated. {mend}")
    return record


def save_record(path: StrPath, record: Record) -> None:
    """It holds no time of day, so that the same calibration writes the same bytes."""
    write_text(path, json.dumps({"format": FORMAT, **asdict(record)}, indent=2, ensure_ascii=False) + "\n")


def standing(
    record: Record | None, rubric: Rubric, signature: Signature, *, planned: bool = False
) -> Acceptance:
    """What the record says of a run. With `planned`, the run's calls have not all been made."""
    if record is None:
        return Acceptance()
    judged = judgment_changes(record.signature.judgment, signature.judgment, planned=planned)
    decided = verdict_changes(record.signature.verdict, signature.verdict)
    if judged:
        # Another judge is never given the record's alignment, so that is no change of the user's.
        decided = [change for change in decided if change != "alignment"]
    asked = gates(rubric, verdicts_only=record.basis == "verdict")
    changes = (*judged, *decided)
    changes += tuple(_gate_changes(record.accept, asked, only_shared=bool(changes)))
    by_model = (_BY_MODEL,) * record.labels.model_labelled
    if changes:
        return Acceptance("stale", changes, by_model)
    # An acceptance is never shown without the doubts that it was given with.
    doubts = [f"At calibration: {own}" for own in record.warnings if not own.startswith(MODEL_LABELLED)]
    doubts *= record.decision == "accepted"
    return Acceptance(record.decision, warnings=(*by_model, *doubts, *_moved(record, signature)))


def _gate_changes(old: Mapping[str, Gate], new: Mapping[str, Gate], *, only_shared: bool) -> Iterator[str]:
    for name in sorted(old.keys() & new.keys() if only_shared else old.keys() | new.keys()):
        was, now = (
            {**gate.minimums, "min_items": gate.min_items} if gate else {}
            for gate in (old.get(name), new.get(name))
        )
        for key in sorted(was.keys() | now.keys()):
            if was.get(key) != now.get(key):
                yield f"`accept` {key} of {name}: {was.get(key, 'none')} -> {now.get(key, 'none')}"


def _moved(record: Record, signature: Signature) -> Iterator[str]:
    for was, now in zip(record.signature.judgment.judges, signature.judgment.judges, strict=True):
        if was.endpoint != now.endpoint:
            yield f"{now.model} was calibrated at another endpoint. Check that this is the same model."
