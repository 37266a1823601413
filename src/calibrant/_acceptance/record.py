"""The acceptance record: a calibration's decision, tied to the exact judge that it was made for."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from calibrant._acceptance.alignment import Alignment, Head
from calibrant._acceptance.decision import VERDICT, AcceptanceRule, Decision, together
from calibrant._errors import CalibrantError, first_problem
from calibrant._files import StrPath, check_format, write_text
from calibrant._project import find_in_project
from calibrant._results.signature import Signature
from calibrant._rubric.schema import Rubric, origin
from calibrant._stats.figure import Bounds

FORMAT = 2

MODEL_LABELLED = "The items are model-labelled, so these figures do not show agreement with people."


Basis = Literal["criteria", "verdict"]  # `verdict` where the raters gave nothing else

_ROUNDING = 1e-4  # of the figures in a record


@dataclass(frozen=True)
class LabelSet:
    hash: str
    items: int
    raters: tuple[str, ...]
    model_labelled: bool = False
    absent: int = 0  # labelled ids that neither the items nor the scores have
    copies: int = 0  # items whose judged text repeats that of another

    def to_dict(self) -> dict[str, Any]:
        return {
            "hash": self.hash,
            "items": self.items,
            "raters": list(self.raters),
            "model_labelled": self.model_labelled,
            "absent": self.absent,
            "copies": self.copies,
        }


@dataclass(frozen=True, kw_only=True)
class Record:
    format: int = FORMAT
    rubric: str
    decision: Decision
    reasons: tuple[str, ...]
    warnings: tuple[str, ...] = ()
    basis: Basis
    labels: LabelSet
    accept: Mapping[str, AcceptanceRule]
    pass_rate_gap: float | None = None  # the most that was allowed; None in format 1, which did not check it
    signature: Signature
    sampling: Mapping[str, Any] = field(default_factory=dict)
    split: str | None = None
    revisions: int = 1  # of rubric and judge, this one included, that were tried on the rows that decided
    tried: tuple[str, ...] = ()  # a hash for each
    tuned_on: tuple[str, ...] = ()  # the rubric's, whose items were left out
    fields_some_lacked: tuple[str, ...] = ()  # shown to the judge with some labelled items, and not with all
    alignment: Alignment | None = None
    figures: Mapping[str, Any] = field(default_factory=dict)

    @property
    def heads(self) -> Mapping[str, Head]:
        return self.alignment.heads if self.alignment else {}

    def to_dict(self) -> dict[str, Any]:
        stored = {
            "format": self.format,
            "rubric": self.rubric,
            "decision": self.decision,
            "reasons": self.reasons,
            "warnings": self.warnings,
            "basis": self.basis,
            "labels": self.labels.to_dict(),
            "accept": {name: rule.to_dict() for name, rule in self.accept.items()},
            "pass_rate_gap": self.pass_rate_gap,
            "signature": self.signature.to_dict(),
            "sampling": self.sampling,
            "split": self.split,
            "revisions": self.revisions,
            "tried": self.tried,
            "alignment": self.alignment.to_dict() if self.alignment else None,
            "figures": self.figures,
        }
        if self.fields_some_lacked:
            stored["fields_some_lacked"] = self.fields_some_lacked
        if self.tuned_on:
            stored["tuned_on"] = self.tuned_on
        return stored


def record_path(rubric: Rubric, override: StrPath | None = None) -> Path:
    """The rubric's record, or where it would be written."""
    if override is not None:
        return Path(override)
    return find_record(rubric, origin(rubric).project_file)


def find_record(rubric: Rubric, beside: Path | None) -> Path:
    """`beside` is the rubric's file, or another of its project."""
    return find_in_project(Path("calibration", f"{rubric.name}.json"), beside)


