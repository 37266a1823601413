"""The small parts of a rubric: values as people type them, and the `judge`, `pass` and `accept` blocks."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    field_validator,
    model_validator,
)

from calibrant._commands import option
from calibrant._data.item import FIELDS
from calibrant._errors import did_you_mean, excerpt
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
    return text.lower() if any(text.lower() in pair for pair in WORD_PAIRS) else text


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
    # `Output` is the field `output`, under whichever name the file has it.
    return [name.lower() if str(name).strip().lower() in FIELDS else name for name in written]


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_sequence, json_schema_input_type=str | list[str])]
Names = Annotated[tuple[Text, ...], BeforeValidator(_as_names, json_schema_input_type=str | list[str])]
WrittenLevel = Annotated[Level, BeforeValidator(as_level)]
Amount = Annotated[float, Field(ge=0, le=1_000_000), BeforeValidator(as_number)]
Proportion = Annotated[float, Field(ge=0, le=1), BeforeValidator(as_number)]


_NUMERIC_PARAMS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "top_logprobs",
    "timeout",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "max_tokens",
    "max_completion_tokens",
    "num_ctx",
)
# litellm takes hundreds of keyword arguments, many of which redirect a call, add a logger or fake a reply.
# A rubric may come from a stranger, so it is held to those that only shape the answer.
RUBRIC_PARAMS = frozenset(
    {
        *_NUMERIC_PARAMS,
        "reasoning_effort",
        "thinking",
        "think",
        "verbosity",
        "chat_template_kwargs",
        "stop",
        "logit_bias",
        "api_version",
        "base_model",
        "service_tier",
        "safety_settings",
        "dtype",
    }
)


class Price(RubricBlock):
    """Dollars a million tokens."""

    input: Amount
    output: Amount
    cached_input: Amount | None = None


class JudgeBlock(RubricBlock):
    """The judge that the team has committed to. Flags override it."""

    model: Text | None = Field(
        default=None, description="A litellm model, `local`, `local/ID` or `python/MODULE:FUNCTION`."
    )
    params: dict[str, Any] = Field(default={}, description="Passed to litellm. Never a key or an endpoint.")
    price: Price | None = None
    method: Literal["auto", "direct", "logprobs", "samples", "decisions"] | None = None
    samples: Annotated[int, Field(ge=2, le=128)] | None = None
    calls: Literal["per-criterion", "per-item"] | None = None
    escalate_to: Text | None = Field(
        default=None, description="A second judge, for what `model` is unsure of."
    )

    @field_validator("model", "escalate_to")
    @classmethod
    def _no_endpoint(cls, model: str | None) -> str | None:
        if model and not model.startswith("local/") and re.search(r"(?i)https?:|//|\.\./|os\.environ", model):
            raise ValueError(f"a rubric cannot name an endpoint. Give it as {option('api_base')}")
        return model

    @field_validator("params")
    @classmethod
    def _only_shaping(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key, value in params.items():
            if key not in RUBRIC_PARAMS:
                raise Mistake(
                    f"a rubric cannot set `{key}`.{did_you_mean(key, RUBRIC_PARAMS)} Keys and endpoints come "
                    f"from options or the environment, and any other parameter from {option('param')}",
                    key,
                )
            if "os.environ/" in json.dumps(value, default=str):
                raise Mistake("a rubric cannot read the environment. Write the value itself", key)
            if key in _NUMERIC_PARAMS and isinstance(value, str | bool):
                raise Mistake(f"`{key}` takes a number such as 1 or 0.5; found `{excerpt(value, 20)}`", key)
        return params

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.samples is not None and self.method in ("direct", "logprobs", "decisions"):
            raise Mistake(f"`samples` does not go with the {self.method} method. Remove one", "samples")
        return self


class PassBlock(RubricBlock):
    threshold: Proportion = Field(
        default=0.7, description="The least weighted mean value, 0 to 1, at which an item passes."
    )


class Accept(RubricBlock):
    """Minimums that the lower bounds must reach. Those that are given replace the default statistics."""

    spearman: Proportion | None = None
    kendall: Proportion | None = None
    pearson: Proportion | None = None
    kappa: Proportion | None = None
    weighted_kappa: Proportion | None = None
    exact: Proportion | None = None
    adjacent: Proportion | None = None
    tpr: Proportion | None = Field(
        None, description="Of the items that people pass, the share that the judge does."
    )
    tnr: Proportion | None = Field(
        None, description="Of the items that people fail, the share that the judge does. Default: 0.25."
    )
    min_items: Annotated[int, Field(ge=2)] | None = None

    def minimums(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True, exclude={"min_items", "pass_rate_gap"})


class RubricAccept(Accept):
    """Minimums that the lower bounds must reach. Those that are given replace the default statistics."""

    pass_rate_gap: Annotated[Proportion, Field(gt=0)] | None = Field(
        None,
        description="How far the judge's pass rate may be from people's. The default is 0.2; 1 turns it off.",
    )


def printable_params(params: Mapping[str, Any]) -> dict[str, str]:
    """As `--param` takes them. Only those that a rubric may hold are sure to be no secret."""
    known = {key: value if key in RUBRIC_PARAMS else "VALUE" for key, value in params.items()}
    return {key: one if isinstance(one, str) else json.dumps(one, default=str) for key, one in known.items()}
