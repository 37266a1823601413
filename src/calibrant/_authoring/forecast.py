"""The calls, tokens and cost of a run, reckoned from its prompts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from calibrant._digest import digest
from calibrant._judge.backend import Backend
from calibrant._judge.settings import Judge, price_of
from calibrant._models.hosted.prices import cost_of
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.plan import Plan

ANY_HOSTED_MODEL = "unnamed/unnamed"

_BYTES_A_TOKEN = 4
_OUTPUT_TOKENS_A_JUDGMENT = 60


@dataclass(frozen=True)
class Forecast:
    """The run with an empty cache. Tokens and cost are rough, and leave out a model's reasoning."""

    items: int
    fields: Mapping[str, int]  # field or column -> how many items have it
    uses: Mapping[str, tuple[str, ...]]
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "items": self.items,
            "fields": self.fields,
            "uses": self.uses,
            "calls": self.calls,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost": self.cost,
        }


async def add_judge(so_far: Forecast, plan: Plan, judge: Judge, backend: Backend, items: ItemSet) -> Forecast:
    """The forecast with one more judge's calls."""
    sizes = _prompt_sizes(plan, backend, items)
    calls = len(sizes)
    input_tokens = sum(sizes) // _BYTES_A_TOKEN
    output_tokens = 0
    if backend.writes_text:
        judgments = calls
        if judge.calls == "per-item":
            judged_criteria = sum(criterion.judged for criterion in plan.rubric.criteria)
            judgments = max(calls, judged_criteria * len(items))
        output_tokens = judgments * _OUTPUT_TOKENS_A_JUDGMENT * (judge.samples or 1)
    # With no model named, litellm is not imported only to say that it knows no price.
    price = price_of(judge) if judge.model == ANY_HOSTED_MODEL else await backend.price()
    cost = None
    if so_far.cost is not None and price is not None:
        cost = so_far.cost + cost_of(price, input_tokens, output_tokens)
    return replace(
        so_far,
        calls=so_far.calls + calls,
        input_tokens=so_far.input_tokens + input_tokens,
        output_tokens=so_far.output_tokens + output_tokens,
        cost=cost,
    )


def _prompt_sizes(plan: Plan, backend: Backend, items: ItemSet) -> list[int]:
    """The bytes in each distinct prompt. One that repeats is answered by the cache."""
    sizes = {}
    for item in items:
        for prompt in plan.prompts(item, backend):
            sizes[digest(prompt)] = len(prompt.encode(errors="replace"))
    return list(sizes.values())
