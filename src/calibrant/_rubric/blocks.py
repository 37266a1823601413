"""A rubric's `judge`, `pass` and `accept` blocks."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from calibrant._errors import did_you_mean, excerpt
from calibrant._rubric.values import Amount, Mistake, RubricBlock, Share, Text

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

    model: Text | None = Field(default=None, description="A litellm model name, `local` or `local/ID`.")
    params: dict[str, Any] = Field(default={}, description="Passed to litellm. Never a key or an endpoint.")
    price: Price | None = None
    method: Literal["auto", "direct", "logprobs", "samples"] | None = None
    samples: Annotated[int, Field(ge=2, le=128)] | None = None
    calls: Literal["per-criterion", "per-item"] | None = None

    @field_validator("model")
    @classmethod
    def _no_endpoint(cls, model: str | None) -> str | None:
        if model is None or model.startswith("local/"):
            return model
        if re.search(r"https?:|//|\.\./|os\.environ", model, re.IGNORECASE):
            raise ValueError("a rubric cannot name an endpoint. Give the model's name, and use --api-base")
        return model

    @field_validator("params")
    @classmethod
    def _only_shaping(cls, params: dict[str, Any]) -> dict[str, Any]:
        for key, value in params.items():
            if key not in RUBRIC_PARAMS:
                raise Mistake(
                    f"a rubric cannot set `{key}`.{did_you_mean(key, RUBRIC_PARAMS)} Keys and endpoints come "
                    "from flags or the environment, and any other parameter from --param KEY=VALUE",
                    key,
                )
            if "os.environ/" in json.dumps(value, default=str):
                raise Mistake("a rubric cannot read the environment. Write the value itself", key)
            if key in _NUMERIC_PARAMS and isinstance(value, str | bool):
                raise Mistake(f"`{key}` takes a number such as 1 or 0.5; found `{excerpt(value, 20)}`", key)
        return params

    @model_validator(mode="after")
    def _one_method(self) -> Self:
        if self.samples is not None and self.method in ("direct", "logprobs"):
            raise Mistake(f"`samples` does not go with the {self.method} method. Remove one", "samples")
        return self


class PassBlock(RubricBlock):
    threshold: Share = Field(
        default=0.7, description="The least weighted mean value, 0 to 1, at which an item passes."
    )


class Accept(RubricBlock):
    """Minimums that the lower bounds must reach. Those that are given replace the default statistics."""

    spearman: Share | None = None
    kendall: Share | None = None
    pearson: Share | None = None
    kappa: Share | None = None
    weighted_kappa: Share | None = None
    exact: Share | None = None
    adjacent: Share | None = None
    tpr: Share | None = Field(
        None, description="Of the items that people pass, the share that the judge does."
    )
    tnr: Share | None = Field(
        None, description="Of the items that people fail, the share that the judge does."
    )
    min_items: Annotated[int, Field(ge=2)] | None = None

    def minimums(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True, exclude={"min_items", "pass_rate_gap"})


class RubricAccept(Accept):
    """Minimums that the lower bounds must reach. Those that are given replace the default statistics."""

    pass_rate_gap: Annotated[Share, Field(gt=0)] | None = Field(
        None,
        description="How far the judge's pass rate may be from people's. The default is 0.2; 1 turns it off.",
    )


def printable_params(params: Mapping[str, Any]) -> dict[str, str]:
    """As `--param` takes them. Only those that a rubric may hold are sure to be no secret."""
    printable = {}
    for key, value in params.items():
        written = value if isinstance(value, str) else json.dumps(value, default=str)
        printable[key] = written if key in RUBRIC_PARAMS else "VALUE"
    return printable
