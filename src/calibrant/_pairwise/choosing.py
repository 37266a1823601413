"""Choosing between an item's `output_a` and `output_b`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from calibrant._data.item import Item
from calibrant._data.labels.values import Winner
from calibrant._judge.backend import Backend
from calibrant._pairwise.result import Choice
from calibrant._results.judgment import Judgment
from calibrant._rubric.conditions import applies
from calibrant._rubric.schema import Criterion
from calibrant._rubric.views import UnusableItemError, required, view_of
from calibrant._runtime.concurrency import gather
from calibrant._scale import TOLERANCE
from calibrant._scoring.kinds.levels import question_of
from calibrant._scoring.plan import Plan

SIDES = ("output_a", "output_b")
_SWAPPED: dict[Winner, Winner] = {"A": "B", "B": "A", "tie": "tie"}


def one_side(item: Item, side: str) -> Item:
    """The item with one of its two outputs as its `output`."""
    return replace(item, fields=_as_output(item.fields, side), problems=_as_output(item.problems, side))


def _as_output(by_field: Mapping[str, Any], side: str) -> dict[str, Any]:
    changed = dict(by_field)
    changed.pop("output", None)
    if side in by_field:
        changed["output"] = by_field[side]
    return changed


async def choose(plan: Plan, item: Item, judge: Backend | None) -> dict[str, Choice]:
    """Criteria with levels are put to the judge as a pair. The other kinds score each output alone."""
    criteria = plan.rubric.criteria
    try:
        for side in SIDES:
            required(item, side)
    except UnusableItemError as problem:
        return {criterion.name: Choice("error", error=str(problem)) for criterion in criteria}
    levelled = [criterion for criterion in criteria if criterion.kind == "levels"]
    others = [criterion for criterion in criteria if criterion.kind != "levels"]
    a, b = await gather(plan.judgments_of(one_side(item, side), others, judge) for side in SIDES)
    choices = {name: _higher(a[name], b[name]) for name in a}
    preferred = await gather(_both_orders(item, criterion, judge) for criterion in levelled)
    for criterion, choice in zip(levelled, preferred, strict=True):
        choices[criterion.name] = choice
    return {criterion.name: choices[criterion.name] for criterion in criteria}


async def _both_orders(item: Item, criterion: Criterion, judge: Backend | None) -> Choice:
    assert judge is not None
    subject = one_side(item, SIDES[0])
    if not applies(criterion, subject.get):
        return Choice("not_applicable")
    try:
        view = view_of(subject, criterion)
    except UnusableItemError as problem:
        return Choice("error", error=str(problem))
    a, b = item.fields["output_a"], item.fields["output_b"]
    if a == b:
        return Choice("ok", ("tie",), ("The outputs are the same.",))
    shared = {name: text for name, text in view.items() if name not in ("output", *SIDES)}
    a_first = {**shared, "output_a": a, "output_b": b}
    b_first = {**shared, "output_a": b, "output_b": a}
    question = question_of(criterion)
    straight, swapped = await gather([judge.prefer(a_first, question), judge.prefer(b_first, question)])
    if straight.winner is None or swapped.winner is None:
        return Choice("error", error=straight.error or swapped.error)
    return Choice("ok", (straight.winner, _SWAPPED[swapped.winner]), (straight.reason, swapped.reason))


def _higher(a: Judgment, b: Judgment) -> Choice:
    if error := a.error or b.error:
        return Choice("error", error=error)
    if a.value is None or b.value is None:
        return Choice("not_applicable")
    winner: Winner
    if abs(a.value - b.value) <= TOLERANCE:
        winner = "tie"
    elif a.value > b.value:
        winner = "A"
    else:
        winner = "B"
    return Choice("ok", (winner,), (f"A scores {a.value:.3g} and B {b.value:.3g}.",))
