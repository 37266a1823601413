"""`Judge`: the model and the settings that a user chooses."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pydantic import ValidationError

from calibrant._code_version import reference_to
from calibrant._commands import option
from calibrant._errors import CalibrantError, listed
from calibrant._results.signature import printable_model
from calibrant._rubric.blocks import Price, printable_params

DECISIONS = "decisions"
METHODS = ("auto", "direct", "logprobs", "samples", DECISIONS)
CALLS = ("per-criterion", "per-item")
DEFAULT_SAMPLES = 5
PYTHON = "python/"
UNNAMED = "unnamed/unnamed"  # any chat model, so that a rubric can be checked before its judge is chosen
_PLACEHOLDER = "VALUE"

# Takes the fields that a criterion shows, and the criterion. Gives a level, or each level's probability.
JudgeFunction = Callable[[dict[str, Any], Any], Any]


@dataclass(frozen=True)
class Judge:
    """A litellm model name, `local`, `local/HF_ID_OR_FOLDER`, a function or `python/MODULE:FUNCTION`.

    What is left as None is taken from the rubric's `judge` block, and else has its default.

    Args:
        name: What a function is called in results and records, in place of `MODULE:FUNCTION`.
        version: A function's. A record goes stale when it changes or, with none, when the code does.
        api_base: The endpoint, where it is not the provider's usual one.
        api_key: The key, where it is not in the provider's usual environment variable.
        method: `auto` (default), `direct`, `logprobs`, `samples`, or `decisions` to ask a decision model.
        samples: How many replies to average. Giving it selects the `samples` method.
        calls: `per-criterion` (default) or `per-item`, which is how other judges than chat models work.
        params: Passed to litellm.
        price: Dollars a million tokens, as `{"input": ..., "output": ...}`, where litellm knows none.
        escalate_to: A second judge, for what this one is unsure of. A name takes this one's endpoint.
        concurrency: The most calls in flight.
        rpm: The most calls started in a minute.
        max_cost: Dollars that the run's calls must not exceed.
    """

    model: str | JudgeFunction | None = None
    _: KW_ONLY
    name: str | None = None
    version: str | None = None
    api_base: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    method: str | None = None
    samples: int | None = None
    calls: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    price: Mapping[str, float] | None = None
    escalate_to: "Judge | str | JudgeFunction | None" = None
    concurrency: int = 16
    rpm: float | None = None
    max_cost: float | None = None
    # A function that is given as the model is kept here, and the model becomes its name.
    function: JudgeFunction | None = field(default=None, repr=False)
    named_by_rubric: bool = field(default=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if callable(self.model):
            object.__setattr__(self, "function", self.model)
            object.__setattr__(self, "model", PYTHON + (self.name or reference_to(self.model)))
        if not isinstance(self.model, str | None):
            raise CalibrantError(f"A judge is a model's name or a function, not {type(self.model).__name__}.")
        if (self.name or self.version is not None) and not str(self.model).startswith(PYTHON):
            raise CalibrantError("`name` and `version` are for a judge that is a function. Leave them out.")
        if self.version is not None and not str(self.version).strip():
            raise CalibrantError("`version` is blank. Give one, or leave it out to go by the code.")
        for name, value in self.params.items():
            if isinstance(value, str) and value == _PLACEHOLDER:
                raise CalibrantError(f"Give the parameter `{name}` its own value in place of {value}.")
        for name, value, choices in (("method", self.method, METHODS), ("calls", self.calls, CALLS)):
            if value is not None and value not in choices:
                raise CalibrantError(f"`{name}` is one of {listed(choices)}, not `{value}`.")
        if self.samples is not None and not 2 <= self.samples <= 128:
            raise CalibrantError(f"`samples` is from 2 to 128, not {self.samples}.")
        if self.samples is not None and self.method in ("direct", "logprobs", DECISIONS):
            raise CalibrantError(f"`samples` does not go with the {self.method} method. Choose one of them.")
        for name, limit in (("concurrency", self.concurrency), ("rpm", self.rpm)):
            if limit is not None and not limit > 0:
                raise CalibrantError(f"`{name}` must be above 0, not {limit}.")
        if self.max_cost is not None and not self.max_cost >= 0:
            raise CalibrantError(f"`max_cost` must be 0 or more, not {self.max_cost}.")
        if self.api_base is not None and not self.api_base.startswith(("http://", "https://")):
            raise CalibrantError("`api_base` must start with http:// or https://.")
        try:
            price_of(self)
        except ValidationError:
            raise CalibrantError("`price` is dollars a million tokens, under `input` and `output`.") from None


def judge_options(judges: Sequence[Judge]) -> dict[str, object]:
    """What names these judges in a printed command. Whatever may hold a key is left for the user to type.

    One command has one endpoint, so judges at several get a placeholder, which no run accepts.
    """
    first = judges[0]
    second = first.escalate_to
    if second is not None and not isinstance(second, Judge):
        second = Judge(second, api_base=first.api_base)
    params: dict[str, str] = {}
    for judge in judges:
        params |= printable_params(judge.params)
    for name in params:
        if any(judge.params.get(name) != first.params.get(name) for judge in judges):
            params[name] = _PLACEHOLDER
    endpoints = {judge.api_base for judge in (*judges, second or first)}
    endpoint = "URL" if len(endpoints) > 1 or re.search("[@?]", first.api_base or "") else first.api_base
    return {
        "judge": [judge.model and printable_model(str(judge.model)) for judge in judges],
        "api_base": endpoint,
        **{name: getattr(first, name) for name in ("method", "samples", "calls", "rpm", "max_cost")},
        "concurrency": None if first.concurrency == Judge.concurrency else first.concurrency,
        "param": params,
        "escalate_to": second and printable_model(str(second.model)),
    }


def check_no_method(judge: Judge, but: str) -> None:
    """For a judge that writes no replies, and so has one way to give a score."""
    if judge.method not in ("auto", but):
        raise CalibrantError(
            f"{judge.model} has one way to score. Leave out {option('method')} and {option('samples')}."
        )


def price_of(judge: Judge) -> Price | None:
    return None if judge.price is None else Price.model_validate(dict(judge.price))
