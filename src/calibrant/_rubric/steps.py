"""What each criterion is asked of: the whole item, or each step with the earlier ones in view."""

from collections.abc import Iterator, Mapping, Sequence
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

# Each judged step is shown all those before it, so an item's cost grows with the square of its steps.
MOST_JUDGED_STEPS = 500
MOST_HISTORY_CHARACTERS = 200_000_000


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
    of_steps = [Subject(step, _applying(stepwise, step), number) for number, step in enumerate(steps, 1)]
    if excess := excess_of(of_steps):
        of_steps = [_without_history(subject, excess) for subject in of_steps]
    return subjects + of_steps


def excess_of(subjects: Sequence[Subject]) -> str | None:
    """The limit that judging these steps would pass."""
    judged = earlier = shown = 0
    for step in subjects:
        if step.step is None:
            continue
        if any(criterion.judged and not criterion.claims for criterion in step.criteria):
            judged += 1
            shown += earlier
        earlier += len(as_text(step.item))
    advice = "Split the item, or choose steps with `when`"
    if judged > MOST_JUDGED_STEPS:
        return f"the item has {judged:,} steps to judge, past the limit of {MOST_JUDGED_STEPS}. {advice}"
    if shown > MOST_HISTORY_CHARACTERS:
        return (
            f"the item's steps would be shown {shown:,} characters of earlier steps, past the limit of "
            f"{MOST_HISTORY_CHARACTERS:,}. {advice}"
        )
    return None


def _without_history(subject: Subject, why: str) -> Subject:
    """Whatever reads the earlier steps is then an error, which costs no call. Metrics go on."""
    step = subject.item
    assert isinstance(step.fields, _StepFields)
    fields = {**step.fields.own, "earlier_steps": ""}
    return replace(
        subject, item=replace(step, fields=fields, problems={**step.problems, "earlier_steps": why})
    )


class _StepFields(Mapping[str, Any]):
    """A step's fields. `earlier_steps` is joined only when it is read, since most metrics never read it."""

    def __init__(self, own: Mapping[str, Any], texts: Sequence[str], earlier: int) -> None:
        self.own = own
        self._texts, self._earlier = texts, earlier
        self._names = dict.fromkeys(own)
        if earlier:
            self._names["earlier_steps"] = None

    def __getitem__(self, name: str) -> Any:
        if name == "earlier_steps" and self._earlier:
            return "\n".join(self._texts[: self._earlier])
        return self.own[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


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
        fields = _StepFields({**inherited, **step.fields}, earlier, len(earlier))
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