def heads_path(record: StrPath) -> Path:
    """The heads' thousands of numbers are kept beside the record, so that it stays readable."""
    return Path(record).with_suffix(".heads.json")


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
    if isinstance(stored.get("alignment"), dict) and "heads" in stored["alignment"]:
        stored["alignment"]["heads"] = _stored_heads(path)
    try:
        record = TypeAdapter(Record).validate_python(stored)
    except ValidationError as invalid:
        key, problem = first_problem(invalid)
        raise CalibrantError(f"{path} is not an acceptance record: `{key}`: {problem}. {mend}") from None
    alignment_hash = record.alignment.hash if record.alignment else None
    if alignment_hash != record.signature.verdict.alignment:
        raise CalibrantError(f"The alignment in {path} is not the one that was calibrated. {mend}")
    if why := contradiction(record):
        raise CalibrantError(f"{path} contradicts itself, as after an edit or a bad merge: {why}. {mend}")
    return record


def _stored_heads(record: StrPath) -> Any:
    path = heads_path(record)
    mend = f"Restore it, or delete {record} and run `calibrant calibrate --fit` again."
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise CalibrantError(f"Cannot read {path}, the record's heads: {error.strerror}. {mend}") from error
    except (ValueError, RecursionError) as error:
        raise CalibrantError(f"{path} does not hold the record's heads: {error}. {mend}") from None


def save_record(path: StrPath, record: Record) -> None:
    """It holds no time of day, so that the same calibration writes the same bytes."""
    lines = [f"  {json.dumps(name)}: {json.dumps(head.numbers())}" for name, head in record.heads.items()]
    if lines:
        write_text(heads_path(path), "{\n" + ",\n".join(lines) + "\n}\n")
    write_text(path, json.dumps(record.to_dict(), indent=2, ensure_ascii=False) + "\n")


def contradiction(record: Record) -> str | None:
    try:
        return _contradiction(record)
    except (AttributeError, KeyError, TypeError):
        return "the figures that decided it are missing or damaged"


def _contradiction(record: Record) -> str | None:
    parts = {**record.figures["criteria"], VERDICT: record.figures[VERDICT]}
    decisions: dict[str, Decision] = {}
    for name, part in parts.items():
        if part.get("decision"):
            decisions[name] = part["decision"]
    for name, rule in record.accept.items():
        if decisions[name] == "accepted" and (why := _unmet(parts[name], rule, record.format)):
            return f"{name} is accepted, but {why}"
    if record.format > 1 and record.decision == "accepted" and (why := _gap_unmet(record)):
        return why
    for name, part in parts.items():
        if part.get("decision") == "accepted" and part.get("reasons"):
            return f"{name} is accepted, but {part['reasons'][0]}"
    if record.decision == "accepted" and any(judge.drifted for judge in record.signature.judgment.judges):
        return "it is accepted, but its judge changed during the calibration"
    implied = together(decisions.values())
    # A judge that changed during the run is inconclusive, whatever its figures.
    if record.decision == implied or (record.decision, implied) == ("inconclusive", "accepted"):
        return None
    differing = [f"{name} is {decision}" for name, decision in decisions.items() if decision == implied]
    return f"its decision is {record.decision}, but {', '.join(differing) or 'nothing is gated'}"


def _unmet(part: Mapping[str, Any], rule: AcceptanceRule, format: int) -> str | None:
    if part["n"] < rule.min_items:
        return f"it has {part['n']} of the {rule.min_items} items needed"
    for statistic, least in rule.minimums.items():
        figure = part[statistic]
        # Format 1 decided on the 95% interval.
        bounds = figure if format == 1 else part["bounds"][statistic]
        low = min(bounds["low"], figure["value"])
        if low < least - _ROUNDING:
            return f"its {statistic} may be {low:g}, and the minimum is {least:g}"
    return None


def _gap_unmet(record: Record) -> str | None:
    if record.pass_rate_gap is None:
        return "it is accepted with no `pass_rate_gap`"
    if record.pass_rate_gap >= 1:
        return None
    low, high = Bounds(**record.figures[VERDICT]["bounds"]["gap"])
    widest = max(-low, high)
    if widest > record.pass_rate_gap + _ROUNDING:
        return f"its pass rates may be {widest:g} apart, and {record.pass_rate_gap:g} is allowed"
    return None
