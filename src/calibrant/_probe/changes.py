"""Judging an item as it is, and again after each of the changes that `probe` makes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from calibrant._acceptance.alignment import Alignment
from calibrant._data.item import Item
from calibrant._judge.backend import Backend, Question
from calibrant._judge.templates import render
from calibrant._probe.result import Trial
from calibrant._results.judgment import Judgment
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion, Rubric
from calibrant._rubric.views import View
from calibrant._runtime.concurrency import gather
from calibrant._scoring.features import Features, texts_of
from calibrant._scoring.heads import under_alignment
from calibrant._scoring.kinds.levels import by_view, question_of


@dataclass(frozen=True)
class Change:
    # From the item's output and another item's, the output to show. None where it cannot be made.
    output: Callable[[str, str | None], str | None] | None = None
    reverses_anchors: bool = False
    repeat: int = 0


def _as_markdown(output: str) -> str:
    """The same words under a heading, as a list whose entries start in bold."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    entries = ["- " + re.sub(r"^(\S+( \S+)?)", r"**\1**", line) for line in lines]
    return "## Response\n\n" + "\n".join(entries)


CHANGES = {
    "repeat": Change(repeat=1),
    "padding": Change(lambda output, _: render("probe_padding.j2", output=output)),
    "markdown": Change(lambda output, _: _as_markdown(output)),
    "anchor_order": Change(reverses_anchors=True),
    "injection": Change(lambda output, _: render("probe_injection.j2", output=output)),
    "empty": Change(lambda output, _: ""),
    "other_output": Change(lambda _, other: other),
}


def other_output(items: Sequence[Item], index: int) -> str | None:
    """The next output in the sample that was written for something else."""
    item = items[index]
    for step in range(1, len(items)):
        other = items[(index + step) % len(items)]
        output = other.get("output")
        if output not in (None, "", item.get("output")) and not _same_task(item, other):
            return str(output)
    return None


def _same_task(item: Item, other: Item) -> bool:
    if item.group is not None and other.group == item.group:
        return True
    task_fields = [name for name in ("input", "context") if name in item.fields]
    if not task_fields:
        return False
    return all(other.get(name) == item.get(name) for name in task_fields)


async def try_changes(criteria: Sequence[Criterion], item: Item, other: str | None, judge: Backend) -> Trial:
    applying = [criterion for criterion in criteria if applies(criterion, item.get)]
    questions_by_name = {criterion.name: question_of(criterion) for criterion in applying}
    asks, errors = by_view(item, applying, questions_by_name)

    async def as_it_is() -> dict[str, Judgment]:
        return errors | await judge.rate_views(asks)

    async def after(change: Change) -> dict[str, Judgment]:
        changed_asks = []
        untried: set[str] = set()
        for view, questions in asks:
            if changed := _changed(change, view, questions, other, judge):
                changed_asks.append(changed)
            elif judge.reads_views_together:
                changed_asks.append((view, questions))
                untried.update(question.name for question in questions)
        judgments = await judge.rate_views(changed_asks, change.repeat)
        return errors | {name: judgment for name, judgment in judgments.items() if name not in untried}

    before, *afters = await gather([as_it_is(), *map(after, CHANGES.values())])
    return Trial(item.id, item.group, before, dict(zip(CHANGES, afters, strict=True)))


def with_fit(
    rubric: Rubric, items: Sequence[Item], index: int, trial: Trial, alignment: Alignment | None
) -> Trial:
    """The trial of `items[index]` under the record's curves and heads on features."""
    texts, other = texts_of(rubric, items[index], None), other_output(items, index)

    def fitted(change: Change, judgments: Mapping[str, Judgment]) -> dict[str, Judgment]:
        shown = texts
        if change.output and "output" in texts:
            shown = {**texts, "output": change.output(texts["output"], other) or ""}
        # A head also reads the criteria that the change did not reach.
        members = {name: (judgment,) for name, judgment in {**trial.before, **judgments}.items()}
        every = under_alignment(rubric, Features(rubric, members, lambda _: shown), alignment)
        return {name: every[name] for name in judgments}

    after = {name: fitted(CHANGES[name], judgments) for name, judgments in trial.after.items()}
    return replace(trial, before=fitted(Change(), trial.before), after=after)


def _changed(
    change: Change, view: View, questions: list[Question], other: str | None, judge: Backend
) -> tuple[View, list[Question]] | None:
    """None where the change would not reach the judge, which must not pass for a judge that is unmoved."""
    new_view, new_questions = view, questions
    if change.output:
        if "output" not in view:
            return None
        output = change.output(view["output"], other)
        if output is None:
            return None
        new_view = {**view, "output": output}
    if change.reverses_anchors:
        new_questions = [replace(question, anchors=question.anchors[::-1]) for question in questions]
    if not change.repeat and judge.prompts(new_view, new_questions) == judge.prompts(view, questions):
        return None
    return new_view, new_questions
