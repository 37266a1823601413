"""Finding, reading and writing the record."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from calibrant._acceptance.consistency import contradiction
from calibrant._acceptance.record import FORMAT, Record
from calibrant._errors import CalibrantError, first_problem
from calibrant._files import StrPath, check_format, write_text
from calibrant._project import find_in_project
from calibrant._rubric.schema import Rubric, origin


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
