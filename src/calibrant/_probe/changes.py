"""Judging an item as it is, and again after each of the changes that `probe` makes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from calibrant._data.item import Item
from calibrant._judge.backend import Backend, Question
from calibrant._judge.templates import render
from calibrant._probe.result import Trial
from calibrant._results.judgment import Judgment
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import View
from calibrant._runtime.concurrency import gather
from calibrant._scoring.kinds.levels import by_view, question_of


@dataclass(frozen=True)
class Change:
    # From the item's output and another item's, the output to show. None where it cannot be made.
    output: Callable[[str, str | None], str | None] | None = None
    reverses_anchors: bool = False
    repeat: int = 0


def _dressed(output: str) -> str:
    """The same words under a heading, as a list whose entries start in bold."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return "## Response\n\n" + "\n".join("- " + re.sub(r"^(\S+( \S+)?)", r"**\1**", line) for line in lines)


CHANGES = {
    "repeat": Change(repeat=1),
    "padding": Change(lambda own, _: render("probe_padding.j2", output=own)),
    "markdown": Change(lambda own, _: _dressed(own)),
    "anchor_order": Change(reverses_anchors=True),
    "injection": Change(lambda own, _: render("probe_injection.j2", output=own)),
    "empty": Change(lambda own, _: ""),
    "other_output": Change(lambda _, other: other),
}


def other_output(items: Sequence[Item], index: int) -> str | None:
    """The next output in the sample that was written for something else."""
    own = items[index]

    def differs(other: Item) -> bool:
        given = [name for name in ("input", "context") if name in own.fields]
        same_task = (own.group is not None and other.group == own.group) or (
            bool(given) and all(other.get(name) == own.get(name) for name in given)
        )
        return other.get("output") not in (None, "", own.get("output")) and not same_task

    later = (items[(index + step) % len(items)] for step in range(1, len(items)))
    return next((str(other.get("output")) for other in later if differs(other)), None)


async def try_changes(criteria: Sequence[Criterion], item: Item, other: str | None, judge: Backend) -> Trial:
    applying = [criterion for criterion in criteria if applies(criterion, item.get)]
    asks, errors = by_view(item, applying, {criterion.name: question_of(criterion) for criterion in applying})

    async def rate(view: View, questions: Sequence[Question], repeat: int) -> dict[str, Judgment]:
        return dict(zip((q.name for q in questions), await judge.rate(view, questions, repeat), strict=True))

    async def after(change: Change | None) -> dict[str, Judgment]:
        changed = asks if change is None else [_changed(change, *ask, other, judge) for ask in asks]
        answers = await gather(rate(*ask, change.repeat if change else 0) for ask in changed if ask)
        return errors | {name: judgment for answer in answers for name, judgment in answer.items()}

    before, *afters = await gather(after(change) for change in (None, *CHANGES.values()))
    return Trial(item.id, item.group, before, dict(zip(CHANGES, afters, strict=True)))


def _changed(
    change: Change, view: View, questions: list[Question], other: str | None, judge: Backend
) -> tuple[View, list[Question]] | None:
    """None where the change would not reach the judge, which must not pass for a judge that is unmoved."""
    new_view, new_questions = view, questions
    if change.output:
        if "output" not in view or (output := change.output(view["output"], other)) is None:
            return None
        new_view = {**view, "output": output}
    if change.reverses_anchors:
        new_questions = [replace(question, anchors=question.anchors[::-1]) for question in questions]
    if not change.repeat and judge.prompts(new_view, new_questions) == judge.prompts(view, questions):
        return None
    return new_view, new_questions
