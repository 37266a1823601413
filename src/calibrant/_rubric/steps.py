"""What each criterion is asked of: the whole item, or each step with the earlier ones in view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrant._data.item import Item
from calibrant._data.items import steps_of
from calibrant._data.text import as_text
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import HISTORY_FIELDS, UnusableItemError

# These belong to the trajectory as a whole. A step inherits every other field that it lacks.
_NOT_INHERITED = ("input", "output", "reference", "messages", "steps", "tool_calls", *HISTORY_FIELDS)


@dataclass(frozen=True)
class Subject:
    """An item or one of its steps, with the criteria whose `when` holds for it."""

    item: Item
    criteria: list[Criterion]
    step: int | None = None  # from 1
    problem: str | None = None  # why criteria with `each` cannot be asked of this item


def subjects_of(item: Item, criteria: Sequence[Criterion]) -> list[Subject]:
    """The whole item, and then each step. The judge and the raters are both asked exactly these."""
    stepwise = [criterion for criterion in criteria if criterion.each]
    whole = [criterion for criterion in criteria if not criterion.each]
    subjects = [Subject(item, _applying(whole, item))]
    if not stepwise:
        return subjects
    try:
        steps = steps_in_view(item)
    except UnusableItemError as problem:
        subjects.append(Subject(item, _applying(stepwise, item), problem=str(problem)))
        return subjects
    for number, step in enumerate(steps, 1):
        subjects.append(Subject(step, _applying(stepwise, step), number))
    return subjects


def _applying(criteria: Sequence[Criterion], item: Item) -> list[Criterion]:
    return [criterion for criterion in criteria if applies(criterion, item.get)]


def steps_in_view(item: Item) -> list[Item]:
    """Each step as an item of its own, with the task and the steps before it."""
    if "steps" in item.problems:
        raise UnusableItemError(item.problems["steps"])
    steps = steps_of(item)
    if not steps:
        raise UnusableItemError("the item has no `steps`, and no assistant turn in `messages`")
    inherited = _inherited_fields(item)
    problems = {name: problem for name, problem in item.problems.items() if name not in _NOT_INHERITED}
    earlier: list[str] = []
    in_view = []
    for number, step in enumerate(steps, 1):
        fields = {**inherited, **step.fields}
        if earlier:
            fields["earlier_steps"] = "\n".join(earlier)
        in_view.append(replace(step, fields=fields, problems={**problems, **step.problems}))
        earlier.append(f"Step {number}\n{as_text(step)}")
        for name in ("input", "output"):
            if name in step.problems:
                problems.setdefault("earlier_steps", f"in step {number}, {step.problems[name]}")
    return in_view


def _inherited_fields(item: Item) -> dict[str, Any]:
    inherited = {name: value for name, value in item.fields.items() if name not in _NOT_INHERITED}
    task_parts = []
    for turn in item.fields.get("messages", ()):
        if turn.role == "system" and turn.text:
            task_parts.append(turn.text)
    if item.fields.get("input"):
        task_parts.append(item.fields["input"])
    if task_parts:
        inherited["task"] = "\n".join(task_parts)
    return inherited
