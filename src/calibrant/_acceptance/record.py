"""The acceptance record: a calibration's decision, tied to the exact judge that it was made for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from calibrant._acceptance.alignment import Alignment
from calibrant._acceptance.minimums import AcceptanceRule
from calibrant._errors import CalibrantError
from calibrant._files import StrPath, check_format, write_text
from calibrant._results.signature import Signature
from calibrant._rubric.schema import Rubric

FORMAT = 1

MODEL_LABELLED = "The items are model-labelled, so these figures do not show agreement with people."


Decision = Literal["accepted", "rejected", "inconclusive"]
Basis = Literal["criteria", "verdict"]  # `verdict` where the raters gave nothing else


@dataclass(frozen=True)
class LabelSet:
    hash: str
    items: int
    raters: tuple[str, ...]
    model_labelled: bool = False

    def to_dict(self) -> dict[str, Any]:
        return {
            "hash": self.hash,
            "items": self.items,
            "raters": list(self.raters),
            "model_labelled": self.model_labelled,
        }


@dataclass(frozen=True, kw_only=True)
class Record:
    rubric: str
    decision: Decision
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    basis: Basis
    labels: LabelSet
    accept: Mapping[str, AcceptanceRule]
    signature: Signature
    split: str | None = None
    revisions: int = 1  # of rubric and judge, this one included, that were tried on the rows that decided
    tried: tuple[str, ...] = ()  # a hash for each
    alignment: Alignment | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "rubric": self.rubric,
            "decision": self.decision,
            "reasons": self.reasons,
            "warnings": self.warnings,
            "basis": self.basis,
            "labels": self.labels.to_dict(),
            "accept": {name: rule.to_dict() for name, rule in self.accept.items()},
            "signature": self.signature.to_dict(),
            "split": self.split,
            "revisions": self.revisions,
            "tried": self.tried,
            "alignment": self.alignment.to_dict() if self.alignment else None,
            "figures": self.figures,
        }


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
    write_text(path, json.dumps(record.to_dict(), indent=2, ensure_ascii=False) + "\n")
