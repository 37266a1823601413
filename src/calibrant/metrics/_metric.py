"""What every metric is: checked options, a way to score one item, and perhaps figures for a whole run."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from calibrant._data.item import Item
from calibrant._errors import CalibrantError, did_you_mean, excerpt, listed
from calibrant._models.usage import Usage
from calibrant._results.judgment import Judgment
from calibrant._stats.figure import TAIL, Figure
from calibrant.metrics._fields import UnmeasurableError, references_of, text_of

Details = Sequence[Mapping[str, Any]]
Groups = Sequence[Hashable | None] | None
Measure = Literal["f", "precision", "recall"]

BUILT_IN: dict[str, type["BuiltIn"]] = {}  # by name; filled as the package imports each subject

_NAMING_A_FIELD = ("field", "source", "against")  # a function is given the values, and lacks these options
_FIELDS = {"source": "input", "calls": "tool_calls"}  # of the parameters that are not named after theirs
_RESAMPLES = 1000
_SEED = 0


@dataclass(frozen=True, slots=True)
class Measurement:
    score: float | None  # None where the metric does not apply
    reason: str | None = None
    detail: Mapping[str, Any] | None = None

    def judgment(self) -> Judgment:
        if self.score is None:
            return Judgment("not_applicable", method="metric", reason=self.reason)
        if not 0 <= self.score <= 1:
            return Judgment.failed(f"the metric gave {self.score}, outside 0 to 1", method="metric")
        return Judgment.share(self.score, method="metric", reason=self.reason, detail=self.detail)


class Metric:
    """A metric with its options."""

    costly: ClassVar[bool] = False  # whether a model runs, so that its scores are worth caching

    @property
    def local(self) -> bool:
        """Whether it cannot be sent to a worker, and must be awaited here."""
        return False

    @property
    def needs(self) -> tuple[str, ...]:
        """The fields or columns that it reads."""
        raise NotImplementedError

    @property
    def variant(self) -> str:
        """Whatever changes scores and is not among the options. It is part of a run's signature."""
        return ""

    def run(self, item: Item) -> Measurement:
        raise NotImplementedError

    def measure(self, item: Item) -> Judgment:
        try:
            return self.run(item).judgment()
        except Exception as error:
            return row_error(error)

    async def ameasure(self, item: Item) -> Judgment:
        """`measure`, for a `local` metric."""
        raise NotImplementedError

    def usage(self) -> Usage:
        """What it has asked of a provider."""
        return Usage()


def row_error(error: Exception) -> Judgment:
    """One row's trouble is its error. Any other CalibrantError means that no row can be measured."""
    if isinstance(error, UnmeasurableError):
        return Judgment.failed(str(error), method="metric")
    if isinstance(error, CalibrantError):
        raise error
    return Judgment.failed(f"{type(error).__name__}: {excerpt(error, 200)}", method="metric")


def _whole_number_as_text(value: object) -> object:
    # Fractions stay refused: by now YAML has turned 1.10 into 1.1.
    return str(value) if type(value) is int else value


def one_or_many(value: object) -> object:
    return (value,) if isinstance(value, str | int | float | Mapping) else value


OptionText = Annotated[str, BeforeValidator(_whole_number_as_text), Field(min_length=1)]
OptionTexts = Annotated[tuple[OptionText, ...], BeforeValidator(one_or_many), Field(min_length=1)]


