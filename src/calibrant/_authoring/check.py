"""`check`: what a run would do, found out without a call."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from calibrant._authoring.forecast import ANY_HOSTED_MODEL, Forecast, add_judge
from calibrant._authoring.lint import lint
from calibrant._calibration.planning import LabelsNeeded, labels_needed
from calibrant._data.item import JUDGED_FIELDS, Item
from calibrant._data.items import Items, Taken, read_items, restore_item
from calibrant._data.tables.table import Source
from calibrant._errors import counted
from calibrant._judge.registry import resolve
from calibrant._judge.settings import Judge
from calibrant._notices import collecting_warnings, warn
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion, Rubric, RubricSource
from calibrant._rubric.steps import excess_of, subjects_of
from calibrant._rubric.views import has_field
from calibrant._runtime.loop import wait_for
from calibrant._scoring.fields import ItemSet
from calibrant._scoring.session import Execution, JudgeSource, Session, as_judges, open_session


@dataclass(frozen=True)
class Checked:
    rubric: Rubric
    warnings: tuple[str, ...]
    prompts: tuple[str, ...]  # those of the first item that has any
    labels_needed: LabelsNeeded
    forecast: Forecast | None
    format: str | None = None  # of the items
    taken: Mapping[str, Taken] | None = None

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "rubric": self.rubric.name,
            "criteria": [criterion.name for criterion in self.rubric.criteria],
            "warnings": list(self.warnings),
        }
        if self.forecast:
            fields.update(self.forecast.to_dict())
            fields["format"] = self.format
            fields["taken"] = {}
            for name, taken in (self.taken or {}).items():
                fields["taken"][name] = {"from": taken.origin, "example": taken.example}
        fields["labels_needed"] = self.labels_needed.to_dict()
        return fields


def check(
    rubric: RubricSource,
    data: Source | None = None,
    *,
    judge: JudgeSource = None,
    map: Mapping[str, str] | None = None,
    sheet: str | None = None,
    format: str | None = None,
    unwrap: bool = True,
    allow_code: bool = False,
) -> Checked:
    """Validate a rubric, and with `data` say what scoring it would take. The result has `warnings`,
    `prompts` and `to_dict()`. The arguments are those of `score`."""
    with collecting_warnings() as warnings:
        rubric = Rubric.load(rubric)
        for warning in lint(rubric):
            warn(warning)
        items = None if data is None else read_items(data, map=map, sheet=sheet, format=format, unwrap=unwrap)
        judges = [_with_a_model(settings, rubric) for settings in as_judges(judge)]
        execution = Execution(cache=False, allow_code=allow_code)
        prompts, forecast = wait_for(_look_ahead(rubric, items, judges, execution))
    checked = Checked(rubric, tuple(dict.fromkeys(warnings)), prompts, labels_needed(rubric), forecast)
    if items is None:
        return checked
    return replace(checked, format=items.format, taken=items.taken)


def _with_a_model(judge: Judge, rubric: Rubric) -> Judge:
    """A rubric can be checked before its judge is chosen."""
    if judge.model or (rubric.judge and rubric.judge.model):
        return judge
    return replace(judge, model=ANY_HOSTED_MODEL)


async def _look_ahead(
    rubric: Rubric, items: Items | None, judges: list[Judge], execution: Execution
) -> tuple[tuple[str, ...], Forecast | None]:
    async with open_session(rubric, judges, execution) as session:
        if items is None:
            return _first_prompts(session, [_placeholder(rubric)]), None
        uses = session.plan.fields(items)
        prompts = _first_prompts(session, items or [_placeholder(rubric)])
        _warn_of_gaps(session, items)
        forecast = Forecast(
            len(items), dict(items.counts), uses, calls=0, input_tokens=0, output_tokens=0, cost=0.0
        )
        # A rubric that has only metrics opens no back end.
        for judge, backend in zip(judges, session.judges, strict=False):
            forecast = await add_judge(forecast, session.plan, resolve(judge, rubric.judge), backend, items)
        return prompts, forecast


def _first_prompts(session: Session, items: ItemSet) -> tuple[str, ...]:
    """Every judge's prompts for the first item that has any."""
    if not session.judges:
        return ()
    for item in items:
        prompts: list[str] = []
        for judge in session.judges:
            prompts.extend(session.plan.prompts(item, judge))
        if prompts:
            return tuple(prompts)
    return ()


def _warn_of_gaps(session: Session, items: ItemSet) -> None:
    gaps = Counter[tuple[str, str]]()
    for item in items:
        for criterion in session.plan.rubric.criteria:
            if criterion.each and (excess := excess_of(subjects_of(item, [criterion]))):
                warn(f"{criterion.name} will be in error on {item.id}: {excess}.")
            if criterion.each or not applies(criterion, item.get):
                continue
            for field in session.plan.fields_of(criterion, has_field(item)):
                if field in item.problems or item.get(field) is None:
                    gaps[criterion.name, field] += 1
    for (name, field), count in gaps.items():
        warn(f"{name} will be in error on {counted(count, 'item')} with no usable `{field}`.")


def _placeholder(rubric: Rubric) -> Item:
    """An item that has every field that the rubric names, and meets its conditions as far as one can."""
    row: dict[str, Any] = {"input": "(input)", "output": "(output)"}
    # Where conditions conflict, the earlier criterion's is met.
    for criterion in reversed(rubric.criteria):
        row.update(_placeholder_fields(criterion))
    for criterion in rubric.criteria:
        if criterion.checklist:
            row[criterion.checklist] = ["(an entry of the checklist)"]
    if "messages" in row:
        row["messages"] = [
            {"role": "user", "content": "(input)"},
            {"role": "assistant", "content": "(output)"},
        ]
    step = {name: row[name] for name in JUDGED_FIELDS if name in row}
    step.pop("messages", None)
    row["steps"] = [step]
    return restore_item("1", row, {}, None)


def _placeholder_fields(criterion: Criterion) -> dict[str, Any]:
    """A stand-in for each field that a criterion reads, and values that meet its `when`."""
    names = [*(criterion.uses or ()), criterion.claims]
    if isinstance(criterion.when, str):
        names.append(criterion.when)
    fields: dict[str, Any] = {name: f"({name})" for name in names if name}
    if criterion.expect:
        fields[criterion.expect] = next(iter(criterion.anchors))
    if isinstance(criterion.when, dict):
        for name, wanted in criterion.when.items():
            if isinstance(wanted, tuple) and wanted:
                fields[name] = wanted[0]
            else:
                fields[name] = wanted
    return fields
