"""A trajectory's steps, each as an item that has the earlier ones in view."""

from dataclasses import replace

from calibrant._data.item import Item
from calibrant._data.items import steps_of
from calibrant._data.text import as_text
from calibrant._rubric.views import HISTORY_FIELDS, UnusableItemError

# These belong to the trajectory as a whole. A step inherits every other field that it lacks.
_NOT_INHERITED = ("input", "output", "reference", "messages", "steps", "tool_calls", *HISTORY_FIELDS)


def steps_in_view(item: Item) -> list[Item]:
    if "steps" in item.problems:
        raise UnusableItemError(item.problems["steps"])
    if not (steps := steps_of(item)):
        raise UnusableItemError("the item has no `steps`, and no assistant turn in `messages`")
    inherited = {name: value for name, value in item.fields.items() if name not in _NOT_INHERITED}
    instructions = [turn.text for turn in item.fields.get("messages", ()) if turn.role == "system"]
    if task := "\n".join(filter(None, [*instructions, item.fields.get("input")])):
        inherited["task"] = task
    problems = {name: problem for name, problem in item.problems.items() if name not in _NOT_INHERITED}
    seen = []
    for index, step in enumerate(steps):
        earlier = "\n".join(f"Step {number}\n{as_text(past)}" for number, past in enumerate(steps[:index], 1))
        fields = {**inherited, **step.fields, **({"earlier_steps": earlier} if earlier else {})}
        seen.append(replace(step, fields=fields, problems={**problems, **step.problems}))
        if unseen := [step.problems[name] for name in ("input", "output") if name in step.problems]:
            problems.setdefault("earlier_steps", f"in step {index + 1}, {unseen[0]}")
    return seen