class BuiltIn(Metric, BaseModel):
    """A subclass that is given a `name` is a metric that rubrics can use.

    Its fields are the options under `with:`, and `calibrant list` shows the first line of its docstring.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    name: ClassVar[str]
    positional: ClassVar[tuple[str, ...]] = ("output",)  # the first parameters of its function

    field: OptionText = "output"

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name:
            cls.name = name
            BUILT_IN[name] = cls

    @classmethod
    def of(cls, options: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Validate the options, and whatever files and packages they call for. Paths start at `folder`."""
        try:
            metric = cls.model_validate(options)
        except ValidationError as error:
            raise CalibrantError(cls._explain(options, error)) from None
        metric.prepare(folder)
        return metric

    @classmethod
    def as_function(cls) -> Callable[..., float]:
        """The public function. It takes the `positional` arguments, and then the options by keyword."""
        options = {name: field for name, field in cls.options().items() if name not in _NAMING_A_FIELD}
        parameters = []
        for name in dict.fromkeys([*cls.positional, *options]):
            kind = Parameter.POSITIONAL_OR_KEYWORD if name in cls.positional else Parameter.KEYWORD_ONLY
            is_required = name not in options or options[name].is_required()
            default = Parameter.empty if is_required else options[name].default
            parameters.append(Parameter(name, kind, default=default))
        signature = Signature(parameters)

        def function(*args: Any, **kwargs: Any) -> Any:
            given = signature.bind(*args, **kwargs).arguments
            metric = cls.of({name: given.pop(name) for name in options if name in given})
            # A DataFrame read from Parquet holds its lists as arrays.
            values = {name: one.tolist() if hasattr(one, "tolist") else one for name, one in given.items()}
            return metric.run(Item("", {_FIELDS.get(name, name): one for name, one in values.items()})).score

        function.__name__ = function.__qualname__ = cls.name
        function.__module__, function.__doc__ = "calibrant.metrics", cls.__doc__
        function.__signature__ = signature  # type: ignore[attr-defined]
        return function

    def prepare(self, folder: Path) -> None:
        """Raise CalibrantError for anything that would fail on every row."""

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(getattr(self, key) for key in _NAMING_A_FIELD if getattr(self, key, None))

    @classmethod
    def summarise(cls, details: Details, groups: Groups) -> dict[str, Any] | None:
        """Figures for a whole run that are not the mean of its rows."""
        return None

    @classmethod
    def options(cls) -> dict[str, FieldInfo]:
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def _explain(cls, given: Mapping[str, Any], error: ValidationError) -> str:
        # A misspelt option also shows up as a missing one, and the misspelling is the cause.
        if unknown := next((name for name in given if name not in cls.options()), None):
            hint = did_you_mean(unknown, cls.options())
            return f"`{cls.name}` has no option `{unknown}`.{hint} Its options are: {listed(cls.options())}."
        problem = error.errors()[0]
        name = problem["loc"][0]
        if problem["type"] == "missing":
            return f"`{cls.name}` needs the option `{name}`. Give it under `with:`."
        hint = " Put it in quotes." if problem["type"] == "string_type" else ""
        return f"`{cls.name}`: option `{name}` is {excerpt(repr(problem['input']))}. {problem['msg']}.{hint}"


class Comparison(BuiltIn):
    """A metric that compares one field with another. One that compares texts need only define `compare`."""

    positional: ClassVar[tuple[str, ...]] = ("output", "reference")
    allows_blank: ClassVar[bool] = False  # whether a blank reference can be the right answer

    against: OptionText = "reference"

    def run(self, item: Item) -> Measurement:
        output = text_of(item, self.field)
        return self.compare(output, references_of(item, self.against, allow_blank=self.allows_blank))

    def compare(self, output: str, references: list[str]) -> Measurement:
        raise NotImplementedError


def corpus_figures(
    counts: Any, groups: Groups, figures: Callable[[Sequence[float]], Mapping[str, float]]
) -> dict[str, dict[str, Any]]:
    """`figures` of the column sums of `counts`, a dense or sparse matrix with a row for each item.

    The intervals are 95% percentile bootstraps (Koehn, 2004) that resample whole groups.
    """
    import numpy as np

    from calibrant._stats.intervals import numbered

    rows = counts.shape[0]
    distinct, group_of_row = np.unique(numbered(groups or [None] * rows), return_inverse=True)
    random = np.random.default_rng(_SEED)
    draws = []
    for _ in range(_RESAMPLES):
        times_drawn = np.bincount(random.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        draws.append(figures((times_drawn[group_of_row].astype(float) @ counts).tolist()))

    found = {}
    for name, value in figures((np.ones(rows) @ counts).tolist()).items():
        low, high = map(float, np.quantile([draw[name] for draw in draws], [TAIL, 1 - TAIL]))
        figure = Figure(value, min(low, value), max(high, value))
        if high - low < 1e-12:
            figure = Figure(value, None, None, "every resample gives this value, so it has no interval")
        found[name] = figure.to_dict()
    return found
