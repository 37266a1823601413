"""The small value types of a rubric, read the way that people type them."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from calibrant._data.item import FIELDS
from calibrant._scale import Level

WORD_PAIRS: tuple[tuple[Level, Level], ...] = (("no", "yes"), ("fail", "pass"), ("false", "true"))


class Mistake(ValueError):
    """A validation failure that knows the key, below the model being validated, that it is about."""

    def __init__(self, message: str, *at: str | int) -> None:
        super().__init__(message)
        self.at = at


class RubricBlock(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )


def as_level(written: Any) -> Level:
    """`"3"` and `3.0` are the level 3, and `Yes` is `yes`."""
    text = str(written).strip()
    if not isinstance(written, str | int | float) or not text:
        raise ValueError("a level is a whole number or a name")
    if re.fullmatch(r"[+-]?\d{1,9}(\.0+)?", text):
        return int(float(text))
    if re.fullmatch(r"[+-]?\d*[.,]\d+", text):
        raise ValueError(f"{text} is not a whole number. Levels are whole numbers or names")
    if any(text.lower() in pair for pair in WORD_PAIRS):
        return text.lower()
    return text


def as_number(written: Any) -> Any:
    if isinstance(written, bool):
        raise ValueError(f"expected a number, found {str(written).lower()}")
    # Three digits after a comma could be thousands, so that form is left to fail.
    if isinstance(written, str) and re.fullmatch(r"\d+,\d{1,2}", written.strip()):
        return written.replace(",", ".")
    return written


def _as_sequence(written: Any) -> Any:
    return [written] if isinstance(written, str) else written


def _as_names(written: Any) -> Any:
    if isinstance(written, str):
        written = written.split(",")
    if not isinstance(written, list | tuple):
        return written
    return [_field_name(name) for name in written]


def _field_name(name: Any) -> Any:
    """`Output` is the field `output`, under whichever name the file has it."""
    if isinstance(name, str) and name.strip().lower() in FIELDS:
        return name.lower()
    return name


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_sequence, json_schema_input_type=str | list[str])]
Names = Annotated[tuple[Text, ...], BeforeValidator(_as_names, json_schema_input_type=str | list[str])]
WrittenLevel = Annotated[Level, BeforeValidator(as_level)]
Amount = Annotated[float, Field(ge=0, le=1_000_000), BeforeValidator(as_number)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(as_number)]
