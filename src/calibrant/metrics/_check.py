"""What every metric is: validated options, and one method that scores an item."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed

Details = Sequence[Mapping[str, Any]]
Groups = Sequence[Hashable | None] | None


class UnmeasurableError(CalibrantError):
    """One item cannot be measured. In a run it is that row's error, and the other rows go on."""


@dataclass(frozen=True, slots=True)
class Measurement:
    score: float | None  # None where the metric does not apply
    reason: str | None = None
    detail: Mapping[str, Any] | None = None


def _whole_number_as_text(value: object) -> object:
    # Fractions stay refused: by now YAML has turned 1.10 into 1.1.
    return str(value) if type(value) is int else value


def one_or_many(value: object) -> object:
    if isinstance(value, str | int | float | Mapping):
        return (value,)
    return value


OptionText = Annotated[str, BeforeValidator(_whole_number_as_text), Field(min_length=1)]
OptionTexts = Annotated[tuple[OptionText, ...], BeforeValidator(one_or_many), Field(min_length=1)]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


class Check(Options):
    """A metric. Its pydantic fields are the options that a rubric gives under `with:`."""

    name: ClassVar[str]
    description: ClassVar[str]
    costly: ClassVar[bool] = False

    field: OptionText = "output"

    @classmethod
    def of(cls, options: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Validate the options, and whatever files and packages they call for."""
        try:
            check = cls.model_validate(options)
        except ValidationError as error:
            raise CalibrantError(cls._explain(error)) from None
        check.prepare(folder)
        return check

    def prepare(self, folder: Path) -> None:
        """Raise CalibrantError for anything that would fail on every row."""

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field,)

    @property
    def variant(self) -> str:
        """Whatever changes scores and is not among the options."""
        return ""

    def run(self, item: Item) -> Measurement:
        raise NotImplementedError

    @classmethod
    def summarise(cls, options: Mapping[str, Any], details: Details, groups: Groups) -> dict[str, Any] | None:
        """Figures for a whole run that are not the mean of its rows."""
        return None

    @classmethod
    def option_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        # A misspelt option also shows up as a missing one, and the misspelling is the cause.
        problems = error.errors()
        unknown = [problem for problem in problems if problem["type"] == "extra_forbidden"]
        problem = unknown[0] if unknown else problems[0]
        path = ".".join(part for part in problem["loc"] if isinstance(part, str))
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            return (
                f"`{cls.name}` has no option `{path}`.{did_you_mean(path, cls.option_names())} "
                f"Its options are: {listed(cls.option_names())}."
            )
        if problem["type"] == "missing":
            return f"`{cls.name}` needs the option `{path}`. Give it under `with:`."
        message = f"`{cls.name}`: option `{path}` is {excerpt(repr(problem['input']))}. {problem['msg']}."
        if problem["type"] == "string_type":
            message += " Put it in quotes."
        return message


class ReferenceCheck(Check):
    """A metric that compares one field with another."""

    against: OptionText = "reference"

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.field, self.against)
