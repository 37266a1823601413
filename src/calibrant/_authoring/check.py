"""`check`: what a run would do, found out without a call."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from calibrant._authoring.lint import lint
from calibrant._calibration.planning import LabelsNeeded, labels_needed
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.items import Items, read_items, restore_item
from calibrant._data.tables.table import Source
from calibrant._digest import digest
from calibrant._errors import counted
from calibrant._judge.registry import resolve
from calibrant._judge.settings import Judge, price_of
from calibrant._models.hosted.prices import cost_of
from calibrant._notices import collecting_warnings, warn
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Rubric, RubricSource
from calibrant._rubric.views import has_field
from calibrant._runtime.loop import wait_for
from calibrant._scoring.execution import Execution, JudgeSource, as_judges
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.session import Session, open_session

_BYTES_A_TOKEN = 4
_OUTPUT_TOKENS_A_JUDGMENT = 60
_ANY_HOSTED_MODEL = "unnamed/unnamed"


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


@dataclass(frozen=True)
class Checked:
    rubric: Rubric
    warnings: tuple[str, ...]
    prompts: tuple[str, ...]  # those of the first item that has any
    labels_needed: LabelsNeeded
    forecast: Forecast | None

    def to_dict(self) -> dict[str, Any]:
        return {
            "rubric": self.rubric.name,
            "criteria": [criterion.name for criterion in self.rubric.criteria],
            "warnings": list(self.warnings),
            **(self.forecast.to_dict() if self.forecast else {}),
            "labels_needed": self.labels_needed.to_dict(),
        }


def check(
    rubric: RubricSource,
    data: Source | None = None,
    *,
    judge: JudgeSource = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    allow_code: bool = False,
) -> Checked:
    """Validate a rubric, and with `data` say what scoring it would take. The result has `warnings`,
    `prompts` and `to_dict()`. The arguments are those of `score`."""
    with collecting_warnings() as warnings:
        rubric = Rubric.load(rubric)
        for warning in lint(rubric):
            warn(warning)
        items = None if data is None else read_items(data, map=map, sheet=sheet)
        in_block = rubric.judge and rubric.judge.model
        judges = [j if j.model or in_block else replace(j, model=_ANY_HOSTED_MODEL) for j in as_judges(judge)]
        prompts, forecast = wait_for(
            _look_ahead(rubric, items, judges, {"cache": False, "allow_code": allow_code})
        )
    return Checked(rubric, tuple(dict.fromkeys(warnings)), prompts, labels_needed(rubric), forecast)


async def _look_ahead(
    rubric: Rubric, items: Items | None, judges: list[Judge], execution: Execution
) -> tuple[tuple[str, ...], Forecast | None]:
    async with open_session(rubric, judges, execution) as session:
        uses = None if items is None else session.plan.fields(items)
        shown = (
            tuple(prompt for judge in session.judges for prompt in session.plan.prompts(item, judge))
            for item in items or [_placeholder(rubric)]
        )
        prompts = next(filter(None, shown), ()) if session.judges else ()
        if items is None or uses is None:
            return prompts, None
        _warn_of_gaps(session, items)
        forecast = Forecast(len(items), dict(items.counts), uses, 0, 0, 0, 0.0)
        for index in range(len(session.judges)):
            forecast = await _add_judge(forecast, session, index, resolve(judges[index], rubric.judge), items)
        return prompts, forecast


async def _add_judge(
    so_far: Forecast, session: Session, index: int, judge: Judge, items: ItemSet
) -> Forecast:
    sizes = {
        digest(prompt): len(prompt.encode(errors="replace"))
        for item in items
        for prompt in session.plan.prompts(item, session.judges[index])
    }
    backend = session.judges[index]
    read, written = sum(sizes.values()) // _BYTES_A_TOKEN, 0
    if backend.writes_text:
        judgments = len(sizes)
        if judge.calls == "per-item":
            judged = sum(criterion.judged for criterion in session.plan.rubric.criteria)
            judgments = max(judgments, judged * len(items))
        written = judgments * _OUTPUT_TOKENS_A_JUDGMENT * (judge.samples or 1)
    # With no model named, litellm is not imported only to say that it knows no price.
    price = price_of(judge) if judge.model == _ANY_HOSTED_MODEL else await backend.price()
    cost = None
    if so_far.cost is not None and price is not None:
        cost = so_far.cost + cost_of(price, read, written)
    return replace(
        so_far,
        calls=so_far.calls + len(sizes),
        input_tokens=so_far.input_tokens + read,
        output_tokens=so_far.output_tokens + written,
        cost=cost,
    )


def _warn_of_gaps(session: Session, items: ItemSet) -> None:
    gaps = Counter[tuple[str, str]]()
    for item in items:
        for criterion in session.plan.rubric.criteria:
            if not criterion.each and applies(criterion, item.get):
                needed = session.plan.fields_of(criterion, has_field(item))
                gaps.update((criterion.name, n) for n in needed if n in item.problems or item.get(n) is None)
    for (name, field), count in gaps.items():
        warn(f"{name} will be in error on {counted(count, 'item')} with no usable `{field}`.")


def _placeholder(rubric: Rubric) -> Item:
    """An item that has every field that the rubric names, and meets its conditions as far as one can."""
    row: dict[str, Any] = {"input": "(input)", "output": "(output)"}
    for criterion in reversed(rubric.criteria):
        when = criterion.when or {}
        named = (*(criterion.uses or ()), criterion.claims, when if isinstance(when, str) else None)
        row |= {name: f"({name})" for name in named if name}
        if isinstance(when, dict):
            row |= {
                name: value[0] if isinstance(value, tuple) and value else value
                for name, value in when.items()
            }
    row |= {c.checklist: ["(an entry of the checklist)"] for c in rubric.criteria if c.checklist}
    if "messages" in row:
        row["messages"] = [
            {"role": "user", "content": "(input)"},
            {"role": "assistant", "content": "(output)"},
        ]
    row["steps"] = [{name: row[name] for name in JUDGED_FIELDS if name in row and name != "messages"}]
    return restore_item("1", row, {}, None)
